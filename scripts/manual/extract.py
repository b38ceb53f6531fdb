"""Pair the code of a page with the results that the page states for it."""

import re
from dataclasses import replace

import listings
import markdown
import script
import tables
import transcript
from markdown import Block
from model import Error, Example, Expected

_CUE = r"(?:输出返回|返回结果|输出结果|返回值|返回|得到|输出|结果)(?:为|是|如下)?"
_INLINE = re.compile(rf"{_CUE}\s*[:：]?\s*(?![:：])([ -~].*)", re.S)
_LEAD_IN = re.compile(rf"{_CUE}\s*[:：]?")
_CAPTION = re.compile(r"表 \d+\..*")
_ANNOUNCES = re.compile(r"结果|输出|返回|得到|如下|查看")
_VAGUE = re.compile(r"可能|类似|!\[|参数|结构")
_PARTIAL = re.compile(r"部分|前\s*\w+\s*[行条]")
_SPACED_VECTOR = re.compile(r"\[[\w.-]+([ \t]+[\w.-]+){2,}\]|([\d.-]+|NULL)( ([\d.-]+|NULL)){2,}")
_QUERY = re.compile(r"`(select\s[^`]+)`")


def examples(page: str) -> list[Example]:
    blocks = markdown.blocks(page)
    found: list[Example] = []
    in_syntax = False
    at = 0
    while at < len(blocks):
        block = blocks[at]
        at += 1
        if block.kind == "heading":
            in_syntax = block.text.endswith("语法")
        elif block.kind == "code":
            parts, at = _of_block(block, blocks, at)
            if not in_syntax or any(part.expected is not None for part in parts):
                found += parts
        elif block.kind == "prose" and (query := _QUERY.findall(block.text)):
            if _ANNOUNCES.search(block.text) and at < len(blocks) and blocks[at].kind == "table":
                found.append(Example(query[-1], markdown.table(blocks[at].text)))
    return found


def by_block(page: str) -> list[list[Example] | None]:
    """For each code block, its examples: none if it is the result of the one before, and None if it is not script."""
    blocks = markdown.blocks(page)
    found: list[list[Example] | None] = []
    used = 0
    for at, block in enumerate(blocks):
        if block.kind != "code":
            continue
        if at < used:
            found.append([])
        elif listings.is_script(block.text):
            parts, used = _of_block(block, blocks, at + 1)
            found.append(parts)
        else:
            found.append(None)
    return found


def _of_block(block: Block, blocks: list[Block], at: int) -> tuple[list[Example], int]:
    parts = transcript.split(block.text)
    if parts and parts[-1].expected is None:
        parts[-1], at = _with_result(parts[-1], blocks, at)
    return [replace(example, expected=_classify(example.expected)) for example in parts], at


def _with_result(example: Example, blocks: list[Block], at: int) -> tuple[Example, int]:
    """Attach the result that follows a code block, and skip the blocks it used."""
    end = at
    while end < len(blocks) and blocks[end].kind == "prose":
        end += 1
    prose = [b.text.strip() for b in blocks[at:end] if not _CAPTION.fullmatch(b.text.strip())]
    after = blocks[end] if end < len(blocks) else Block("heading", "")
    if prose and (value := _inline_value(prose)):
        return replace(example, expected=value), at
    lead_in = "".join(prose)
    if _VAGUE.search(lead_in) or _QUERY.search(lead_in) or len(prose) > 1:
        return example, at
    if after.kind == "table" and (not prose or _ANNOUNCES.search(lead_in)):
        table = markdown.table(after.text)
        if _PARTIAL.search(lead_in):
            table = replace(table, rows=(("...",), *table.rows, ("...",)))
        return replace(example, expected=table), end + 1
    if after.kind == "code" and _LEAD_IN.fullmatch(lead_in) and not transcript.is_code(after.text.split("\n")[0]):
        return replace(example, expected=after.text), end + 1
    if after.kind == "code" and _ANNOUNCES.search(lead_in or "结果") and not _PARTIAL.search(lead_in):
        if tables.from_manual(after.text.split("\n")):
            return replace(example, expected=after.text), end + 1
    return example, at


def _inline_value(prose: list[str]) -> str | None:
    text = " ".join(prose[:2]) if _LEAD_IN.fullmatch(prose[0]) else prose[0]
    match = _INLINE.fullmatch(text)
    if not match or match[1].lstrip().startswith("!["):
        return None
    value, rest = re.split(rf"(?={transcript.CJK}|\Z)", match[1], maxsplit=1)[:2]
    if rest and rest[0] not in "。，（；" or script.depth(script.mask(value)):
        return None
    return markdown.plain(value)


def _classify(expected: Expected | None) -> Expected | None:
    if not isinstance(expected, str):
        return expected
    if transcript.is_failure(expected):
        return Error(expected)
    text = expected.strip().strip(";").strip()
    if re.fullmatch(r"[A-Z]+(\s+[A-Z]+)+", text):  # a type name, perhaps wrapped
        return " ".join(text.split())
    if _SPACED_VECTOR.fullmatch(text):
        return f"[{','.join(text.strip('[]').split())}]"
    return tables.from_manual(expected.split("\n")) or text
