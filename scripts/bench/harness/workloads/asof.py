"""The as-of join: in its engine, in SQL, and on a database."""

from ..model import Workload
from .kinds import DROP_ENGINE, stored_query

USES = ("market", "asof")
STORED = "select time, price, bid from aj(trades, quotes, `day`sym`time)"

WORKLOADS = [
    Workload(
        "asof-bulk",
        "market",
        "trades quotes",
        """
        result = newResult(size(trades))
        engine = createJoin(trades, quotes, result, keyNames)
        appendForJoin(engine, true, trades)
        appendForJoin(engine, false, quotes)
        """,
        ("polars", "duckdb", "pandas"),
        uses=USES,
        setup="""
        keyNames = keyColumns()
        newResult = joinedLayout()
        """,
        tidy=DROP_ENGINE,
    ),
    # Each step publishes one slice of time: about 1,000 rows, trades and quotes together.
    Workload(
        "asof-stream",
        "market",
        "batches",
        """
        share newTrades(tradeCount) as trades
        share newQuotes(quoteCount) as quotes
        share newResult(tradeCount) as joined
        engine = createJoin(trades, quotes, joined, keyNames)
        subscribeTable(tableName="trades", actionName="joinLeft", offset=0, handler=appendForJoin{engine, true},
            msgAsTable=true)
        subscribeTable(tableName="quotes", actionName="joinRight", offset=0, handler=appendForJoin{engine, false},
            msgAsTable=true)
        for (i in 0:size(batches)) {
            trades.append!(tradeBatches[i])
            quotes.append!(quoteBatches[i])
        }
        waitForRows(joined, tradeCount)
        """,
        ("csp",),
        references=("polars",),
        uses=USES,
        setup="""
        tradeBatches = cutRows(loadData("trades"), batches.tradeStart, batches.tradeEnd)
        quoteBatches = cutRows(loadData("quotes"), batches.quoteStart, batches.quoteEnd)
        tradeCount = last(batches.tradeEnd)
        quoteCount = last(batches.quoteEnd)
        keyNames = keyColumns()
        newTrades = tradeLayout(streamTable)
        newQuotes = quoteLayout(streamTable)
        newResult = joinedLayout()
        """,
        tidy="""
        unsubscribeTable(tableName="trades", actionName="joinLeft")
        unsubscribeTable(tableName="quotes", actionName="joinRight")
        dropStreamEngine("bench")
        engine = NULL
        undef(`trades, SHARED)
        undef(`quotes, SHARED)
        undef(`joined, SHARED)
        """,
        answer="joined",
    ),
    Workload(
        "asof-tick",
        "market",
        "events",
        """
        result = newResult(tradeCount)
        engine = createJoin(newTrades(1), newQuotes(1), result, keyNames)
        feedEvents(engine, events, keyNames)
        """,
        ("csp", "cpython"),
        uses=USES,
        setup="""
        tradeCount = sum(events.isTrade)
        keyNames = keyColumns()
        newTrades = tradeLayout(table)
        newQuotes = quoteLayout(table)
        newResult = joinedLayout()
        """,
        tidy=DROP_ENGINE,
    ),
    Workload(
        "sql-aj",
        "market",
        "trades quotes",
        "result = select time, $keys, price, bid, ask, abs(price - (bid + ask) / 2) as spread "
        "from aj(trades, quotes, $key_names`time)",
        ("polars", "duckdb"),
    ),
    stored_query("db-aj", "trades quotes", STORED),
    stored_query("db-aj-day", "trades quotes", f"{STORED} where day = 2024.01.05"),
]
