"""A pipeline's shards, driven as Spark's workers drive them, against one session that is fed a row at a time."""

import datetime
import decimal
import pathlib
import random

import pyarrow as pa
import pytest

import vaquita
from vaquita import _native

OPEN = datetime.datetime(2024, 3, 4, 9, 30)
FIXTURE = pathlib.Path(__file__).parent.parent / "fixtures" / "v1" / "shard.state"


class Sharded:
    def __init__(self, script, inputs, output="priced", key="sym", order=("time",), shards=3, **settings):
        self.settings = settings
        schemas = [(name, rows.schema) for name, rows in inputs.items()]
        with vaquita.Session(clock="virtual", **settings) as trial:
            request = (script, schemas, output, key, list(order), shards)
            plan, self.selected, no_rows = trial._perform(_native.Pipeline.plan, trial._interpreter, *request)
        self.pipeline, self.schema, self.states = _native.Pipeline(plan), pa.table(no_rows).schema, {}

    def step(self, inputs, flushes=True, batch_rows=50):
        """Each shard goes on from its state, in a new session."""
        blocks, output = {shard: [] for shard in self.states}, [self.schema.empty_table()]
        for at, rows in enumerate(inputs.values()):
            for batch in rows.select(sum(self.selected[at], [])).to_batches(batch_rows):
                for shard, block in self.pipeline.divide(at, [batch]):
                    blocks.setdefault(shard, []).append((at, block))
        for number, own in blocks.items():
            with vaquita.Session(clock="virtual", **self.settings) as session:
                shard, interpreter, perform = _native.Shard(), session._interpreter, session._perform
                perform(shard.open, interpreter, self.pipeline, ".", self.states.get(number))
                for block in own:
                    perform(shard.add, interpreter, *block)
                while (rows := perform(shard.advance, interpreter)) is not None:
                    output.append(pa.table(rows))
                if flushes:
                    output.append(pa.table(perform(shard.flush, interpreter)))
                self.states[number] = perform(shard.state, interpreter)
        return pa.concat_tables(output)


def rows_of(table):
    return sorted(zip(*(column.to_pylist() for column in table.columns), strict=True), key=repr)


def ticks(seed, count=300):
    """Times repeat, so that the order of equal ones shows."""
    draw = random.Random(seed)

    def side(value):
        times = sorted(OPEN + datetime.timedelta(milliseconds=100 * draw.randrange(count)) for _ in range(count))
        syms = draw.choices(["ORE", "TIN", "ZINC", "LEAD", "锡", None], k=count)
        return pa.table({"time": times, "sym": syms, value: [draw.randrange(1000) / 8 for _ in times]})

    return {"trades": side("price"), "quotes": side("bid")}


def in_one_session(script, inputs, engines, order="time"):
    merged = [(row[order], at, name, row) for at, (name, own) in enumerate(inputs.items()) for row in own.to_pylist()]
    with vaquita.Session(clock="virtual") as session:
        session.run(script)
        for *_, name, row in sorted(merged, key=lambda entry: entry[:2]):
            session.append(name, [tuple("" if value is None else value for value in list(row.values())[:3])])
        for engine in engines:
            session.run(f'vaquita::flush("{engine}")')
        return rows_of(pa.table(session.arrow("priced")))


TABLES = """
    share streamTable(1:0, `time`sym`price, [TIMESTAMP, SYMBOL, DOUBLE]) as trades
    share streamTable(1:0, `time`sym`bid, [TIMESTAMP, SYMBOL, DOUBLE]) as quotes
    def join(engine) {
        subscribeTable(, `trades, `left, 0, appendForJoin{engine, true}, true)
        subscribeTable(, `quotes, `right, 0, appendForJoin{engine, false}, true)
    }
    wide = table(1:0, `time`sym`price`bid, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE])
"""

