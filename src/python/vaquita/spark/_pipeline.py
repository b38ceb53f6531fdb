"""A stream script as a step from DataFrames to a DataFrame."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import ArrayType, DataType, TimestampNTZType, TimestampType

from .. import _native
from .._error import Error
from .._session import Session, StrPath
from . import _streaming
from ._batches import map_batches
from ._worker import BLOCKS, Recipe

# A checkpoint fixes the number, so it must not depend on the cluster.
STREAMING_SHARDS = 32
MOST_SHARDS = 100_000

# What the session gets unless its user has chosen. Blocks would fill batches of 64 MB, whose fresh memory takes a
# quarter of a back-test's time, and `transformWithState` does not work with the default store.
BATCH_SETTING = ("spark.sql.execution.arrow.maxBytesPerBatch", "2m")
STORE_SETTING = (
    "spark.sql.streaming.stateStore.providerClass",
    "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider",
)


def pipeline(
    script: str,
    inputs: Mapping[str, DataFrame],
    output: str,
    key: str,
    order: str | Sequence[str],
    *,
    shards: int | None = None,
    home: StrPath | None = None,
    modules: StrPath | Iterable[StrPath] = (),
    max_memory: int | str | None = None,
) -> DataFrame:
    """The rows that a script puts in its table `output`, when it is fed `inputs` in the order of the `order` columns.

    The script runs once in each of `shards` shards, which gets all the rows of some values of the column `key`. What
    that would make wrong is refused here, before anything starts. Batch inputs are flushed at their end, and streaming
    inputs give a streaming DataFrame. `max_memory` is for each shard.
    """
    order = [order] if isinstance(order, str) else list(order)
    _check(script, inputs, key, order, shards)
    frames = list(inputs.values())
    is_streaming = frames[0].isStreaming
    if shards is None:
        shards = STREAMING_SHARDS if is_streaming else _batch_shards(frames[0])
    home = None if home is None else os.path.abspath(os.path.expanduser(home))

    schemas = [(name, _arrow_schema(frame)) for name, frame in inputs.items()]
    with Session(clock="virtual", home=home, modules=modules, max_memory=max_memory) as trial:
        request = (script, schemas, output, key, order, shards)
        plan, selected, no_rows = trial._perform(_native.Pipeline.plan, trial._interpreter, *request)
    recipe = Recipe(plan, shards, home, os.getcwd(), max_memory, is_streaming)
    schema = from_arrow_schema(pa.table(no_rows).schema, prefer_timestamp_ntz=True)

    settings = frames[0].sparkSession.conf
    for name, value in [BATCH_SETTING, STORE_SETTING] if is_streaming else [BATCH_SETTING]:
        if settings.get(name, None) is None:
            settings.set(name, value)
    needed = _needed_columns(frames, selected)
    divided = [map_batches(frame, functools.partial(recipe.divide, at), BLOCKS) for at, frame in enumerate(needed)]
    blocks = functools.reduce(DataFrame.union, divided)
    if is_streaming:
        return _streaming.output(blocks, recipe, schema)
    by_shard = blocks.repartitionById(shards, "shard").sortWithinPartitions("input", "partition", "number")
    return by_shard.mapInArrow(recipe.back_test, schema)


def _check(script: object, inputs: Mapping[str, DataFrame], key: object, order: list[str], shards: object) -> None:
    if not isinstance(script, str):
        raise TypeError(f"script must be the text of a script, not {type(script).__name__}")
    if not isinstance(key, str):
        raise TypeError(f"key must be the name of one column, not {type(key).__name__}")
    if not isinstance(inputs, Mapping) or not all(isinstance(frame, DataFrame) for frame in inputs.values()):
        raise TypeError("inputs must be a dict of Spark DataFrames, under the names of the script's tables")
    if not inputs or not order:
        raise ValueError(f"{'order' if inputs else 'inputs'} must not be empty")
    if shards is not None and not (type(shards) is int and 1 <= shards <= MOST_SHARDS):
        raise ValueError(f"shards must be a whole number from 1 to {MOST_SHARDS:,}, not {shards!r}")
    batch = [name for name, frame in inputs.items() if not frame.isStreaming]
    if 0 < len(batch) < len(inputs):
        raise Error(f"input '{batch[0]}' is a batch, and others are streams: have the script load its reference data")


def _batch_shards(frame: DataFrame) -> int:
    """Two for each core, which evens out keys of different sizes."""
    return 2 * frame.sparkSession.sparkContext.defaultParallelism


def _wall_clock(ty: DataType) -> DataType:
    """A script's times have no zone, so an instant becomes the time that Spark would show."""
    if isinstance(ty, ArrayType):
        return ArrayType(_wall_clock(ty.elementType))
    return TimestampNTZType() if isinstance(ty, TimestampType) else ty


def _needed_columns(frames: list[DataFrame], selected: list[list[list[int]]]) -> Iterator[DataFrame]:
    """`selected` has the places of each frame's columns that are the table's, and of those that only order the rows."""
    # Instants stay in order when the clocks go back, but can be compared only with each other.
    instants = set.intersection(
        *(
            {
                frame.columns[place].lower()
                for place in others
                if isinstance(frame.schema[place].dataType, TimestampType)
            }
            for frame, (_, others) in zip(frames, selected, strict=True)
        )
    )
    for frame, (of_table, others) in zip(frames, selected, strict=True):
        # By position, so that any name is safe.
        renamed, columns = frame.toDF(*(f"c{place}" for place in range(len(frame.columns)))), []
        for place in of_table + others:
            field, column = frame.schema[place], renamed[place]
            ty = field.dataType if field.name.lower() in instants else _wall_clock(field.dataType)
            columns.append(column if ty == field.dataType else column.cast(ty))
        yield renamed.select(columns)


def _arrow_schema(frame: DataFrame) -> pa.Schema:
    def arrow_type(ty: DataType) -> pa.DataType:
        try:
            return to_arrow_type(_wall_clock(ty), timezone="UTC")
        except TypeError:
            # No table takes this, which matters only if the script needs the column.
            return pa.struct([])

    return pa.schema([(field.name, arrow_type(field.dataType)) for field in frame.schema])
