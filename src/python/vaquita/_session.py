"""The public session."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from . import _native, _process
from ._dispatcher import Dispatcher
from ._error import Error

StrPath = str | os.PathLike[str]
T = TypeVar("T")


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
        _process.claim()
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
        _process.stop_with(self, self._interpreter)
        # On the virtual clock nothing runs between calls.
        if clock == "real":
            self._dispatcher.serve()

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
        return self._perform_and_claim(self._interpreter.run, script, args, bool(clearMemory), bool(disableDecimal))

    def upload(self, variables: Mapping[str, object]) -> None:
        """Sets variables to Python values, arrays or data frames. If one is refused, none is set."""
        self._perform(self._interpreter.upload, list(variables.keys()), list(variables.values()))

    def arrow(self, script: str) -> _native.ArrowTable:
        """The table that a script gives, for Polars, DuckDB or PyArrow. A vector comes as a column named `value`."""
        return self._perform_and_claim(self._interpreter.arrow, script)

    def append(self, target: str, rows: object) -> int:
        """Appends to the table, stream table or engine that `target` gives, and tells how many rows that was.

        `rows` is a data frame, a list of tuples that are rows, or a list or dict with a value or a vector for each
        column.
        """
        if isinstance(rows, list | tuple | Mapping):
            from ._values import by_column

            rows = by_column(rows)
        return self._perform_and_claim(self._interpreter.append, target, rows)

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
        if not _process.is_running(self._interpreter):
            return
        try:
            self._perform_and_claim(self._interpreter.settle)
            self._perform_and_claim(self._interpreter.save)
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
        _process.stop(self._interpreter)
        self._dispatcher.catch_up(self._interpreter.last_event)

    def _run_cell(self, script: str, display: Callable[[dict[str, str]], object]) -> None:
        self._dispatcher.display = display
        self._perform_and_claim(self._interpreter.run_cell, script)

    def _perform(self, start: Callable[..., _native.Call[T]], *args: object) -> T:
        _process.claim()
        return self._dispatcher.wait(start(*args))

    def _perform_and_claim(self, start: Callable[..., _native.Call[T]], *args: object) -> T:
        result = self._perform(start, *args)
        self._dispatcher.raise_unclaimed()
        return result
