"""The same calls through DolphinDB's own client and a server, and in this process, must give the same values."""

import contextlib
import datetime as dt
import os
import subprocess
import sys
from decimal import Decimal

import dolphindb
import numpy as np
import pandas as pd
import pytest
from dolphindb import settings

import vaquita

LITERALS = {
    "BOOL": "true",
    "CHAR": "'a'",
    "SHORT": "-300h",
    "INT": "70000",
    "LONG": "5000000000",
    "DATE": "1969.07.20",
    "MONTH": "2024.02M",
    "TIME": "09:30:01.002",
    "MINUTE": "09:30m",
    "SECOND": "09:30:01",
    "DATETIME": "2024.02.29T09:30:01",
    "TIMESTAMP": "1964.02.29T09:30:01.002",
    "NANOTIME": "09:30:01.002003004",
    "NANOTIMESTAMP": "2024.02.29T09:30:01.002003004",
    "DATEHOUR": "datehour(2024.02.29T09:00:00)",
    "FLOAT": "0.1f",
    "DOUBLE": "-0.1",
    "SYMBOL": "'矿石'",
    "STRING": "'a café with a long name'",
    "BLOB": "blob('bytes')",
    "UUID": "uuid('5d212a78-cc48-e3b1-4235-b4d91473ee87')",
    "IPADDR": "ipaddr('192.0.2.13')",
    "INT128": "int128('e1671797c52e15f763380b45e841ec32')",
    "DECIMAL32(2)": "decimal32('-1.20', 2)",
    "DECIMAL64(5)": "decimal64('123456.78901', 5)",
    "DECIMAL128(20)": "decimal128('1234.56789012345678901234', 20)",
}
TEXTS = {"SYMBOL", "STRING", "BLOB"}
# The client refuses a matrix of the other types, or crashes on it.
IN_MATRICES = {"CHAR", "SHORT", "INT", "LONG", "FLOAT", "DOUBLE", "DATE", "MONTH", "SECOND", "TIMESTAMP"}

SCRIPTS = [
    "NULL",
    "x = 1",
    "[NULL, NULL]",
    "[]",
    "(1, `a, 2.5 3.5, (true, NULL), table(1 2 as x))",
    "table([1, `a] as x, [1 2, 3 4] as y)",
    "(<x + 1>, sum, add{1})",
    "set(1 2 2)",
    "set(`a`b)",
    "dict(`a`b, [1 2, dict(1 2, `x`y)])",
    "matrix(1 2 3, 4 5 6).rename!(`x`y`z, 2024.01.01 2024.01.02)",
    "matrix(true false, false true)",
    "indexedSeries(1 2, 3 4)",
    "keyedTable(`a, 1 2 as a)",
    "plot(1 2, , 'Sizes')",
    "[1.0, double('nan'), double('inf'), NULL]",
    "t = table(1 2 as a); t.append!(t)",
    "db = database('dfs://a', VALUE, 1 2); db.createPartitionedTable(table(1 as a), `t, `a); (db, loadTable(db, `t))",
]


def objects(*items):
    return np.fromiter(items, object, len(items))


def frame(values, dtype=None, declared=None):
    rows = pd.DataFrame({"v": pd.Series(values, dtype=dtype)})
    if declared is not None:
        rows.__DolphinDB_Type__ = {"v": declared}
    return rows


