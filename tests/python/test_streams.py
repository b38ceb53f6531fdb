"""Appending, subscribing and snapshots."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

from vaquita import Error, Session

TICKS = "share streamTable(1:0, [`x], [LONG]) as ticks"


def rows(seconds, column, values):
    return pd.DataFrame({"time": pd.to_datetime(seconds, unit="s"), "sym": "ORE", column: values})


def test_handlers_get_an_engines_rows_before_append_returns(vaquita, pipeline):
    frames, tables = [], []
    vaquita.run(pipeline)
    vaquita.subscribe("priced", frames.append)
    vaquita.subscribe("priced", tables.append, arrow=True)
    assert vaquita.append("trades", rows([2, 6], "price", [10.5, 10.75])) == 2
    assert frames == []
    vaquita.append("quotes", pl.from_pandas(rows([1, 4, 9], "bid", [10.25, 10.5, 11.0])))
    assert frames[0]["bid"].tolist() == pl.DataFrame(tables[0])["bid"].to_list() == [10.25, 10.5]
    vaquita.unsubscribe("priced")
    vaquita.append("getLeftStream(engine)", rows([7], "price", [1.0]))
    assert (len(frames), len(tables), vaquita.run("size(priced)")) == (1, 1, 3)


def test_append_fits_rows_to_the_table(vaquita):
    uuid = "5d212a78-cc48-e3b1-4235-b4d91473ee87"
    vaquita.run("t = table(1:0, `id`qty`day, [UUID, INT, DATE])")
    vaquita.append("t", pd.DataFrame({"qty": [1, np.nan], "day": [None, None], "id": [uuid, None]}))
    assert vaquita.run("(string(t.id[0]), t.qty[0], t.qty[1], t.day[0])") == [uuid, 1, None, None]
    vaquita.run("u = table(1:0, `sym`qty, [SYMBOL, INT])")
    for given in (["a", 1], {"qty": 2, "sym": "b"}, [["c", "d"], np.array([3, 4])], pl.DataFrame({"s": "e", "q": 5})):
        vaquita.append("u", given)
    with pytest.raises(Error, match="qty"):
        vaquita.append("u", pd.DataFrame({"sym": ["f"], "qty": ["many"]}))
    assert vaquita.run("u").values.tolist() == [[sym, qty] for qty, sym in enumerate("abcde", 1)]


def test_append_keeps_every_digit_or_refuses(vaquita):
    vaquita.run("t = table(1:0, `id`px`at, [LONG, DOUBLE, NANOTIMESTAMP]); u = table(1:0, `n`at, [INT, DATETIME])")
    row = (2**60 + 1, 1.5, pd.Timestamp("2024-01-02 03:04:05.123456789"))
    for given in (row, [row, row], dict(zip(["id", "px", "at"], row, strict=True))):
        vaquita.append("t", given)
    assert list(vaquita.run("t").itertuples(index=False, name=None)) == [row] * 4
    for given, cause in [
        ([2**32 + 5, None], "outside the range of INT"),
        (pd.DataFrame({"n": [1], "at": pd.to_datetime(["2099-01-01"])}), "outside the range of DATETIME"),
        (pd.DataFrame({"at": [1], "count": [1]}), "'at' is in another place"),
    ]:
        with pytest.raises(Error, match=cause):
            vaquita.append("u", given)
    assert vaquita.run("size(u)") == 0


def test_a_handler_may_wait_for_another_threads_call(vaquita):
    answers = []
    vaquita.run(TICKS)
    with ThreadPoolExecutor(1) as pool:
        vaquita.subscribe("ticks", lambda _: answers.append(pool.submit(vaquita.run, "print(1); 2").result()))
        vaquita.append("ticks", [1])
    assert answers == [2]


def test_a_handlers_error_goes_to_the_call_that_caused_it(vaquita):
    vaquita.run(TICKS)
    vaquita.subscribe("ticks", lambda _: 1 / 0, arrow=True)
    with ThreadPoolExecutor(1) as pool:
        others = [pool.submit(vaquita.run, "1") for _ in range(200)]
        for _ in range(200):
            with pytest.raises(ZeroDivisionError):
                vaquita.append("ticks", [1])
    assert [other.result() for other in others] == [1] * 200


def test_a_slow_handler_does_not_hold_up_calls_for_ever():
    behind = threading.Event()
    with Session() as session:
        session.run(TICKS)
        session.subscribe("ticks", lambda _: (behind.set(), time.sleep(0.01)), arrow=True)
        session.run("job = submitJob(`j, `j, def () { do { tableInsert(ticks, 1); sleep(5) } while (true) })")
        assert behind.wait(60)
        assert session.run("cancelJob(job); 1 + 1") == 2


def test_a_handler_may_call_its_session(vaquita):
    seen = []

    def count_down(batch):
        if (x := batch["x"][0]) > 0:
            vaquita.append("ticks", [x - 1])
        seen.append(x)

    vaquita.run(TICKS)
    vaquita.subscribe("ticks", count_down)
    vaquita.run("tableInsert(ticks, 1100)")
    assert seen == list(range(1100, -1, -1))


def test_a_handlers_error_is_raised_after_the_script(vaquita):
    inverses = []
    vaquita.run(TICKS)
    vaquita.subscribe("ticks", lambda batch: inverses.append(1 / int(batch["x"][0])))
    with pytest.raises(ZeroDivisionError):
        vaquita.run("for (x in 1 0 2) tableInsert(ticks, x)")
    assert inverses == [1, 0.5]
    vaquita.run("subscribeTable(, `ticks, `own, -1, def (rows) { throw 'no good' })")
    with pytest.raises(Error, match="no good"):
        vaquita.append("ticks", [4])
    assert vaquita.run("size(ticks)") == 4


def test_rows_come_between_calls_on_the_real_clock():
    batches = queue.Queue()
    with Session() as session:
        session.run(TICKS)
        session.subscribe("ticks", lambda batch: batches.put(batch["x"].tolist()))
        session.run("submitJob(`j, `j, def () { sleep(100); tableInsert(ticks, 7) })")
        assert batches.get(timeout=60) == [7]


def test_close_delivers_held_rows_on_the_callers_thread():
    threads = []
    with Session() as session:
        session.run(TICKS + "; share streamTable(1:0, [`x], [LONG]) as later")
        session.run("subscribeTable(, `ticks, `slow, 0, later, true, batchSize=100, throttle=1000)")
        session.subscribe("later", lambda _: threads.append(threading.current_thread()))
        session.append("ticks", [1])
        assert threads == []
    assert threads == [threading.current_thread()]


def test_only_stream_tables_have_subscribers(vaquita):
    vaquita.run("share table(1 as x) as plain")
    for name in ("plain", "absent"):
        with pytest.raises(Error, match=name):
            vaquita.subscribe(name, print)
        with pytest.raises(Error, match=name):
            vaquita.unsubscribe(name)


def test_snapshots_move_and_roll_back_state(vaquita, pipeline):
    vaquita.run(pipeline)
    vaquita.append("quotes", rows([1], "bid", [10.25]))
    vaquita.append("trades", rows([2], "price", [10.5]))
    saved = vaquita.snapshot()
    with Session(clock="virtual") as same, Session(clock="virtual") as different:
        different.run(pipeline.replace("<[price, bid]>", "<[price, bid * 2]>"))
        with pytest.raises(Error, match="pricing"):
            different.restore(saved)
        same.run(pipeline)
        for _ in range(2):
            same.restore(saved)
            same.append("quotes", rows([3], "bid", [11.0]))
        assert same.run("priced.bid").tolist() == [10.25, 10.25]
    for damaged in (b"", saved[:-1], saved[:40] + bytes([saved[40] ^ 1]) + saved[41:]):
        with pytest.raises(Error, match="damaged"):
            vaquita.restore(damaged)
    vaquita.append("quotes", rows([3], "bid", [11.0]))
    assert vaquita.run("priced.bid").tolist() == [10.25]
