"""Run everyone on one workload, and judge the outcome."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .cache import CACHE, child_environment, module_command
from .measure import Measurement, RunError, measure
from .model import PRODUCT, Workload
from .script import script
from .shape import Shape

STARTUP_QUERY = "select 'sum=' || (1 + 1)"
# Otherwise glibc returns freed arrays to the system, and page faults can double the time of a NumPy pass.
KEEP_MEMORY = ["env", f"MALLOC_MMAP_THRESHOLD_={2**25}", f"MALLOC_TRIM_THRESHOLD_={2**30}"]


@dataclass
class Outcome:
    workload: Workload
    results: dict[str, Measurement] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    disagreements: list[str] = field(default_factory=list)

    @property
    def fastest_peer(self) -> str | None:
        return self._fastest(self.workload.peers)

    @property
    def rival(self) -> str | None:
        """Whom tables and means measure the product against: a reference only if the workload has no peer."""
        return self._fastest(self.workload.peers or self.workload.references)

    def ratio_to(self, peer: str | None) -> float | None:
        """Product speed over `peer` speed; a wrong answer earns no ratio."""
        if peer not in self.results or PRODUCT not in self.results or self.disagreements:
            return None
        return self.results[peer].best_seconds / self.results[PRODUCT].best_seconds

    def problems(self, min_ratio: float | None) -> list[str]:
        found = [f"{name}: {error}" for name, error in self.errors.items()] + self.disagreements
        ratio = self.ratio_to(self.fastest_peer)
        if ratio is not None and min_ratio is not None and ratio < min_ratio:
            found.append(f"ratio {ratio:.2f} is below {min_ratio:g}")
        return found

    def _fastest(self, names: tuple[str, ...]) -> str | None:
        finished = [name for name in names if name in self.results]
        return min(finished, key=lambda name: self.results[name].best_seconds, default=None)


def contest(workload: Workload, shape: Shape, data: Path, python: str, product: str | None, repeat: int) -> Outcome:
    outcome = Outcome(workload)
    (data / f"{workload.name}.dos").write_text(script(workload, shape))
    suffix = "txt" if workload.whole_process else "arrow"
    with tempfile.TemporaryDirectory(prefix="answers-", dir=CACHE) as folder:
        authors: dict[Path, str] = {}
        for name, command in _commands(workload, python, product).items():
            answers = [Path(folder, f"{name}-{run}.{suffix}") for run in range(repeat)]
            try:
                outcome.results[name] = measure(command, data, answers, workload.whole_process)
                authors |= dict.fromkeys(answers, name)
            except RunError as error:
                outcome.errors[name] = str(error)
        if authors:
            _compare_answers(outcome, authors, python)
    return outcome


def _commands(workload: Workload, python: str, product: str | None) -> dict[str, list[str]]:
    if workload.whole_process:
        found = {"duckdb": [python, "-c", f'import duckdb; print(duckdb.sql("{STARTUP_QUERY}").fetchall()[0][0])']}
        if sqlite := shutil.which("sqlite3"):
            found["sqlite3"] = [sqlite, ":memory:", STARTUP_QUERY]
    else:
        peers = workload.peers + workload.references
        found = {
            peer: KEEP_MEMORY + module_command(python, "peers", workload.data, peer, workload.name) for peer in peers
        }
    if product:
        found[PRODUCT] = [product, "run", "--home", "scratch/home", f"{workload.name}.dos"]
    return found


def _compare_answers(outcome: Outcome, authors: dict[Path, str], python: str) -> None:
    command = module_command(python, "answers", outcome.workload.name, *map(str, authors))
    done = subprocess.run(command, env=child_environment(), capture_output=True, text=True)
    if done.returncode:
        outcome.disagreements.append(f"the answers could not be compared: {done.stderr.strip()[-600:]}")
        return
    names = list(authors.values())
    for name, (rows, difference) in zip(names, json.loads(done.stdout), strict=True):
        outcome.rows[name] = rows
        complaint = f"{name} differs from {names[0]}: {difference}"
        if difference and complaint not in outcome.disagreements:
            outcome.disagreements.append(complaint)
