"""Tests `vaquita serve` under load, or measures it, through DolphinDB's Python client.

`tests/clients/run` installs that client, or `pip install -r tests/clients/requirements.txt` does.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import queue
import random
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dolphindb
import numpy as np
import pandas as pd

HOST = "127.0.0.1"
WRITERS, SUBSCRIBERS, LOAD_BATCH = 16, 4, 500
# Only a run that is failing waits this many seconds.
PATIENCE = 120
SYMBOLS = 3000
PIPELINE = """
    share streamTable(1:0, `time`sym`price, [NANOTIMESTAMP, SYMBOL, DOUBLE]) as trades
    share streamTable(1:0, `time`sym`bid, [NANOTIMESTAMP, SYMBOL, DOUBLE]) as quotes
    share streamTable(1:0, `time`sym`price`bid, [NANOTIMESTAMP, SYMBOL, DOUBLE, DOUBLE]) as priced
    engine = createAsofJoinEngine(`pricing, trades, quotes, priced, <[price, bid]>, `sym, `time)
    subscribeTable(, `trades, `left, 0, appendForJoin{engine, true}, true)
    subscribeTable(, `quotes, `right, 0, appendForJoin{engine, false}, true)
"""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"failed: {complaint}")


@contextlib.contextmanager
def serving(binary: str) -> Iterator[int]:
    """Runs a server with an empty home, and gives its port. Its log is shown only if something fails."""
    environment = {name: value for name, value in os.environ.items() if name != "VAQUITA_PASSWORD"}
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as log:
        command = [binary, "serve", "--port=0", "--home", home]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as server:
            try:
                assert server.stdout
                yield int(server.stdout.readline().rpartition(":")[2])
                server.terminate()
                require(server.wait() == 0, "the server did not stop cleanly")
            except BaseException:
                server.kill()
                log.seek(0)
                sys.stderr.writelines(log.readlines()[-20:])
                raise


@contextlib.contextmanager
def subscribed(port: int, table: str, handler: Callable[[Any], None], **options: Any) -> Iterator[None]:
    client = dolphindb.ThreadedClient()
    topic = client.subscribe(HOST, port, handler, table, "bench", offset=0, **options)
    try:
        yield
    finally:
        client.unsubscribe(subscribe_info=topic)


class FlakyLink:
    """A port that leads to the server, and resets each connection after a random number of bytes either way."""

    # Setting up a connection takes less, and the client does not retry every step of that.
    SAFE_BYTES = 1000

    def __init__(self, server_port: int, mean_bytes: float, seed: int) -> None:
        self.listener = socket.create_server((HOST, 0))
        self.port: int = self.listener.getsockname()[1]
        # A thread would not do, because the client holds Python's lock while it subscribes.
        processes = multiprocessing.get_context("spawn")
        self.drops = processes.Value("q")
        processes.Process(target=self.accept, args=(server_port, mean_bytes, random.Random(seed)), daemon=True).start()

    def accept(self, server_port: int, mean_bytes: float, chance: random.Random) -> None:
        while True:
            ends = self.listener.accept()[0], socket.create_connection((HOST, server_port))
            for source, sink in (ends, ends[::-1]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                allowance = self.SAFE_BYTES + int(chance.expovariate(1 / mean_bytes))
                # Half of the cuts fall just after some bytes were passed on, so a request runs and its reply is lost.
                arguments = (source, sink, allowance, chance.random() < 0.5)
                threading.Thread(target=self.relay, args=arguments, daemon=True).start()

    def relay(self, source: socket.socket, sink: socket.socket, allowance: int, cuts_within: bool) -> None:
        with source, contextlib.suppress(OSError):
            while allowance > 0 and (data := source.recv(1 << 16)):
                sink.sendall(data[:allowance] if cuts_within else data)
                allowance -= len(data)
        with self.drops.get_lock():
            self.drops.value += allowance <= 0
        # This wakes the relay of the other direction, which closes its own socket.
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RD)


class Caller:
    """A session that gives None for a request whose connection broke, and then connects again."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.session = dolphindb.Session(HOST, port)

    def run(self, script: str, *arguments: object) -> Any:
        try:
            return self.session.run(script, *arguments)
        except RuntimeError as error:
            require("Server Response" not in str(error), str(error))
            self.session = dolphindb.Session(HOST, self.port)
            return None


def write(port: int, writer: int, batches: int) -> list[int]:
    """Sends new batches until `batches` are acknowledged, and returns the first id of each of those."""
    caller, acknowledged = Caller(port), list[int]()
    for first in itertools.count(writer << 40, LOAD_BATCH):
        if len(acknowledged) == batches:
            break
        ids = np.arange(first, first + LOAD_BATCH)
        if caller.run("tableInsert{events}", pd.DataFrame({"id": ids, "half": ids / 2})) == LOAD_BATCH:
            acknowledged.append(first)
    return acknowledged


def read(port: int, finished: threading.Event) -> int:
    """Queries the table until the writers finish, and returns how many answers came."""
    caller, answers, seen = Caller(port), 0, 0
    while not finished.wait(0.02):
        answer = caller.run("select count(*) as total, sum(half * 2 != id) as torn from events")
        if answer is not None:
            total, torn = answer.fillna(0).iloc[0]
            require(total >= seen and total % LOAD_BATCH == 0 and not torn, "the reader saw part of a batch")
            answers, seen = answers + 1, total
    return answers


def load(binary: str, rows: int, seed: int) -> None:
    dolphindb.logger.default_logger.disable_stdout_sink()
    batches = -(-rows // (WRITERS * LOAD_BATCH))
    with serving(binary) as port, contextlib.ExitStack() as stack, ThreadPoolExecutor(WRITERS + 1) as pool:
        session = dolphindb.Session(HOST, port)
        session.run("share streamTable(1:0, `id`half, [LONG, DOUBLE]) as events")
        # A row takes 16 bytes, so each writer and subscriber is cut off about ten times.
        writing, reading = FlakyLink(port, 1.6 * rows / WRITERS, seed), FlakyLink(port, 2000, seed)
        listening = FlakyLink(port, 1.6 * rows, seed)
        inboxes = [queue.Queue[Any]() for _ in range(SUBSCRIBERS)]
        for inbox in inboxes:
            options = {"resub": True, "msg_as_table": True, "batch_size": 10_000, "throttle": 0.05}
            stack.enter_context(subscribed(listening.port, "events", inbox.put, **options))

        finished, started = threading.Event(), time.perf_counter()
        stack.callback(finished.set)
        reader = pool.submit(read, reading.port, finished)
        try:
            firsts = list(pool.map(lambda writer: write(writing.port, writer, batches), range(WRITERS)))
        finally:
            finished.set()
        answers, stored = reader.result(), session.run("exec id from events")

        require(len(np.unique(stored)) == len(stored), "the table holds a row twice")
        require(len(stored) % LOAD_BATCH == 0, "the table holds part of a batch")
        stored_batches = stored.reshape(-1, LOAD_BATCH)
        require((np.diff(stored_batches) == 1).all(), "the rows of a batch are not together and in order")
        for own in firsts:
            found = stored_batches[np.isin(stored_batches[:, 0], own), 0]
            require(found.tolist() == own, "an acknowledged batch is missing or out of order")
        for inbox in inboxes:
            offset = 0
            while offset < len(stored):
                ids = inbox.get(timeout=PATIENCE)["id"].to_numpy()
                require(np.array_equal(ids, stored[offset : offset + len(ids)]), f"a subscriber differs at {offset}")
                offset += len(ids)
        seconds = time.perf_counter() - started
        stack.close()
        require(all(inbox.empty() for inbox in inboxes), "a subscriber got more rows than the table holds")
        drops = [link.drops.value for link in (writing, listening, reading)]
        require(all(drops[:2]), "no connection was dropped: use more rows")

    acknowledged = WRITERS * batches * LOAD_BATCH
    print(f"{acknowledged:,} acknowledged rows reached {SUBSCRIBERS} subscribers once and in order, in {seconds:.1f} s")
    print(f"{len(stored) - acknowledged:,} more were stored but lost their reply; the reader got {answers} answers")
    print(f"connections dropped: {drops[0]} writing, {drops[1]} subscribed, {drops[2]} reading")


def ticks(times: Any, symbols: Any) -> Any:
    return pd.DataFrame({"time": times.astype("datetime64[ns]"), "sym": symbols, "value": times / 100})


def throughput(binary: str, rows: int, batch: int, seed: int) -> tuple[float, float]:
    """Rows a second, from the first trade sent to the last result received, and the share of that time for
    which this process computes. Each trade has five quotes."""
    names, chance = np.array([f"S{key}" for key in range(SYMBOLS)], dtype=object), np.random.default_rng(seed)
    calls = []
    for first in range(0, rows, batch):
        table = "trades" if first // batch % 6 == 0 else "quotes"
        start, step = (first, 6) if table == "trades" else (first, 1)
        calls.append((table, ticks(start + step * np.arange(batch), chance.choice(names, batch))))
    calls.append(("quotes", ticks(np.full(SYMBOLS, rows + 6 * batch), names)))
    waiting = sum(len(frame) for table, frame in calls if table == "trades")
    inbox = queue.Queue[Any]()
    with serving(binary) as port:
        session = dolphindb.Session(HOST, port)
        session.run(PIPELINE)
        with subscribed(port, "priced", inbox.put, msg_as_table=True, batch_size=batch, throttle=0.001):
            started, computed = time.perf_counter(), time.process_time()
            for table, frame in calls:
                session.run(f"tableInsert{{{table}}}", frame)
            while waiting > 0:
                waiting -= len(inbox.get(timeout=PATIENCE))
            seconds, computed = time.perf_counter() - started, time.process_time() - computed
        require(waiting == 0, "there are more results than trades")
    return sum(len(frame) for _, frame in calls) / seconds, computed / seconds


def latencies(binary: str, count: int) -> Any:
    """Seconds from just before the call that publishes a quote, to the handler's call with the trade it releases."""
    inbox, seconds = queue.Queue[tuple[float, Any]](), []
    with serving(binary) as port:
        session = dolphindb.Session(HOST, port)
        session.run(PIPELINE)
        with subscribed(port, "priced", lambda row: inbox.put((time.perf_counter(), row))):
            for tick in range(count):
                traded, quoted = np.datetime64(2 * tick, "ns"), np.datetime64(2 * tick + 1, "ns")
                session.run("tableInsert{trades}", traded, "ORE", float(tick))
                started = time.perf_counter()
                session.run("tableInsert{quotes}", quoted, "ORE", float(tick))
                arrived, (_, _, price, bid) = inbox.get(timeout=PATIENCE)
                require(tick == 0 or (price, bid) == (tick, tick - 1), f"a wrong result for trade {tick}")
                seconds.append(arrived - started)
    return np.array(seconds)


def measure(binary: str, rows: int, seed: int) -> None:
    for batch, total in ((10_000, rows), (100, rows // 10)):
        (low, _), (rate, share), (top, _) = sorted(throughput(binary, total, batch, seed) for _ in range(3))
        print(f"batches of {batch:,}: {rate:,.0f} rows a second (median of 3; {low:,.0f} to {top:,.0f})")
        print(f"    {1e6 * batch / rate:,.0f} µs a batch; the client computes for {share:.0%} of that time")
    median, high = np.percentile(latencies(binary, 10_000), [50, 99]) * 1e6
    print(f"publish to result: median {median:,.0f} µs, 99th percentile {high:,.0f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, help="the vaquita binary")
    parser.add_argument("task", choices=["load", "measure"])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.rows < 100_000:
        parser.error("--rows must be at least 100000")
    (load if arguments.task == "load" else measure)(arguments.bin, arguments.rows, arguments.seed)


if __name__ == "__main__":
    main()
