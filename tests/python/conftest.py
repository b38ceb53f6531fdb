"""What the tests share. The `vaquita` fixture comes from the installed wheel's own plugin."""

import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def pipeline():
    return """
        share streamTable(1:0, `time`sym`price, [TIMESTAMP, SYMBOL, DOUBLE]) as trades
        share streamTable(1:0, `time`sym`bid, [TIMESTAMP, SYMBOL, DOUBLE]) as quotes
        share streamTable(1:0, `time`sym`price`bid, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE]) as priced
        engine = createAsofJoinEngine(`pricing, trades, quotes, priced, <[price, bid]>, `sym, `time)
        subscribeTable(, `trades, `left, 0, appendForJoin{engine, true}, true)
        subscribeTable(, `quotes, `right, 0, appendForJoin{engine, false}, true)
    """


@pytest.fixture
def python():
    """Gives a function that runs a program in a new process, which must succeed, and returns what it printed."""

    def run(program):
        ended = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, encoding="utf-8", timeout=120
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return run
