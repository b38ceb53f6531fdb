"""What runs in Spark's Python workers: the two halves of a pipeline."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from .. import _native, _task
from .._session import Session

# An input's rows for one shard. The partition and the number tell the order in which the data frame had them.
BLOCKS = "shard int, input int, partition int, number long, rows binary"
_BLOCKS = pa.schema(
    {"shard": pa.int32(), "input": pa.int32(), "partition": pa.int32(), "number": pa.int64(), "rows": pa.binary()}
)
# Rows are gathered until each shard would get this much, or there is the most.
BLOCK_BYTES = 1 << 18
MOST_GATHERED_BYTES = 32 << 20


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that a worker needs to run a pipeline."""

    plan: bytes
    shards: int
    home: str | None
    working_folder: str
    max_memory: int | str | None
    is_streaming: bool

    def divide(self, input: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Turns one partition of an input into blocks."""
        partition, pipeline = _task.begin().partitionId(), _native.Pipeline(self.plan)
        for number, gathered in enumerate(_gathered(batches, min(self.shards * BLOCK_BYTES, MOST_GATHERED_BYTES))):
            blocks = dict(pipeline.divide(input, gathered))
            if self.is_streaming:
                # The first shard always has a state, and so can tell a checkpoint of another pipeline.
                blocks.setdefault(0, b"")
            same = ([value] * len(blocks) for value in (input, partition, number))
            yield pa.record_batch([list(blocks), *same, list(blocks.values())], schema=_BLOCKS)

    def back_test(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Runs the one shard that a partition of blocks is for."""
        blocks = (
            (input.as_py(), rows.as_py())
            for batch in batches
            for input, rows in zip(batch["input"], batch["rows"], strict=True)
        )
        if first := next(blocks, None):
            with Shard(self, None) as shard:
                yield from shard.feed(itertools.chain([first], blocks))
                yield from shard.flush()


def _gathered(batches: Iterable[pa.RecordBatch], wanted_bytes: int) -> Iterator[list[pa.RecordBatch]]:
    gathered, size = [], 0
    for batch in batches:
        gathered.append(batch)
        size += batch.nbytes
        if size >= wanted_bytes:
            yield gathered
            gathered, size = [], 0
    if gathered:
        yield gathered


class Shard:
    """The script, in a session of its own, for the rows of some keys."""

    def __init__(self, recipe: Recipe, state: bytes | None) -> None:
        _task.begin()
        self._shard = _native.Shard()
        self._session = Session(clock="virtual", home=recipe.home, max_memory=recipe.max_memory)
        self._interpreter, self._perform = self._session._interpreter, self._session._perform
        self._perform(self._shard.open, self._interpreter, _native.Pipeline(recipe.plan), recipe.working_folder, state)

    def __enter__(self) -> Shard:
        return self

    def __exit__(self, *_: object) -> None:
        self._session._abandon()

    def feed(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[pa.RecordBatch]:
        """The output for some blocks, each with the number of its input."""
        for input, rows in blocks:
            if rows:
                self._perform(self._shard.add, self._interpreter, input, rows)
        while (output := self._perform(self._shard.advance, self._interpreter)) is not None:
            yield from pa.table(output).to_batches()

    def flush(self) -> Iterator[pa.RecordBatch]:
        yield from pa.table(self._perform(self._shard.flush, self._interpreter)).to_batches()

    def state(self) -> bytes:
        return self._perform(self._shard.state, self._interpreter)
