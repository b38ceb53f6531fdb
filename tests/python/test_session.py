"""Errors, interruption, threads, settings, and sessions side by side."""

import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from vaquita import Error, Session

ROOT = Path(__file__).parents[2]
only_on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_an_error_has_its_place_and_leaves_the_session_usable(vaquita, tmp_path):
    script = tmp_path / "job.dos"
    script.write_text("x = 1\ny = '价' + nope\n", encoding="utf-8")
    with pytest.raises(Error) as caught:
        vaquita.run(script)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.column) == (str(script), 2, 11)
    assert "nope" in error.message and "\n" not in error.message
    assert f"{script}:2:11" in str(error) and "^^^^" in str(error)
    assert vaquita.run("x") == 1


@pytest.mark.parametrize(
    "script",
    [
        "def f(n) { return f(n + 1) }; f(0)",
        "(" * 100_000,
        "matrix(DOUBLE, 2000000000, 2000000000)",
        "x = 1; for (i in 0:500) x = (x, i); x",
        "x = \0",
    ],
    ids=["recursion", "brackets", "size", "nesting", "zero byte"],
)
def test_hostile_scripts_only_fail(vaquita, script):
    with pytest.raises(Error):
        vaquita.run(script)
    assert vaquita.run("add", 1, 2) == 3


def test_output_goes_to_pythons_streams(vaquita, capsys):
    vaquita.run("for (i in 0:3) print(i); writeLog('noted'); 'not shown'")
    printed = capsys.readouterr()
    assert printed.out == "0\n1\n2\n" and "noted" in printed.err


@only_on_posix
@pytest.mark.parametrize(
    "endless", ["do { n += 1 } while (true)", "sleep(1000000)", "getJobReturn(submitJob(`j, `j, sleep, 1000000), true)"]
)
def test_ctrl_c_interrupts_a_script(python, endless):
    program = f"""
        import os, signal, threading, vaquita
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = vaquita.Session()
        session.run("share streamTable(1:0, [`x], [INT]) as started")
        # The timer's thread can run only if the GIL is released.
        session.subscribe("started", lambda _: threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start(), arrow=True)
        try:
            session.run("n = 0; tableInsert(started, 1); try {{ {endless} }} catch (e) {{}}; after = 1")
        except KeyboardInterrupt:
            print(session.run("(n >= 0, defined(`after))"))
    """  # noqa: E501
    assert python(program) == "[True, False]\n"


def test_threads_share_a_session(vaquita):
    vaquita.run("share table(1:0, [`x], [LONG]) as t")
    with ThreadPoolExecutor(4) as pool:
        doubled = list(pool.map(lambda x: vaquita.run("def (x) { tableInsert(t, x); return 2 * x }", x), range(200)))
    assert doubled == list(range(0, 400, 2))
    assert vaquita.run("sum(t.x)") == sum(range(200))


def test_sessions_do_not_see_each_other(vaquita, pipeline):
    script = pipeline + "x = 1; def f() { return 1 }; addFunctionView(f); database('dfs://a', VALUE, 1 2); sleep(5000)"
    with Session(clock="virtual") as other:
        started = other.run("now()")
        vaquita.run(script)
        assert other.run("(defined(`x), defined(`trades, SHARED), existsDatabase('dfs://a'))") == [False] * 3
        assert other.run("now()") == started
        other.run(script)


def test_each_session_has_its_own_memory_limit(vaquita):
    vaquita.run("large = take(1l, 4000000)")
    with Session(max_memory="16M") as small:
        for _ in range(10):
            assert len(small.run("take(1l, 1000000)")) == 1_000_000
        for script in ("take(1l, 4000000)", "x = []; do { x.append!(take(1l, 10000)) } while (true)"):
            with pytest.raises(Error, match="the limit is 16 MiB"):
                small.run(script)
        with pytest.raises(Error, match="the limit is 16 MiB"):
            small.upload({"y": np.ones(4_000_000)})
        assert vaquita.run("size(take(1l, 4000000))") == 4_000_000
        assert small.run("undef(`x); size(take(1l, 1000000))") == 1_000_000


