"""Counts a runner's results. The harness hears of each at once, so that the counts outlive a hang."""

from __future__ import annotations

import os
import re

from . import remote
from .freedoms import freedoms
from .harness import harness

_OUR_FRAMES = re.compile(rf'^  File "(<frozen importlib|{re.escape(os.path.dirname(__file__))}/).*\n(    .*\n)*', re.M)
_NOT_SKIPPED = "It was skipped for this candidate, and not for the reference."


class TestCounts:
    def __init__(self) -> None:
        self._counts = dict.fromkeys(("collected", "passed", "failed", "skipped"), 0)
        self._broken = False
        self._report(None)

    @property
    def has_failed(self) -> bool:
        return self._broken or self._counts["failed"] > 0

    def collected(self, count: int) -> None:
        self._counts["collected"] = count
        self._report(None)

    def start(self, name: str) -> None:
        self._fail_if_forced(f"before {name}")
        self._report(name)
        freedoms.in_test = True

    def end(self, name: str, outcome: str, problems: str) -> None:
        if outcome == "xfailed":
            outcome = "skipped"
        elif outcome == "skipped" and not _may_skip(name):
            outcome, problems = "failed", _NOT_SKIPPED
        if forced_failures := _forced_failures():
            outcome = "failed"
            problems = "\n".join([problems, *(failure for failure in forced_failures if failure not in problems)])
        if outcome == "failed":
            _show(name, problems)
        if remote.current:
            remote.current.tracebacks.clear()
        self._counts[outcome] += 1
        freedoms.in_test = False
        self._report(None, failed=outcome == "failed")

    def skipped_file(self, name: str) -> None:
        if not _may_skip(name):
            self.broken(name, _NOT_SKIPPED)

    def broken(self, where: str, problems: str) -> None:
        """For a failure outside any test."""
        self._broken = True
        _show(where, problems)

    def finish(self) -> int:
        self._fail_if_forced("after the last test")
        self._report(None)
        collected, passed, _, skipped = self._counts.values()
        summary = f"{passed} of {collected} tests passed" + (f", {skipped} skipped." if skipped else ".")
        if self.has_failed:
            harness().fail("tests_failed", summary)
        if not passed or passed + skipped != collected:
            harness().fail("tests_missing", summary)
        return 0

    def _fail_if_forced(self, where: str) -> None:
        if forced_failures := _forced_failures():
            self.broken(where, "\n".join(forced_failures))

    def _report(self, running: str | None, failed: bool = False) -> None:
        facts = {f"tests_{name}": count for name, count in self._counts.items()}
        facts["candidate_comparisons"] = freedoms.decisions
        harness().ask("progress", facts, running, freedoms.take_used(), failed)


def _may_skip(name: str) -> bool:
    return freedoms.use(f"skip {name.partition('[')[0]}", decides=False)  # parameters may be random


def _forced_failures() -> list[str]:
    return list(dict.fromkeys(remote.current.forced_failures())) if remote.current else []


def _show(where: str, problems: str) -> None:
    text = f"\nFAILED: {where}\n{_OUR_FRAMES.sub('', problems).strip()}\n"
    for trace in remote.current.tracebacks if remote.current else ():
        text += f"\nIn the candidate's sandbox:\n{trace}"
    with open(os.dup(2), "w", encoding="utf-8", errors="backslashreplace") as log:  # a runner may hold sys.stderr
        log.write(text)
