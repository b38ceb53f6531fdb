"""Run one contender as a child process and collect its figures.

vaquita and the peers speak one protocol, in scripts/common.dos and peers/__main__.py. Before a pass, the child prints
`ready` and waits for a line. After it, the child prints `seconds=<x>` and waits for `again` or `stop`. On `stop` it
writes the last pass's answer to the Arrow file that `BENCH_ANSWER` names, and exits.
"""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .cache import child_environment

# Short passes are repeated more, because the best of a few is not steady.
FEWEST_PASSES, MOST_PASSES = 5, 500
FEWEST_SECONDS, MOST_SECONDS = 0.3, 5.0
LAUNCHES = 20
TIMEOUT_SECONDS = 600
IS_LINUX = sys.platform == "linux"
RSS_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10


class RunError(Exception):
    """A contender failed, or printed something unusable."""


@dataclass(frozen=True)
class Measurement:
    best_seconds: float
    median_seconds: float
    # The least of any pass, over all threads.
    cpu_seconds: float | None
    passes: int
    peak_rss_mib: float


@dataclass
class _Run:
    """The figures of one process."""

    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_rss_mib: float = 0.0


def measure(command: list[str], directory: Path, answers: list[Path], whole_process: bool) -> Measurement:
    """Run `command` once for each of the files that are to hold its answers, and pool the passes."""
    if whole_process:
        runs = [_time_process(command, directory, answer) for answer in answers for _ in range(LAUNCHES)]
    else:
        runs = [_time_passes(command, directory, answer) for answer in answers]
    seconds = [value for run in runs for value in run.seconds]
    if min(seconds) <= 0:
        raise RunError("a pass reported a time of zero")
    cpu = min((value for run in runs for value in run.cpu_seconds), default=None)
    peak = max(run.peak_rss_mib for run in runs)
    return Measurement(min(seconds), statistics.median(seconds), cpu, len(seconds), peak)


def _time_process(command: list[str], directory: Path, answer: Path) -> _Run:
    with _launch(command, directory, answer) as child:
        printed = child.output.read()
    answer.write_text(printed)
    return _Run([child.seconds], [], child.peak_rss_mib)


def _time_passes(command: list[str], directory: Path, answer: Path) -> _Run:
    run = _Run()
    with _launch(command, directory, answer) as child:
        while True:
            child.expect("ready")
            cpu_before = child.cpu_clock()
            child.send("go")
            run.seconds.append(float(child.expect(r"seconds=(\d[\d.eE+-]*)")[1]))
            if IS_LINUX:
                run.cpu_seconds.append(child.cpu_clock() - cpu_before)
            if _is_enough(run.seconds):
                break
            child.send("again")
        # Read now, since writing the answer takes memory that the workload does not need.
        peak = child.peak_so_far()
        child.send("stop")
    run.peak_rss_mib = peak or child.peak_rss_mib
    return run


def _is_enough(seconds: list[float]) -> bool:
    passes, spent = len(seconds), sum(seconds)
    return spent > MOST_SECONDS or passes >= MOST_PASSES or (passes >= FEWEST_PASSES and spent >= FEWEST_SECONDS)


class _Child:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout
        # Both are known once it has exited.
        self.seconds = self.peak_rss_mib = 0.0

    def expect(self, pattern: str) -> re.Match[str]:
        """Skips other lines, such as a library's warnings."""
        for line in self.output:
            if found := re.fullmatch(pattern, line.strip()):
                return found
        raise EOFError

    def send(self, line: str) -> None:
        os.write(self.input.fileno(), f"{line}\n".encode())

    def cpu_clock(self) -> float:
        # This is how Linux numbers the CPU clock of another process.
        return time.clock_gettime(~self.pid << 3 | 2) if IS_LINUX else 0.0

    def peak_so_far(self) -> float | None:
        status = Path(f"/proc/{self.pid}/status").read_text() if IS_LINUX else ""
        found = re.search(r"VmHWM:\s*(\d+) kB", status)
        return int(found[1]) / 1024 if found else None


@contextlib.contextmanager
def _launch(command: list[str], directory: Path, answer: Path) -> Iterator[_Child]:
    """Waits for the child on leaving, and raises RunError unless all went well."""
    environment = {**child_environment(), "BENCH_ANSWER": str(answer)}
    pipe = subprocess.PIPE
    with _scratch(directory), tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                command, cwd=directory, env=environment, stdin=pipe, stdout=pipe, stderr=errors, errors="replace"
            )
        except OSError as error:
            raise RunError(str(error)) from error
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.daemon = True
        watchdog.start()
        child, ended_early = _Child(process), False
        with process:
            try:
                yield child
            except (EOFError, BrokenPipeError):
                ended_early = True
            _, status, usage = os.wait4(process.pid, 0)
            child.seconds = time.perf_counter() - start
            child.peak_rss_mib = usage.ru_maxrss / RSS_UNITS_PER_MIB
            process.returncode = os.waitstatus_to_exitcode(status)
        watchdog.cancel()
        errors.seek(0)
        complaint = errors.read().decode(errors="replace").strip()[-600:]
    if child.seconds >= TIMEOUT_SECONDS:
        raise RunError(f"stopped after {TIMEOUT_SECONDS} s")
    if process.returncode:
        raise RunError(f"exit status {process.returncode}: {complaint}")
    if ended_early:
        raise RunError("it exited before its last pass")


@contextlib.contextmanager
def _scratch(directory: Path) -> Iterator[None]:
    """An empty folder for whatever a contender writes."""
    folder = directory / "scratch"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
