"""Outcomes and their means as text, Markdown or JSON."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from .contest import Outcome
from .model import PRODUCT
from .shape import Shape
from .workloads import AS_OF, FAMILIES

# What a workload without a ratio counts as in a mean, so that failing never helps.
LOST = 0.01
HEADER = f"{'workload':<18} {'engine':<16} {'best ms':>9} {'median ms':>9} {'CPU ms':>9} {'peak MiB':>8} {'rows':>9}"


@dataclass(frozen=True)
class Mean:
    name: str
    workloads: int
    geometric_mean: float
    below_1: int
    worst: str
    worst_ratio: float


def means(outcomes: Sequence[Outcome]) -> list[Mean]:
    """Of each family that ran, and of all but the as-of family. There are none without the product."""
    ratios = {
        outcome.workload.name: outcome.ratio_to(outcome.rival) or LOST
        for outcome in outcomes
        if PRODUCT in outcome.results or PRODUCT in outcome.errors
    }
    groups = {family: [w.name for w in members if w.name in ratios] for family, members in FAMILIES.items()}
    groups[f"all but {AS_OF}"] = [name for name in ratios if name not in groups[AS_OF]]

    def mean(label: str, names: list[str]) -> Mean:
        values, worst = [ratios[name] for name in names], min(names, key=ratios.__getitem__)
        below = sum(value < 1 for value in values)
        return Mean(label, len(names), statistics.geometric_mean(values), below, worst, ratios[worst])

    return [mean(label, names) for label, names in groups.items() if names]


def outcome_text(outcome: Outcome, min_ratio: float | None) -> str:
    references = outcome.workload.references

    def label(name: str) -> str:
        return f"{name} (ref)" if name in references else name

    lines = []
    for name, m in outcome.results.items():
        cpu = "" if m.cpu_seconds is None else f"{m.cpu_seconds * 1e3:.2f}"
        lines.append(
            f"{label(name):<16} {m.best_seconds * 1e3:>9.2f} {m.median_seconds * 1e3:>9.2f} {cpu:>9} "
            f"{m.peak_rss_mib:>8.0f} {outcome.rows.get(name, ''):>9}"
        )
    for peer in (outcome.fastest_peer, *references):
        if peer and (ratio := outcome.ratio_to(peer)):
            lines.append(f"ratio {ratio:.2f}x {label(peer)}")
    lines += [f"FAIL {problem}" for problem in outcome.problems(min_ratio)]
    return "\n".join(f"{outcome.workload.name:<18} {line}" for line in lines)


def means_text(outcomes: Sequence[Outcome]) -> str:
    lines = [
        f"{m.name:<24} {m.workloads:>9} {m.geometric_mean:>13.2f}x {m.below_1:>7}  {m.worst} {m.worst_ratio:.2f}x"
        for m in means(outcomes)
    ]
    header = f"{'family':<24} {'workloads':>9} {'geometric mean':>14} {'below 1':>7}  worst"
    return "\n".join(["", header, *lines]) if lines else ""


def as_markdown(outcomes: Sequence[Outcome]) -> str:
    lines = []
    if found := means(outcomes):
        lines += ["| Family | Workloads | Geometric mean | Below 1 | Worst |", "| --- | ---: | ---: | ---: | --- |"]
        for m in found:
            worst = f"`{m.worst}` {_ratio(m.worst_ratio)}"
            lines.append(_row(_capital(m.name), m.workloads, _ratio(m.geometric_mean), m.below_1, worst))
        lines.append("")
    lines += [
        "| Workload | Vaquita, ms | Peers, ms | Against the fastest | Peak MiB | That peer's peak MiB |",
        "| --- | ---: | --- | ---: | ---: | ---: |",
    ]
    for family, members in FAMILIES.items():
        if rows := [_outcome_row(outcome) for outcome in outcomes if outcome.workload in members]:
            lines += [_row(f"**{_capital(family)}**", *[""] * 5), *rows]
    if any(outcome.workload.references for outcome in outcomes):
        lines += [
            "",
            "† One batch query over all the rows, for reference. It sets the ratio only where there is no peer.",
        ]
    return "\n".join(lines)


def as_json(outcomes: Sequence[Outcome], shape: Shape, min_ratio: float | None) -> str:
    families = {workload.name: family for family, members in FAMILIES.items() for workload in members}
    workloads = [
        {
            "workload": outcome.workload.name,
            "family": families[outcome.workload.name],
            "results": {name: {**asdict(m), "rows": outcome.rows.get(name)} for name, m in outcome.results.items()},
            "fastest_peer": outcome.fastest_peer,
            "ratio": outcome.ratio_to(outcome.fastest_peer),
            "reference_ratios": {name: outcome.ratio_to(name) for name in outcome.workload.references},
            "problems": outcome.problems(min_ratio),
        }
        for outcome in outcomes
    ]
    return json.dumps({**asdict(shape), "workloads": workloads, "means": list(map(asdict, means(outcomes)))}, indent=2)


def _outcome_row(outcome: Outcome) -> str:
    results, references = outcome.results, outcome.workload.references
    peers = sorted(set(results) - {PRODUCT}, key=lambda name: (name in references, results[name].best_seconds))
    listed = [f"{name} {_milliseconds(results[name].best_seconds)}{'†' * (name in references)}" for name in peers]
    ratio = outcome.ratio_to(outcome.rival)
    return _row(
        f"`{outcome.workload.name}`",
        _milliseconds(results[PRODUCT].best_seconds) if PRODUCT in results else "",
        ", ".join(listed),
        _ratio(ratio) if ratio else "failed" if outcome.problems(None) else "",
        *(f"{results[name].peak_rss_mib:,.0f}" if name in results else "" for name in (PRODUCT, outcome.rival)),
    )


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"


def _ratio(value: float) -> str:
    return f"{value:.{1 if value >= 2 else 2}f}×"
