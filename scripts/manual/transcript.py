"""Separate code from the results written inside a code block."""

import re
import textwrap

import script
from model import Example

CJK = r"[\u3000-\u9fff\uff00-\uffef]"
_MARKER = re.compile(
    r"//\s*(?:out?put\b\s*[:：;]?|(?:输出返回|输出|返回)\s*(?:[:：]|(?=[ -~]+$|true|false)))\s*(.*)", re.I
)
_BLOCK_MARKER = re.compile(r"\A\s*(?:out?put\b[:：]?)", re.I)
_PROMPT = re.compile(r"\s*> ?(?=[\w(\[@])")
_CONTINUED = re.compile(r"\s*//\s{4,}\S")
_FAILURE = re.compile(
    r"Syntax Error|Usage:|\S => [A-Z]|Testing case .* failed|Server [Rr]esponse|[Ee]xception"
    r"|\b(?:can't|cannot|can not|must (?:be|have)|doesn't|not allowed|failed|rather than|invalid"
    r"|out of (?:bound|range)|not support|overflow|should be|incompatible|expects)",
    re.I,
)
_KEYWORD = re.compile(r"(?:select|exec|update|insert|delete|def|defg|share|print|timer|typestr|undef)\s", re.I)
_ATOM = r"""-?\d[\w.:+-]*|"[^"]*"|'[^']*'|true|false|NULL|set|\.\.\.|[\s,:()\[\]]"""
_LITERAL = re.compile(rf"(?:{_ATOM})++")
_SHOWN = re.compile(r"[\w.:-]+->.*|(?:[A-Z][A-Z\d\[\]-]{1,} ?)++|Time elapsed.*|#0\b.*|<.*>")


def is_failure(text: str) -> bool:
    return bool(_FAILURE.search(text.split("\n")[0])) and not text.startswith(('"', "[", "("))


def is_code(line: str) -> bool:
    """Whether a line that follows a result starts the next piece of code."""
    masked = script.mask(line).strip()
    if _SHOWN.fullmatch(masked) or is_failure(line):
        return False
    call = re.match(rf"(?!set\()[\w.]*{script.NAME}!?[(\[{{]|&?[\w, ]+(\[.*\])?\s*[-+*]?=(?!=)", masked)
    command = _KEYWORD.match(masked) or re.fullmatch(r"[a-z]{3,} [a-z]\d?", masked)
    return bool(not masked or masked.endswith(";") or call or command)


def split(block: str) -> list[Example]:
    """The examples of one code block; only the last may lack a result."""
    lines = _without_prompts([line.rstrip() for line in block.split("\n")])
    examples: list[Example] = []
    code: list[str] = []
    at = 0
    while at < len(lines):
        before, result, at = _read(lines, at, "\n".join(code))
        code.append(before)
        if result is not None:
            examples += _examples("\n".join(code), result)
            code = []
    if script.statements("\n".join(code)):
        examples.append(Example("\n".join(code)))
    return examples


def _examples(code: str, result: str) -> list[Example]:
    """A result may list several variables, each as `name: value`."""
    entries = [re.fullmatch(rf"\s*({script.NAME}): ?(\[.*)", line) for line in result.split("\n")]
    if not all(entry and entry[1] in script.names(code) for entry in entries):
        return [Example(code, result)]
    return [Example(code), *(Example(entry[1], entry[2]) for entry in entries if entry)]


def _without_prompts(lines: list[str]) -> list[str]:
    """Where statements follow a `>`, the lines between them are results or the rest of a statement."""
    if sum(bool(_PROMPT.match(line)) for line in lines) < 1 + (not _PROMPT.match(lines[0])):
        return lines
    marked: list[str] = []
    code = ""
    for line in lines:
        if prompt := _PROMPT.match(line):
            line = code = line[prompt.end() :]
        elif code and "\t" in line.strip() and not is_code(line):
            marked.append("// output")
            code = ""
        elif code and line.strip() and script.statements(code):
            goes_on = len(script.statements(f"{code}\n{line}")) == len(script.statements(code))
            if goes_on or is_code(line) or line.lstrip().startswith("//"):
                code += "\n" + line
            else:
                marked.append("// output")
                code = ""
        marked.append(line)
    return marked


