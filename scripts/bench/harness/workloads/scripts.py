"""Script work that no vector function does, and starting up. scripts/loops.dos has the functions."""

from typing import Any

from ..model import Workload
from .kinds import BOTH_POLARS, query

USES = ("loops",)
VECTOR = "table(result as v)"


def over_rows(name: str, table: str, call: str, **more: Any) -> Workload:
    """On the first quarter of the table."""
    return query(name, table, call, ("cpython",), uses=USES, setup=f"{table} = {table}[0:(size({table}) / 4)]", **more)


WORKLOADS = [
    Workload(
        "script-loop",
        "market",
        "",
        "result = mix(iterations) + fibonacci(depth)",
        ("cpython",),
        uses=USES,
        setup="""
        sizes = loadData("loop")
        iterations = first(sizes.iterations)
        depth = first(sizes.depth)
        """,
        answer="table([result] as v)",
    ),
    over_rows(
        "script-dict",
        "trades",
        "positions(trades.sym, trades.qty)",
        answer="table(result.keys() as sym, result.values() as qty)",
    ),
    over_rows("script-text", "orders", "accounts(orders.ref)", answer=VECTOR, is_ordered=True),
    over_rows("script-each", "trades", "each(fee, trades.price, trades.qty)", answer=VECTOR, is_ordered=True),
    query(
        "script-peach",
        "trades",
        "peach(drawdown, parts)",
        ("numpy",),
        uses=USES,
        setup="parts = cut(trades.price, 2000)",
        answer=VECTOR,
        is_ordered=True,
    ),
    query("script-aggregate", "groups", "select groupDrawdown(v3) from groups group by id6", BOTH_POLARS, uses=USES),
    Workload("startup", "market", "", 'print("sum=" + string(1 + 1))', ("duckdb", "sqlite3"), whole_process=True),
]
