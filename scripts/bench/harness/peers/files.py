"""Jobs that write files."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import Job


def writer(write: Callable[[Path], object], read: Callable[[Path], Any]) -> Job:
    """Each pass gives `write` a new, empty folder. `read` gets the answer back from it."""

    def work() -> Path:
        folder = Path(tempfile.mkdtemp(dir="scratch"))
        write(folder)
        return folder

    return Job(work, read, shutil.rmtree)


def synced_partitions(write: Callable[[Path], object], columns: list[str]) -> Job:
    """Writing Parquet files so that they survive a power cut, as vaquita's do."""

    def write_and_sync(folder: Path) -> None:
        write(folder)
        for path in [*folder.rglob("*"), folder]:
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    def read(folder: Path) -> Any:
        import pyarrow.parquet as pq

        return pq.read_table(folder, columns=columns, partitioning=None)

    return writer(write_and_sync, read)
