"""What a data set looks like. It is stored beside the data, where the scripts and the peers read it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

FILE = "shape.json"
KEY_COLUMNS = ("sym", "venue")
KEY_TYPES = ("symbol", "string")
ORDERS = ("time", "lagged", "grouped")

# Sizes that no option changes.
SYMBOLS = 1_000
BOOK_LEVELS = 10
DAYS, STOCKS = 250, 4_000


@dataclass(frozen=True)
class Shape:
    scale: float = 1.0
    # Distinct values of the whole key, however many columns it has.
    keys: int = 3_000
    key_type: str = "symbol"
    key_columns: int = 1
    # Each key's rows are always in time order. "lagged" delays each key's feed by its own amount,
    # and "grouped" puts one key after another.
    order: str = "time"

    @property
    def key_names(self) -> list[str]:
        return list(KEY_COLUMNS[: self.key_columns])

    @property
    def encoded(self) -> bool:
        """Whether keys are held as dictionary codes."""
        return self.key_type == "symbol"

    @property
    def label(self) -> str:
        return f"x{self.scale:g}-{self.keys}-{self.key_type}{self.key_columns}-{self.order}"

    def write(self, directory: Path) -> None:
        (directory / FILE).write_text(json.dumps(asdict(self)) + "\n")

    @staticmethod
    def read() -> "Shape":
        """The shape of the data in the current directory."""
        return Shape(**json.loads(Path(FILE).read_text()))
