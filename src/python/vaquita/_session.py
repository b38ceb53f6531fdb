"""The public session."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from . import _native
from ._dispatcher import Dispatcher
from ._error import Error

StrPath = str | os.PathLike[str]
T = TypeVar("T")

_has_started = False
_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = _has_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def claim_process() -> None:
    """Fails in a fork of a process that has used the interpreter: its threads are gone, so a call would hang."""
    global _has_started
    if _is_forked:
        raise Error(
            "vaquita cannot run in a process that was forked after a session had started: "
            "use multiprocessing.get_context('spawn')"
        )
    _has_started = True


def _stop(interpreter: _native.Interpreter) -> None:
    if not _is_forked:
        interpreter.stop()


class Session:
    """An interpreter with its own variables, shared tables, engines and databases.

    On the virtual clock, `sleep` and timers take no time and every run is the same. Without a `home`, databases are in
    a temporary folder that ends with the session. `modules` are folders in which `use` looks. `max_memory` is bytes, or
    a size such as "512M".
    """

    __module__ = "vaquita"

    def __init__(
        self,
        *,
        clock: Literal["real", "virtual"] = "real",
        home: StrPath | None = None,
        modules: StrPath | Iterable[StrPath] = (),
        max_memory: int | str | None = None,
    ) -> None:
        if clock not in ("real", "virtual"):
            raise ValueError(f"clock must be 'real' or 'virtual', not {clock!r}")
        claim_process()
        folders = [modules] if isinstance(modules, str | os.PathLike) else modules
        self._interpreter = _native.Interpreter(
            clock == "virtual",
            None if home is None else os.path.expanduser(home),
            [os.path.abspath(os.path.expanduser(folder)) for folder in folders],
            None if max_memory is None else str(max_memory),
        )
        self._dispatcher = Dispatcher(self._interpreter)
        self._numbers = itertools.count(1)
        self._subscriptions: dict[int, str] = {}
        self._stop = weakref.finalize(self, _stop, self._interpreter)
        # On the virtual clock nothing runs between calls.
        if clock == "real":
            threading.Thread(target=self._dispatcher.serve, name="vaquita handlers", daemon=True).start()

    def run(
        self,
        script: StrPath,
        *args: object,
        clearMemory: bool | None = None,
        disableDecimal: bool | None = None,
        priority: int | None = None,
        parallelism: int | None = None,
    ) -> Any:
        """Runs a script, or the file at a `pathlib.Path`, and gives its last value. With `args`, calls a function.

        `clearMemory` removes the variables that the script makes, and `disableDecimal` gives decimals as floats.
        `priority` and `parallelism` have no effect.
        """
        return self._perform(self._interpreter.run, script, args, bool(clearMemory), bool(disableDecimal))

    def upload(self, variables: Mapping[str, object]) -> None:
        """Sets variables to Python values, arrays or data frames. If one is refused, none is set."""
        self._perform(self._interpreter.upload, list(variables.keys()), list(variables.values()))

    def arrow(self, script: str) -> _native.ArrowTable:
        """The table that a script gives, for Polars, DuckDB or PyArrow. A vector comes as a column named `value`."""
        return self._perform(self._interpreter.arrow, script)

    def append(self, target: str, rows: object) -> int:
        """Appends to the table, stream table or engine that `target` gives, and tells how many rows that was.

        `rows` is a data frame, or as for `tableInsert`, a list or a dict with a value or a vector for each column.
        """
        return self._perform(self._interpreter.append, target, rows)

    def subscribe(self, table: str, handler: Callable[[Any], object], *, arrow: bool = False) -> None:
        """Calls `handler` with each batch that is appended to a shared stream table from now on.

        A batch is a pandas DataFrame, or with `arrow`, an `ArrowTable`. It is handled before the call that caused it
        returns, and that call raises what the handler raises.
        """
        if not callable(handler):
            raise TypeError(f"the handler must be callable, not {type(handler).__name__}")
        if not arrow:
            # Without pandas, it is better to fail now than with the first batch.
            from . import _pandas  # noqa: F401
        number = next(self._numbers)
        self._dispatcher.handlers[number] = handler
        self._subscriptions[number] = table
        try:
            self._perform(self._interpreter.subscribe, table, number, arrow)
        except Error:
            del self._subscriptions[number], self._dispatcher.handlers[number]
            raise

    def unsubscribe(self, table: str) -> None:
        """Ends the subscriptions that `subscribe` has made to a table."""
        numbers = [number for number, own in list(self._subscriptions.items()) if own == table]
        if not numbers:
            raise Error(f"there is no subscription from Python to '{table}'")
        for number in numbers:
            self._perform(self._interpreter.unsubscribe, table, number)
            self._subscriptions.pop(number, None)
            self._dispatcher.handlers.pop(number, None)

    def snapshot(self) -> bytes:
        """The state of all engines. The rows of tables are no part of it."""
        return self._perform(self._interpreter.snapshot)

    def restore(self, snapshot: bytes) -> None:
        """Loads a snapshot of the same pipeline. Damaged bytes, or another pipeline's, are refused."""
        self._perform(self._interpreter.restore, memoryview(snapshot).tobytes())

    def close(self) -> None:
        """Waits for jobs, delivers the rows that subscriptions hold back, saves databases, and ends the session."""
        if not self._stop.alive:
            return
        try:
            self._perform(self._interpreter.settle)
            self._perform(self._interpreter.save)
        finally:
            self._abandon()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self._abandon()

    def _abandon(self) -> None:
        self._stop()
        self._dispatcher.handlers.clear()
        self._dispatcher.dispatch()

    def _run_cell(self, script: str, display: Callable[[dict[str, str]], object]) -> None:
        self._dispatcher.display = display
        self._perform(self._interpreter.run_cell, script)

    def _perform(self, start: Callable[..., _native.Call[T]], *args: object) -> T:
        claim_process()
        return self._dispatcher.wait(start(*args))
