"""Turn the examples of a page into the submissions to run."""

import re
from dataclasses import dataclass, field, replace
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
    blocks_left_out: dict[int, str] = field(default_factory=dict)  # a tutorial's block number -> reason

    @property
    def checks(self) -> list[Check]:
        return [step.check for step in self.steps if step.check]

    @property
    def blocks(self) -> list[int]:
        return sorted({step.block for step in self.steps if step.block})


def plan(examples: list[Example], flow: Flow, errata: dict[int, str]) -> Plan:
    """The plan of a reference page, where only what leads to a result is run."""
    planner = Planner(flow, errata)
    for example in examples:
        planner.add(example)
    return planner.finished()


class Planner:
    """Is given a page's examples in order. `runs` says what can be run, and `repeats` what can be compared."""

    def __init__(self, runs: Flow, errata: dict[int, str], repeats: Flow | None = None) -> None:
        self.plan = Plan()
        self._runs = runs
        self._repeats = repeats
        self._errata = errata
        self._streams = Streams()
        self._number = 0

    def finished(self) -> Plan:
        """The plan, without the set-up at its end that nothing needs."""
        steps = self.plan.steps
        while steps and not steps[-1].check and not steps[-1].block:
            steps.pop()
        return self.plan

    def add_block(self, block: int, examples: list[Example], barred: str | None) -> None:
        """A block counts only if all of it can be run. What can is run anyway, for the blocks after it."""
        start = len(self.plan.steps)
        obstacles = [self.add(example, barred) for example in examples]
        if obstacle := barred or next(filter(None, obstacles), None):
            self.plan.blocks_left_out[block] = obstacle
            return
        for at in range(start, len(self.plan.steps)):
            step = self.plan.steps[at]
            if not CLEAN_UP.match(step.code):
                self.plan.steps[at] = replace(step, block=block)

    def add(self, example: Example, barred: str | None = None) -> str | None:
        """Gives the first reason why one of the example's statements was not run."""
        expected = example.expected
        fails = isinstance(expected, Error)
        code = example.code if fails else _SAID_TO_FAIL.sub("", example.code)
        set_up, shown = _divide(script.statements(code), expected, self._streams)
        # A statement without a single name does nothing; it is usually stray output.
        set_up = [statement for statement in set_up if script.names(statement)]
        skipped = [self._obstacles(statement, False, barred)[0] for statement in set_up]
        runnable = [statement for statement, obstacle in zip(set_up, skipped, strict=True) if not obstacle]
        self.plan.steps += _set_up_steps(runnable, self._streams)
        if expected is not None:
            skipped.append(self._add_result(expected, shown, code, barred))
        return next(filter(None, skipped), None)

    def _add_result(self, expected: Expected, shown: list[str], code: str, barred: str | None) -> str | None:
        self._number += 1
        if not shown and isinstance(expected, Table) and (output := self._streams.output_with(expected.header)):
            shown = [f"select {', '.join(expected.header)} from {output}"]
        obstacles = [self._obstacles(statement, isinstance(expected, Error), barred) for statement in shown]
        obstacle = next((to_running for to_running, _ in obstacles if to_running), None)
        varies = next((to_repeating for _, to_repeating in obstacles if to_repeating), None)
        reason = obstacle or varies or _unusable(shown, expected) or self._errata.get(self._number)
        if shown and not obstacle and not (reason and isinstance(expected, Error)):
            if self._streams.asynchronous:
                self.plan.steps.append(Step(PAUSE))
            check = None if reason else _check(self._number, expected, shown, code, self._streams)
            self.plan.steps.append(Step("\n".join(shown), check))
        if reason:
            self.plan.left_out[self._number] = reason
        return obstacle

    def _obstacles(self, statement: str, may_fail: bool, barred: str | None) -> tuple[str | None, str | None]:
        to_running = self._runs.obstacle(statement, may_fail, barred)
        return to_running, self._repeats.obstacle(statement, may_fail, to_running) if self._repeats else None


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
