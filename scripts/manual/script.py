"""Just enough lexing of the script language to split statements and see names."""

import re

NAME = r"[A-Za-z_]\w*"
_LEXEME = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\\n])*'|`[\w.]*""", re.S)
_CLAUSE = (
    r"from|where|(?:c?group|context|pivot|order|partition(?:ed)?)\s+by|having|csort|on|and|or"
    r"|(?:(?:left|right|inner|full|cross|outer|semi)\s+)*join|union|when|then|limit|values"
)
_OPEN_END = re.compile(rf"(?:[,+\-*/\\=&|?.]|->|\b(?:{_CLAUSE}|select|exec|as|else|try|do|union all))\Z", re.I)
_HEADER = re.compile(r"(?:\A|\belse\s+|\}\s*)(?:if|for|catch)\s*(\(.*)\Z|\A@\w+\Z", re.S)
_GOES_ON = re.compile(r"\.[A-Za-z{]|[,*/+?]|\{\s*(?!\w+\s*->|[\"'])|(?:else|catch|while)\b")
_SQL_GOES_ON = re.compile(rf"(?:{_CLAUSE}|case|end|set|sortColumns|map)\b(?!\s*=[^=]|\.)", re.I)
_SQL = re.compile(r"\b(?:select|exec|update|delete|insert\s+into|create|alter|with)(?:\s|\Z)", re.I)
_COMMAND = re.compile(
    r"(?:(?:def|defg|share|insert|update|delete|create|alter|drop|use|module|go|undef"
    r"|class|const)\b(?!!|\s*\()|@|(?:addColumn|sleep|undef|share)\()",
    re.I,
)


def mask(code: str) -> str:
    """Blank out comments and the contents of literals, keeping every offset."""

    def blank(match: re.Match[str]) -> str:
        text = match[0]
        return re.sub(r"[^\n]", " ", text) if text[0] == "/" else '"' * len(text)

    return _LEXEME.sub(blank, code)


def depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def statements(code: str) -> list[str]:
    """The top-level statements of `code`, without the comments between them."""
    masked = mask(code)
    spans: list[tuple[int, int]] = []
    for piece in re.finditer(r"[^\s;][^\n;]*;?", masked):
        end = piece.start() + len(piece[0].rstrip())
        if spans and _continues(masked[slice(*spans[-1])], piece[0]):
            spans[-1] = (spans[-1][0], end)
        else:
            spans.append((piece.start(), end))
    return [code[start:end] for start, end in spans]


def _continues(so_far: str, piece: str) -> bool:
    if depth(so_far) > 0 or _GOES_ON.match(piece):
        return True
    if so_far.endswith(";"):
        return False
    header = _HEADER.search(so_far)
    if header and all(depth(header[1][:i]) for i in range(1, len(header[1] or ""))):
        return True
    if not is_sql(so_far):
        return bool(re.search(r"(?:[,+\-*/\\=&|?]|->|\b(?:else|try|do))\Z", so_far))
    awaits_query = re.match(r"with\b.*\)\Z|insert\s+into\s+\w+\s*(\([^()]*\))?\Z", so_far, re.I | re.S)
    return bool(awaits_query or _OPEN_END.search(so_far) or _SQL_GOES_ON.match(piece))


def is_sql(masked: str) -> bool:
    return bool(_SQL.search(masked))


def assigned(statement: str) -> list[str]:
    """The names that a statement binds afresh."""
    masked = mask(statement)
    if match := re.match(rf"(?:timer\s+|const\s+|&)?({NAME}(?:\s*,\s*{NAME})*)\s*=(?!=)", masked):
        return re.findall(NAME, match[1])
    if match := re.match(rf"(?:@\w+\s+)?defg?\s+({NAME})", masked):
        return [match[1]]
    if match := re.match(rf"share\b.*\bas\s+({NAME})\s*;?\Z", masked, re.S):
        return [match[1]]
    if match := re.match(rf"create\s+(?:local\s+temporary\s+)?table\s+({NAME})", masked, re.I):
        return [match[1]]
    named = re.match(
        rf"(?:share|enableTableShare\w+)\s*\(.*?,\s*(?:\w+\s*=\s*)?[`\"']({NAME})[\"']?\s*[,)][^\[\]]*\Z",
        statement,
        re.S,
    )
    return [named[1]] if named else []


def mutated(statement: str) -> set[str]:
    """The names whose values a statement may change, in nested statements too."""
    patterns = (
        rf"({NAME})(?:\.\w+\([^()]*\))*\.(?:\w+!|tableInsert|addColumn|appendForJoin|write\w*)\s*\(",
        rf"\b(?:\w+!|tableInsert|tableUpsert|addColumn|appendForJoin|appendMsg|warmupStreamEngine"
        rf"|get(?:Left|Right)Stream)\s*[({{]\s*(?:\w+\s*=\s*)?({NAME})",
        rf"\b(?:insert\s+into|update|delete\s+from|alter\s+table)\s+({NAME})",
        rf"(?:\A|[;{{)\n])\s*({NAME})\s*(?:\[.*?\]|\.\w+)?\s*[-+*/\\]?=(?!=)",
    )
    masked = re.sub(r"(?s)\bdefg?\b.*", "", mask(statement))
    return {name for pattern in patterns for name in re.findall(pattern, masked, re.I)}


def names(statement: str) -> set[str]:
    """Every identifier outside literals, except the names of keyword arguments."""
    masked = re.sub(rf"([(,{{]\s*){NAME}\s*=(?!=)", r"\1", mask(statement))
    return set(re.findall(rf"(?<!\w){NAME}(?:!(?!=))?", masked))


def calls(statement: str) -> set[str]:
    return set(re.findall(rf"(?<!\w)({NAME}!?)\s*[({{]", mask(statement)))


def has_value(statement: str) -> bool:
    """Whether running a statement can show anything."""
    masked = mask(statement)
    stores = re.match(rf"&?{NAME}(?:\s*,\s*{NAME})*(?:\[.*\]|\.\w+)?\s*[-+*/\\]?=(?!=)", masked)
    return not stores and not _COMMAND.match(masked)
