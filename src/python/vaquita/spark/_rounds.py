"""Running a session's rounds of tasks as Spark jobs."""

from __future__ import annotations

import functools
import threading
import uuid
from collections.abc import Callable

from pyspark import InheritableThread, SparkContext

from .. import _native, _process, _task

# How long an interruption, or the end of the session, may go unnoticed.
POLL_SECONDS = 0.1


def serve(context: SparkContext, rounds: _native.Rounds, is_open: Callable[[], bool]) -> None:
    """Starts the thread that takes the rounds. A script's jobs may each have one at the same time."""
    rounds.set_cores(context.defaultParallelism)

    def take_rounds() -> None:
        running: list[_Job] = []
        while is_open():
            if wanted := rounds.next(POLL_SECONDS):
                running.append(_Job(context, rounds, wanted))
            running = [job for job in running if job.goes_on()]
        for job in running:
            job.goes_on()

    _process.start_thread("vaquita rounds", take_rounds)


class _Job:
    """One round, on a thread of its own."""

    def __init__(self, context: SparkContext, rounds: _native.Rounds, wanted: _native.Round) -> None:
        self._context, self._rounds, self._round = context, rounds, wanted
        self._tag = f"vaquita-{uuid.uuid4()}"
        self._thread: threading.Thread | None = None
        try:
            # This kind of thread closes its connection to the JVM when it ends.
            self._thread = InheritableThread(self._run, daemon=True)
            self._thread.start()
        except Exception as failure:
            wanted.fail(_cause(context, failure))

    def goes_on(self) -> bool:
        """Whether the job is still running. It is cancelled if its script no longer waits for it."""
        if self._thread is None or not self._thread.is_alive():
            return False
        if not self._round.is_wanted:
            try:
                self._context.cancelJobsWithTag(self._tag)
            except Exception:
                # A context that has stopped has no jobs.
                return False
        return True

    def _run(self) -> None:
        context, wanted = self._context, self._round
        try:
            context.addJobTag(self._tag)
            context.setJobDescription(f"vaquita: {wanted.label or 'a lambda'}")
            tasks = wanted.tasks
            # Unlike a DataFrame, this gives each task just its own bytes, with no shuffle.
            spread = context.parallelize(tasks, len(tasks))
            outcomes = spread.map(functools.partial(_task.run, wanted.common)).collect()
            self._rounds.set_cores(context.defaultParallelism)
            wanted.answer(outcomes)
        except Exception as failure:
            wanted.fail(_cause(context, failure))


def _cause(context: SparkContext, failure: Exception) -> str:
    """What went wrong, without Java's and Python's lists of calls."""
    if getattr(context, "_jsc", None) is None:
        return "its session has been stopped"
    java = getattr(failure, "java_exception", None)
    try:
        text = str(java.getMessage() if java else failure)
    except Exception:
        text = type(failure).__name__
    lines = text.split("Driver stacktrace:")[0].splitlines()
    return " ".join(line for line in lines if line and not line[0].isspace())
