"""NumPy's arrays and scalars, in both directions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._error import Error
from ._native import Input, Memory

# Each kind and size of number, with its script type and the dtype in which that is stored.
NUMBERS = {
    "b1": ("BOOL", "i1"),
    "i1": ("CHAR", "i1"),
    "i2": ("SHORT", "i2"),
    "i4": ("INT", "i4"),
    "i8": ("LONG", "i8"),
    "u1": ("SHORT", "i2"),
    "u2": ("INT", "i4"),
    "u4": ("LONG", "i8"),
    "u8": ("LONG", "i8"),
    "f2": ("FLOAT", "f4"),
    "f4": ("FLOAT", "f4"),
    "f8": ("DOUBLE", "f8"),
}
# Each unit of time, with its script type and its nanoseconds.
TIMES = {
    "D": ("DATE", 86_400 * 10**9),
    "h": ("DATEHOUR", 3600 * 10**9),
    "m": ("DATETIME", 60 * 10**9),
    "s": ("DATETIME", 10**9),
    "ms": ("TIMESTAMP", 10**6),
    "us": ("NANOTIMESTAMP", 1000),
    "ns": ("NANOTIMESTAMP", 1),
    "generic": ("NANOTIMESTAMP", 1),
}
NAT = -(2**63)


def objects(items: list[object], codes: Memory) -> NDArray[np.object_]:
    # `np.array` would make a matrix of items that are arrays of one length.
    return np.fromiter(items, object, len(items)).take(np.asarray(codes))


def describe(value: NDArray[Any] | np.generic[Any]) -> object:
    if isinstance(value, np.generic):
        return _scalar(value)
    if value.ndim == 0:
        return None if np.ma.is_masked(value) else value[()]
    if value.ndim > 2:
        raise Error(f"an array of {value.ndim} dimensions has no counterpart in scripts")
    flat = value if value.ndim == 1 else np.ravel(value, order="F")
    values = flat.tolist() if flat.dtype == object else column(flat, keeper=flat if _is_frozen(flat) else None)
    return values if value.ndim == 1 else Input.matrix(values, *value.shape)


def column(array: NDArray[Any], keeper: object = None, missing: NDArray[np.bool_] | None = None) -> Input:
    """The array's memory is shared only if it has a `keeper`, which keeps it from changing while that lives."""
    if array.dtype.kind in "OSUT":
        return Input.objects(array.tolist())
    if isinstance(array, np.ma.MaskedArray):
        array, missing = array.data, np.ma.getmaskarray(array)
    if array.dtype.kind == "M":
        return _times(array if missing is None else np.where(missing, np.datetime64("NaT"), array), keeper)
    name, stored = _number_type(array.dtype)
    if array.dtype.kind == "u" and array.max(initial=0) >= 2**63:
        raise Error(f"{array.max()} is outside the range of LONG")
    values = np.require(array, stored, ["C", "A"])
    if missing is not None and missing.any():
        null = np.nan if values.dtype.kind == "f" else np.iinfo(values.dtype).min
        values = np.where(missing, values.dtype.type(null), values)
    return Input.numbers(name, values, keeper if np.may_share_memory(values, array) else values)


def _times(array: NDArray[np.datetime64], keeper: object) -> Input:
    unit, multiple = np.datetime_data(array.dtype)
    if unit == "M":
        return _times(array.astype("M8[D]"), None).declared("MONTH")
    if unit not in TIMES or multiple != 1:
        raise Error(f"the dtype {array.dtype} has no counterpart in scripts")
    return Input.times(*TIMES[unit], np.require(array, array.dtype.newbyteorder("="), ["C", "A"]), keeper)


def _scalar(value: np.generic[Any]) -> object:
    if isinstance(value, np.datetime64):
        return _time(value)
    name, _ = _number_type(value.dtype)
    number = value.item()
    if name == "FLOAT":
        return Input.single(number)
    return number if name in ("BOOL", "DOUBLE") else Input.integer(name, number)


def _time(value: np.datetime64[Any]) -> Input:
    unit, multiple = np.datetime_data(value.dtype)
    if unit not in (*TIMES, "M") or multiple != 1:
        raise Error(f"the dtype {value.dtype} has no counterpart in scripts")
    name, count = "MONTH" if unit == "M" else TIMES[unit][0], int(value.astype("i8"))
    if count == NAT:
        return Input.integer(name, count)
    return Input.integer(name, {"M": count + 1970 * 12, "m": count * 60, "us": count * 1000}.get(unit, count))


def _number_type(dtype: np.dtype[Any]) -> tuple[str, str]:
    if found := NUMBERS.get(f"{dtype.kind}{dtype.itemsize}"):
        return found
    raise Error(f"the dtype {dtype} has no counterpart in scripts")


def _is_frozen(array: object) -> bool:
    """Whether neither an array nor one that it is a view of can be written to."""
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return False
        array = array.base
    return array is None or isinstance(array, bytes)
