"""Decide whether the product's output is the documented result."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import tables
from model import Check, Error, Table
from tokens import GAP, same, tokens, ungroup

T = TypeVar("T")
_LABEL_BAR = re.compile(r"(?<=[\w ])\|(?!\|)")  # what a console sets between a matrix's labels and its rows
_ENTRY = re.compile(r"\s*[^\s\[({<][^\[({<]*?->")


def error_line(output: list[str]) -> str | None:
    return next((line for line in output if re.match(r"error\b(?!->)", line)), None)


def passes(check: Check, output: list[str]) -> bool:
    failed = error_line(output) is not None
    if isinstance(check.expected, Error) or failed:
        return isinstance(check.expected, Error) and failed
    if isinstance(check.expected, Table):
        return _table(check, check.expected, output)
    return _text(check, check.expected, output)


def _text(check: Check, expected: str, output: list[str]) -> bool:
    wanted, got = _lines(expected.split("\n")), _lines(output)
    if not wanted:
        return not got
    if _ENTRY.match(wanted[0]):
        start = next((i for i, line in enumerate(got) if _ENTRY.match(line)), len(got))
        match = _in_order if check.ordered_dict else _in_any_order
        return match(_entries(wanted), _entries(got[start:]), lambda a, b: _value(check, a, b))
    rules = [i for i, line in enumerate(output) if tables.is_rule(line)]
    if rules:  # a tail may not begin in the middle of a table
        tails = [_lines(output[max(i - 1, 0) :]) for i in rules] + [got]
    else:
        tails = [got[i:] for i in range(len(got))] if GAP in tokens(expected) else [got[-len(wanted) :]]
    return any(_in_order(wanted, tail, lambda a, b: _value(check, a, b)) for tail in tails)


def _lines(lines: list[str]) -> list[str]:
    """Lines that carry values, with a value wrapped over several lines rejoined."""
    joined: list[str] = []
    depth = 0
    for line in lines:
        if not tables.is_rule(line) and tokens(line.strip().strip("{}")):
            if depth > 0:
                joined[-1] += " " + line
            else:
                joined.append(re.sub(r"->\s*\{$", "->", _LABEL_BAR.sub(" ", line.rstrip(), count=1)))
            depth = max(0, depth + sum(map(line.count, "[(")) - sum(map(line.count, "])")))
    return joined


def _entries(lines: list[str]) -> list[str]:
    entries: list[str] = []
    for line in lines:
        if _ENTRY.match(line) or not entries or tokens(line) == [GAP]:
            entries.append(line)
        else:
            entries[-1] += " ; " + line
    return entries


def _value(check: Check, expected: str, got: str) -> bool:
    if expected == got:
        return True
    if check.any_sign:
        expected, got = expected.replace("-", ""), got.replace("-", "")
    if not check.exact_digits:
        expected = ungroup(expected)
    left, right = tokens(expected), tokens(got)
    if left[:2] == right[:2] == ["set", "("] or check.any_order and left[:1] == right[:1] == ["["]:
        return _in_any_order(_elements(expected), _elements(got), lambda a, b: _tokens(check, a, b))
    quoted = [re.findall(r'"([^"]*)"', text) for text in (expected, got)]
    if len(quoted[0]) == len(quoted[1]) and quoted[0] != quoted[1] and GAP not in left:
        return False
    return _tokens(check, expected, got)


def _tokens(check: Check, expected: str, got: str) -> bool:
    left = " ".join(tokens(expected)).replace(f", {GAP} ,", f", {GAP}").replace(f", {GAP} ]", f"{GAP} ]").split()
    return _in_order(left, tokens(got), lambda a, b: same(a, b, check.exact_digits))


def _elements(text: str) -> list[str]:
    return re.sub(r"\A\s*(set)?[\[(]|[\])]\s*\Z", "", text).split(",")


def _table(check: Check, expected: Table, output: list[str]) -> bool:
    got = tables.from_output(output)
    if got is None:
        return any(_text(check, text, output) for text in _as_text(expected))
    if not _header(check, expected.header, got.header):
        return False
    rows = list(got.rows)
    while expected.console and len(rows) > len(expected.rows) and not any(rows[-1]):
        rows.pop()
    match = _in_any_order if check.any_order else _in_order
    return match(expected.rows, rows, lambda a, b: _row(check, a, b))


def _row(check: Check, expected: tuple[str, ...], got: tuple[str, ...]) -> bool:
    def cell(text: str) -> str:
        return "" if tokens(text) == ["[", "]"] else text

    strict = replace(check, any_order=False)  # only the rows may be reordered
    return len(expected) == len(got) and all(
        _value(strict, cell(a), cell(b)) for a, b in zip(expected, got, strict=True)
    )


def _header(check: Check, expected: tuple[str, ...], got: tuple[str, ...]) -> bool:
    if len(expected) != len(got):
        return False
    if got[0] in ("", "label"):  # the corner above a matrix's row labels
        expected, got = expected[1:], got[1:]
    # Made-up names such as #0 or col1 also stand in for real ones; bare numbers may be labels.
    if _is_positional(expected) and (got[:1] == ("#0",) or not re.match(r"\d|C\d", "".join(expected))):
        return True
    return all(_value(check, a.lower(), b.lower()) for a, b in zip(expected, got, strict=True))


def _is_positional(header: tuple[str, ...]) -> bool:
    """Whether a header only numbers its columns, in any of the manual's styles."""
    numbers = [re.sub(r"(?i)^(#|col|clo|c)", "", name) for name in header]
    return not any(header) or any(numbers == [str(i + first) for i in range(len(header))] for first in (0, 1))


def _as_text(table: Table) -> list[str]:
    """The manual sometimes draws a dictionary or a vector as a table."""
    if [name.lower().rstrip("s") for name in table.header] == ["key", "value"]:
        return ["\n".join("->".join(row) for row in table.rows)]
    skip = 1 if table.header[0] == "offset" else 0
    if (
        table.header[skip : skip + 1] == ("0",)
        and _is_positional(table.header[skip:])
        and (skip or len(table.rows) == 1)
    ):
        cells = ",".join(ungroup(cell) for row in table.rows for cell in row[skip:])
        return [f"[{cells}]", f"({cells})"]
    return []


def _is_gap(item: object) -> bool:
    return tokens(" ".join(item) if isinstance(item, tuple) else str(item))[:1] == [GAP]


def _in_order(expected: Sequence[T], got: Sequence[T], equal: Callable[[T, T], bool]) -> bool:
    reached = {0}
    for item in expected:
        if _is_gap(item):
            reached = set(range(min(reached), len(got) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(got) and equal(item, got[i])}
        if not reached:
            return False
    return len(got) in reached


def _in_any_order(expected: Sequence[T], got: Sequence[T], equal: Callable[[T, T], bool]) -> bool:
    left = list(got)
    for item in expected:
        if not _is_gap(item):
            at = next((i for i, other in enumerate(left) if equal(item, other)), None)
            if at is None:
                return False
            del left[at]
    return not left or any(map(_is_gap, expected))
