"""The first twenty of the 101 formulaic alphas. scripts/alphas.dos has the formulas."""

from ..model import Leeway, Workload
from .kinds import days_from, matrices

# Each alpha's arguments, and the first day on which all its windows are full.
ALPHAS = {
    1: ("close", 24),
    2: ("open, close, volume", 7),
    3: ("open, volume", 9),
    4: ("low", 8),
    5: ("open, close, vwap", 9),
    6: ("open, volume", 9),
    7: ("close, volume", 66),
    8: ("open, close", 15),
    9: ("close", 5),
    10: ("close", 4),
    11: ("close, volume, vwap", 3),
    12: ("close, volume", 1),
    13: ("close, volume", 4),
    14: ("open, close, volume", 9),
    15: ("high, volume", 4),
    16: ("high, volume", 4),
    17: ("close, volume", 23),
    18: ("open, close", 9),
    19: ("close", 249),
    20: ("open, high, low, close", 1),
}
# These rank a covariance or correlation of ranks. Such values often tie in exact arithmetic, and rounding then orders
# them, which moves a stock only among those that it ties with.
RANKED_TIES = dict.fromkeys((13, 15, 16), Leeway(share=0.05, distance=0.05))

WORKLOADS = [
    Workload(
        f"wq-{number:02}",
        "panel",
        "panel",
        f"result = alpha{number}({arguments})",
        ("kunquant",),
        uses=("alphas",),
        setup=matrices("panel", arguments.split(", ")),
        answer=days_from(first_day),
        is_ordered=True,
        leeway=RANKED_TIES.get(number, Leeway()),
    )
    for number, (arguments, first_day) in ALPHAS.items()
]
