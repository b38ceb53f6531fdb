"""Run one peer in the data directory, by the protocol of measure.py: `python -m harness.peers DATA PEER WORKLOAD`."""

import gc
import importlib
import os
import re
import sys
import time
from typing import Any


def ask(line: str) -> str:
    print(line, flush=True)
    return sys.stdin.readline().strip()


def save(answer: Any) -> None:
    # Imported this late to keep it out of the other peers' peak memory.
    import polars as pl

    if isinstance(answer, list):
        answer = {str(at): column for at, column in enumerate(answer)}
    pl.DataFrame(answer).write_ipc(os.environ["BENCH_ANSWER"])


def main(data: str, peer: str, workload: str) -> None:
    module = importlib.import_module(f"harness.peers.{data}.with_{re.sub('[-+]', '_', peer)}")
    job = module.JOBS[workload]()
    gc.disable()  # Collections over millions of input objects would slow the Python peers.
    while True:
        ask("ready")
        start = time.perf_counter()
        result = job.work()
        if ask(f"seconds={time.perf_counter() - start:.9f}") != "again":
            break
        job.tidy(result)
        del result
    save(job.answer(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
