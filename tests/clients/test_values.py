"""Every type and form that the Python client has, in both directions."""

from decimal import Decimal

import dolphindb
import numpy as np
import pandas as pd
import pytest
from conftest import HOST
from dolphindb import settings

UUID = "5d212a78-cc48-e3b1-4235-b4d91473ee87"
INT128 = "e1671797c52e15f763380b45e841ec32"
# Each type with one value, in script and in Python.
TYPES = {
    "BOOL": ("true", True),
    "CHAR": ("'a'", 97),
    "SHORT": ("-300h", -300),
    "INT": ("70000", 70000),
    "LONG": ("5000000000", 5_000_000_000),
    "DATE": ("1969.07.20", np.datetime64("1969-07-20")),
    "MONTH": ("2024.02M", np.datetime64("2024-02")),
    "TIME": ("09:30:01.002", np.datetime64("1970-01-01T09:30:01.002")),
    "MINUTE": ("09:30m", np.datetime64("1970-01-01T09:30")),
    "SECOND": ("09:30:01", np.datetime64("1970-01-01T09:30:01")),
    "DATETIME": ("2024.02.29T09:30:01", np.datetime64("2024-02-29T09:30:01")),
    "TIMESTAMP": ("2024.02.29T09:30:01.002", np.datetime64("2024-02-29T09:30:01.002")),
    "NANOTIME": ("09:30:01.002003004", np.datetime64("1970-01-01T09:30:01.002003004")),
    "NANOTIMESTAMP": ("2024.02.29T09:30:01.002003004", np.datetime64("2024-02-29T09:30:01.002003004")),
    "DATEHOUR": ("datehour(2024.02.29T09:00:00)", np.datetime64("2024-02-29T09")),
    "FLOAT": ("1.5f", 1.5),
    "DOUBLE": ("-0.1", -0.1),
    "SYMBOL": ("'矿石'", "矿石"),
    "STRING": ("'a café'", "a café"),
    "BLOB": ("blob('bytes')", b"bytes"),
    "UUID": (f"uuid('{UUID}')", UUID),
    "IPADDR": ("ipaddr('192.0.2.13')", "192.0.2.13"),
    "INT128": (f"int128('{INT128}')", INT128),
    "DECIMAL32(2)": ("decimal32('-1.25', 2)", Decimal("-1.25")),
    "DECIMAL64(5)": ("decimal64('123456.78901', 5)", Decimal("123456.78901")),
    "DECIMAL128(20)": ("decimal128('1234.56789012345678901234', 20)", Decimal("1234.56789012345678901234")),
}
# The client shows these nulls as values.
NULLS = {
    "SYMBOL": "",
    "STRING": "",
    "BLOB": b"",
    "UUID": "00000000-0000-0000-0000-000000000000",
    "IPADDR": "0.0.0.0",
    "INT128": "0" * 32,
}
ARRAY_TYPES = [name for name in TYPES if name not in ("SYMBOL", "STRING", "BLOB")]


def define_pair(session, name):
    """Makes `v` a value and a null of the type, and returns the value in Python."""
    literal, value = TYPES[name]
    session.run(f"v = array({name}, 0); v.append!({literal}); v.append!(NULL);")
    return value


def assert_pair(received, name):
    first, second = received
    assert first == TYPES[name][1]
    assert second == NULLS[name] if name in NULLS else pd.isna(second)


def typed(name, column, offset=0):
    frame = pd.DataFrame({"v": pd.Series(column, dtype=object)})
    base, _, scale = name.rstrip(")").partition("(")
    code = getattr(settings, f"DT_{base}") + offset
    frame.__DolphinDB_Type__ = {"v": [code, int(scale)] if scale else code}
    return frame


@pytest.mark.parametrize("name", TYPES)
def test_type_to_python(session, name):
    value = define_pair(session, name)
    assert session.run("v[0]") == value
    assert session.run("v[1]") in (None, NULLS.get(name))
    assert_pair(session.run("v"), name)
    assert_pair(session.run("table(v)")["v"].to_numpy(), name)


@pytest.mark.parametrize("name", TYPES)
def test_type_from_python(session, name):
    session.upload({"t": typed(name, [define_pair(session, name), None])})
    assert session.run("schema(t).colDefs.typeString[0]") == name
    assert session.run("eqObj(t.v, v) and isNull(t.v[1]) and !isNull(t.v[0])")


@pytest.mark.parametrize("name", ARRAY_TYPES)
def test_array_vectors(session, name):
    value = define_pair(session, name)
    session.upload({"t": typed(name, [[value, None], [value]], offset=64)})
    assert session.run("schema(t).colDefs.typeString[0]") == f"{name}[]"
    assert session.run("eqObj(flatten(t.v), v[0 1 0])")
    first, second = session.run("t")["v"]
    assert_pair(first, name)
    assert list(second) == [value]


