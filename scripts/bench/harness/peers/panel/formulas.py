"""The formulas of scripts/alphas.dos in KunQuant's operators. A parameter's name is that of its input."""

from collections.abc import Callable
from typing import Any

from KunQuant.Op import ConstantOp, Rank
from KunQuant.ops import (
    Abs,
    BackRef,
    Log,
    Select,
    SetInfOrNanToValue,
    Sign,
    TsArgMax,
    TsRank,
    WindowedAvg,
    WindowedCorrelation,
    WindowedCovariance,
    WindowedMax,
    WindowedMin,
    WindowedStddev,
    WindowedSum,
)


def delta(x: Any, days: int = 1) -> Any:
    return x - BackRef(x, days)


def returns(close: Any) -> Any:
    return close / BackRef(close, 1) - 1


def correlation(x: Any, y: Any, days: int) -> Any:
    return SetInfOrNanToValue(WindowedCorrelation(x, days, y))


def follow_or_fade(change: Any, days: int) -> Any:
    return Select((WindowedMin(change, days) > 0) | (WindowedMax(change, days) < 0), change, -1 * change)


def alpha1(close: Any) -> Any:
    x = Select(returns(close) < 0, WindowedStddev(returns(close), 20), close)
    return Rank(TsArgMax(x * x, 5)) - 0.5


def alpha7(close: Any, volume: Any) -> Any:
    change = delta(close, 7)
    return Select(WindowedAvg(volume, 20) < volume, -1 * TsRank(Abs(change), 60) * Sign(change), ConstantOp(-1))


def alpha11(close: Any, volume: Any, vwap: Any) -> Any:
    return (Rank(WindowedMax(vwap - close, 3)) + Rank(WindowedMin(vwap - close, 3))) * Rank(delta(volume, 3))


def alpha17(close: Any, volume: Any) -> Any:
    busy = volume / WindowedAvg(volume, 20)
    return -1 * Rank(TsRank(close, 10)) * Rank(delta(delta(close))) * Rank(TsRank(busy, 5))


def alpha18(open: Any, close: Any) -> Any:
    return -1 * Rank(WindowedStddev(Abs(close - open), 5) + (close - open) + correlation(close, open, 10))


def alpha19(close: Any) -> Any:
    year = WindowedSum(SetInfOrNanToValue(returns(close)), 250)
    return -1 * Sign(close - BackRef(close, 7) + delta(close, 7)) * (1 + Rank(1 + year))


def alpha20(open: Any, high: Any, low: Any, close: Any) -> Any:
    return -1 * Rank(open - BackRef(high, 1)) * Rank(open - BackRef(close, 1)) * Rank(open - BackRef(low, 1))


FORMULAS: dict[int, Callable[..., Any]] = {
    1: alpha1,
    2: lambda open, close, volume: -1 * correlation(Rank(delta(Log(volume), 2)), Rank((close - open) / open), 6),
    3: lambda open, volume: -1 * correlation(Rank(open), Rank(volume), 10),
    4: lambda low: -1 * TsRank(Rank(low), 9),
    5: lambda open, close, vwap: Rank(open - WindowedSum(vwap, 10) / 10) * (-1 * Abs(Rank(close - vwap))),
    6: lambda open, volume: -1 * correlation(open, volume, 10),
    7: alpha7,
    8: lambda open, close: -1 * Rank(delta(WindowedSum(open, 5) * WindowedSum(returns(close), 5), 10)),
    9: lambda close: follow_or_fade(delta(close), 5),
    10: lambda close: Rank(follow_or_fade(delta(close), 4)),
    11: alpha11,
    12: lambda close, volume: Sign(delta(volume)) * (-1 * delta(close)),
    13: lambda close, volume: -1 * Rank(WindowedCovariance(Rank(close), 5, Rank(volume))),
    14: lambda open, close, volume: -1 * Rank(delta(returns(close), 3)) * correlation(open, volume, 10),
    15: lambda high, volume: -1 * WindowedSum(Rank(correlation(Rank(high), Rank(volume), 3)), 3),
    16: lambda high, volume: -1 * Rank(WindowedCovariance(Rank(high), 5, Rank(volume))),
    17: alpha17,
    18: alpha18,
    19: alpha19,
    20: alpha20,
}
