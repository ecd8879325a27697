"""Runs tests with pytest, and tallies what it reports."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import advice
from .tally import TestCounts

pytest = importlib.import_module("pytest")  # the task's choice, not a dependency of ours


def run(files: Sequence[Path], tally: TestCounts) -> None:
    # Grading must not depend on which plugins this machine has. A conftest.py can still name some.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = [
        "-p",
        "no:cacheprovider",
        "-qq",
        "--no-summary",
        "--tb=short",
        "--capture=sys",
        "--rootdir=.",
        "--confcutdir=.",
    ]
    status = pytest.main([*options, *map(str, files)], plugins=[_Plugin(tally)]) if files else 5
    if status not in (0, 5) and not tally.has_failed:
        tally.broken("pytest", f"It ended with status {int(status)}.")


class _Plugin:
    def __init__(self, tally: TestCounts) -> None:
        self._tally = tally
        self._reports: list[Any] = []

    def pytest_exception_interact(self, call: Any) -> None:
        if call.when == "collect":
            advice.note_missing_module(call.excinfo.value.__cause__)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._tally.broken(f"collecting {report.nodeid}", report.longreprtext)
        elif report.skipped:
            self._tally.skipped_file(report.nodeid)

    def pytest_collection_finish(self, session: Any) -> None:
        self._tally.collected(len(session.items))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports = []
        self._tally.start(nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        failures = [report.longreprtext for report in self._reports if report.failed]
        if failures:
            outcome = "failed"
        elif any(report.skipped for report in self._reports):
            outcome = "xfailed" if any(hasattr(report, "wasxfail") for report in self._reports) else "skipped"
        else:
            outcome = "passed" if any(report.when == "call" for report in self._reports) else "failed"
        self._tally.end(nodeid, outcome, "\n".join(failures))
