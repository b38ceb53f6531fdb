"""`mr`, `imr`, `ploop` and `peach` as tasks, against the same scripts in one session.

A thread stands in for Spark here: it runs each round's tasks twice and in reverse, as a cluster may.
"""

import threading

import pytest

import vaquita
from vaquita import _native


class Cluster:
    def __init__(self, session):
        self.rounds, self.sizes, self.is_open = session._interpreter.fan_out(), [], True
        self.before_round = lambda: None
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while self.is_open:
            if round := self.rounds.next(0.01):
                try:
                    self.before_round()
                    self.sizes.append([len(task) for task in round.tasks])
                    _native.run_task(round.common, round.tasks[-1])
                    round.answer([_native.run_task(round.common, task) for task in reversed(round.tasks)][::-1])
                except Exception as failure:
                    round.fail(str(failure))


@pytest.fixture
def driver(tmp_path):
    with vaquita.Session(clock="virtual", home=tmp_path / "driver", modules=tmp_path) as session:
        session.cluster = Cluster(session)
        yield session
        session.cluster.is_open = False
        session.cluster.thread.join()


SHOP = """
    db = database("dfs://shop", VALUE, 2024.03.01 + 0..3)
    rows = table(2024.03.01 + (0..39) % 4 as day, take(`ORE`TIN`ZINC, 40) as sym, 1..40 as qty, (1..40) / 7.0 as price)
    sales = db.createPartitionedTable(rows, `sales, `day).append!(rows)
"""

EVERY_TYPE = """
    (true, 'a', 1h, 2, 3l, 0.1f, 0.1, 2024.03.01, 2024.03M, 09:30:00.001, 09:30m, 09:30:01, 2024.03.01T09:30:01,
    2024.03.01T09:30:01.001, 09:30:01.000000001, 2024.03.01T09:30:01.000000001, datehour(2024.03.01T09:30:01), "数",
    blob("b"), uuid("5d212a78-cc48-e3b1-4235-b4d91473ee87"), ipaddr("10.0.0.1"), complex(1, 2), point(3, 4), 5s,
    decimal32("1.25", 2), decimal64("1.25", 7), decimal128("123456789012345678901234567.891", 3), int(NULL))
"""

