"""KunQuant: each alpha compiled alone in double precision, and run in whichever form is fastest in a short trial."""

import inspect
import itertools
import math
import os
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

from ...cache import cached, digest
from ...shape import DAYS, STOCKS
from ...workloads.alphas import ALPHAS
from .. import Job, Jobs
from . import formulas

# "TS" is days by stocks. "STs" is the same within each block of as many stocks as a SIMD register holds.
LAYOUTS = ("STs", "TS")
# Running sums are KunQuant's faster way to a covariance, but too inexact on windows of ranks that hardly move.
# Ranking takes nearly all the time of these alphas anyway.
TWO_PASS = {3, 13, 15, 16}
TRIAL_SECONDS = 0.1


def input_names(number: int) -> list[str]:
    return list(inspect.signature(formulas.FORMULAS[number]).parameters)


def library(number: int) -> Any:
    """It has a module for each layout."""
    compiler = cfake.CppCompilerConfig()

    def module(layout: str) -> tuple[str, Any, Any]:
        builder = Builder()
        with builder:
            Output(formulas.FORMULAS[number](*map(Input, input_names(number))), "alpha")
        options = {"no_fast_stat": True if number in TWO_PASS else "no_warn"}
        config = KunCompilerConfig(
            dtype="double", input_layout=layout, output_layout=layout, allow_unaligned=False, options=options
        )
        return layout, Function(builder.ops), config

    def build(directory: Path) -> None:
        cfake.compileit(list(map(module, LAYOUTS)), "alpha", compiler, str(directory), keep_files=True, load=False)

    source = digest(Path(__file__), Path(formulas.__file__))
    directory = cached(f"kunquant-{version('KunQuant')}-{source}-{number:02}", build)
    return KunRunner.Library.load(str(directory / "alpha" / f"alpha.{compiler.dll_ext}"))


def form(number: int, compiled: Any, layout: str, threads: int) -> Job:
    module = compiled.getModule(layout)
    block = module.blocking_len if layout == "STs" else STOCKS
    shape = (STOCKS // block, DAYS, block) if layout == "STs" else (DAYS, STOCKS)
    panel = pq.read_table("panel.parquet", columns=input_names(number))
    inputs = {
        name: np.ascontiguousarray(panel[name].to_numpy().reshape(-1, block, DAYS).swapaxes(1, 2)).reshape(shape)
        for name in panel.column_names
    }
    outputs = {"alpha": np.empty(shape)}
    executor = KunRunner.createMultiThreadExecutor(threads) if threads > 1 else KunRunner.createSingleThreadExecutor()

    def answer(result: Any) -> list[Any]:
        by_stock = result["alpha"].reshape(-1, DAYS, block).swapaxes(1, 2).reshape(STOCKS, DAYS)
        _, first_day = ALPHAS[number]
        return [by_stock[:, first_day:].ravel()]

    return Job(lambda: KunRunner.runGraph(executor, module, inputs, 0, DAYS, outputs), answer)


def trial(job: Job) -> float:
    best, end = math.inf, time.perf_counter() + TRIAL_SECONDS
    while (start := time.perf_counter()) < end:
        job.work()
        best = min(best, time.perf_counter() - start)
    return best


def fastest(number: int) -> Job:
    # Each form is dropped before the next is made, so that its threads and buffers are gone.
    make = partial(form, number, library(number))
    forms = itertools.product(LAYOUTS, {1, os.cpu_count() or 1})
    return make(*min(forms, key=lambda choice: trial(make(*choice))))


JOBS: Jobs = {f"wq-{number:02}": partial(fastest, number) for number in ALPHAS}
