#!/usr/bin/env python3
"""Time each built-in over a million rows, with arguments made from its declaration. See README.md."""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
REFERENCE = HERE.parents[1] / "docs" / "functions.md"
# These families act on a session, a stream, a file or a picture.
WITHOUT_ROWS = re.compile(
    "session|tests|Metaprogramming|metacode|[Ss]tream|Subscriptions|Replay|engines|Jobs|node|Pipelines|"
    "files|Database|sources|Lines|Folders|Charts"
)
# A function that takes less has not read the rows, so it is no standard for the others.
LEAST_MS = 0.2

# The names are those of the data in scripts/functions.dos.
DATA = ["price", "lots", "ref", "stamp", "day", "flag", "panel", "book", "rows"]
BY_KIND = {
    "numbers": ["price", "lots", "flag", "panel", "3"],
    "text": ["ref", "digits", '"acct1"'],
    "times": ["stamp", "day", "clock"],
    "vector": ["price", "lots", "stamp", "ref"],
    "matrix": ["panel"],
    "table": ["rows"],
    "integer": ["20", "3", "1"],
    "number": ["0.3", "30"],
    "bool": ["true"],
    "string": ['"yyyy-MM-dd"', '"0.00"', '"UTC"', '"lots"', '"M"'],
    "strings": ['"lots"'],
    "scalar": ["1"],
    "function": ["avg", "add", "abs"],
    "duration": ["1m"],
    "pair": ["1:100"],
    "type": ["LONG"],
    "time": ["2020.01.01"],
}
BY_NAME = {"T": ["stamp"], "Y": ["weight", "lots", "3", "1:100"], "S": ["weight"], "top": ["3"], "window": ["20"]}


class Timing(NamedTuple):
    ms: float
    call: str


def candidates(function: str, parameter: str, position: int) -> list[str]:
    name, _, kinds = (part.strip(". ") for part in parameter.partition(":"))
    typed = [value for kind in kinds.split("|") for value in BY_KIND.get(kind, [])]
    if function.startswith("row") and kinds in ("", "numbers"):
        return ["book", "lots", "3"]
    if position > 0 and kinds == "text":
        return typed[::-1]
    return BY_NAME.get(name.split("|")[0], []) + (typed or [*DATA, "3", "1m", "1:100"])


def calls(declaration: str) -> list[str]:
    """Calls to try, the likeliest first. They have the required parameters, and perhaps the first number after."""
    function, _, rest = declaration.partition("(")
    required, _, optional = rest.rpartition(") ->")[0].partition("[")
    parameters = [parameter for parameter in required.split(",") if parameter.strip()]
    choices = [candidates(function, parameter, position) for position, parameter in enumerate(parameters)]
    lists = (own for own in itertools.product(*choices) if {*own} & {*DATA, "weight", "digits", "clock"})
    endings = ["", ", 3"] if re.match(r"\w+: number]", optional) else [""]
    return [f"{function}({', '.join(own)}{end})" for own in itertools.islice(lists, 100) for end in endings]


def families() -> dict[str, dict[str, list[str]]]:
    """The calls to try for each function of each family."""
    found = {}
    for section in REFERENCE.read_text().split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        if not WITHOUT_ROWS.search(heading):
            declared = re.findall(r"^- `((\w+)\(.*?)`", section, re.MULTILINE)
            found[heading] = {name: tried for declaration, name in declared if (tried := calls(declaration))}
    return found


def time_all(binary: str, functions: dict[str, list[str]]) -> dict[str, Timing]:
    lines = [(HERE / "scripts" / "functions.dos").read_text()]
    lines += [f'timeFirstThatWorks("{name}", {json.dumps(tried)}, data)' for name, tried in functions.items()]
    with tempfile.NamedTemporaryFile("w", suffix=".dos") as script:
        print(*lines, sep="\n", file=script, flush=True)
        command = [binary, "--quiet", "--max-memory", "2G", "run", script.name]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = (json.loads(line) for line in printed.splitlines() if line.startswith('["'))
    return {name: Timing(ms, call) for name, call, ms in rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True, metavar="PATH", help="vaquita executable")
    parser.add_argument("--only", metavar="TEXT", default="", help="the families with this in their heading")
    parser.add_argument("--all", action="store_true", help="list every function, and not only the slow ones")
    args = parser.parse_args()
    for heading, functions in families().items():
        if args.only not in heading:
            continue
        timings = time_all(args.bin, functions)
        ordered = sorted(timing for timing in timings.values() if args.all or timing.ms >= LEAST_MS)
        print(heading)
        for place, (ms, call) in enumerate(ordered):
            if args.all or place == 0 or ms > 10 * ordered[0].ms:
                print(f"  {ms:10.1f} ms  {call}")
        if untimed := [name for name in functions if name not in timings]:
            print("  no call worked:", *untimed)
        sys.stdout.flush()
    return 0


if __name__ == "__main__":
    sys.exit(main())
