"""Turn a tutorial into the submissions to run: its blocks in order, on less data."""

import re
from dataclasses import dataclass, field, replace

import extract
import script
from flow import ANOTHER_NODE, CHANCE_AND_CLOCK, Flow, Hindrance
from model import Example, Step
from plan import Plan, Planner

_LARGE = re.compile(r"(?<![\w:])(?<!\d\.)[1-9]\d{5,}(?![\w:]|\.\d)")
_SIZE_VARIABLE = re.compile(r"(?m)^\s*(?:n|N|num|size|count|\w*[rR]ows|rowNum|len)\s*=\s*([1-9]0{5,})\s*;?\s*$")
_MAKES_DATA = re.compile(r"(?:\b(?:rand\w*|take|norm)\(.*|\b1\.\.\d+)0{5}")
_SCALED = " /*scaled*/"
_NAMED_FILE = r"(?:p?loadText(?:Ex)?|extractTextSchema|textChunkDS|loadRecord|loadNp[yz]|files|run|test)\s*\("

CANNOT_RUN: tuple[Hindrance, ...] = (
    ("needs a module or plugin", re.compile(r"\A(?:use|module)\s|#include|\w::\w|\b(?:load|install)Plugin\b")),
    ("needs a file", re.compile(rf"""["'](?:[A-Za-z]:[/\\]|/\w+/)|(?<!\w){_NAMED_FILE}""")),
    ANOTHER_NODE,
    (
        "uses something out of scope",
        re.compile(r"(?i)IOTDB|IMOLTP|HINT_EXPLAIN|CEPMonitor|@gpu|getAllChunks"),
    ),
)
CANNOT_REPEAT: tuple[Hindrance, ...] = (("was scaled down", re.compile(re.escape(_SCALED))), *CHANCE_AND_CLOCK)


@dataclass(frozen=True)
class Notes:
    """What `tutorials.toml` says of one page."""

    scale: list[list[str]] = field(default_factory=list)
    blocks: dict[int, str] = field(default_factory=dict)
    results: dict[int, str] = field(default_factory=dict)
    any_sign: list[int] = field(default_factory=list)


def plan(page: str, runs: Flow, repeats: Flow, notes: Notes) -> Plan:
    """`runs` says which statements can be run here, and `repeats` which give the page's results."""
    planner = Planner(runs, notes.results, repeats)
    for number, examples in enumerate(extract.by_block(page), 1):
        if examples is None:
            planner.plan.blocks_left_out[number] = "not DolphinDB script"
        elif examples:
            planner.add_block(number, [_scaled(example, notes) for example in examples], notes.blocks.get(number))
    planner.plan.steps = [_final(step, notes) for step in planner.plan.steps]
    return planner.finished()


def _final(step: Step, notes: Notes) -> Step:
    check = step.check and replace(step.check, any_sign=step.check.number in notes.any_sign)
    return replace(step, code=step.code.replace(_SCALED, ""), check=check)


def _scaled(example: Example, notes: Notes) -> Example:
    """Round sizes from 100,000 up become thousands. Other large numbers do too, if all in the block are round."""
    code = re.sub(r"\btimer\s*\(\s*\d+\s*\)", "timer(1)", example.code)
    for large, small in notes.scale:
        code = code.replace(large, _SCALED + small)
    masked = script.mask(code)
    sizes = list(_LARGE.finditer(masked))
    is_all_round = _MAKES_DATA.search(masked) and all(len(size[0].rstrip("0")) == 1 for size in sizes)
    variables = {variable.start(1) for variable in _SIZE_VARIABLE.finditer(masked)}
    for size in reversed(sizes):
        if is_all_round or size.start() in variables:
            code = f"{code[: size.start()]}{_SCALED}{size[0][0]}000{code[size.end() :]}"
    return replace(example, code=code)
