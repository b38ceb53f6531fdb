"""Kinds of workload that several families have."""

from typing import Any

from ..model import Workload
from ..shape import DAYS, STOCKS

# Neither of Polars' engines is always the faster.
BOTH_POLARS = ("polars", "polars-stream")
DROP_ENGINE = 'dropStreamEngine("bench")\nengine = NULL'


def query(name: str, tables: str, sql: str, peers: tuple[str, ...] = (*BOTH_POLARS, "duckdb"), **more: Any) -> Workload:
    return Workload(name, "tables", tables, f"result = {sql}", peers, **more)


def stored_query(name: str, tables: str, sql: str) -> Workload:
    """On a database partitioned by day, against Parquet files partitioned by day."""
    setup = "\n".join(f'{table} = storeByDay({table}, "{table}")' for table in tables.split())
    return query(name, tables, sql, ("polars", "duckdb"), uses=("storage",), setup=setup)


def matrices(table: str, columns: list[str]) -> str:
    """Script that makes each column a matrix with a row for each day and a column for each stock."""
    return "\n".join(f"{name} = reshape({table}.{name}, {DAYS}:{STOCKS})" for name in columns)


def days_from(first: int) -> str:
    """The answer of a workload on matrices. It omits the first days, since tools treat partial windows differently."""
    return f"table(flatten(result[{first}:{DAYS}, ]) as v)"