def _read(lines: list[str], at: int, code: str) -> tuple[str, str | None, int]:
    """Consume line `at`: its code, the result that starts there, and the next line."""
    line = lines[at]
    marker = _MARKER.search(line)
    if marker and script.mask(line[: marker.start()] + " x").endswith(" x"):
        inline = _without_remark(marker[1])
        goes_on = "->" in inline or at + 1 < len(lines) and _CONTINUED.match(lines[at + 1])
        if inline and script.depth(script.mask(inline)) <= 0 and not goes_on:
            return line[: marker.start()], inline, at + 1
        result, end = _result_lines(lines, at + 1, [inline] if inline else [])
        return line[: marker.start()], result, end
    if line.lstrip().startswith("/*") and script.statements(code) and not script.depth(script.mask(code)):
        end = next((i for i in range(at, len(lines)) if "*/" in lines[i]), at)
        body = "\n".join(lines[at : end + 1]).strip()[2:].removesuffix("*/")
        if named := re.match(rf" ?({script.NAME}) *\n(?!.*{CJK})(?=\s*\S)", body):  # a variable, over its value
            if named[1] in script.names(code):
                return named[1], textwrap.dedent(body[named.end() :]).strip("\n "), end + 1
        if (
            _BLOCK_MARKER.match(body)
            or body.startswith("\n")
            and re.search(r"->|--|\d|\[", body)
            and not re.search(CJK, body)
        ):
            return "", _BLOCK_MARKER.sub("", body).strip("\n "), end + 1
    if _is_bare_result(lines, at) and _ends_in_value(code):
        return "", *_result_lines(lines, at + 1, [_without_remark(line)])
    return line, None, at + 1


def _ends_in_value(code: str) -> bool:
    last = script.statements(code)[-1:]
    return bool(last) and script.has_value(last[0]) and script.depth(script.mask(code)) == 0


def _is_bare_result(lines: list[str], at: int) -> bool:
    """Older pages paste a console transcript with no marker before the results."""
    line = re.sub(r"\s+//.*", "", lines[at]).strip()
    following = lines[at + 1] if at + 1 < len(lines) else ""
    if not line or line.startswith("/") or _MARKER.search(lines[at]) or _MARKER.match(following.strip()):
        return False
    if re.fullmatch(r"\s*-+( +-+)*", following) and "--" in following:
        return True
    if re.fullmatch(r"[a-z]+\d(\s+[a-z]+\d)+", line) and _LITERAL.fullmatch(following):
        return True
    sentence = re.match(r"[A-Z][a-z]+ [A-Za-z]", line) and is_failure(line)
    literal = _LITERAL.fullmatch(line) and not re.search(r"\d\.\.\d|\d[+-]\d|[\])] ?[\[(]", line)
    return bool(sentence or literal or _SHOWN.fullmatch(line))


def _result_lines(lines: list[str], at: int, taken: list[str]) -> tuple[str, int]:
    while at < len(lines):
        line = lines[at]
        unfinished = script.depth(script.mask("\n".join(taken))) > 0
        following = next((text for text in lines[at + 1 :] if text), "")
        if not line:
            in_table = any(text.lstrip().startswith("--") or "\t" in text.strip() for text in taken)
            resumes = (
                following
                and not is_code(following)
                and (
                    not taken
                    or unfinished
                    or "->" in following
                    or in_table
                    and _LITERAL.fullmatch(following.replace("|", " "))
                )
            )
            if not resumes:
                break
        elif line.lstrip().startswith("//"):
            if (taken or re.search(CJK, line)) and not _CONTINUED.match(line):
                break
            line = line.lstrip()[2:].strip()
        elif taken and not unfinished and (is_code(line) or _MARKER.search(line) or _MARKER.match(following.strip())):
            break
        if taken or line:
            taken.append(re.sub(r"\s+//\s*\S.*", "", line))
        at += 1
    return "\n".join(taken), at


def _without_remark(text: str) -> str:
    """Drop an explanation that follows a value on the same line."""
    return re.sub(rf"\s+//.*|(?<=[ -~])\s*[，。（；].*{CJK}.*|。$", "", text).strip()
