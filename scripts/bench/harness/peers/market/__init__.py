"""The peers on the market data, whose keys and order follow the options."""

from ...shape import Shape

SHAPE = Shape.read()
KEYS = SHAPE.key_names
TRADE_COLUMNS = ["time", *KEYS, "price", "qty"]