def test_long_array_vectors(session):
    rows = [np.arange(length) for length in [70_000, 300, *[1, 2, 3] * 1000]]
    session.upload({"t": typed("LONG", rows, offset=64)})
    assert [list(row) for row in session.run("t")["v"]] == [list(row) for row in rows]


def test_scalars_from_python(session):
    values = {"BOOL": False, "LONG": -7, "DOUBLE": 2.5, "STRING": "é", "BLOB": b"\xff", "DECIMAL64": Decimal("1.50")}
    values |= {"CHAR": np.int8(1), "SHORT": np.int16(2), "INT": np.int32(3), "FLOAT": np.float32(4), "VOID": None}
    values |= {name: TYPES[name][1] for name in ("DATE", "MONTH", "DATEHOUR", "DATETIME", "TIMESTAMP", "NANOTIMESTAMP")}
    for name, value in values.items():
        assert session.run("typestr", value) == name
        assert session.run("def (x) { return x }", value) == value
    assert session.run("isNull", np.nan) and session.run("isNull", pd.NaT)


def test_forms(session):
    matrix = np.array([[1.0, np.nan, 3.0], [4.0, 5.0, 6.0]])
    session.upload({"m": matrix, "s": {1, 2}, "d": {"a": 1, "b": [2, "c"]}, "n": [1, "a", None, [2.5, "b"]]})
    assert session.run("eqObj(m, matrix(1.0 4, NULL 5.0, 3.0 6))")
    values, rows, columns = session.run("m.rename!(`x`y, 1 2 3)")
    np.testing.assert_array_equal(values, matrix)
    assert (list(rows), list(columns)) == (["x", "y"], [1, 2, 3])
    assert session.run("s") == {1, 2}
    assert session.run("d") == {"a": 1, "b": [2, "c"]}
    assert session.run("n") == [1, "a", None, [2.5, "b"]]
    assert session.run("3:4") == [3, 4]
    assert session.run("dict(1 2, `a`b)") == {1: "a", 2: "b"}
    assert session.run("x = 1") is None
    assert session.run("(sum, <x + 1>)") == ["sum", "< x + 1 >"]
    assert "Sizes" in session.run("plot(1 2, , 'Sizes')")
    assert session.run("table(1:0, `a`b, [SYMBOL, INT[]])").shape == (0, 2)


def test_symbol_columns_keep_their_own_texts(session):
    frame = pd.DataFrame({"a": ["x", "", "y"], "b": ["p", "q", "p"]})
    frame.__DolphinDB_Type__ = {"a": settings.DT_SYMBOL, "b": settings.DT_SYMBOL}
    session.upload({"t": frame})
    assert session.run("t").to_dict("list") == frame.to_dict("list")


def test_prints_and_errors(session):
    printed = []

    class Sink(dolphindb.logger.Sink):
        def handle(self, message):
            printed.append(message.log)

    session.msg_logger.add_sink(Sink("test"))
    with pytest.raises(RuntimeError, match=r"nope.*<script>:3"):
        session.run("x = 1\nprint('first', x)\nnope")
    assert printed == ["first", "1"]
    assert session.run("x") == 1


@pytest.mark.parametrize("options", [{"compress": True}, {"protocol": settings.PROTOCOL_PICKLE}])
def test_session_options(port, options):
    session = dolphindb.Session(HOST, port, **options)
    frame = pd.DataFrame({"x": np.arange(50_000), "text": ["ab", "cd"] * 25_000})
    session.upload({"t": frame})
    assert session.run("t").to_dict("list") == frame.to_dict("list")


def test_run_options(session):
    blocks = session.run("table(0..19999 as x)", fetchSize=8192)
    assert [blocks.read()["x"].iloc[[0, -1]].tolist() for _ in range(3)] == [[0, 8191], [8192, 16383], [16384, 19999]]
    assert not blocks.has_next
    assert session.run("table([decimal32('1.25', 2)] as x)", disableDecimal=True)["x"].dtype == np.float64
    session.run("earlier = 1")
    session.run("passing = 1", clearMemory=True)
    assert session.run("defined(`earlier`passing)").tolist() == [True, False]
    shown = "exec [priority[0], parallelism[0]] from getConsoleJobs()"
    assert session.run(shown, priority=2, parallelism=6).tolist() == [2, 6]
    assert session.run(shown, priority=9).tolist() == [8, 64]


def test_other_languages_are_refused(port):
    with pytest.raises(RuntimeError, match="dialects of SQL are not supported"):
        dolphindb.Session(HOST, port, sqlStd=settings.SqlStd.Oracle).run("1")