PIPELINES = {
    "as-of": """
        share wide as priced; join(createAsofJoinEngine(`a, trades, quotes, priced, <[price, bid]>, `sym, `time))
    """,
    "delayed": """
        priced = wide
        join(createAsofJoinEngine(`a, trades, quotes, priced, <[price, bid]>, `sym, `time, delayedTime=300))
    """,
    "lookup": """
        priced = table(1:0, `sym`price`bid, [SYMBOL, DOUBLE, DOUBLE])
        join(createLookupJoinEngine(`a, trades, quotes, priced, <[price, bid]>, `sym))
    """,
    "window": """
        priced = wide
        join(createWindowJoinEngine(`a, trades, quotes, priced, -900:0, <[price, sum(bid)]>, `sym, `time))
    """,
    "equi": """
        priced = wide
        join(createEquiJoinEngine(`a, trades, quotes, priced, <[price, bid]>, `sym, `time))
    """,
    "bars of a join": """
        enableTableShareAndPersistence(streamTable(wide), `joined, cacheSize=1000)
        enableTableShareAndPersistence(streamTable(1:0, `time`sym`cost, [TIMESTAMP, SYMBOL, DOUBLE]), `priced)
        go
        bars = createTimeSeriesEngine(`b, 2000, 1000, <sum(cost)>, priced, priced, `time, keyColumn=`sym)
        def costs(engine, msg) { engine.append!(select time, sym, price - bid as cost from msg where bid > 0) }
        subscribeTable(, `joined, `costs, 0, costs{bars}, true, persistOffset=true)
        join(createAsofJoinEngine(`a, trades, quotes, joined, <[price, bid]>, `sym, `time))
    """,
}


@pytest.mark.parametrize("first", ["trades", "quotes"])
@pytest.mark.parametrize("name", PIPELINES)
def test_shards_give_what_one_session_does(name, first):
    script, inputs = TABLES + PIPELINES[name], ticks(len(name))
    inputs = {first: inputs[first], **inputs}
    expected = in_one_session(script, inputs, "ab" if "`b," in script else "a")
    assert len(expected) > 30
    assert rows_of(Sharded(script, inputs).step(inputs)) == expected

    # Rows of one time keep their order, and the rest come in any.
    def scattered(rows):
        places = {time: random.Random(str(time)).random() for time in rows["time"].to_pylist()}
        return rows.take(sorted(range(len(rows)), key=lambda row: places[rows["time"][row].as_py()]))

    assert (
        rows_of(Sharded(script, inputs, shards=1).step({name: scattered(own) for name, own in inputs.items()}))
        == expected
    )

    sharded, parts = Sharded(script, inputs), []
    for start in range(0, 30, 6):
        first, end = (OPEN + datetime.timedelta(seconds=second) for second in (start, start + 6))
        during = {
            name: own.filter([first <= time < end for time in own["time"].to_pylist()]) for name, own in inputs.items()
        }
        parts.append(sharded.step(during, flushes=start == 24))
    assert rows_of(pa.concat_tables(parts)) == expected


def test_late_rows_meet_what_had_come_before_them():
    script, draw = TABLES + PIPELINES["as-of"], random.Random(2)
    arrivals = [[row + draw.uniform(0, 40) for row in range(300)] for _ in range(2)]
    inputs = {name: rows.append_column("came", [arrivals.pop()]) for name, rows in ticks(2).items()}
    expected = in_one_session(script, inputs, "a", "came")
    assert expected != in_one_session(script, inputs, "a")
    assert rows_of(Sharded(script, inputs, order=["came"]).step(inputs)) == expected


def test_a_shard_need_not_fit_in_memory():
    script = """
        share streamTable(1:0, `time`sym`note, [LONG, INT, STRING]) as feed
        share streamTable(1:0, `sym`time`before, [INT, LONG, LONG]) as priced
        subscribeTable(, `feed, `a, 0, createReactiveStateEngine(`a, <[time, prev(time)]>, feed, priced, `sym))
    """
    count = 60_000
    times = random.Random(1).sample(range(count), count)
    inputs = {"feed": pa.table({"time": times, "sym": [time % 7 for time in times], "note": ["x" * 1000] * count})}
    output = Sharded(script, inputs, shards=1, max_memory="24M").step(inputs, batch_rows=500)
    assert inputs["feed"].nbytes > 2 * (24 << 20)
    assert rows_of(output) == sorted(
        ((time % 7, time, time - 7 if time >= 7 else None) for time in range(count)), key=repr
    )


def test_rows_may_be_ordered_by_columns_that_the_table_lacks():
    script = """
        share streamTable(1:0, `sym`qty, [INT, INT]) as feed
        priced = table(1:0, `sym`total, [INT, LONG])
        subscribeTable(, `feed, `a, 0, createReactiveStateEngine(`a, <cumsum(qty)>, feed, priced, `sym))
    """
    inputs = {
        "feed": pa.table(
            {"QTY": [1, 10, 100], "other": [{"a": 1}] * 3, "day": list("bba"), "n": [2, 1, 9], "sym": [5] * 3}
        )
    }
    assert rows_of(Sharded(script, inputs, order=["day", "n"]).step(inputs)) == [(5, 100), (5, 110), (5, 111)]


