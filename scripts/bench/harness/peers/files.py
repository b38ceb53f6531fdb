"""Writing that survives a power cut, as vaquita's does."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq

from . import Job, checksums


def synced(write: Callable[[Path], object]) -> Job:
    """`write` fills a new folder with Parquet files of the trades."""

    def work() -> Path:
        folder = Path(tempfile.mkdtemp(dir="."))
        write(folder)
        for path in [*folder.rglob("*"), folder]:
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        return folder

    def summarise(folder: Path) -> tuple[int, int]:
        table = pq.read_table(folder, columns=["time", "price", "qty"], partitioning=None)
        shutil.rmtree(folder)
        return checksums.trades(table)

    return Job(work, summarise)
