"""Arrow, shared memory, and the values that the official client refuses or gets wrong."""

import datetime as dt
import gc
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from vaquita import Error


def types(session, table="t"):
    return session.run(f"schema({table}).colDefs.typeString").tolist()


def address(session, script):
    return pa.table(session.arrow(script)).column(0).chunk(0).buffers()[1].address


@pytest.mark.parametrize("key", [pl.String, pl.Categorical, "long", "enum"])
@pytest.mark.parametrize("unit", ["us", "ns"])
def test_as_of_join_equals_polars(vaquita, key, unit):
    random = np.random.default_rng(1)
    names = [f"{'a name longer than a view ' if key == 'long' else 'S'}{number}" for number in range(40)]
    dtype = {"long": pl.String, "enum": pl.Enum(names)}.get(key, key)

    def rows(count, column):
        times = pl.Series(np.sort(random.integers(0, 10**9, count))).cast(pl.Datetime(unit))
        syms = pl.Series([*names, None], dtype=dtype).gather(random.integers(0, len(names) + (column == "bid"), count))
        return pl.DataFrame({"time": times, "sym": syms, column: random.random(count)})

    trades, quotes = rows(3000, "price"), rows(140_000, "bid")
    vaquita.upload({"t": trades, "q": quotes})
    found = pl.DataFrame(vaquita.arrow("select time, sym, price, bid from aj(t, q, `sym`time)"))
    expected = trades.join_asof(quotes, on="time", by="sym", check_sortedness=False)
    assert found.cast(expected.schema).equals(expected)


def test_polars_types_with_nulls(vaquita):
    values = [True, 1, 2.5, "é", b"\xff", dt.date(1960, 1, 2), dt.time(1, 2), dt.datetime(2020, 1, 2), Decimal("1.5")]
    rows = pl.DataFrame({f"c{position}": [value, None] for position, value in enumerate(values)})
    vaquita.upload({"t": rows})
    assert types(vaquita) == "BOOL LONG DOUBLE STRING BLOB DATE NANOTIME NANOTIMESTAMP DECIMAL128(1)".split()
    assert pl.DataFrame(vaquita.arrow("t")).rows() == rows.rows()


def test_chunks_slices_and_single_columns(vaquita):
    rows = pa.table({"x": [1, None, 3], "s": pa.array(["a", "b", None]).dictionary_encode()})
    chunked = pa.concat_tables([rows.slice(1), rows.slice(0, 0), rows])
    vaquita.upload({"t": chunked, "e": rows.schema.empty_table(), "b": rows.to_batches()[0]})
    assert pa.table(vaquita.arrow("t")).to_pydict() == chunked.to_pydict()
    assert (types(vaquita, "e"), vaquita.run("size(b)")) == (["LONG", "SYMBOL"], 3)
    for column in (chunked["x"], pa.array([3, 4]), pl.Series([7, None])):
        assert vaquita.run("sum", column) == 7


def test_duckdb_in_both_directions(vaquita):
    vaquita.upload({"t": duckdb.sql("select range as x, 'k' || range % 2 as k from range(5)")})
    totals = vaquita.arrow("select sum(x) as x from t group by symbol(k) as k")
    assert len(totals) == 2
    for _ in range(2):
        assert duckdb.sql("select k::varchar, x from totals order by 1").fetchall() == [("k0", 6), ("k1", 4)]


def test_arrow_keeps_types_and_reads_stored_tables(vaquita):
    vaquita.run("t = table(2024.01M 2024.02M as m, symbol(`a`b) as s, 09:30m 09:31m as n, 1 NULL as i)")
    vaquita.run("p = database('dfs://a', HASH, [SYMBOL, 2]).createPartitionedTable(t, `p, `s).append!(t)")
    vaquita.upload({"u": vaquita.arrow("p")})
    assert types(vaquita, "u") == types(vaquita)
    assert vaquita.run("all(each(eqObj, t.values(), (select * from u order by s).values()))")


def test_memory_that_cannot_change_is_shared(vaquita):
    numbers, frozen = np.arange(1000.0), np.arange(1000)
    frozen.flags.writeable = False
    rows = pd.DataFrame({"x": numbers})
    vaquita.upload({"a": pa.table({"x": numbers}), "p": pl.DataFrame({"x": numbers}), "f": frozen, "d": rows})
    assert address(vaquita, "a") == address(vaquita, "p") == numbers.ctypes.data
    assert address(vaquita, "f") == frozen.ctypes.data
    assert address(vaquita, "d") == rows["x"].to_numpy().ctypes.data


