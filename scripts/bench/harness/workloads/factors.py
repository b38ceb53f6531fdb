"""Order books as array vectors, indicators on one long series, and single steps of factors on matrices."""

from ..model import Workload
from .kinds import days_from, matrices, query

WARM_UP_DAYS = 30


def step(name: str, timed: str) -> Workload:
    setup = matrices("daily", ["open", "high", "low", "close", "vol"])
    answer = days_from(WARM_UP_DAYS)
    return Workload(f"alpha-{name}", "tables", "daily", timed, ("numpy",), setup=setup, answer=answer, is_ordered=True)


WORKLOADS = [
    query(
        "book-rows",
        "book",
        "select rowWavg(bid, bidQty) as a, "
        "(rowSum(bidQty) - rowSum(askQty)) \\ (rowSum(bidQty) + rowSum(askQty)) as b, "
        "ask[0] - bid[0] as c, rowImax(askQty) as d from book",
        ("numpy",),
        is_ordered=True,
    ),
    query(
        "series-indicators",
        "trades",
        "select ema(price, 20) as a, mstd(price, 20) as b, mmax(price, 60) as c, wma(price, 10) as d from trades",
        ("talib+bottleneck",),
        is_ordered=True,
    ),
    step("mimax", "change = ratios(close) - 1\nresult = mimax(pow(iif(change < 0, mstd(change, 20), close), 2.0), 5)"),
    step("rowrank", "result = rowRank(close - open)"),
    step("mrank", "result = mrank(low, true, 9)"),
    step("mcorr", "result = -mcorr(open, vol, 10)"),
    step("arithmetic", "result = (close - open) / (high - low + 0.001)"),
]