MOMENT = np.datetime64("1969-07-20T20:17:40.123456789")
UNITS = ["M", "D", "h", "m", "s", "ms", "us", "ns"]
VALUES = [
    *[None, True, -7, 2.5, np.nan, pd.NaT, pd.NA, "é", "", b"\xff", np.str_("a"), np.bool_(True)],
    *[np.int8(1), np.int16(2), np.int32(3), np.int64(4), np.float32(0.1), np.float32("nan"), np.float64(1)],
    *[Decimal("1.50"), Decimal("NaN"), *(Decimal(1).scaleb(-scale) for scale in (17, 18, 19))],
    *[dt.date(1960, 1, 2), dt.datetime(2020, 1, 2, 3, 4, 5, 6007), dt.time(1, 2, 3, 4)],
    *[pd.Timestamp("2020-01-02 03:04:05.006"), pd.Timestamp("2020-01-02", tz="Asia/Shanghai")],
    *[MOMENT.astype(f"M8[{unit}]") for unit in UNITS],
    *[np.datetime64("NaT", unit) for unit in ("D", "ns")],
    *[[], [1, 2], (1, 2.5), [1, None], [None], [np.nan], [np.nan, 1], [pd.NaT, 1], [np.nan, "a"], [True, None]],
    *[[True, 1], ["a", 1], ["a", b"b"], [np.int8(1), np.int32(2)], [np.float32(1), 2.0], [[1, 2], [3], None]],
    *[[Decimal("1.5"), Decimal("1.25"), None], [dt.date(2020, 1, 1), pd.NaT], [MOMENT, dt.date(2020, 1, 1)]],
    *[{1, 2}, {1.5, 1}, {"a": 1, "b": 2.5}, {"a": 1, "b": None}, {"a": None}, {1: "a"}, {"a": [1, 2], "b": {"c": 1}}],
    *[np.array([1, 0], dtype) for dtype in ("?", "i1", "i2", "i4", "i8", "f4", "f8")],
    *[np.array([MOMENT, "NaT"], "M8[ns]").astype(f"M8[{unit}]") for unit in UNITS],
    *[np.array([]), np.array([1, np.nan]), np.arange(6)[::2], np.array(["a", "bc"]), np.array([b"a"])],
    *[objects(1, None), objects("a", None, np.nan), objects(1, "a"), objects([1, 2], [3])],
    *[np.arange(6).reshape(2, 3), np.array([[1, np.nan], [3, 4]]).T, np.array([[1, None]])],
    *[pd.Series([1, 2]), pd.Series(["a", None]), pd.Index([1.5]), pd.date_range("2020", periods=2)],
    *[frame([]), frame([None]), frame([np.nan], object), frame([1.5, None]), frame([True, None]), frame([b"a", None])],
    *[frame(["a", None], dtype) for dtype in (None, object, "string[python]", "string[pyarrow]")],
    *[frame([1, None], dtype) for dtype in (object, "Int8", "Int32", "Int64", "Float32", "boolean", "int64[pyarrow]")],
    *[frame(np.array([MOMENT, "NaT"], "M8[ns]").astype(f"M8[{unit}]")) for unit in ("s", "ms", "us", "ns")],
    *[frame([Decimal("1.25"), None]), frame([dt.date(2020, 1, 1), None]), frame([dt.time(1, 2)])],
    *[frame([[1, 2], [3]]), frame([[1, None], [2.5]]), frame([[], [1]]), frame([np.float32([1]), np.float32([2, 3])])],
    pd.DataFrame({"a b": [1], "1x": ["y"]}, index=["ignored"]),
    *[frame([1.6, np.nan], None, kind) for kind in (settings.DT_INT, settings.DT_FLOAT, "LONG")],
    *[frame(["a", None], object, kind) for kind in (settings.DT_SYMBOL, settings.DT_BLOB)],
    *[frame([MOMENT], None, kind) for kind in (settings.DT_DATE, settings.DT_MONTH, settings.DT_SECOND)],
    *[frame([Decimal("1.255")], None, kind) for kind in (settings.DT_DECIMAL32, [settings.DT_DECIMAL64, 2])],
    frame(["5d212a78-cc48-e3b1-4235-b4d91473ee87", None], object, settings.DT_UUID),
    frame([[1, None], [2]], None, settings.DT_INT_ARRAY),
    frame([None], None, settings.DT_INT),
]


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    environment = {name: value for name, value in os.environ.items() if name != "VAQUITA_PASSWORD"}
    command = [sys.executable, "-m", "vaquita", "serve", "--port=0", "--home", tmp_path_factory.mktemp("home")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            with contextlib.closing(dolphindb.Session("127.0.0.1", port)) as official, vaquita.Session() as own:
                yield official, own
        finally:
            server.terminate()


def spelled(value):
    """A value with all its types, in a form that `==` can compare."""
    match value:
        case pd.DataFrame():
            return repr(value.index), [(name, own.dtype, spelled(own.to_numpy())) for name, own in value.items()]
        case np.ndarray():
            return value.dtype, value.shape, [spelled(item) for item in value.flat]
        case list():
            return [spelled(item) for item in value]
        case dict():
            return {repr(key): spelled(item) for key, item in value.items()}
        case set():
            return {repr(item) for item in value}
    return type(value), repr(value)


def assert_same(sessions, *call, **options):
    official, own = (spelled(session.run(*call, **options)) for session in sessions)
    assert own == official, call


@pytest.mark.parametrize("name", LITERALS)
def test_every_type_in_every_form(sessions, name):
    for session in sessions:
        session.run(f"full = array({name}, 0).append!({LITERALS[name]}); v = full; v.append!(NULL); NULL")
    forms = ["v[0]", "v[1]", "full", "v", "v[0:0]", "table(full, full as b)", "table(v)", "table(v[0:0] as v)"]
    forms += ["dict(1 2, v)", "(v[0], v[1], v)"]
    if name not in TEXTS:
        arrays = f"array({name}[], 0).append!([v]).append!([full])"
        forms += [arrays, f"table({arrays} as a)"]
    if name in IN_MATRICES:
        forms += ["matrix(v, v, v)", "v[0]:v[1]"]
    for script in forms:
        assert_same(sessions, script)


@pytest.mark.parametrize("script", SCRIPTS)
def test_other_values(sessions, script):
    assert_same(sessions, script)


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_uploads_and_arguments(sessions, value):
    for session in sessions:
        session.upload({"x": value})
    assert_same(sessions, "typestr(x)")
    assert_same(sessions, "x")
    assert_same(sessions, "def (x) { return (typestr(x), isNothing(x), x) }", value)
    if isinstance(value, pd.DataFrame):
        assert_same(sessions, "schema(x).colDefs")


def test_options(sessions):
    assert_same(sessions, "table([decimal32('1.25', 2), NULL] as x)", disableDecimal=True)
    assert_same(sessions, "passing = 1", clearMemory=True, priority=2, parallelism=2)
    assert_same(sessions, "defined(`passing)")


def test_errors_are_caught_alike(sessions):
    for session in sessions:
        with pytest.raises(RuntimeError, match="nope"):
            session.run("nope + 1")
