"""What sessions need of the whole process: that it is no fork, and that it does not end under them."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable

from . import _native
from ._error import Error

# A handler that never returns must not keep Python from ending.
EXIT_PATIENCE = 2.0

_running: dict[int, _native.Interpreter] = {}
# Each thread that may be in the native module without the GIL, once for each call that it is in.
busy: list[int] = []
_has_started = False
_is_forked = False


def claim() -> None:
    """Fails in a fork of a process that has used the interpreter: its threads are gone, so a call would hang."""
    global _has_started
    if _is_forked:
        raise Error(
            "vaquita cannot run in a process that was forked after a session had started: "
            "use multiprocessing.get_context('spawn')"
        )
    _has_started = True


def stop_with(owner: object, interpreter: _native.Interpreter) -> None:
    """Has the interpreter stopped when its owner is collected, or Python ends."""
    _running[id(interpreter)] = interpreter
    weakref.finalize(owner, stop, interpreter).atexit = False


def is_running(interpreter: _native.Interpreter) -> bool:
    return id(interpreter) in _running


def stop(interpreter: _native.Interpreter) -> None:
    if not _is_forked and _running.pop(id(interpreter), None) is not None:
        busy.append(threading.get_ident())
        try:
            interpreter.stop()
        finally:
            busy.remove(threading.get_ident())


def start_thread(name: str, work: Callable[[], None]) -> None:
    """Starts a daemon thread that waits in the native module, and ends when its session does."""

    def run() -> None:
        try:
            work()
        finally:
            busy.remove(token)

    # It counts as busy from before it has an identity of its own.
    token = -id(run)
    thread = threading.Thread(target=run, name=name, daemon=True)
    busy.append(token)
    thread.start()


@atexit.register
def _stop_all() -> None:
    """Python is about to kill any daemon thread that asks for the GIL, which Rust's frames would not survive."""
    for interpreter in list(_running.values()):
        stop(interpreter)
    deadline = time.monotonic() + EXIT_PATIENCE
    while not _is_forked and set(busy) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _note_fork() -> None:
    global _is_forked
    _is_forked = _has_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
