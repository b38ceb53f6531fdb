"""The pytest plugin: `.dos` files as tests, and the `vaquita` fixture."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from . import _native, _process
from ._session import Session


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--vaquita-bless", action="store_true", help="write what .dos scripts show to their .out files")
    parser.addini("vaquita_modules", "folders in which scripts look for modules", type="paths")
    parser.addini("vaquita_timeout", "seconds that one case of a .dos file may take", default="60")


@pytest.fixture
def vaquita(pytestconfig: pytest.Config) -> Iterator[Session]:
    """A fresh vaquita session on the virtual clock, with a temporary home folder."""
    session = Session(clock="virtual", modules=pytestconfig.getini("vaquita_modules"))
    yield session
    # `close` would wait for a job that never ends.
    session._abandon()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".dos":
        return None
    if parent.session.isinitpath(file_path) or _is_test(file_path, parent):
        return DosFile.from_parent(parent, path=file_path)
    return None


def _is_test(file: Path, parent: pytest.Collector) -> bool:
    for folder in file.parents:
        if parent.session.isinitpath(folder):
            break
        if folder.name in _native.SUPPORT_FOLDERS:
            return False
    # Blessing must not run every script that happens to lie in the project.
    return file.name.startswith("test_") or _native.is_test(file)


class DosFile(pytest.File):
    """Its cases share variables and streams, so those that are selected run together, when the first is due."""

    def collect(self) -> Iterator[DosCase]:
        for case in dict.fromkeys(_native.case_names(self.path) or [""]):
            yield DosCase.from_parent(self, name=case or self.path.stem, case=case, file=self)

    @cached_property
    def failures(self) -> dict[str, list[str]]:
        """What went wrong in each selected case."""
        _process.claim()
        cases = [item.case for item in self.session.items if isinstance(item, DosCase) and item.file is self]
        modules, seconds = self.config.getini("vaquita_modules"), float(self.config.getini("vaquita_timeout"))
        run = _native.TestRun(cases, modules, seconds, self.config.getoption("vaquita_bless"))
        # On another thread, so that this one can take Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            try:
                outcomes = pool.submit(run.run, self.path).result()
            finally:
                run.stop()
        failures: dict[str, list[str]] = {case: [] for case in cases}
        ran = [case for case, _ in outcomes if case in failures]
        for case, failure in outcomes:
            if failure is None:
                continue
            if case in failures:
                failures[case].append(failure)
                continue
            # A failure before the first case is every case's, and one after the last is that one's.
            for blamed in ran[-1:] or cases:
                failures[blamed].append(f"{case}\n{failure}")
        return failures


class DosCase(pytest.Item):
    """One `@testing` case, or the whole of a script that has none."""

    def __init__(self, *, case: str, file: DosFile, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case = case
        self.file = file

    def runtest(self) -> None:
        if failures := self.file.failures[self.case]:
            pytest.fail("\n".join(failures), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}: {self.case}" if self.case else self.path.name
