"""A DataFrame's rows as Arrow batches in Python, by the quickest way."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

Transform = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


def map_batches(frame: DataFrame, transform: Transform, schema: str) -> DataFrame:
    """As `mapInArrow`, which measures its batch after every row, and so takes twice as long to make it.

    The batches that `toArrow` collects are made without that, but not of a stream. As with `DataFrame.rdd`, any shuffle
    that leads to the frame runs now.
    """
    if frame.isStreaming:
        return frame.mapInArrow(transform, schema)
    spark: Any = frame.sparkSession
    is_large = spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes") == "true"
    own_schema = to_arrow_schema(frame.schema, timezone="UTC", prefers_large_types=is_large)
    as_bytes = spark._jvm.org.apache.spark.sql.Encoders.BINARY()
    packed = DataFrame(spark._jsparkSession.createDataset(frame._jdf.toArrowBatchRdd(), as_bytes).toDF(), spark)
    return packed.mapInArrow(functools.partial(_unpacked, transform, own_schema), schema)


def _unpacked(transform: Transform, schema: pa.Schema, packed: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return transform(pa.ipc.read_record_batch(row.as_buffer(), schema) for rows in packed for row in rows.column(0))
