"""Gives each test labs of its own, and has their failures and logs show in its report."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from . import _lab
from ._lab import Lab, Word

# The labs that are up, whatever their scope, and those that the present test has closed.
_labs: list[Lab] = []


class Labs:
    """What the fixtures give. The labs end with the fixture's scope."""

    def __init__(self, folder: Path, endings: contextlib.ExitStack) -> None:
        self._folder = folder
        self._endings = endings

    def up(self, scenario: Word, **options: Any) -> Lab:
        """As `skewlab.up`, but it first looks for the scenario beside the test's file."""
        beside = self._folder / scenario
        lab = _lab.up(beside if beside.is_file() else scenario, **options)
        return self._endings.enter_context(lab)


def _fixture(request: pytest.FixtureRequest) -> Iterator[Labs]:
    path = request.node.path
    with contextlib.ExitStack() as endings:
        yield Labs(path if path.is_dir() else path.parent, endings)


@pytest.fixture
def skewlab(request: pytest.FixtureRequest) -> Iterator[Labs]:
    """Builds labs for one test, with `up(scenario)`."""
    yield from _fixture(request)


@pytest.fixture(scope="module")
def skewlab_module(request: pytest.FixtureRequest) -> Iterator[Labs]:
    """Builds labs that the tests of one file share."""
    yield from _fixture(request)


@pytest.fixture(scope="session")
def skewlab_session(request: pytest.FixtureRequest) -> Iterator[Labs]:
    """Builds labs that all tests share."""
    yield from _fixture(request)


def pytest_configure(config: pytest.Config) -> None:
    _lab.observers.append(_labs.append)
    config.add_cleanup(lambda: _lab.observers.remove(_labs.append))


@pytest.hookimpl(trylast=True)
def pytest_runtest_call() -> None:
    """It runs after the test's own code, unless that has failed."""
    __tracebackhide__ = True
    for lab in _labs:
        lab.check()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report = (yield).get_result()
    for lab in _labs if not report.passed else []:
        text = lab.report()
        try:
            lab.check()
        except _lab.LabError as failure:
            # It belongs to this test, even to a skipped one, and must not be held against the next.
            text += f"Failures:\n{failure}\n"
            if report.skipped and not hasattr(report, "wasxfail"):
                report.outcome, report.longrepr = "failed", str(failure)
        report.sections.append((f"skewlab lab {lab.name}", text))
    if report.when == "teardown":
        _labs[:] = [lab for lab in _labs if not lab.closed]
