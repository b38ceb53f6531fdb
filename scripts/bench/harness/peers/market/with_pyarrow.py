"""PyArrow's multi-threaded CSV reader."""

import pyarrow as pa
from pyarrow import csv

from .. import Job, Jobs
from . import KEYS, SHAPE


def csv_load() -> Job:
    types = {
        "time": pa.timestamp("ms"),
        **dict.fromkeys(KEYS, pa.dictionary(pa.int32(), pa.string()) if SHAPE.encoded else pa.string()),
        "price": pa.float64(),
        "qty": pa.int32(),
    }
    options = csv.ConvertOptions(column_types=types)
    return Job(lambda: csv.read_csv("trades.csv", convert_options=options))


JOBS: Jobs = {"csv-load": csv_load}
