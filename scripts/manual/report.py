"""Present results as text or JSON."""

import json
import re
import textwrap
from collections import Counter
from dataclasses import replace

from model import Error, Expected, Table
from runner import Outcome
from scope import BLOCKS, TUTORIALS, Case, areas, floors

Results = list[tuple[Case, list[Outcome]]]
_MOST_LINES = 40


def by_area(results: Results) -> Results:
    """Gives the outcomes of a tutorial's blocks an entry of their own."""
    checks = [(case, [outcome for outcome in outcomes if outcome.check]) for case, outcomes in results]
    blocks = [(replace(case, area=BLOCKS), [o for o in outcomes if not o.check]) for case, outcomes in results]
    return [(case, outcomes) for case, outcomes in checks + blocks if outcomes]


def tally(results: Results, area: str | None = None) -> dict[str, float]:
    """With no area, the total of the reference pages."""
    wanted = {area} if area else set(areas()) - {TUTORIALS, BLOCKS}
    pages = [outcomes for case, outcomes in results if case.area in wanted]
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
    rows = [(area or "total", tally(results, area)) for area in (*areas()[:-2], None, TUTORIALS, BLOCKS)]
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
                {"page": case.page.name, "check" if outcome.check else "block": outcome.number, "cause": outcome.cause}
                for case, outcomes in results
                for outcome in outcomes
                if outcome.cause
            ],
        },
        ensure_ascii=False,
    )


def failures(results: Results) -> str:
    return "".join(
        f"FAIL {case.page.name} {'#' if outcome.check else 'block '}{outcome.number}: {outcome.cause}\n"
        + (_section("set-up", outcome.set_up) if outcome.set_up else "")
        + _section("submission", outcome.code)
        + (_section("expected", show(outcome.check.expected)) if outcome.check else "")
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
    tutorials = [case.plan for case in cases if case.area == TUTORIALS]
    if tutorials:
        lines.append(f"\nThe tutorials have {sum(len(plan.blocks) for plan in tutorials)} blocks in scope. Left out:")
        lines += _reasons("blocks", [plan.blocks_left_out for plan in tutorials])
        lines += _reasons("results", [plan.left_out for plan in tutorials])
    return "\n".join(lines)


def _reasons(what: str, left_out: list[dict[int, str]]) -> list[str]:
    counts = Counter(reason.split(":")[0] for reasons in left_out for reason in reasons.values())
    return [f"{count:>6} {what}: {reason}" for reason, count in counts.most_common()]


def steps(case: Case) -> str:
    text = f"{case.page.name} ({case.area}): {case.page.path}\n"
    for step in case.plan.steps:
        title = f"check #{step.check.number}" if step.check else "set-up"
        text += _section(f"{title} of block {step.block}" if step.block else title, step.code)
        text += _section("expected", show(step.check.expected)) if step.check else ""
    text += "".join(f"  left out block {number}: {reason}\n" for number, reason in case.plan.blocks_left_out.items())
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
