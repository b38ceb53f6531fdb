"""NumPy, with Bottleneck for moving windows."""

from collections.abc import Callable

import bottleneck as bn
import numpy as np

from ...shape import BOOK_LEVELS, DAYS, STOCKS
from ...workloads.factors import WARM_UP_DAYS
from .. import Job, Jobs
from .frames import frame
from .numpy_engines import Array, by_batch, cross_section, signal_batches, sliding_bars, upsert_batches


def book() -> Job:
    bid, ask, bid_qty, ask_qty = (column.list.to_array(BOOK_LEVELS).to_numpy() for column in frame("book"))

    def run() -> list[Array]:
        bids, asks = np.einsum("ij->i", bid_qty), np.einsum("ij->i", ask_qty)
        mean_bid = np.einsum("ij,ij->i", bid, bid_qty) / bids
        return [mean_bid, (bids - asks) / (bids + asks), ask[:, 0] - bid[:, 0], ask_qty.argmax(axis=1)]

    return Job(run)


def drawdowns() -> Job:
    price = frame("trades")["price"].to_numpy()
    parts = np.split(price, range(2000, len(price), 2000))

    def drawdown(p: Array) -> float:
        return float((1 - p / np.maximum.accumulate(p)).max())

    return Job(lambda: [[drawdown(part) for part in parts]])


def on_matrices(formula: Callable[..., Array]) -> Job:
    """The formula gets each column by name, as a matrix with a row for each stock."""
    daily = {column.name: column.to_numpy().reshape(STOCKS, DAYS) for column in frame("daily")}
    return Job(lambda: formula(**daily), lambda result: [result[:, WARM_UP_DAYS:].ravel()])


def rank(x: Array) -> Array:
    """Across stocks, from 0, for values without ties."""
    ranks = np.empty(x.shape[::-1])
    np.put_along_axis(ranks, np.ascontiguousarray(x.T).argsort(axis=1), np.arange(len(x))[None], axis=1)
    return np.ascontiguousarray(ranks.T)


def correlation(x: Array, y: Array, days: int) -> Array:
    covariance = bn.move_mean(x * y, days) - bn.move_mean(x, days) * bn.move_mean(y, days)
    with np.errstate(all="ignore"):
        return np.asarray(covariance / (bn.move_std(x, days) * bn.move_std(y, days)))


def day_of_peak(close: Array, **_: Array) -> Array:
    change = np.full_like(close, np.nan)
    change[:, 1:] = close[:, 1:] / close[:, :-1] - 1
    return np.asarray(4 - bn.move_argmax(np.where(change < 0, bn.move_std(change, 20, ddof=1), close) ** 2, 5))


JOBS: Jobs = {
    "book-rows": book,
    "script-peach": drawdowns,
    "alpha-mimax": lambda: on_matrices(day_of_peak),
    "alpha-rowrank": lambda: on_matrices(lambda close, open, **_: rank(close - open)),
    "alpha-mrank": lambda: on_matrices(lambda low, **_: (bn.move_rank(low, 9) + 1) * 4),
    "alpha-mcorr": lambda: on_matrices(lambda open, vol, **_: -correlation(open, vol, 10)),
    "alpha-arithmetic": lambda: on_matrices(lambda open, high, low, close, **_: (close - open) / (high - low + 0.001)),
    "stream-state-1000": lambda: by_batch(signal_batches),
    "stream-state-def": lambda: by_batch(signal_batches),
    "stream-sliding": lambda: by_batch(sliding_bars),
    "stream-cross": lambda: by_batch(cross_section),
    "upsert-1000": lambda: by_batch(upsert_batches),
}
