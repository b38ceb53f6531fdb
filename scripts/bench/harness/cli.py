"""Command line of `compare`. Uses the standard library only; peers run in child processes."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from .environment import ROOT, data_directory, peer_python
from .measure import RunError, measure
from .report import HEADER, PRODUCT, Comparison
from .shape import KEY_TYPES, ORDERS, Shape
from .workloads import WORKLOADS, Workload

STARTUP_QUERY = "select 'rows=1 checksum=' || (1 + 1)"


def positive(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number")
    return value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Benchmark vaquita side by side with its peers.")
    names = [workload.name for workload in WORKLOADS]
    add = parser.add_argument
    add("--bin", metavar="PATH", help="vaquita executable; without it only the peers run")
    add("--only", metavar="NAME", action="append", choices=names, help=", ".join(names))
    add("--scale", metavar="F", type=positive, default=Shape.scale, help="multiply the data size by F")
    add("--keys", metavar="N", type=int, default=Shape.keys, help="distinct keys (default: %(default)s)")
    add("--key-type", choices=KEY_TYPES, default=Shape.key_type, help="dictionary codes (the default) or plain text")
    add("--key-columns", type=int, choices=(1, 2), default=Shape.key_columns, help="2 adds a venue to each symbol")
    add("--order", choices=ORDERS, default=Shape.order, help="lagged and grouped are in time order only within keys")
    add("--repeat", metavar="N", type=int, default=1, help="processes to run per engine")
    add("--min-ratio", metavar="R", type=positive, help="exit 1 if a ratio is below R")
    add("--json", action="store_true", help="print JSON instead of a table")
    args = parser.parse_args()
    if args.repeat < 1 or args.keys < 1:
        parser.error("--repeat and --keys must be at least 1")
    if args.min_ratio and args.bin is None:
        parser.error("--min-ratio needs --bin")
    if args.bin is not None:
        found = shutil.which(os.path.abspath(args.bin)) or shutil.which(args.bin)
        if not found:
            parser.error(f"--bin {args.bin} is not an executable file")
        args.bin = os.path.abspath(found)
    return args


def commands(workload: Workload, python: str, product: str | None) -> dict[str, list[str]]:
    if workload.whole_process:
        script = f'import duckdb; print(duckdb.sql("{STARTUP_QUERY}").fetchall()[0][0])'
        found = {"duckdb": [python, "-c", script]}
        if sqlite := shutil.which("sqlite3"):
            found["sqlite3"] = [sqlite, ":memory:", STARTUP_QUERY]
    else:
        runner = str(ROOT / "harness" / "run_peer.py")
        peers = workload.peers + workload.references
        found = {peer: [python, runner, peer, workload.name] for peer in peers}
    if product:
        found[PRODUCT] = [product, "run", str(ROOT / "scripts" / f"{workload.name}.dos")]
    return found


def compare(workload: Workload, python: str, data: Path, args: argparse.Namespace) -> Comparison:
    comparison = Comparison(workload)
    for name, command in commands(workload, python, args.bin).items():
        try:
            comparison.results[name] = measure(command, data, args.repeat, workload.whole_process)
        except RunError as error:
            comparison.errors[name] = str(error)
    return comparison


def main() -> int:
    args = parse_arguments()
    shape = Shape(args.scale, args.keys, args.key_type, args.key_columns, args.order)
    try:
        python = peer_python()
        data = data_directory(python, shape)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"compare: set-up failed: {error}", file=sys.stderr)
        return 2

    if not args.json:
        print(HEADER, flush=True)
    comparisons = []
    for workload in WORKLOADS:
        if args.only and workload.name not in args.only:
            continue
        comparisons.append(compare(workload, python, data, args))
        if not args.json:
            print(comparisons[-1].as_text(args.min_ratio), flush=True)
    if args.json:
        workloads = [comparison.as_json(args.min_ratio) for comparison in comparisons]
        print(json.dumps({**asdict(shape), "workloads": workloads}, indent=2))
    return int(any(comparison.problems(args.min_ratio) for comparison in comparisons))
