"""One module per peer. Each maps workload names to job builders in `JOBS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..shape import Shape

SHAPE = Shape.read()
KEYS = SHAPE.key_names


@dataclass(frozen=True)
class Job:
    """A workload whose inputs are already in memory."""

    # The timed part.
    work: Callable[[], Any]
    # Untimed: turns what `work` returned into (rows, checksum).
    summarise: Callable[[Any], tuple[int, int]]
