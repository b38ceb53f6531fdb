"""`mr`, `imr`, `ploop` and `peach` as tasks, against the same scripts in one session.

A thread stands in for Spark here: it runs each round's tasks twice and in reverse, as a cluster may.
"""

import pathlib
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

CALLS = pathlib.Path(__file__).with_name("calls.dos").read_text(encoding="utf-8")
SCRIPTS = dict(case.split("\n", 1) for case in CALLS.split("//// ")[1:])


@pytest.mark.parametrize("name", SCRIPTS)
def test_tasks_give_what_one_session_does(name, driver, tmp_path, capsys):
    (tmp_path / "fees.dos").write_text("module fees\ndef rate(): 0.25\ndef net(x): x * (1 - rate())\n")

    def shown(session):
        session.run(SHOP)
        session.run(
            "def show(x) { print(typestr(x)); if (type(x) == ANY && form(x) == VECTOR) loop(show, x) else print(x) }"
        )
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
    "subscribeTable(, `feed, `more, 0, print)": "use the driver's stream table 'feed'",
    'try { tableInsert("jour" + "nal", 5) } catch (ex) {}': "use the shared 'journal', which was not sent",
    'columnNames(objByName("jour" + "nal"))': "use the shared 'journal', which was not sent",
    'undef("jour" + "nal", SHARED)': "undef or drop the driver's shared 'journal'",
    "createReactiveStateEngine(`left, <x>, t, table(1:0, [`x], [INT]))": "leave the engine 'left'",
}


@pytest.mark.parametrize("statement", EFFECTS)
def test_an_effect_in_a_task_is_refused_by_name(statement, driver, tmp_path):
    driver.run(
        SHOP
        + "share table([1] as x) as journal; share streamTable([1] as x) as feed; share syncDict([1], [1]) as counts"
    )
    driver.run("t = table([1] as x); d = dict([1], [1]); v = [1]")
    driver.run(
        "subscribeTable(, `feed, `sums, -1, createReactiveStateEngine(`sums, <cumsum(x)>, feed, table([0l] as x)))"
    )
    driver.run(f"def effect(mutable t, mutable d, mutable v, i) {{\n{statement}\n}}")
    files = sorted(tmp_path.rglob("*"))
    with pytest.raises(vaquita.Error, match=EFFECTS[statement]) as refusal:
        driver.run("ploop(effect{t, d, v}, 1 2)")
    assert "a Spark task cannot" in refusal.value.message and refusal.value.line in (1, 2)
    assert sorted(tmp_path.rglob("*")) == files
    assert (
        list(driver.run("[size(sales), size(journal), size(feed), counts[1], size(t), size(d), size(v)]"))
        == [40] + [1] * 6
    )


@pytest.mark.parametrize(
    "script, cause",
    [
        (
            "e = createReactiveStateEngine(`e, <qty>, rows, table(1:0, [`x], [INT])); ploop(size, (e, e))",
            "the engine 'e'",
        ),
        ("ploop(x -> file(getHomeDir() + '/writer.lock'), 1 2)", "the handle .* cannot be sent"),
    ],
)
def test_what_cannot_be_sent_is_named(script, cause, driver):
    driver.run(SHOP)
    with pytest.raises(vaquita.Error, match=cause):
        driver.run(script)


def test_the_first_error_has_its_file_and_line(driver, tmp_path, capsys):
    (tmp_path / "checks.dos").write_text('module checks\n\ndef check(x) {\n    if (x > 1) throw "too big: " + x\n}\n')
    (tmp_path / "job.dos").write_text(
        "use checks\ndef work(x) {\n    print(x)\n    return check(x)\n}\nploop(work, 1..3)\n"
    )
    with pytest.raises(vaquita.Error) as failure:
        driver.run(tmp_path / "job.dos")
    assert capsys.readouterr().out == "1\n2\n"
    with pytest.raises(vaquita.Error) as expected, vaquita.Session() as alone:
        alone.run(tmp_path / "job.dos")
    assert str(failure.value) == str(expected.value)
    assert (failure.value.message, failure.value.file, failure.value.line) == (
        "too big: 2",
        str(tmp_path / "checks.dos"),
        4,
    )


@pytest.mark.parametrize(
    "change", ["t.append!(select * from t)", "update t set qty = 0", "truncate('dfs://shop', `sales)"]
)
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
