"""A pipeline over streaming inputs. Each micro-batch takes a shard from its state to the next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql.streaming.stateful_processor import StatefulProcessor, StatefulProcessorHandle, TimerValues
from pyspark.sql.types import BinaryType, StructField, StructType

from ._worker import Recipe, Shard

BYTES = StructType([StructField("bytes", BinaryType())])


def output(blocks: DataFrame, recipe: Recipe, schema: StructType) -> DataFrame:
    packed = blocks.groupBy("shard").transformWithState(_Step(recipe), BYTES, "Append", "None")
    return packed.mapInArrow(_unpack, schema)


class _Step(StatefulProcessor):
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def init(self, handle: StatefulProcessorHandle) -> None:
        # The name and the schema are part of the checkpoint.
        self._state = handle.getValueState("vaquita", BYTES)

    def handleInputRows(self, key: object, rows: Iterator[Row], timerValues: TimerValues) -> Iterator[Row]:  # type: ignore[override]
        blocks = sorted(rows, key=lambda block: (block.input, block.partition, block.number))
        saved = self._state.get()
        with Shard(self._recipe, bytes(saved[0]) if saved else None) as shard:
            for batch in shard.feed((block.input, bytes(block.rows)) for block in blocks):
                yield Row(bytes=_pack(batch))
            self._state.update((shard.state(),))

    def close(self) -> None:
        pass


def _pack(batch: pa.RecordBatch) -> bytes:
    """Spark would turn the columns into Python's objects, one by one."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for packed in batch["bytes"]:
            yield from pa.ipc.open_stream(packed.as_py())
