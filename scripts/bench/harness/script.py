"""Assemble the script that vaquita runs for a workload."""

from textwrap import dedent, indent

from .cache import ROOT
from .model import Workload
from .shape import Shape

TEMPLATE = """\
// Written by scripts/bench/compare. In this folder: vaquita run --home scratch/home {name}.dos
{definitions}
{loads}
{setup}

harness = openHarness()
passes = 0
began = now()
do {{
    result = NULL
{before}
    startPass(harness)
    started = now(true)
{timed}
    elapsed = now(true) - started
    passes += 1
    again = endPass(harness, elapsed, passes, began)
    if (again) {{
{tidy}
    }}
}} while (again)
if (hasHarness()) feather::save({answer}, getEnv("BENCH_ANSWER"), "uncompressed")
"""


def script(workload: Workload, shape: Shape) -> str:
    """In a workload's pieces, `$keys` stands for the key columns, and `$key_names` for their names as a literal."""
    if workload.whole_process:
        return workload.timed + "\n"
    text = TEMPLATE.format(
        name=workload.name,
        definitions="\n".join((ROOT / "scripts" / f"{name}.dos").read_text() for name in ("common", *workload.uses)),
        loads="\n".join(f'{name} = loadData("{name}")' for name in workload.tables.split()),
        setup=_block(workload.setup, 0),
        before=_block(workload.before, 1),
        timed=_block(workload.timed, 1),
        tidy=_block(workload.tidy, 2),
        answer=workload.answer,
    )
    names = shape.key_names
    return text.replace("$keys", ", ".join(names)).replace("$key_names", "".join(f"`{name}" for name in names))


def _block(code: str, depth: int) -> str:
    return indent(dedent(code).strip(), "    " * depth)
