"""Turn the examples of a page into the submissions to run."""

import re
from dataclasses import dataclass, field
from itertools import groupby

import script
from flow import Flow
from model import Check, Error, Example, Expected, Step, Table
from streams import CLEAN_UP, PAUSE, Streams

_OPEN_ORDER = re.compile(r"\b(?:group|context)\s+by\b|\b(?:distinct|keys|values)\b|\bgroupby\(", re.I)
_ORDERED_DICT = re.compile(r"[dD]ict\(.*\btrue\s*\)")
_FEEDS = re.compile(r"insert\s+into|.*\b(?:append!|tableInsert|appendForJoin|replay|sleep)\(", re.I | re.S)
_SAID_TO_FAIL = re.compile(r"(?m)^.*\S.*//.*(?:报错|抛出异常|[Ee]rror).*$")


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)  # check number -> reason

    @property
    def checks(self) -> list[Check]:
        return [step.check for step in self.steps if step.check]


def plan(examples: list[Example], flow: Flow, errata: dict[int, str]) -> Plan:
    result = Plan()
    streams = Streams()
    number = 0
    for example in examples:
        expected = example.expected
        code = example.code if isinstance(expected, Error) else _SAID_TO_FAIL.sub("", example.code)
        set_up, shown = _divide(script.statements(code), expected, streams)
        # A statement without a single name does nothing; it is usually stray output.
        runnable = [statement for statement in set_up if script.names(statement) and not flow.obstacle(statement)]
        result.steps += _set_up_steps(runnable, streams)
        if expected is None:
            continue
        number += 1
        if not shown and isinstance(expected, Table) and (output := streams.output_with(expected.header)):
            shown = [f"select {', '.join(expected.header)} from {output}"]
        obstacles = [flow.obstacle(statement, isinstance(expected, Error)) for statement in shown]
        obstacle = next(filter(None, obstacles), None)
        reason = obstacle or _unusable(shown, expected) or errata.get(number)
        if shown and not obstacle:
            if streams.asynchronous:
                result.steps.append(Step(PAUSE))
            check = None if reason else _check(number, expected, shown, code, streams)
            result.steps.append(Step("\n".join(shown), check))
        if reason:
            result.left_out[number] = reason
    while result.steps and not result.steps[-1].check:
        result.steps.pop()
    return result


def _divide(statements: list[str], expected: Expected | None, streams: Streams) -> tuple[list[str], list[str]]:
    """Set-up statements, and those whose output is the documented result."""
    if expected is None or not statements:
        return statements, []
    *before, last = statements
    if isinstance(expected, Error):
        return before, [last]
    if isinstance(expected, Table) and (_FEEDS.match(last) or CLEAN_UP.match(last)) and streams.in_use(statements):
        return statements, []
    if not script.has_value(last):  # the page shows the variable or table just changed
        targets = script.assigned(last) or sorted(script.mutated(last))
        return statements, targets if len(targets) == 1 and not re.match(r"def|.*Engine\(", last) else []
    prints = [i for i, s in enumerate(before) if "print" in script.names(s) and not s.startswith("def")]
    first = prints[0] if prints and isinstance(expected, str) and "\n" in expected else len(before)
    return statements[:first], statements[first:]


def _set_up_steps(statements: list[str], streams: Streams) -> list[Step]:
    """Clean-ups go alone, because pages drop things that may not exist."""
    ordered = [code for statement in statements for code in (*streams.clean_up_before(statement), statement)]
    steps: list[Step] = []
    for alone, run in groupby(ordered, key=lambda code: bool(CLEAN_UP.match(code))):
        codes = list(run)
        steps += map(Step, codes if alone else ["\n".join(codes)])
    return steps


def _unusable(shown: list[str], expected: Expected) -> str | None:
    if not shown:
        return "no statement shows the result"
    if not isinstance(expected, str):
        return None
    if not expected.strip("."):
        return "the result is missing or a picture"
    if script.depth(script.mask(expected)):
        return "the printed result has unbalanced brackets"
    return "random or depends on the machine" if "Time elapsed" in expected else None


def _check(number: int, expected: Expected, shown: list[str], code: str, streams: Streams) -> Check:
    text = script.mask("\n".join(shown))
    if isinstance(expected, str) and text.lower().startswith("select") and re.fullmatch(r"[\d.,]+", expected):
        expected = Table(("",), ((expected,),))  # a one-cell table quoted as a number
    open_order = _OPEN_ORDER.search(text) or streams.interleaves_keys and text.startswith("select")
    return Check(
        number,
        expected,
        any_order=bool(open_order) and not re.search(r"order\s+by|sort\(", text, re.I),
        ordered_dict=bool(_ORDERED_DICT.search(code)),
        exact_digits=bool(re.search(r"(?i)format\(", text)) and isinstance(expected, str),
    )
