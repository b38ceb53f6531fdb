"""Present results as text or JSON."""

import json
import re
import textwrap
from collections import Counter

from model import Error, Expected, Table
from runner import Outcome
from scope import Case, areas, floors

Results = list[tuple[Case, list[Outcome]]]
_MOST_LINES = 40


def tally(results: Results, area: str | None = None) -> dict[str, float]:
    pages = [outcomes for case, outcomes in results if area in (None, case.area)]
    passed = sum(outcome.cause is None for outcomes in pages for outcome in outcomes)
    checks = sum(map(len, pages))
    return {
        "passed": passed,
        "checks": checks,
        "percent": 100 * passed / checks if checks else 0.0,
        "pages_passed": sum(all(outcome.cause is None for outcome in outcomes) for outcomes in pages),
        "pages": len(pages),
    }


def drops(results: Results) -> list[str]:
    """A complaint for each area that passes fewer checks than its floor."""
    least = floors()
    return [
        f"{area} passes {passed} checks, and its floor is {least[area]}"
        for area in areas()
        if (passed := tally(results, area)["passed"]) < least[area]
    ]


def summary(results: Results) -> str:
    rows = [(area or "total", tally(results, area)) for area in (*areas(), None)]
    return "\n".join(
        f"{name:<10} {t['passed']:>5}/{t['checks']:<5} checks {t['percent']:>6.1f}% "
        f"{t['pages_passed']:>5}/{t['pages']} pages"
        for name, t in rows
        if t["checks"]
    )


def as_json(results: Results) -> str:
    return json.dumps(
        {
            "total": tally(results),
            "areas": {area: counts for area in areas() if (counts := tally(results, area))["checks"]},
            "failures": [
                {"page": case.page.name, "check": outcome.check.number, "cause": outcome.cause}
                for case, outcomes in results
                for outcome in outcomes
                if outcome.cause
            ],
        },
        ensure_ascii=False,
    )


def failures(results: Results) -> str:
    return "".join(
        f"FAIL {case.page.name} #{outcome.check.number}: {outcome.cause}\n"
        + (_section("set-up", outcome.set_up) if outcome.set_up else "")
        + _section("submission", outcome.code)
        + _section("expected", show(outcome.check.expected))
        + _section("got", "\n".join(outcome.output))
        + "\n"
        for case, outcomes in results
        for outcome in outcomes
        if outcome.cause
    )


def missing(results: Results) -> str:
    blocked: dict[str, list[str]] = {}
    for case, outcomes in results:
        for outcome in outcomes:
            if outcome.cause:
                cause = re.sub(r"(?<![A-Za-z_\d])\d+(\.\d+)*", "N", outcome.cause)[:120]
                blocked.setdefault(cause, []).append(case.page.name)
    ranked = sorted(blocked.items(), key=lambda item: -len(item[1]))
    return "\n".join(
        f"{len(pages):>5}  {cause}  ({', '.join(name for name, _ in Counter(pages).most_common(3))})"
        for cause, pages in ranked
    )


def inventory(cases: list[Case]) -> str:
    lines = [f"{'area':<10} {'checks':>6} {'pages':>6} {'left out':>9} {'built-ins':>10}"]
    for area in (*areas(), None):
        if mine := [case for case in cases if area in (None, case.area)]:
            counts = [len(case.plan.checks) for case in mine]
            left_out = sum(len(case.plan.left_out) for case in mine)
            built_ins = {function for case in mine for function in case.page.functions}
            lines.append(
                f"{area or 'total':<10} {sum(counts):>6} {sum(map(bool, counts)):>6} {left_out:>9} {len(built_ins):>10}"
            )
    return "\n".join(lines)


def steps(case: Case) -> str:
    text = f"{case.page.name} ({case.area}): {case.page.path}\n"
    for step in case.plan.steps:
        text += _section(f"check #{step.check.number}" if step.check else "set-up", step.code)
        text += _section("expected", show(step.check.expected)) if step.check else ""
    return text + "".join(f"  left out #{number}: {reason}\n" for number, reason in case.plan.left_out.items())


def show(expected: Expected) -> str:
    if isinstance(expected, Table):
        return "\n".join(" | ".join(row) for row in (expected.header, *expected.rows))
    return f"an error ({expected.message})" if isinstance(expected, Error) else expected


def _section(title: str, text: str) -> str:
    lines = text.split("\n")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"({len(lines) - _MOST_LINES} more lines)"]
    return f"  {title}:\n" + textwrap.indent("\n".join(lines), "    ") + "\n"
