"""The list of workloads and who competes in each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """One benchmark; the product runs `scripts/<name>.dos`."""

    name: str
    peers: tuple[str, ...]
    # Peers that solve an easier problem: shown for context, never held against the product.
    references: tuple[str, ...] = ()
    # Time the whole process instead of trusting the time it reports.
    whole_process: bool = False


WORKLOADS = (
    Workload("asof-bulk", ("polars", "duckdb", "pandas")),
    Workload("asof-stream", ("csp",), references=("polars",)),
    Workload("asof-tick", ("csp", "cpython")),
    Workload("reactive-state", (), references=("polars",)),
    Workload("time-series", (), references=("polars",)),
    Workload("sql-aj", ("polars", "duckdb")),
    Workload("sql-group", ("polars", "duckdb")),
    Workload("sql-context", ("polars", "duckdb")),
    Workload("sql-filter", ("polars", "duckdb")),
    Workload("csv-load", ("polars", "duckdb", "pyarrow")),
    Workload("db-write", ("polars", "duckdb")),
    Workload("script-loop", ("cpython",)),
    Workload("startup", ("duckdb", "sqlite3"), whole_process=True),
)
