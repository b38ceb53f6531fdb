"""TA-Lib and Bottleneck."""

import bottleneck as bn
import talib

from .. import Job, Jobs
from .frames import frame


def indicators() -> Job:
    price = frame("trades")["price"].to_numpy()
    return Job(
        lambda: [talib.EMA(price, 20), bn.move_std(price, 20, ddof=1), bn.move_max(price, 60), talib.WMA(price, 10)]
    )


JOBS: Jobs = {"series-indicators": indicators}