def test_every_shard_has_the_date_and_the_reference_data_of_the_trial(tmp_path):
    script = """
        share streamTable(1:0, `time`sym`price, [TIMESTAMP, SYMBOL, DOUBLE]) as trades
        priced = table(1:0, `fee`day, [INT, DATE])
        def charge(out, fee, day, msg) { out.append!(select fee + 0 * int(price), day + 0 * int(price) from msg) }
        subscribeTable(, `trades, `a, 0, charge{priced, (exec fee from loadTable("dfs://r", `fees))[0], today()}, true)
    """
    inputs, before = {"trades": ticks(1)["trades"]}, datetime.date.today()
    with vaquita.Session(home=tmp_path) as writer:
        writer.run('fees = database("dfs://r", VALUE, 1 2).createTable(table([1] as fee), `fees)')
        writer.run("fees.append!(table([1] as fee))")
        sharded = Sharded(script, inputs, home=tmp_path)
        writer.run("update fees set fee = 2")
    [(fee, day)] = set(rows_of(sharded.step(inputs)))
    assert fee == 1 and before <= day <= datetime.date.today()


def passed_through(ty, values, arrow_type, shown="x"):
    script = f"""
        share streamTable(1:0, `sym`x, [INT, {ty}]) as feed
        share streamTable(1:0, `sym`x, [INT, {ty}]) as priced
        subscribeTable(, `feed, `a, 0, priced)
    """
    inputs = {"feed": pa.table({"sym": range(len(values)), "x": pa.array(values, arrow_type)})}
    return Sharded(script, inputs, order=["sym"]).step(inputs).sort_by("sym")[shown]


MICROS, PAIR = pa.timestamp("us"), pa.struct({"x": pa.float64(), "y": pa.float64()})


@pytest.mark.parametrize(
    "ty, value, arrow_type",
    [
        ("BOOL", True, pa.bool_()),
        ("CHAR", -127, pa.int8()),
        ("SHORT", 32767, pa.int16()),
        ("INT", 2**31 - 1, pa.int32()),
        ("LONG", 2**63 - 1, pa.int64()),
        ("FLOAT", 0.5, pa.float32()),
        ("DOUBLE", 0.1 + 0.2, pa.float64()),
        ("DECIMAL32(2)", decimal.Decimal("1234567.89"), pa.decimal128(10, 2)),
        ("DECIMAL64(4)", decimal.Decimal("12345678901234.5678"), pa.decimal128(19, 4)),
        ("DECIMAL128(8)", decimal.Decimal("123456789012345678901234567890.12345678"), pa.decimal128(38, 8)),
        ("SYMBOL", "锡", pa.string()),
        ("STRING", "a longer text than a view holds", pa.string()),
        ("BLOB", b"\xff\x00", pa.binary()),
        ("DATE", datetime.date(1900, 1, 2), pa.date32()),
        ("MONTH", datetime.date(2024, 3, 1), pa.date32()),
        ("DATEHOUR", datetime.datetime(2024, 3, 4, 9), MICROS),
        ("DATETIME", datetime.datetime(1969, 3, 4, 9, 30, 1), MICROS),
        ("TIMESTAMP", datetime.datetime(9999, 3, 4, 9, 30, 1, 1000), MICROS),
        ("NANOTIMESTAMP", 1709544600123456789, pa.int64()),
        ("NANOTIME", 86399999999999, pa.int64()),
        ("TIME", 86399999, pa.int32()),
        ("SECOND", 86399, pa.int32()),
        ("MINUTE", 1439, pa.int32()),
        ("UUID", "5d212a78-cc48-e3b1-4235-b4d91473ee87", pa.string()),
        ("IPADDR", "10.0.0.1", pa.string()),
        ("INT128", "e1671797c52e15f763380b45e841ec32", pa.string()),
        ("POINT", {"x": 0.1, "y": -1e300}, PAIR),
        ("COMPLEX", {"real": 0.1, "imag": 2.0}, pa.struct({"real": pa.float64(), "imag": pa.float64()})),
    ],
)
def test_every_type_comes_back_whole(ty, value, arrow_type):
    back = passed_through(ty, [value, None], arrow_type)
    assert (back.type, back.to_pylist()) == (arrow_type, [value, None])
    if ty not in ("SYMBOL", "STRING", "BLOB"):
        assert passed_through(f"{ty}[]", [[value, None], None], pa.list_(arrow_type)).to_pylist() == [
            [value, None],
            [None],
        ]


