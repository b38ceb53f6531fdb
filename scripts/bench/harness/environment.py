"""The cache directory: the peers' virtual environment and the generated data."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .shape import Shape

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vaquita-bench"


def peer_python() -> str:
    """An interpreter that has the peers installed."""
    if chosen := os.environ.get("BENCH_PYTHON"):
        return os.path.abspath(shutil.which(chosen) or chosen)
    requirements = ROOT / "requirements.txt"

    def install(venv: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip = [str(venv / "bin" / "pip"), "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "-r", requirements], check=True, stdout=sys.stderr)

    return str(_cached(f"venv-{_digest(requirements)}", install) / "bin" / "python")


def data_directory(python: str, shape: Shape) -> Path:
    def generate(directory: Path) -> None:
        shape.write(directory)
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        subprocess.run([python, "-B", "-m", "harness.generate"], cwd=directory, env=environment, check=True)

    return _cached(f"data-{_digest(ROOT / 'harness' / 'generate.py')}-{shape.label}", generate)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:8]


def _cached(name: str, build: Callable[[Path], None]) -> Path:
    """Build a cache entry unless an earlier, possibly concurrent, run has finished it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    directory = CACHE / name
    marker = directory / ".complete"
    with (CACHE / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            print(f"preparing {directory}", file=sys.stderr)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            marker.touch()
    return directory