def test_neither_side_sees_the_others_writes(vaquita):
    numbers, rows = np.arange(3), pd.DataFrame({"x": [0.0, 1.0, 2.0]})
    view = numbers[:]
    view.flags.writeable = False
    vaquita.upload({"v": numbers, "w": view, "t": rows, "s": rows["x"], "u": rows})
    vaquita.run("update u set x = 7.0")
    assert rows["x"].tolist() == [0, 1, 2]
    numbers[0] = rows.loc[0, "x"] = 9
    vaquita.run("v")[1] = 9
    taken = vaquita.run("t")
    taken.loc[1, "x"] = 9
    assert vaquita.run("[sum(v), sum(w), sum(t.x), sum(s)]").tolist() == [3] * 4


def test_results_outlive_their_session(vaquita):
    results = vaquita.run("1..1000"), vaquita.arrow("1..1000")
    vaquita.close()
    gc.collect()
    assert results[0].sum() == pl.DataFrame(results[1])["value"].sum() == 500500


def test_dtypes_that_the_official_client_refuses(vaquita):
    columns = [
        pd.Categorical(["b", None]),
        pd.Categorical([None, 2]),
        np.uint8([255, 0]),
        pd.array([7, None], "UInt32"),
    ]
    vaquita.upload({"t": pd.DataFrame({f"c{position}": column for position, column in enumerate(columns)})})
    assert types(vaquita) == ["SYMBOL", "LONG", "SHORT", "LONG"]
    assert pl.DataFrame(vaquita.arrow("t")).rows() == [("b", None, 255, 7), (None, 2, 0, None)]
    assert vaquita.run("sum", np.ma.array([1, 2, 4], ">i4", mask=[False, True, False])) == 5
    assert vaquita.run("dict(2024.01.01 2024.01.02, 1 2)")[np.datetime64("2024-01-02")] == 2


def test_no_digit_or_century_is_lost(vaquita):
    assert vaquita.run("table([9999.12.31] as d)")["d"][0] == pd.Timestamp("9999-12-31")
    decimals = [Decimal("1.5"), Decimal("1.25"), Decimal("1E+20")]
    assert vaquita.run("def (t): t.x", pd.DataFrame({"x": decimals})).tolist() == decimals


def holding_itself():
    items = []
    items.append(items)
    return items


def declared(values, kind):
    rows = pd.DataFrame({"x": values})
    rows.__DolphinDB_Type__ = {"x": kind}
    return rows


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (2**63, "outside the range of LONG"),
        (np.uint64([2**63]), "outside the range of LONG"),
        (pa.table({"x": pa.array([2**63], pa.uint64())}), "outside the range of LONG"),
        (np.array(["2300-01-01"], "M8[us]"), "outside the range of NANOTIMESTAMP"),
        (np.datetime64("2100-01-01T00:00:00"), "outside the range of DATETIME"),
        (declared([2**40], "INT"), "column 'x': 1099511627776 is outside the range of INT"),
        (declared(["1", "x"], "INT"), "cannot convert 'x' to INT"),
        (declared([1], "NOPE"), "'NOPE' is not the name of a data type"),
        (object(), "builtins.object has no counterpart"),
        (np.zeros((1, 1, 1)), "3 dimensions"),
        (pd.DataFrame({"x": pd.to_timedelta([1])}), "column 'x': the dtype timedelta64"),
        (pd.DataFrame({"x": pd.date_range("2020", periods=1, tz="UTC")}), "time zone"),
        (pd.DataFrame({1: [1]}), "must be a string"),
        (pd.DataFrame([[1, 2]], columns=["a", "A"]), "used twice"),
        (pl.DataFrame({"x": [{"a": 1}]}), "column 'x' has the Arrow type"),
        ({1: 1, "a": 2}, "scalars of one kind"),
        (holding_itself(), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_upload_sets_nothing(vaquita, value, cause):
    with pytest.raises(Error, match=cause):
        vaquita.upload({"a": 1, "b": value})
    assert not vaquita.run("defined(`a)")


def test_numpy_and_pandas_are_needed_only_for_their_values(python):
    program = """
        import sys
        sys.modules.update(numpy=None, pandas=None, pyarrow=None)
        import datetime, vaquita
        session = vaquita.Session()
        session.upload({"x": [1, 2], "d": {"a": datetime.date(2024, 1, 2)}})
        session.upload({"t": session.arrow("table(x)")})
        print(session.run("(sum(t.x), string(d.a), decimal32(1.5, 1))"))
        try:
            session.run("t")
        except ImportError as error:
            print(error)
    """
    values, complaint = python(program).splitlines()
    assert values == "[3, '2024.01.02', Decimal('1.5')]"
    assert "install pandas" in complaint
