"""A task of `mr` or its kin in a Spark worker. It is apart from `vaquita.spark`, which takes a second to import."""

import os

from pyspark import TaskContext

from . import _native, _process


def begin() -> TaskContext:
    """Keeps the interpreter to the cores that Spark has given the task."""
    context = TaskContext.get()
    assert context is not None
    os.environ.setdefault("RAYON_NUM_THREADS", str(max(1, int(context.cpus()))))
    _process.claim()
    return context


def run(common: bytes, task: bytes) -> bytes:
    begin()
    return _native.run_task(common, task)
