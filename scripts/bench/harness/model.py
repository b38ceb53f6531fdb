"""What a workload is."""

from dataclasses import dataclass
from typing import Literal

PRODUCT = "vaquita"

# Each has a generator in `data` and a folder in `peers`.
DataSet = Literal["market", "tables", "panel"]


@dataclass(frozen=True)
class Leeway:
    """How far answers may differ beyond rounding: in this share of a column's cells, each by at most this much."""

    share: float = 0.0
    distance: float = 0.0


@dataclass(frozen=True)
class Workload:
    """One benchmark. `script.py` shows how its pieces of DolphinDB script fit together."""

    name: str
    data: DataSet
    # Names with spaces between them. Each table is loaded into a variable of its name.
    tables: str
    timed: str
    peers: tuple[str, ...]
    # Peers that solve an easier problem. `--min-ratio` does not hold them against the product.
    references: tuple[str, ...] = ()

    # Untimed script: files of definitions in `scripts`, then what runs once, before each pass, and between passes.
    uses: tuple[str, ...] = ()
    setup: str = ""
    before: str = ""
    tidy: str = ""

    # The table to compare, as an expression.
    answer: str = "result"
    is_ordered: bool = False
    leeway: Leeway = Leeway()

    # `timed` is the whole script, the clock runs from launch to exit, and the answer is what it prints.
    whole_process: bool = False
