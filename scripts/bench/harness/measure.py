"""Run one contender as a child process and collect its figures."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

REPORT_LINE = re.compile(
    r"^(?:seconds=(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?) )?rows=(\d+) checksum=(-?\d+)\s*$",
    re.MULTILINE,
)
LAUNCHES = 20
TIMEOUT_SECONDS = 600
RSS_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10


class RunError(Exception):
    """A contender failed, or printed something unusable."""


@dataclass(frozen=True)
class Measurement:
    best_seconds: float
    median_seconds: float
    passes: int
    rows: int
    checksum: int
    peak_rss_mib: float


@dataclass(frozen=True)
class _Exit:
    stdout: str
    seconds: float
    peak_rss_mib: float


def measure(command: list[str], directory: Path, repeat: int, whole_process: bool) -> Measurement:
    """Launch `command` and pool the passes that its processes report."""
    seconds: list[float] = []
    answers: set[tuple[int, int]] = set()
    peak = 0.0
    for _ in range(repeat * (LAUNCHES if whole_process else 1)):
        done = _launch(command, directory)
        lines = REPORT_LINE.findall(done.stdout)
        if not lines:
            raise RunError(f"no result line in the output: {done.stdout[-200:]!r}")
        for reported, rows, checksum in lines:
            seconds.append(done.seconds if whole_process else float(reported or 0))
            answers.add((int(rows), int(checksum)))
        peak = max(peak, done.peak_rss_mib)
    if min(seconds) <= 0:
        raise RunError("a pass reported no time, or a time of zero")
    if len(answers) > 1:
        raise RunError(f"passes disagree on (rows, checksum): {sorted(answers)}")
    return Measurement(min(seconds), statistics.median(seconds), len(seconds), *answers.pop(), peak)


def _launch(command: list[str], directory: Path) -> _Exit:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(command, cwd=directory, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        except OSError as error:
            raise RunError(str(error)) from error
        watchdog = threading.Timer(TIMEOUT_SECONDS, child.kill)
        watchdog.daemon = True
        watchdog.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        watchdog.cancel()
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    if seconds >= TIMEOUT_SECONDS:
        raise RunError(f"stopped after {TIMEOUT_SECONDS} s")
    if child.returncode:
        raise RunError(f"exit status {child.returncode}: {(stderr or stdout).strip()[-600:]}")
    return _Exit(stdout, seconds, usage.ru_maxrss / RSS_UNITS_PER_MIB)
