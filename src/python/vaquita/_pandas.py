"""pandas' frames and series, in both directions."""

from __future__ import annotations

from typing import Any

try:
    import pandas as pd
except ImportError as missing:
    raise ImportError("a table comes as a pandas DataFrame: install pandas, or use Session.arrow") from missing
import numpy as np

from . import _numpy
from ._error import Error
from ._native import Input, Memory

CONTAINERS = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
# From version 3, pandas copies a column before it writes to one that another Series still shows.
COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False)


def objects(items: list[object], codes: Memory, is_text: bool) -> Any:
    if is_text and items:
        # pandas chooses its dtype for text from the distinct values, which spares it a look at every row.
        return pd.Series(items).array.take(np.asarray(codes))
    return pd.Series(_numpy.objects(items, codes), dtype=object, copy=False)


def describe(value: Any) -> object:
    if isinstance(value, pd.DataFrame):
        return _table(value)
    series = value if isinstance(value, pd.Series) else pd.Series(value, copy=True)
    return series.tolist() if series.dtype == object else _column(series.copy(deep=False))


def _table(rows: pd.DataFrame) -> Input:
    # The official client reads types from this attribute.
    declared = vars(rows).get("__DolphinDB_Type__", {})
    names, columns = [], []
    for name, series in rows.items():
        if not isinstance(name, str):
            raise Error(f"the name of a column must be a string, not {name!r}")
        try:
            column = _column(series)
        except Error as error:
            raise Error(f"column '{name}': {error.message}") from None
        match declared.get(name):
            case None:
                pass
            case [kind, scale]:
                column = column.declared(str(kind), scale)
            case [kind] | kind:
                column = column.declared(str(kind))
        names.append(name)
        columns.append(column)
    return Input.table(names, columns)


def _column(series: pd.Series[Any]) -> Input:
    dtype, array = series.dtype, series.array
    if isinstance(dtype, np.dtype):
        return _numpy.column(series.to_numpy(), keeper=series if COPIES_ON_WRITE else None)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        import pyarrow

        return Input.arrow(pyarrow.table({"value": pyarrow.array(array)})).first_column()
    if isinstance(array, pd.arrays.BooleanArray | pd.arrays.IntegerArray | pd.arrays.FloatingArray):
        return _numpy.column(series.to_numpy(array.dtype.type, na_value=0), missing=np.asarray(array.isna()))
    if isinstance(dtype, pd.StringDtype):
        return Input.objects(series.tolist()).declared("STRING")
    if isinstance(array, pd.Categorical):
        categories = _column(pd.Series(array.categories))
        is_text = array.categories.inferred_type in ("string", "empty")
        return (categories.declared("SYMBOL") if is_text else categories).take(_numpy.column(array.codes))
    if isinstance(dtype, pd.DatetimeTZDtype):
        raise Error("no script type has a time zone: remove it with dt.tz_localize(None) or dt.tz_convert(None)")
    raise Error(f"the dtype {dtype} has no counterpart in scripts")
