"""The cache directory: the peers' virtual environment, the generated data and compiled code."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .model import DataSet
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

    return str(cached(f"venv-{digest(requirements)}", install) / "bin" / "python")


def data_directory(python: str, data: DataSet, shape: Shape) -> Path:
    # Options that a data set ignores must not make another copy of it.
    shape = {"market": shape, "tables": Shape(shape.scale), "panel": Shape()}[data]

    def generate(directory: Path) -> None:
        shape.write(directory)
        subprocess.run(module_command(python, f"data.{data}"), cwd=directory, env=child_environment(), check=True)

    version = digest(ROOT / "harness" / "data" / f"{data}.py", ROOT / "harness" / "shape.py")
    return cached(f"{data}-{version}-{shape.label}", generate)


def module_command(python: str, module: str, *arguments: str) -> list[str]:
    """Runs a module of the harness, given `child_environment`."""
    return [python, "-B", "-m", f"harness.{module}", *arguments]


def child_environment() -> dict[str, str]:
    search_path = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(search_path)}


def digest(*paths: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def cached(name: str, build: Callable[[Path], None]) -> Path:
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