SCRIPTS = {
    "partitions": "mr(sqlDS(<select * from sales where qty > 3>), t -> (select sum(price) from t group by sym), unionAll)",
    "order of reducing": "mr(sqlDS(<select * from sales>), t -> string(t.day[0]), add, strlen)",
    "no reducing": "mr(sqlDS(<select count(*), max(price) from sales group by day>), t -> t)",
    "no sources": "mr(sqlDS(<select * from sales where day = 2020.01.01>), size, add)",
    "variables in a query": """
        least = 0.1 + 0.2; wanted = `ORE`TIN; others = table([`TIN] as sym)
        mr(sqlDS(<select * from sales where price > least, sym in wanted, sym in (exec sym from others)>), size)
    """,
    "sources keep their moment": """
        sources = sqlDS(<select * from sales>)
        sales.append!(rows); update sales set qty = 0
        (mr(sources, t -> sum(t.qty)), mr(sqlDS(<select * from sales>), size))
    """,
    "repartitioned": "mr(repartitionDS(<select * from sales>, `qty, RANGE, 0 10 25 99), t -> sum(t.price))",
    "replayed": "mr(replayDS(<select * from sales>, `day), size)",
    "in memory": "(mr(repartitionDS(<select * from rows>, `qty, HASH, [INT, 3]), size), mr(sqlDS(<select * from rows>), size))",
    "partitioned in memory": """
        held = database("", VALUE, `ORE`TIN`ZINC).createPartitionedTable(rows, `held, `sym).append!(rows)
        mr(transDS!(sqlDS(<select * from held>), t -> select qty * 2 as q from t), t -> sum(t.q))
    """,
    "transformed": "s = sqlDS(<select * from sales>); transDS!(s, t -> select top 2 qty from t); mr(s, t -> t.qty, join)",
    "sorted engine": """
        tsdb = database("dfs://latest", HASH, [SYMBOL, 2], engine="TSDB")
        t = tsdb.createPartitionedTable(rows, `t, `sym, sortColumns=`sym`day, keepDuplicates=LAST).append!(rows)
        mr(sqlDS(<select * from t>), t -> t.qty)
    """,
    "text": """
        path = getHomeDir() + "/rows.csv"; saveText(rows, path)
        formats = table(`day`sym`qty`price as name, `DATE`STRING`LONG`DOUBLE as type, ["yyyy.MM.dd", "", "", ""] as format)
        (mr(textChunkDS(path, 1), t -> t), mr(textChunkDS(path, 1, , formats), t -> t))
    """,
    "parquet": """
        folder = getHomeDir() + "/files"
        for (part in 1..2) { mkdir(folder + "/part=" + part); parquet::saveParquet(rows[0:(3 * part)], folder + "/part=" + part + "/a.parquet") }
        mr(parquet::parquetDS(folder), t -> t)
    """,
    "iterating": """
        def step(t, guess): sum(t.qty > guess)
        imr(sqlDS(<select * from sales>), 0, step, add, def(old, above): old + above / 4, def(a, b): a == b)
    """,
    "carrying over": """
        def step(t, n, mutable seen) {
            if (isVoid(seen)) seen = dict(INT, INT)
            seen[n] = size(t)
            return sum(seen.values()), seen
        }
        imr(sqlDS(<select * from sales>), 1, step, add, def(old, new): new, 3, true)
    """,
    "loading tables": 'ploop(d -> (exec sum(qty) from loadTable("dfs://shop", `sales) where day = d), 2024.03.01 + 0..4)',
    "handles": "peach(def(t, base, d): (exec count(*) from t where day = d) + size(getTables(base)), [sales, sales], [db, db], 2024.03.01 + 0 1)",
    "sources as arguments": "ploop(source -> mr([source], size), sqlDS(<select * from sales>))",
    "many small calls": "peach(x -> x * x, 1..1000)",
    "forms": """
        (peach(sum, matrix(1 2, 3 4).rename!(`a`b)), peach(x -> x + 1, dict(`a`b, 1 2)), peach(row -> row.qty, rows[0:3]),
            peach(x -> x * 1 2, 1..3), ploop(add, 1 2, 10), peach(x -> x, array(INT)))
    """,
    "scalars": f"ploop(x -> x, {EVERY_TYPE})",
    "vectors": f"ploop(x -> x, loop(x -> take(x, 2), {EVERY_TYPE}))",
    "containers": """
        nested = array(INT[]).append!([1 2, [3]])
        ploop(x -> x, (1:2, set(3 1 2), dict(`b`a, (1, 2 3), true), syncDict(`a`b, 1 2), symbol(`a``a), nested,
            keyedTable(`sym, `a`b as sym, 1 2 as x), table(1 2 as x, (1, `a) as cells, nested), NULL, <a + 1>,
            matrix(1.5 2).rename!(`a`b, [`c]).setIndexedMatrix!()))
    """,
    "keyed lookups": "k = keyedTable(`sym, `a`b as sym, 1 2 as x); def look(t, s): sliceByKey(t, s).x[0]; peach(look{k}, `b`a)",
    "closures": """
        def scale(factor): x -> x * factor
        def late(x): defined_later(x) + 1
        def defined_later(x): iif(x < 1, 0, x)
        def factorial(n, unit = 1) { if (n < 2) return unit; return n * factorial(n - 1) }
        (peach(scale(0.1 + 0.2), 1 2), peach(late, 1 2), peach(factorial, 5 6), each(call{, 2}, ploop(scale, 3 4)))
    """,
    "modules": "use fees; (peach(net, 100 200), peach(name -> funcByName(name)(100), [`net, 'fees::net']))",
    "views": "def twice(x): 2 * x; addFunctionView(twice); undef(`twice, DEF); peach(x -> funcByName('tw' + 'ice')(x), 1 2)",
    "classes": """
        class Account {
            held :: DOUBLE
            def Account(start) { held = start }
            def pay(amount) { held += amount; return held }
        }
        def opened(start) { account = Account(start); account.pay(1); return account }
        (each(a -> a.pay(10), ploop(opened, 1 2)), peach(a -> a.held, (Account(5), Account(6))))
    """,
    "metacode": "limit = 37; ploop(eval, [<exec count(*) from rows where qty > limit>, <limit * 2>])",
    "shared objects": """
        share streamTable(`ORE`TIN as sym, 2 3 as lot) as lots; share syncDict(`ORE`TIN, 5 7) as fees
        def look(s): (exec lot from lots where sym = s and sym in (exec sym from lots))[0] * fees[s] + size(objByName("rows"))
        peach(look, `ORE`TIN)
    """,
    "engines of its own": """
        def run(n) {
            share streamTable(1:0, [`x], [INT]) as feed
            out = table(1:0, [`total], [LONG])
            subscribeTable(, `feed, `sums, 0, createReactiveStateEngine(`sums, <cumsum(x)>, objByName(`feed), out))
            objByName(`feed).append!(table(1..n as x))
            unsubscribeTable(, `feed, `sums); dropStreamEngine(`sums); undef(`feed, SHARED)
            return last(out.total)
        }
        peach(run, 1..40)
    """,
    "its own changes": """
        def grown(t, d) { more = t; more.append!(t); copy = d; copy[9] = 1; own = table(1 2 as x); update own set x = 0; return size(more) + size(copy) }
        (peach(grown{, dict(1 2, 3 4)}, (rows, rows)), size(rows))
    """,
    "printing": "def loud(t) { print(t.day[0]); return 1 }; mr(sqlDS(<select * from sales>), loud, def(a, b) { print(a); return a + b })",
    "catching": "def risky(x) { if (x > 1) throw (x, `why); return x }; try { peach(risky, 1..3) } catch (ex) { print(ex) }",
    "seeds and clocks": "def draw(seed) { setRandomSeed(seed); return rand(100, 3) }; (ploop(draw, 1..3), peach(x -> now(), 1 2))",
    "the driver's numbers": "peach(x -> x, 1 2); rand(1000, 3)",
    "nesting": "peach(n -> sum(peach(x -> x * x, 1..n)), 2 3)",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_tasks_give_what_one_session_does(name, driver, tmp_path, capsys):
    (tmp_path / "fees.dos").write_text("module fees\ndef rate(): 0.25\ndef net(x): x * (1 - rate())\n")

    def shown(session):
        session.run(SHOP)
        session.run("def show(x) { print(typestr(x)); if (type(x) == ANY && form(x) == VECTOR) loop(show, x) else print(x) }")
        session.upload({"script": SCRIPTS[name]})
        session.run("show(runScript(script))")
        return capsys.readouterr()

    with vaquita.Session(clock="virtual", home=tmp_path / "alone", modules=tmp_path) as alone:
        expected = shown(alone)
    assert shown(driver) == expected
    assert driver.cluster.sizes or name == "no sources"


EFFECTS = {
    'loadTable("dfs://shop", `sales).append!(select * from loadTable("dfs://shop", `sales))': "append!: .* write to",
    'delete from loadTable("dfs://shop", `sales)': "write to",
    'dropDatabase("dfs://shop")': "dropDatabase: .* write to",
    'database("dfs://new", VALUE, 1 2)': "database: .* write to",
    'saveText(table(1 as x), getHomeDir() + "/new")': "saveText: .* write to .*new",
    'try { saveText(table(1 as x), getHomeDir() + "/new") } catch (ex) {}': "saveText: .* write to",
    'file(getHomeDir() + "/new", "w")': "file: .* write to",
    'mkdir(getHomeDir() + "/new")': "mkdir: .* write to",
    'parquet::saveParquet(table(1 as x), getHomeDir() + "/new")': "saveParquet: .* write to",
    'addMarketHoliday("NEWS", [2024.01.01])': "write to",
    "addFunctionView(effect)": "addFunctionView: .* write to",
    "enableTableShareAndPersistence(streamTable(1 as x), `new)": "enableTableShareAndPersistence: .* write to",
    "submitJob(`job, `job, now)": "submitJob: .* start a job",
    "tableInsert(journal, 1)": "tableInsert: .* change the shared table 'journal'",
    "insert into feed values(1)": "change the shared table 'feed'",
    "update journal set x = 2": "change the shared table 'journal'",
    "objByName(`journal).clear!()": "change the shared table 'journal'",
    "counts[1] = 5": "change the shared dictionary 'counts'",
    "t.append!(t)": "append!: .* change a table that it is given",
    "d[7] = 1": "change a dictionary that it is given",
    "v.append!(1)": "change a variable that it is given",
    "share table(1 as x) as new": "share 'new' with the driver",
    "undef(`journal, SHARED)": "undef or drop the driver's shared 'journal'",
    "try { dropStreamEngine(`sums) } catch (ex) {}": "dropStreamEngine: .* use the driver's engine 'sums'",
    "unsubscribeTable(, `feed, `sums)": "unsubscribeTable: .* use the driver's subscription",
    "createReactiveStateEngine(`left, <x>, t, table(1:0, [`x], [INT]))": "leave the engine 'left'",
}


@pytest.mark.parametrize("statement", EFFECTS)
def test_an_effect_in_a_task_is_refused_by_name(statement, driver, tmp_path):
    driver.run(SHOP + "share table([1] as x) as journal; share streamTable([1] as x) as feed; share syncDict([1], [1]) as counts")
    driver.run("t = table([1] as x); d = dict([1], [1]); v = [1]")
    driver.run("subscribeTable(, `feed, `sums, -1, createReactiveStateEngine(`sums, <cumsum(x)>, feed, table([0l] as x)))")
    driver.run(f"def effect(mutable t, mutable d, mutable v, i) {{\n{statement}\n}}")
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(vaquita.Error, match=EFFECTS[statement]) as refusal:
        driver.run("ploop(effect{t, d, v}, 1 2)")
    assert "a Spark task cannot" in refusal.value.message and refusal.value.line in (1, 2)
    assert sorted(tmp_path.rglob("*")) == files
    assert list(driver.run("[size(sales), size(journal), size(feed), counts[1], size(t), size(d), size(v)]")) == [40] + [1] * 6


@pytest.mark.parametrize(
    "script, cause",
    [
        ("e = createReactiveStateEngine(`e, <qty>, rows, table(1:0, [`x], [INT])); ploop(size, (e, e))", "the engine 'e'"),
        ("ploop(x -> file(getHomeDir() + '/writer.lock'), 1 2)", "the handle .* cannot be sent"),
    ],
)
def test_what_cannot_be_sent_is_named(script, cause, driver):
    driver.run(SHOP)
    with pytest.raises(vaquita.Error, match=cause):
        driver.run(script)


def test_the_first_error_has_its_file_and_line(driver, tmp_path, capsys):
    (tmp_path / "checks.dos").write_text('module checks\n\ndef check(x) {\n    if (x > 1) throw "too big: " + x\n}\n')
    (tmp_path / "job.dos").write_text("use checks\ndef work(x) {\n    print(x)\n    return check(x)\n}\nploop(work, 1..3)\n")
    with pytest.raises(vaquita.Error) as failure:
        driver.run(tmp_path / "job.dos")
    assert capsys.readouterr().out == "1\n2\n"
    with pytest.raises(vaquita.Error) as expected, vaquita.Session() as alone:
        alone.run(tmp_path / "job.dos")
    assert str(failure.value) == str(expected.value)
    assert (failure.value.message, failure.value.file, failure.value.line) == ("too big: 2", str(tmp_path / "checks.dos"), 4)


@pytest.mark.parametrize("change", ["t.append!(select * from t)", "update t set qty = 0", "truncate('dfs://shop', `sales)"])
def test_tasks_read_tables_as_they_were_when_the_call_began(change, driver, tmp_path):
    with vaquita.Session(home=tmp_path / "driver") as writer:
        writer.run(SHOP + "t = sales")
        driver.cluster.before_round = lambda: writer.run(change)
        total = 'exec sum(qty) from loadTable("dfs://shop", `sales)'
        assert driver.run(f"ploop(i -> {total}, 1 2)") == [820, 820]
        assert driver.run(total) != 820


def test_a_task_gets_only_its_own_rows(driver):
    driver.run("t = table(1..100000 as x)")
    assert driver.run("mr(repartitionDS(<select * from t>, `x, HASH, [INT, 40]), size, add)") == 100000
    assert [len(round) for round in driver.cluster.sizes] == [32, 8]
    assert max(map(max, driver.cluster.sizes)) < 100000 * 4 / 20


def test_each_call_has_random_numbers_of_its_own(driver):
    draws = [tuple(numbers) for _ in range(2) for numbers in driver.run("ploop(i -> rand(1000000, 3), 1..50)")]
    assert len(set(draws)) == 100


def test_relative_paths_start_where_the_driver_was(driver, tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("x\n1\n2\n")
    monkeypatch.chdir(tmp_path)
    driver.cluster.before_round = lambda: monkeypatch.chdir(tmp_path.parent)
    assert driver.run("ploop(name -> size(loadText(name)), ['rows.csv'])") == [2]


def test_another_release_is_refused():
    with pytest.raises(vaquita.Error, match="cannot work with vaquita 0.0.1: install the same"):
        _native.run_task(b"0.0.1\n", b"")
