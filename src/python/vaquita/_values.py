"""Describes to the interpreter the values that are not of a built-in type."""

from __future__ import annotations

import datetime
import decimal
import sys
from collections.abc import Mapping
from typing import Any

from ._error import Error
from ._native import Input

EPOCH = datetime.date(1970, 1, 1).toordinal()


def describe(value: Any) -> object:
    """Gives an `Input`, or a value of a built-in type."""
    # A library that has not been imported cannot have made the value.
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        from . import _numpy

        return _numpy.describe(value)
    if pandas and value is pandas.NA:
        return None
    if pandas and value is pandas.NaT:
        return Input.integer("NANOTIMESTAMP", -(2**63))
    match value:
        case datetime.datetime():
            return Input.integer("TIMESTAMP", _milliseconds(value))
        case datetime.date():
            return Input.integer("DATE", value.toordinal() - EPOCH)
        case datetime.time(hour=hour, minute=minute, second=second, microsecond=microsecond):
            return Input.integer("NANOTIME", ((hour * 60 + minute) * 60 + second) * 10**9 + microsecond * 1000)
        case decimal.Decimal():
            exponent = value.as_tuple().exponent
            return Input.decimal(str(value), max(0, -exponent) if isinstance(exponent, int) else 0)
        case bytearray():
            return bytes(value)
        case Mapping():
            return dict(value)
    if pandas:
        from . import _pandas

        if isinstance(value, _pandas.CONTAINERS):
            return _pandas.describe(value)
    return _from_arrow(value)


def by_column(rows: list[Any] | tuple[Any, ...] | Mapping[Any, Any]) -> object:
    """What `append` was given, with a value or a vector for each column."""
    if isinstance(rows, Mapping):
        return {name: _exact(column) for name, column in rows.items()}
    if isinstance(rows, list) and rows and all(isinstance(row, tuple) for row in rows):
        if len({len(row) for row in rows}) > 1:
            raise Error("the rows are not all of one length")
        rows = list(zip(*rows, strict=True))
    return [_exact(column) for column in rows]


def _exact(value: Any) -> object:
    """The official client cuts a datetime to milliseconds, but a table may hold more."""
    if isinstance(value, list | tuple):
        return [_exact(item) if isinstance(item, datetime.datetime) else item for item in value]
    # NaT is a datetime that differs from itself.
    if isinstance(value, datetime.datetime) and value == value:
        if nanos := value.microsecond % 1000 * 1000 + getattr(value, "nanosecond", 0):
            return Input.integer("NANOTIMESTAMP", _milliseconds(value) * 10**6 + nanos)
    return value


def _milliseconds(moment: datetime.datetime) -> int:
    """As its own clock shows it, since no script type has a zone."""
    days = datetime.date(moment.year, moment.month, moment.day).toordinal() - EPOCH
    return (((days * 24 + moment.hour) * 60 + moment.minute) * 60 + moment.second) * 1000 + moment.microsecond // 1000


def _from_arrow(value: Any) -> Input:
    # The stream of one column has no names, and only streams of tables can be read.
    pyarrow, polars = sys.modules.get("pyarrow"), sys.modules.get("polars")
    if pyarrow and isinstance(value, pyarrow.Array | pyarrow.ChunkedArray):
        return Input.arrow(pyarrow.table({"value": value})).first_column()
    if polars and isinstance(value, polars.DataFrame | polars.Series):
        from . import _polars

        return _polars.describe(value)
    if hasattr(type(value), "__arrow_c_stream__"):
        return Input.arrow(value)
    kind = type(value)
    raise Error(f"a value of the type {kind.__module__}.{kind.__qualname__} has no counterpart in scripts")
