"""Runs seeded random queries in vaquita, in memory and partitioned, and compares their rows with DuckDB's.

Usage: python tests/sql/compare.py BINARY [FIRST_SEED [COUNT]]
"""

import datetime
import json
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import duckdb
from queries import Queries

from tables import FIRST_DAY, LAYOUTS, as_duckdb, as_script, random_table

SEEDS = 20
QUERIES = 70
# The rows of `a` and `b`. Some paths are taken only by long tables, and others by few rows in many groups.
SIZES = [(25, 14), (9, 30), (60, 20), (0, 8), (40, 40), (16, 0), (400, 12), (1, 1), (30, 8), (12, 90)]
PRELUDE = """
def answer(query) {
    try {
        result = runScript(query)
        print(toStdJson((result.schema().colDefs.name + " " + result.schema().colDefs.typeString, result)))
    } catch (failure) {
        print(toStdJson([failure[1]]))
    }
}
"""


class Trial:
    """One seed's tables and queries."""

    def __init__(self, seed):
        random = Random(seed)
        self.seed = seed
        self.tables = {name: random_table(random, size) for name, size in zip("ab", SIZES[seed % 10], strict=True)}
        self.queries = [Queries(random).any() for _ in range(QUERIES)]
        # The second ten seeds pair each size with other layouts.
        first = seed + seed // 10 * 5
        self.layouts = [LAYOUTS[(first + step) % len(LAYOUTS)] for step in range(3)]

    def table_script(self):
        return "".join(f"{name} = {as_script(table)}\n" for name, table in self.tables.items())

    def runs(self):
        """Each layout, or none for plain tables, with the numbers of the queries that have one answer in it."""
        yield None, range(QUERIES)
        for layout in self.layouts:
            yield layout, [at for at, q in enumerate(self.queries) if layout.keeps_order or "row order" not in q.used]

    def script(self):
        lines = [PRELUDE, self.table_script(), "plain = (a, b)"]
        lines.append(f"queries = {json.dumps([query.sql.ours for query in self.queries])}")
        for place, (layout, numbers) in enumerate(self.runs()):
            for at, name in enumerate("ab" if layout else ""):
                creation = layout.creation.replace("PATH", f'"dfs://{name}{place}"')
                # Half of the rows are in Parquet files, and half in the log.
                lines.append(f"rows = plain[{at}]; half = size(rows) / 2; {name} = {creation}")
                lines.append(f"{name}.append!(rows[0:half]); flushOLAPCache(); {name}.append!(rows[half:size(rows)])")
            lines.append(f"for (at in {list(numbers)}) answer(queries[at])")
        return "\n".join(lines)

    def our_answers(self, binary):
        with tempfile.TemporaryDirectory() as home:
            script = Path(home, "queries.dos")
            script.write_text(self.script())
            command = [binary, "--quiet", "--home", home, "run", script]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=600)
        if ended.returncode or ended.stderr:
            sys.exit(f"seed {self.seed}: {ended.stderr}")
        asked = [(layout, at) for layout, numbers in self.runs() for at in numbers]
        return zip(asked, map(json.loads, ended.stdout.splitlines()), strict=True)

    def expected_rows(self):
        with duckdb.connect(config={"threads": 1}) as connection:
            for name, table in self.tables.items():
                connection.execute(as_duckdb(name, table))
            for query in self.queries:
                try:
                    yield [[plain(cell) for cell in row] for row in connection.execute(query.sql.duck).fetchall()]
                except duckdb.Error as error:
                    sys.exit(f"seed {self.seed}: DuckDB refused {query.sql.duck}\n{error}")

    def check(self, binary):
        """The complaints, and the features of each query that gave some value."""
        expected, schemas, complaints = list(self.expected_rows()), {}, {}
        for (layout, at), answer in self.our_answers(binary):
            query = self.queries[at]
            fault = f"error: {answer[0]}" if len(answer) == 1 else difference(query, answer[1], expected[at])
            if not fault and not are_alike(query, answer[0], schemas.setdefault(at, answer[0])):
                fault = f"the columns are {answer[0]}, but in memory {schemas[at]}"
            if fault and at not in complaints:
                where = f"{layout.name}: {layout.creation}" if layout else "in memory"
                complaints[at] = f"seed {self.seed}, {where}\n  {query.sql.ours}\n  DuckDB: {query.sql.duck}\n  {fault}"
        telling = [q.used for q, rows in zip(self.queries, expected, strict=True) if any(row[-1] for row in rows)]
        return list(complaints.values()), telling


def are_alike(query, columns, in_memory):
    """A count is INT in memory, and LONG on disk."""
    counts = "count(" in query.sql.ours
    return len(columns) == len(in_memory) and all(
        own == other or (counts and own == other.replace(" INT", " LONG"))
        for own, other in zip(columns, in_memory, strict=True)
    )


def plain(cell):
    """A cell of either program as a number, text or None."""
    if not isinstance(cell, str):
        return None if cell is None else float(cell)
    if re.fullmatch(r"\d{4}\.\d\d\.\d\d", cell):
        return (datetime.date(*map(int, cell.split("."))) - FIRST_DAY).days
    if re.fullmatch(r"\d\d:\d\d:\d\d", cell):
        return int(cell[:2]) * 3600 + int(cell[3:5]) * 60 + int(cell[6:])
    return cell or None


def sort_key(row):
    return [(0, 0) if cell is None else (1, cell) if isinstance(cell, str) else (2, round(cell, 6)) for cell in row]


def is_alike(a, b):
    are_numbers = isinstance(a, int | float) and isinstance(b, int | float)
    return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) if are_numbers else a == b


def difference(query, records, expected):
    found = [[plain(cell) for cell in record.values()] for record in records]
    if "pivot by" in query.used:
        cells = (
            (row[0], *cell) for row, record in zip(found, records, strict=True) for cell in list(record.items())[1:]
        )
        found = [list(cell) for cell in cells if cell[2] is not None]
    if "ordered" not in query.used:
        found, expected = sorted(found, key=sort_key), sorted(expected, key=sort_key)
    for at, (ours, theirs) in enumerate(zip(found, expected, strict=False)):
        if len(ours) != len(theirs) or not all(map(is_alike, ours, theirs)):
            return f"row {at} is {ours}, not {theirs}"
    return f"there are {len(found)} rows, not {len(expected)}" if len(found) != len(expected) else None


def main(binary, first=0, count=None):
    seeds = range(int(first), int(first) + int(count or (1 if first else SEEDS)))
    trials = [Trial(seed) for seed in seeds]
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda trial: trial.check(binary), trials))
    for trial, (complaints, _) in zip(trials, outcomes, strict=True):
        if complaints:
            print(*complaints, f"The tables of seed {trial.seed}:\n{trial.table_script()}", sep="\n\n")
    failures = sum(len(complaints) for complaints, _ in outcomes)
    telling = [used for _, features in outcomes for used in features]
    print(f"{len(trials) * QUERIES} queries, {len(telling)} with values in their results, {failures} failed")
    if len(trials) >= SEEDS:
        drawn = {feature for trial in trials for query in trial.queries for feature in query.used}
        counts = Counter(feature for used in telling for feature in used)
        assert len(telling) * 2 > len(trials) * QUERIES, "most results are empty"
        assert len(drawn) >= 90 and all(counts[feature] for feature in drawn), (len(drawn), drawn - set(counts))
    return failures == 0


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) < 2 else not main(*sys.argv[1:]))
