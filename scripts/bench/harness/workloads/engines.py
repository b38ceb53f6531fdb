"""The other streaming engines, and keyed tables."""

from ..model import Workload
from .kinds import DROP_ENGINE

BATCHES = "feedBatches({}, batches)"
ROWS = "feedRows({}, snapshots.time, snapshots.sym, snapshots.price, snapshots.qty)"
SPLIT = "batches = batchesOf(snapshots, 1000)"


def fed(name: str, feed: str, peer: str, create: str, compared: str) -> Workload:
    """`create` makes `engine` and its output, `result`, before the clock starts."""
    return Workload(
        name,
        "tables",
        "snapshots",
        feed.format("engine"),
        (peer,),
        uses=("engines",),
        setup=SPLIT,
        before=create,
        tidy=DROP_ENGINE,
        answer=f"select {compared} from result",
    )


def reactive(name: str, feed: str, peer: str, metric: str) -> Workload:
    create = f"""
        result = table(1:0, `sym`price`signal, [SYMBOL, DOUBLE, DOUBLE])
        engine = createReactiveStateEngine(name="bench", metrics=<[price, {metric}]>,
            dummyTable=snapshots, outputTable=result, keyColumn=`sym, keepOrder=true)
    """
    return fed(name, feed, peer, create, "price, signal")


def upsert(name: str, feed: str, peer: str) -> Workload:
    return Workload(
        name,
        "tables",
        "snapshots",
        feed.format("result"),
        (peer,),
        uses=("engines",),
        setup=SPLIT,
        before="result = keyedTable(`sym, 1:0, `time`sym`price`qty, [TIMESTAMP, SYMBOL, DOUBLE, INT])",
        answer="select price, qty from result",
    )


WORKLOADS = [
    Workload(
        "reactive-state",
        "market",
        "ticks",
        """
        result = table(1:0, keyNames.join(`time`average`volume), resultTypes)
        engine = createReactiveStateEngine(name="bench", metrics=<[time, mavg(price, 20), cumsum(qty)]>,
            dummyTable=ticks, outputTable=result, keyColumn=keyNames, keepOrder=true)
        feedInBatches(engine, ticks)
        """,
        peers=(),
        references=("polars",),
        uses=("market", "engines"),
        setup="""
        keyNames = keyColumns()
        resultTypes = keyTypes().join([TIMESTAMP, DOUBLE, LONG])
        """,
        tidy=DROP_ENGINE,
        answer="select time, $keys, average, volume from result",
    ),
    Workload(
        "time-series",
        "market",
        "ticks",
        """
        result = newResult(1)
        engine = createTimeSeriesEngine(name="bench", windowSize=60000, step=60000,
            metrics=<[first(price), max(price), min(price), last(price), sum(qty)]>, dummyTable=ticks,
            outputTable=result, timeColumn=`time, keyColumn=keyNames, useWindowStartTime=true)
        feedInBatches(engine, ticks)
        vaquita::flush(engine)
        """,
        peers=(),
        references=("polars",),
        uses=("market", "engines"),
        setup="""
        keyNames = keyColumns()
        newResult = layout(table, `open`high`low`close`volume, [DOUBLE, DOUBLE, DOUBLE, DOUBLE, LONG])
        """,
        tidy=DROP_ENGINE,
        answer="select $keys, time, open, high, low, close, volume from result",
    ),
    reactive("stream-state-1000", BATCHES, "numpy", "signal(price, qty)"),
    reactive("stream-state-1", ROWS, "cpython", "signal(price, qty)"),
    # The same answer, but one call goes through a function that is not marked @state.
    reactive("stream-state-def", BATCHES, "numpy", "unchanged(signal(price, qty))"),
    fed(
        "stream-sliding",
        BATCHES,
        "numpy",
        """
        result = table(1:0, `time`sym`high`vwap`volume, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE, LONG])
        engine = createTimeSeriesEngine(name="bench", windowSize=300000, step=60000,
            metrics=<[max(price), wavg(price, qty), sum(qty)]>, dummyTable=snapshots, outputTable=result,
            timeColumn=`time, keyColumn=`sym)
        """,
        "high, vwap, volume",
    ),
    fed(
        "stream-cross",
        BATCHES,
        "numpy",
        """
        result = table(1:0, `time`place`score, [TIMESTAMP, INT, DOUBLE])
        engine = createCrossSectionalEngine(name="bench",
            metrics=<[rank(price), (price - avg(price)) / std(price) + 10]>, dummyTable=snapshots, outputTable=result,
            keyColumn=`sym, triggeringPattern="perBatch", useSystemTime=false, timeColumn=`time)
        """,
        "place, score",
    ),
    Workload(
        "stream-wj",
        "tables",
        "trades quotes",
        """
        for (i in 0:240) { appendForJoin(engine, true, lefts[i]); appendForJoin(engine, false, rights[i]) }
        vaquita::flush(engine)
        """,
        ("cpython",),
        uses=("engines",),
        setup="""
        lefts = byMinute(select * from trades where date(time) = 2024.01.01)
        rights = byMinute(select * from quotes where date(time) = 2024.01.01)
        """,
        before="""
        result = table(1:0, `time`sym`price`bid, [TIMESTAMP, SYMBOL, DOUBLE, DOUBLE])
        engine = createWindowJoinEngine(name="bench", leftTable=trades, rightTable=quotes, outputTable=result,
            window=-300000:0, metrics=<[price, avg(bid)]>, matchingColumn=`sym, timeColumn=`time)
        """,
        tidy=DROP_ENGINE,
        answer="select price, bid from result",
    ),
    upsert("upsert-1000", BATCHES, "numpy"),
    upsert("upsert-1", ROWS, "cpython"),
]