def test_home_and_modules(tmp_path):
    (tmp_path / "fees.dos").write_text("module fees\ndef fee(x) { return x / 100.0 }")
    with Session(home=tmp_path / "home", modules=tmp_path) as session:
        session.run("use fees; t = table(1 as k, fee(250) as x)")
        session.run("database('dfs://a', VALUE, 1 2).createPartitionedTable(t, `t, `k).append!(t)")
    with Session(home=str(tmp_path / "home")) as session:
        assert session.run("exec sum(x) from loadTable('dfs://a', `t)") == 2.5


@pytest.mark.parametrize("settings", [{"clock": "fast"}, {"max_memory": "lots"}, {"max_memory": -1}])
def test_bad_settings_are_named(settings):
    with pytest.raises((ValueError, Error), match=next(iter(settings))):
        Session(**settings)


def test_a_session_ends_when_it_is_closed_or_forgotten():
    before = set(threading.enumerate())
    closed, forgotten = Session(), Session()
    threads = set(threading.enumerate()) - before
    homes = [Path(session.run("getHomeDir()")) for session in (closed, forgotten)]
    forgotten.run("share streamTable(1:0, [`x], [INT]) as s; submitJob(`j, `j, sleep, 1000000)")
    forgotten.subscribe("s", forgotten.run)
    closed.close()
    closed.close()
    del forgotten
    gc.collect()
    for thread in threads:
        thread.join()
    assert not any(home.exists() for home in homes)
    with pytest.raises(Error, match="closed"):
        closed.run("1")


def test_the_end_of_python_saves_an_open_session(python, tmp_path):
    table = "enableTableShareAndPersistence(streamTable(1:0, [`x], [INT]), `s, true)"
    python(f"""
        import vaquita
        session = vaquita.Session(home={str(tmp_path)!r})
        session.run("{table}; tableInsert(s, 1 2 3); submitJob(`j, `j, def () {{ do {{}} while (true) }})")
    """)
    with Session(home=tmp_path) as session:
        assert session.run(f"{table}; sum(s.x)") == 6


def test_python_ends_cleanly_under_busy_threads(python):
    program = """
        import contextlib, threading, vaquita
        sessions = [vaquita.Session() for _ in range(8)]
        sessions[0].close()
        def work(session, script):
            with contextlib.suppress(vaquita.Error):
                while True:
                    session.run(script)
        for session, script in zip(sessions[1:], ["1", "sleep(100000)"]):
            threading.Thread(target=work, args=(session, script), daemon=True).start()
        print(sessions[-1].run("sleep(20); 1"))
    """
    assert [python(program) for _ in range(5)] == ["1\n"] * 5


@only_on_posix
def test_a_fork_is_refused_and_harms_nothing(python):
    program = """
        import os, sys, vaquita
        session = vaquita.Session()
        if os.fork() == 0:
            try:
                session.run("1")
            except vaquita.Error as error:
                print("spawn" in str(error))
            sys.exit()
        print(os.wait()[1], os.path.isdir(session.run("getHomeDir()")))
    """
    assert python(program) == "True\n0 True\n"


def test_the_command_runs_the_readmes_join():
    command = Path(sysconfig.get_path("scripts"), "vaquita")
    script = ROOT / "scripts/asof_join.dos"
    assert subprocess.check_output([command, "run", script], text=True) == script.with_suffix(".out").read_text()
    for arguments, status in [(["--eval", "nope"], 1), (["--nope"], 2)]:
        assert subprocess.run([command, *arguments], capture_output=True).returncode == status


@only_on_posix
def test_ctrl_c_ends_the_command():
    command = [sys.executable, "-m", "vaquita", "--eval", "print(1); sleep(1000000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.send_signal(signal.SIGINT)
    assert running.returncode == -signal.SIGINT


def test_the_pages_example_shows_what_it_says(python):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    program, shown = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", page, re.DOTALL).groups()
    assert python(program) == shown
