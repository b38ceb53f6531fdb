"""Writing and querying a partitioned database."""

from ..model import Workload
from .kinds import stored_query

WORKLOADS = [
    # Every tool syncs its files and folders before the clock stops.
    Workload(
        "db-write",
        "market",
        "trades",
        """
        result = database(folder, VALUE, 0..23).createPartitionedTable(trades, `trades, `part).append!(trades)
        flushOLAPCache()
        """,
        ("polars", "duckdb"),
        setup="""
        update trades set part = hour(time)
        folder = "scratch/written"
        """,
        before="if (existsDatabase(folder)) dropDatabase(folder)",
        answer="select time, $keys, price, qty from result",
    ),
    stored_query("db-pruned", "trades", "select time, price from trades where day = 2024.01.05, sym = `S0042"),
    stored_query("db-aggregate", "trades", "select sym, sum(qty), avg(price) from trades group by sym"),
]
