"""The peers on the assorted tables."""

# Text in these columns is Categorical in Polars and ENUM in DuckDB, as scripts/common.dos makes it SYMBOL.
CODED = {"sym", "id1", "id2", "id3", "id4", "id5"}
