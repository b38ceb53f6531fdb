"""Waiting for a session's calls, and passing on what its scripts print and publish."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native

T = TypeVar("T")


class Dispatcher:
    """Takes a session's events, one at a time and in order, on whichever thread is waiting for the session."""

    def __init__(self, interpreter: _native.Interpreter) -> None:
        self.handlers: dict[int, Callable[[Any], object]] = {}
        self.display: Callable[[dict[str, str]], object] = print
        self._interpreter = interpreter
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._failure: Exception | None = None

    def wait(self, call: _native.Call[T]) -> T:
        # What a handler's own call causes is dispatched once that handler has returned.
        is_outermost = self._holder != threading.get_ident()
        try:
            while not call.wait(is_outermost):
                self.dispatch()
            self.dispatch()
        except BaseException:
            call.cancel()
            raise
        result = call.result()
        if is_outermost and self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure
        return result

    def serve(self) -> None:
        """Dispatches what jobs and timers cause between calls, until the session ends."""
        while self._interpreter.wait_for_events():
            self.dispatch()

    def dispatch(self) -> None:
        thread = threading.get_ident()
        if self._holder == thread:
            return
        with self._lock:
            try:
                self._holder = thread
                while self._dispatch_next():
                    pass
            finally:
                self._holder = None

    def _dispatch_next(self) -> bool:
        try:
            match self._interpreter.next_event():
                case None:
                    return False
                case ("stdout", text):
                    print(text, end="", flush=True)
                case ("stderr", text):
                    print(text, end="", file=sys.stderr, flush=True)
                case ("display", media):
                    self.display(media)
                case (int(number), rows) if handler := self.handlers.get(number):
                    handler(rows)
        except Exception as failure:
            # The script goes on, as it does when one of its own handlers fails.
            if self._failure is None:
                self._failure = failure
            else:
                print(f"error: a handler raised {failure!r}", file=sys.stderr)
        return True
