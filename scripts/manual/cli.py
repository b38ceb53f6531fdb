"""The command line."""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import report
import scope
import source
from runner import run_page

PARALLEL_PAGES = 2


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    product = shutil.which(args.bin) if args.bin else None
    if args.command in ("run", "missing") and not product:
        parser.error("--bin must name the vaquita executable")
    if args.floors and (args.command != "run" or args.area or args.page):
        parser.error("--floors judges a run of the whole manual")
    try:
        root = source.manual_root()
    except OSError as problem:
        print(f"score: {problem}", file=sys.stderr)
        return 2
    if args.command == "path":
        print(root)
        return 0
    cases = scope.suite(root, args.area, args.page)
    if not cases:
        parser.error(f"no in-scope page is named {args.page}")
    if args.command == "list":
        print("\n".join(map(report.steps, cases)) if args.page else report.inventory(cases))
        return 0
    cases = [case for case in cases if case.plan.checks or case.plan.blocks]
    if not cases:
        parser.error(f"{args.page} has no checks; `score list --page {args.page}` says why")
    executable = Path(str(product)).absolute()
    with ThreadPoolExecutor(PARALLEL_PAGES) as pool:
        outcomes = pool.map(lambda case: run_page(executable, case.plan.steps), cases)
    results = report.by_area(list(zip(cases, outcomes, strict=True)))
    if args.command == "missing":
        print(report.missing(results))
    elif args.json:
        print(report.as_json(results))
    else:
        print((report.failures(results) if args.page or args.failures else "") + report.summary(results))
    drops = report.drops(results) if args.floors else []
    for drop in drops:
        print(f"score: {drop}", file=sys.stderr)
    return int(bool(drops))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="score", description="Score vaquita against the DolphinDB manual.")
    parser.add_argument(
        "command",
        nargs="?",
        default="run",
        choices=("run", "missing", "list", "path"),
        help="score (the default), rank causes of failure, count checks, or locate the manual",
    )
    parser.add_argument("--bin", metavar="PATH", help="the vaquita executable")
    parser.add_argument("--area", choices=scope.areas(), help="only this area")
    parser.add_argument("--page", metavar="NAME", help="only this page (msum, sql/asofjoin), in detail")
    parser.add_argument("--failures", action="store_true", help="show every failing check")
    parser.add_argument("--json", action="store_true", help="print the score as JSON")
    parser.add_argument("--floors", action="store_true", help="exit 1 if an area is below its count in floors.toml")
    return parser
