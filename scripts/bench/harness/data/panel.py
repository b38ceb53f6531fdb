"""Daily bars for the alphas: one column for each field, with each stock's days together.

Nothing is rounded to a tick or a lot. Differences of rounded prices are often equal in exact arithmetic and unequal in
floating point, and their ranks would then depend on the order of each tool's operations.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..shape import DAYS, STOCKS

SEED = 101


def bars(days: int, stocks: int) -> pl.DataFrame:
    """Fat-tailed returns with a market factor. Each stock has its own price level, volatility and turnover."""
    random = np.random.default_rng(SEED)
    size = stocks, days

    def level(median: float, spread: float) -> NDArray[np.float64]:
        return median * random.lognormal(0, spread, (stocks, 1))

    volatility = level(0.015, 0.35)
    overnight = 0.3 * volatility * random.standard_t(5, size)
    intraday = level(1, 0.3) * random.normal(0, 0.01, days) + 0.8 * volatility * random.standard_t(5, size)
    close = level(25, 0.9) * np.exp((overnight + intraday).cumsum(axis=1))
    opening = close / np.exp(intraday)
    high = np.maximum(opening, close) * np.exp(0.5 * volatility * abs(random.normal(size=size)))
    low = np.minimum(opening, close) / np.exp(0.5 * volatility * abs(random.normal(size=size)))
    vwap = low + (high - low) * random.beta(4, 4, size)

    # Busy days follow each other, and come with large moves.
    activity = random.normal(0, 0.3, size)
    for day in range(1, days):
        activity[:, day] += 0.6 * activity[:, day - 1]
    volume = level(1e6, 1.2) * np.exp(activity) * (1 + 0.3 * abs(intraday) / volatility)

    fields = {"open": opening, "high": high, "low": low, "close": close, "volume": volume, "vwap": vwap}
    return pl.DataFrame({name: values.ravel() for name, values in fields.items()})


if __name__ == "__main__":
    bars(DAYS, STOCKS).write_parquet("panel.parquet", compression="snappy")
