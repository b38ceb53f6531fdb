"""On a real cluster, results equal one process's, whichever process is killed on the way."""

import concurrent.futures
import datetime
import decimal
import os
import pathlib
import subprocess
import sys
import time

import cluster
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vaquita
import vaquita.spark

SCRIPTS = pathlib.Path(__file__).parents[2] / "scripts"
PATIENCE = 240 * (1 if cluster.SCALE == 1 else 5)
MINUTES = range(3)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


def kill(process):
    """With all that it has started, as when a machine is lost."""
    doomed = [process, *process.children(recursive=True)]
    for each in doomed:
        try:
            each.kill()
        except psutil.NoSuchProcess:
            pass


def executors():
    def is_executor(process):
        try:
            return process.name() == "java" and "ExecutorBackend" in " ".join(process.cmdline())
        except psutil.Error:
            return False

    return [process for process in psutil.Process().children(recursive=True) if is_executor(process)]


def in_order(table):
    return table.sort_by([("sym", "ascending"), ("paid", "ascending")]).to_pydict()


def in_one_process(flushes):
    with vaquita.Session() as session:
        session.run(cluster.SCRIPT)
        for minute in MINUTES:
            for name, rows in cluster.ticks(minute).items():
                session.append(name, rows)
        if flushes:
            session.run("vaquita::flush(engine)")
        return in_order(pa.table(session.arrow("select time, string(sym) as sym, price, bid, paid from priced")))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has each input as a file for each minute."""
    folder = tmp_path_factory.mktemp("cluster")
    for minute in MINUTES:
        for name, rows in cluster.ticks(minute).items():
            (folder / name).mkdir(exist_ok=True)
            pq.write_table(rows, folder / name / f"{minute}.parquet")
            os.utime(folder / name / f"{minute}.parquet", (time.time() - 60 + minute,) * 2)
    return folder


@pytest.fixture(scope="module")
def killed_driver(folder):
    """Kills a streaming driver, with its cluster, once its second micro-batch has begun to write."""
    with open(folder / "driver.log", "w") as log:
        driver = psutil.Popen([sys.executable, cluster.__file__, folder], stdout=log, stderr=log)
    try:
        wait_for(lambda: (folder / "state/commits/0").exists() or driver.poll() is not None)
        assert driver.poll() is None, (folder / "driver.log").read_text()
        written = set(folder.glob("out/*.parquet"))
        wait_for(lambda: set(folder.glob("out/*.parquet")) - written)
    finally:
        kill(driver)
        driver.wait()
    assert not (folder / f"state/commits/{MINUTES[-1]}").exists()


@pytest.fixture(scope="module")
def spark(folder):
    session = cluster.start(folder)
    yield session
    session.sparkContext.setLogLevel("OFF")
    session.stop()


def test_a_streaming_driver_that_is_killed_and_restarted_leaves_each_row_once(killed_driver, spark, folder):
    cluster.stream(spark, folder).trigger(availableNow=True).start().awaitTermination()
    assert in_order(spark.read.parquet(str(folder / "out")).toArrow()) == in_one_process(flushes=False)


def test_the_back_test_prints_the_same_from_tasks_in_two_processes(spark, tmp_path, capsys):
    with vaquita.spark.Session(spark, home=tmp_path) as session:
        session.run(SCRIPTS / "back_test.dos")
        assert capsys.readouterr().out == (SCRIPTS / "back_test.out").read_text()
        workers = session.run(
            "ploop(def(i) { sleep(200); return readLine(file('/proc/self/stat')).split(' ')[0] }, 1..4)"
        )
        assert len(set(workers) - {str(os.getpid())}) >= 2

        (tmp_path / "job.dos").write_text("def work(x) {\n    return x.nothing\n}\nploop(work, [table(1 as a)])\n")
        with pytest.raises(vaquita.Error, match="nothing") as failure:
            session.run(tmp_path / "job.dos")
        assert (failure.value.file, failure.value.line) == (str(tmp_path / "job.dos"), 2)


def test_a_cancelled_job_cancels_its_tasks(spark):
    jobs = spark.sparkContext.statusTracker()
    with vaquita.spark.Session(spark) as session:
        session.run("job = submitJob(`long, `long, ploop, sleep, [600000])")
        wait_for(jobs.getActiveJobsIds)
        session.run("cancelJob(job)")
        wait_for(lambda: not jobs.getActiveJobsIds())
        assert list(session.run("peach(x -> x + 1, 1 2)")) == [2, 3]


def test_types_cross_spark_whole(spark):
    columns = (
        "`sym`time`nanos`big`exact`id`levels, [INT, TIMESTAMP, NANOTIMESTAMP, LONG, DECIMAL128(3), UUID, DOUBLE[]]"
    )
    script = (
        f"share streamTable(1:0, {columns}) as feed; out = table(1:0, {columns}); subscribeTable(, `feed, `a, 0, out)"
    )
    exact, uuid = decimal.Decimal("1234567890123456789012345.678"), "5d212a78-cc48-e3b1-4235-b4d91473ee87"
    feed = spark.sql(f"""
        select 1 sym, timestamp'2024-03-04 01:30:00.001Z' time, 1709544600123456789 nanos, 9007199254740993 big,
            {exact} exact, '{uuid}' id, array(0.1d, null) levels, map(1, 2) `not.used`
        union all select 2, null, null, null, null, null, array(2d), null
    """)
    out = vaquita.spark.pipeline(script, {"feed": feed}, "out", "sym", "time", shards=1)
    shown = datetime.datetime(2024, 3, 3, 20, 30, 0, 1000)
    assert sorted(map(tuple, out.collect())) == [
        (1, shown, 1709544600123456789, 9007199254740993, exact, uuid, [0.1, None]),
        (2, None, None, None, None, None, [2.0]),
    ]


def test_instants_keep_their_order_when_the_clocks_go_back(spark):
    script = """
        share streamTable(1:0, `sym`x, [INT, INT]) as feed; out = table(1:0, `sym`total, [INT, LONG])
        subscribeTable(, `feed, `a, 0, createReactiveStateEngine(`a, <cumsum(x)>, feed, out, `sym))
    """
    # From 01:30 of summer time, twenty minutes apart.
    feed = spark.sql("select timestamp_seconds(1730611800 + id * 1200) at, 1 sym, pow(10, id) x from range(0, 4, 1, 1)")
    out = vaquita.spark.pipeline(script, {"feed": feed}, "out", "sym", "at", shards=1)
    assert sorted(row.total for row in out.collect()) == [1, 11, 111, 1111]


def test_what_sharding_would_make_wrong_is_refused_before_any_job(spark, folder):
    inputs = {name: spark.createDataFrame(rows.slice(0, 1)) for name, rows in cluster.ticks(0).items()}
    before = spark.sparkContext.statusTracker().getJobIdsForGroup()
    with pytest.raises(vaquita.Error, match="engine 'pricing'.*sortByTime"):
        vaquita.spark.pipeline(
            cluster.SCRIPT.replace("`sym, `time)", "`sym, `time, sortByTime=true)"), inputs, "priced", "sym", "time"
        )
    assert spark.sparkContext.statusTracker().getJobIdsForGroup() == before


def test_an_executor_that_is_killed_mid_job_leaves_each_row_once(spark, folder, tmp_path):
    """Both executors are held in a task, one of `mr` and one of a pipeline, when they are killed."""
    gate, jobs = tmp_path / "gate", spark.sparkContext.statusTracker()

    def held(batches):
        (tmp_path / "held").touch()
        while not gate.exists():
            time.sleep(0.02)
        yield from batches

    inputs = {name: spark.read.parquet(str(folder / name)) for name in cluster.VALUES}
    priced = vaquita.spark.pipeline(cluster.SCRIPT, inputs, "priced", "sym", ["time"], shards=3)
    with vaquita.spark.Session(spark, home=tmp_path) as session, concurrent.futures.ThreadPoolExecutor() as threads:
        session.upload({"gate": str(gate)})
        session.run("""
            t = database("dfs://d", VALUE, 0..3).createPartitionedTable(table(1 as day, 1 as x), `t, `day)
            t.append!(table((1..100) % 4 as day, 1..100 as x))
            def part(gate, rows) { do { sleep(20) } while (rows.day[0] == 3 && !exists(gate)); return rows.x }
        """)
        mapped = threads.submit(session.run, "mr(sqlDS(<select * from t>), part{gate}, join)")
        [stage] = wait_for(jobs.getActiveStageIds)
        wait_for(lambda: jobs.getStageInfo(stage).numCompletedTasks == 3)
        # The shards read blocks from the shuffle, and the executor takes its own with it.
        back_test = threads.submit(priced.mapInArrow(held, priced.schema).toArrow)
        try:
            wait_for((tmp_path / "held").exists)
            before = executors()
            assert len(before) == 2
            for executor in before:
                kill(executor)
        finally:
            gate.touch()
        assert list(mapped.result()) == sorted(range(1, 101), key=lambda x: x % 4)
        assert in_order(back_test.result()) == in_one_process(flushes=True)


def test_the_command_runs_a_script_on_a_master(tmp_path):
    command = [sys.executable, "-m", "vaquita", "run", SCRIPTS / "back_test.dos", "--home", tmp_path, "--spark"]
    environment = {**os.environ, "JAVA_TOOL_OPTIONS": cluster.QUICK_JVM}
    ended = subprocess.run([*command, "local[2]"], capture_output=True, text=True, timeout=PATIENCE, env=environment)
    assert (ended.returncode, ended.stdout) == (0, (SCRIPTS / "back_test.out").read_text()), ended.stderr
