"""Command line of `compare`."""

import argparse
import math
import os
import shutil
import subprocess
import sys

from . import report
from .cache import data_directory, peer_python
from .contest import contest
from .shape import KEY_TYPES, ORDERS, Shape
from .workloads import WORKLOADS


def positive(text: str) -> float:
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number")
    return value


def workload_names(text: str) -> list[str]:
    """A whole name means that workload alone, so that `group-q1` does not bring in `group-q10`."""
    names = []
    for part in text.split(","):
        matching = [part] if part in WORKLOADS else [name for name in WORKLOADS if part and name.startswith(part)]
        if not matching:
            raise argparse.ArgumentTypeError(f"no workload's name starts with {part!r}")
        names += matching
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Benchmark vaquita side by side with its peers.", epilog=f"workloads: {', '.join(WORKLOADS)}"
    )
    add = parser.add_argument
    add("--bin", metavar="PATH", help="vaquita executable; without it only the peers run")
    add("--only", metavar="NAMES", action="extend", type=workload_names, help="names or prefixes, with commas")
    add("--scale", metavar="F", type=positive, default=Shape.scale, help="multiply the data size by F")
    add("--keys", metavar="N", type=int, default=Shape.keys, help="distinct keys (default: %(default)s)")
    add("--key-type", choices=KEY_TYPES, default=Shape.key_type, help="dictionary codes (the default) or plain text")
    add("--key-columns", type=int, choices=(1, 2), default=Shape.key_columns, help="2 adds a venue to each symbol")
    add("--order", choices=ORDERS, default=Shape.order, help="lagged and grouped are in time order only within keys")
    add("--repeat", metavar="N", type=int, default=1, help="processes to run per engine")
    add("--min-ratio", metavar="R", type=positive, help="exit 1 if a ratio is below R")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON instead of a table")
    form.add_argument("--markdown", action="store_true", help="print Markdown, and the plain table on standard error")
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


def main() -> int:
    args = parse_arguments()
    shape = Shape(args.scale, args.keys, args.key_type, args.key_columns, args.order)
    chosen = [workload for name, workload in WORKLOADS.items() if not args.only or name in args.only]
    try:
        python = peer_python()
        directories = {data: data_directory(python, data, shape) for data in sorted({w.data for w in chosen})}
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"compare: set-up failed: {error}", file=sys.stderr)
        return 2

    def show(text: str) -> None:
        if text and not args.json:
            print(text, file=sys.stderr if args.markdown else sys.stdout, flush=True)

    for data, directory in directories.items():
        print(f"{data} data and scripts: {directory}", file=sys.stderr)
    show(report.HEADER)
    outcomes = []
    for workload in chosen:
        outcomes.append(contest(workload, shape, directories[workload.data], python, args.bin, args.repeat))
        show(report.outcome_text(outcomes[-1], args.min_ratio))
    show(report.means_text(outcomes))
    if args.json:
        print(report.as_json(outcomes, shape, args.min_ratio))
    if args.markdown:
        print(report.as_markdown(outcomes))
    return int(any(outcome.problems(args.min_ratio) for outcome in outcomes))
