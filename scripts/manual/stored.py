"""Follow the tables that a page keeps in databases, which it reaches by name and not through a variable."""

import re

import script

_CREATES = re.compile(r"(?i)\bcreate(?:Partitioned|Dimension)?\s*Table\b|\bsaveTable\b")
_WRITES = re.compile(r"(?i)append!|tableInsert|upsert!|insert\s+into|loadTextEx|\A(?:timer\s+)?\w+\(")
_OPENS = re.compile(r"\b(?:loadTable|dropTable|dropPartition|truncate)\s*\(((?:[^()]|\([^()]*\))*)\)")
_QUOTED = re.compile(r"[`\"']([\w:/.]+)")


class Stored:
    """With `rows_matter`, a table cannot be used once the page may have written rows that we lack."""

    def __init__(self, rows_matter: bool) -> None:
        self._rows_matter = rows_matter
        self._texts: dict[str, set[str]] = {}  # variable or function -> the strings in it
        self._creators: set[str] = set()  # functions that create tables
        self._made: set[str] = set()  # the strings of the statements that created tables
        self._unknown_rows: str | None = None

    def obstacle(self, statement: str) -> str | None:
        if re.match(r"(@\w+\s+)?defg?\s", statement):
            return None
        for arguments in self._opened(statement):
            if not self._made or not self._strings(arguments) <= self._made | self._created(statement):
                return "reads a database that the page never makes"
            if self._unknown_rows:
                return self._unknown_rows
        return None

    def note(self, statement: str, obstacle: str | None) -> None:
        defines = re.match(r"(@\w+\s+)?defg?\s", statement)
        for name in script.assigned(statement):
            self._texts[name] = self._strings(statement) if defines or "(" not in statement else set()
            if defines:
                self._texts[f"opened by {name}"] = set(self._opened(statement))
                if _CREATES.search(statement) or script.calls(statement) & self._creators:
                    self._creators.add(name)
        if defines:
            return
        if not obstacle or self._rows_matter:
            self._made |= self._created(statement)
        if obstacle and self._rows_matter and self._made and _WRITES.search(statement):
            self._unknown_rows = obstacle

    def _opened(self, statement: str) -> list[str]:
        """The arguments with which the statement, or a function that it calls, opens tables."""
        inner = [text for name in script.names(statement) for text in self._texts.get(f"opened by {name}", ())]
        return [*_OPENS.findall(statement), *inner]

    def _created(self, statement: str) -> set[str]:
        if _CREATES.search(statement) or script.names(statement) & self._creators:
            return self._strings(statement)
        return set()

    def _strings(self, code: str) -> set[str]:
        """The names in quotes, directly or through variables. A database's own path is not among them."""
        direct = {text for text in _QUOTED.findall(code) if "/" not in text}
        return direct.union(*(self._texts.get(name, ()) for name in script.names(code)))