@pytest.mark.parametrize(
    "ty, value, arrow_type, expected",
    [
        ("INT", 7, pa.int64(), 7),
        ("DOUBLE", 2**53, pa.int64(), 2.0**53),
        ("DECIMAL64(2)", 10.01, pa.float64(), decimal.Decimal("10.01")),
        ("NANOTIMESTAMP", datetime.datetime(1970, 1, 1, 0, 0, 0, 7), MICROS, 7000),
        ("TIME", datetime.timedelta(seconds=2), pa.duration("us"), 2000),
        ("SECOND", datetime.time(0, 1), pa.time64("ns"), 60),
        ("INT", 2**31, pa.int64(), "2147483648 would change as INT"),
        ("LONG", -(2**63), pa.int64(), "the least value of its type"),
        ("DOUBLE", 2**53 + 1, pa.int64(), "9007199254740993 would change"),
        ("FLOAT", 0.1, pa.float64(), "0.1 would change"),
        ("INT", 1.5, pa.float64(), "1.5 would change"),
        ("DECIMAL32(1)", decimal.Decimal("1.25"), pa.decimal128(9, 2), "1.25 would change"),
        ("TIMESTAMP", datetime.datetime(2024, 3, 4, 0, 0, 0, 7), MICROS, "digits that TIMESTAMP would lose"),
        ("DATE", datetime.datetime(2024, 3, 4, 1), MICROS, "would change"),
        ("INT", "7", pa.string(), "does not fit INT"),
        ("LONG", datetime.datetime(2024, 3, 4), MICROS, "does not fit LONG"),
        ("INT", [1], pa.list_(pa.int32()), "does not fit INT"),
    ],
)
def test_other_types_are_taken_only_if_no_digit_is_lost(ty, value, arrow_type, expected):
    if isinstance(expected, str):
        with pytest.raises(vaquita.Error, match=f"input 'feed': .*'x'.*{expected}"):
            passed_through(ty, [value], arrow_type)
    else:
        assert passed_through(ty, [value], arrow_type).to_pylist() == [expected]


@pytest.mark.parametrize(
    "more, arguments, cause",
    [
        ("", {"key": "nothing"}, "nothing"),
        ("", {"order": ["nothing"]}, "input 'trades': its data frame has no column 'nothing'"),
        ("", {"output": "nothing"}, "no table named 'nothing'"),
        ("insert into trades values(now(), `ORE, 1.0)", {}, "each shard would repeat them"),
        ("saveText(trades, getHomeDir() + '/x')", {}, "saveText: a Spark task cannot write"),
        ("submitJob(`a, `a, now)", {}, "submitJob: a Spark task cannot start a job"),
    ],
)
def test_a_pipeline_is_refused_before_it_starts(pipeline, more, arguments, cause):
    with pytest.raises(vaquita.Error, match=cause):
        Sharded(pipeline + more, ticks(1, 5), **arguments)


def test_a_join_that_trusts_the_order_of_times_needs_that_order():
    inputs = {name: rows.append_column("n", [range(5)]) for name, rows in ticks(1, 5).items()}
    with pytest.raises(vaquita.Error, match="engine 'a' cannot be sharded unless order starts with 'time'"):
        Sharded(TABLES + PIPELINES["equi"], inputs, order=["n"])


def test_a_handlers_error_fails_the_shard_with_its_line(pipeline):
    script = f"""{pipeline} def check(msg) {{
        for (row in msg) {{ if (row.price > 100) throw 'too dear' }}
    }}
    subscribeTable(, `priced, `c, 0, check, true)"""
    with pytest.raises(vaquita.Error, match="too dear") as failure:
        Sharded(script, ticks(1)).step(ticks(1))
    assert (failure.value.file, failure.value.line) == ("<pipeline>", pipeline.count("\n") + 2)


def test_a_state_of_the_first_version_goes_on_only_in_the_same_pipeline(pipeline):
    """The fixture's shard has had a quote of 9.5 at the opening, and a trade at 10 a second later."""
    quotes = pa.table({"time": [OPEN + datetime.timedelta(seconds=2)], "sym": ["ORE"], "bid": [9.75]})
    inputs = {"trades": ticks(1, 5)["trades"].slice(0, 0), "quotes": quotes}

    def resumed(script, shards):
        sharded = Sharded(script, inputs, shards=shards)
        sharded.states[0] = FIXTURE.read_bytes()
        return sharded.step(inputs, flushes=False)

    assert rows_of(resumed(pipeline, 1)) == [(OPEN + datetime.timedelta(seconds=1), "ORE", 10.0, 9.5)]
    with pytest.raises(vaquita.Error, match="another pipeline: its number of shards is 1, and its key 'sym'"):
        resumed(pipeline, 2)
    with pytest.raises(
        vaquita.Error, match="another pipeline: .* engine 'pricing': it differs in the argument metrics"
    ):
        resumed(pipeline.replace("[price, bid]", "[bid, price]"), 1)
