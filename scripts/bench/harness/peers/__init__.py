"""A folder for each data set, with a module for each peer. The module's `JOBS` maps workload names to job builders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    """A workload whose inputs are already in memory. Only `work` is timed."""

    work: Callable[[], Any]
    # Turns what `work` returned into a table, or a list of columns, in the order of vaquita's.
    answer: Callable[[Any], Any] = lambda result: result
    # Gets what `work` returned, before the next pass.
    tidy: Callable[[Any], object] = lambda result: None


Jobs = dict[str, Callable[[], Job]]
