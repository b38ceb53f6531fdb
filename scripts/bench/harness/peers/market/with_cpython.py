"""Plain CPython."""

import pyarrow.parquet as pq

from .. import Job, Jobs
from . import events


def asof_tick() -> Job:
    feed = events.load()

    def work() -> list[events.Joined]:
        latest: dict[str, tuple[float, float]] = {}
        joined = []
        for is_trade, time, sym, price, bid, ask in feed:
            if is_trade:
                bid, ask = latest.get(sym, events.NO_QUOTE)
                joined.append((time, sym, price, bid, ask, abs(price - (bid + ask) / 2)))
            else:
                latest[sym] = bid, ask
        return joined

    return Job(work, events.answer)


def _mix(count: int) -> int:
    state = 0
    for i in range(count):
        state = (state * 31 + i) % 1000003 if i % 3 == 0 else state + 7
    return state


def _fib(n: int) -> int:
    if n < 2:
        return n
    return _fib(n - 1) + _fib(n - 2)


def script_loop() -> Job:
    [size] = pq.read_table("loop.parquet").to_pylist()
    return Job(
        lambda: _mix(size["iterations"]) + _fib(size["depth"]),
        lambda total: [[total]],
    )


JOBS: Jobs = {"asof-tick": asof_tick, "script-loop": script_loop}
