"""Subscriptions of the Python client."""

import queue
from decimal import Decimal

import dolphindb
import numpy as np
import pandas as pd
import pytest
from conftest import HOST
from test_values import TYPES, assert_pair

# Only a failing test waits this many seconds.
PATIENCE = 60
TICKS = "share streamTable(`A`B`C`A as sym, 0..3 as x) as ticks; setStreamTableFilterColumn(ticks, `sym)"


@pytest.fixture
def subscribe(serve):
    """Gives a function that subscribes, and returns a function that takes the next `count` messages."""
    client = dolphindb.ThreadedClient()

    def start(port, table, action="test", **options):
        received = queue.Queue()
        client.subscribe(HOST, port, received.put, table, action, **options)
        return lambda count: [received.get(timeout=PATIENCE) for _ in range(count)]

    yield start
    for topic in client.topics:
        client.unsubscribe(subscribe_info=topic)


def test_offsets_and_filters(session, port, subscribe):
    session.run(TICKS)
    whole, later = subscribe(port, "ticks", "whole", offset=0), subscribe(port, "ticks", "later", offset=3)
    new, chosen = subscribe(port, "ticks", "new"), subscribe(port, "ticks", "chosen", offset=1, filter=np.array(["A"]))
    large = subscribe(port, "ticks", "large", offset=0, filter="msg -> select * from msg where x > 3")
    session.run("tableInsert(ticks, `B`A, 4 5)")
    assert [x for _, x in whole(6)] == [0, 1, 2, 3, 4, 5]
    assert [x for _, x in later(3)] == [3, 4, 5]
    assert new(2) == large(2) == [["B", 4], ["A", 5]]
    assert chosen(2) == [["A", 3], ["A", 5]]


def test_bad_subscriptions(session, port, subscribe):
    session.run(TICKS)
    with pytest.raises(RuntimeError, match="missing"):
        subscribe(port, "missing")
    with pytest.raises(RuntimeError, match="a row from 0 to 4"):
        subscribe(port, "ticks", offset=5)


def test_every_type(session, port, subscribe):
    names = [f"c{position}" for position in range(len(TYPES))]
    session.run(f"share streamTable(1:0, {names}, [{', '.join(TYPES)}]) as t")
    session.run(f"insert into t values ({', '.join(literal for literal, _ in TYPES.values())})")
    session.run(f"insert into t values ({', '.join(['NULL'] * len(TYPES))})")
    [received] = subscribe(port, "t", offset=0, msg_as_table=True, batch_size=2)(1)
    for column, name in zip(names, TYPES, strict=True):
        assert_pair(received[column].to_numpy(), name)


def test_unsubscribing_frees_the_table(session, port):
    session.run(TICKS)
    session.enableStreaming()
    for offset in (0, 2):
        received = queue.Queue()
        session.subscribe(HOST, port, received.put, "ticks", "again", offset)
        assert received.get(timeout=PATIENCE)[1] == offset
        session.unsubscribe(HOST, port, "ticks", "again")
    session.run("for (i in 0:6000) { if (size(getStreamingStat().pubTables) > 0) sleep(10) }")
    session.run("dropStreamTable(`ticks)")


def test_two_servers_with_one_table_name(serve, subscribe):
    ports = [serve(), serve()]
    sessions = [dolphindb.Session(HOST, port) for port in ports]
    for session in sessions:
        session.run(TICKS)
    takers = [subscribe(port, "ticks") for port in ports]
    for number, session in enumerate(sessions):
        session.run(f"tableInsert(ticks, `A, {number})")
    assert [take(1) for take in takers] == [[["A", 0]], [["A", 1]]]


def test_password(serve, subscribe):
    port = serve("my own")
    session = dolphindb.Session(HOST, port)
    with pytest.raises(RuntimeError, match="log in first"):
        session.run(TICKS)
    session.login("admin", "my own")
    session.run(TICKS)
    with pytest.raises(RuntimeError, match="log in first"):
        subscribe(port, "ticks")
    assert subscribe(port, "ticks", offset=3, userid="admin", password="my own")(1) == [["A", 3]]
    assert dolphindb.Session(HOST, port, "admin", "my own").run("size(ticks)") == 4


def test_as_of_join_agrees_with_pandas(session, port, subscribe):
    session.run("""
        share streamTable(1:0, `time`sym`id, [TIMESTAMP, SYMBOL, LONG]) as trades
        share streamTable(1:0, `time`sym`bid, [TIMESTAMP, SYMBOL, DOUBLE]) as quotes
        share streamTable(1:0, `time`sym`id`bid, [TIMESTAMP, SYMBOL, LONG, DOUBLE]) as priced
        engine = createAsofJoinEngine(`pricing, trades, quotes, priced, <[id, bid]>, `sym, `time)
        subscribeTable(, `trades, `left, 0, appendForJoin{engine, true}, true)
        subscribeTable(, `quotes, `right, 0, appendForJoin{engine, false}, true)
    """)
    # The pipeline outlives the session that made it.
    session.close()
    take, feeder = subscribe(port, "priced"), dolphindb.Session(HOST, port)
    random, symbols, start = np.random.default_rng(1), ["A", "B", "C"], np.datetime64("2024-01-02T09:30", "ms")

    def ticks(count, **columns):
        times = start + np.sort(random.integers(0, 5000, count))
        return pd.DataFrame({"time": times, "sym": random.choice(symbols, count), **columns})

    trades, quotes = ticks(2000, id=np.arange(2000)), ticks(2000, bid=random.random(2000))
    closing = pd.DataFrame({"time": start + 5000, "sym": symbols, "bid": 0.0})
    left, right = (dolphindb.TableAppender(table_name=name, conn=feeder) for name in ("trades", "quotes"))
    for first in range(0, 2000, 100):
        left.append(trades[first : first + 100])
        right.append(quotes[first : first + 100])
    right.append(closing)

    expected = pd.merge_asof(trades, quotes, on="time", by="sym")
    received = pd.DataFrame(take(2000), columns=expected.columns).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(received, expected, check_dtype=False)


def test_merged_replay(session, port, subscribe):
    session.run("""
        share streamTable(1:0, `time`kind`body, [TIMESTAMP, SYMBOL, BLOB]) as mixed
        times = 2024.01.02T09:30:00.000 + 0 2
        share table(times as time, symbol(`ore`) as sym, ["成交", "x"] as note, decimal64(2.5 3, 2) as price,
            blob(["a", ""]) as tag, array(INT[]).append!([3 5, 1..300]) as lots) as fills
        share table([times[0] + 1] as time, [uuid("0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0")] as id) as orders
        replay({"fill": fills, "order": orders}, mixed, `time, `time)
    """)
    reader = dolphindb.streamDeserializer({"fill": "fills", "order": "orders"}, session)
    first, order, last = subscribe(port, "mixed", offset=0, stream_deserializer=reader)(3)
    assert first[1:5] == ["ore", "成交", Decimal("2.50"), b"a"]
    assert last[1:5] == [None, "x", Decimal("3.00"), None]
    assert [np.ravel(row[5][0]).tolist() for row in (first, last)] == [[3, 5], list(range(1, 301))]
    assert order == [np.datetime64("2024-01-02T09:30:00.001"), "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0", "order"]
