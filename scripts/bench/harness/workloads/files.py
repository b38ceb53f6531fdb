"""Reading and writing CSV and Parquet files."""

from ..model import Workload

PEERS = ("polars", "duckdb")

WORKLOADS = [
    # vaquita infers the column types. Only STRING keys need a schema.
    Workload(
        "csv-load",
        "market",
        "",
        'result = loadText("trades.csv", schema=columnTypes)',
        (*PEERS, "pyarrow"),
        setup="""
        columnTypes = NULL
        if (hasStringKeys()) {
            columnTypes = extractTextSchema("trades.csv")
            update columnTypes set type = "STRING" where type == "SYMBOL"
        }
        """,
    ),
    Workload(
        "csv-save",
        "tables",
        "trades",
        'saveText(trades, "scratch/out.csv")',
        PEERS,
        answer='loadText("scratch/out.csv")',
    ),
    Workload("parquet-load", "tables", "", 'result = parquet::loadParquet("trades.parquet")', PEERS),
    Workload(
        "parquet-save",
        "tables",
        "trades",
        'parquet::saveParquet(trades, "scratch/out.parquet", "snappy")',
        PEERS,
        answer='parquet::loadParquet("scratch/out.parquet")',
    ),
]
