"""Results from what a test runner prints: `go test -v`, `cargo test`, TAP, Jest and others."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.core.task import Shared
from bench.verify.parsers import Report, Status
from bench.verify.parsers.lines import Lines, Reader, Results, Unreadable, read, with_newlines

if TYPE_CHECKING:  # loading a task needs the tables here, and no sandbox
    from bench.sandbox import Result
    from bench.workspace.workspace import Workspace

_COLOUR = re.compile(r"\x1b\[[\d;]*+[A-Za-z]")
_TAP_TEST = re.compile(
    r"(not )?ok(?: ++(\d++))?(?: ++-)?(?: ++|$)"
    r"((?:\\.|(?<! )#|[^#])*+)"  # the name, up to a comment
    r"(?:#\s*+((?i:skip|todo))?.*)?"
)


@dataclass(frozen=True)
class Runner:
    """Code under test can end its runner with status 0. So the log must match `ends`, as often as it does `begins`."""

    reader: Reader
    command: str  # one that prints such a log
    ends: str
    begins: str = "(?!)"


def _tap(lines: Iterable[str]) -> Results:
    """A subtest goes by its own name, and a test that has none by its number."""
    planned = seen = 0
    has_failed, after_test, details_end = False, False, None
    for line in map(str.rstrip, lines):
        text = line.lstrip()
        if details_end:
            details_end = None if line == details_end else details_end
        elif after_test and text == "---":
            details_end = line.replace("---", "...")
        elif text.startswith("Bail out!"):
            raise Unreadable(f"the runner gave up: {text[:200]}")
        elif plan := re.match(r"1\.\.(\d{1,9})\b", line):
            planned += int(plan[1])
        elif test := _TAP_TEST.fullmatch(text):
            is_bad, number, name, directive = test.groups()
            seen += text == line
            name = re.sub(r"\\([\\#])", r"\1", name.strip()) or number or str(seen)
            is_failure = bool(is_bad) and (directive or "").lower() != "todo"
            has_failed |= is_failure
            yield name, "failed" if is_failure else "skipped" if directive else "passed"
            after_test = True
            continue
        after_test = False
    if seen < planned and not has_failed:
        raise Unreadable(f"the runner stopped after {seen} of the {planned} tests in its plan")


def _minitest(lines: Iterable[str]) -> Results:
    """`Class#test = 0.01 s = F`, with whatever the test prints before the time."""
    statuses: dict[str, Status] = {".": "passed", "F": "failed", "E": "failed", "S": "skipped"}
    name = None
    for line in lines:
        if start := re.match(r"([A-Z][^#]*+#test.+?) = ", line):
            name = start[1].strip()
        if name and (end := re.search(r"\d s = ([.FES])$", line)):
            yield name, statuses[end[1]]
            name = None


RUNNERS = {
    "go": Runner(
        # What a test prints without a newline comes before its result, on the same line.
        Lines(r"(?>.*?--- (?P<word>PASS|FAIL|SKIP): )(?P<name>\S++) \([\d.]++s\)", "PASS", "FAIL", "SKIP"),
        "go test -v",
        begins=r"=== RUN  ",
        ends=r"--- (?:PASS|FAIL|SKIP): ",
    ),
    "cargo": Runner(
        # A documentation test's line number moves with the solution, so it is no part of the name.
        Lines(
            r"test (?P<name>.+?)(?: \(line \d++\))?(?: - should panic| - compile fail| - compile)?"
            r" \.\.\. (?P<word>ok|FAILED|ignored)(?:, .*)?",
            "ok",
            "FAILED",
            "ignored",
        ),
        "cargo test",
        begins=r"^running \d++ tests?$",
        ends=r"^test result: ",
    ),
    "tap": Runner(_tap, "node --test --test-reporter=tap", ends=r"^1\.\.\d"),
    "jest": Runner(
        Lines(r"(?P<word>[✓✕]|○ skipped|✎ todo) (?P<name>.+?)(?: \([\d.]++ ?m?s\))?", "✓", "✕", "○ skipped|✎ todo"),
        "jest --verbose",
        ends=r"^Tests: ",
    ),
    "vitest": Runner(
        Lines(r"(?P<word>[✓×↓□]) (?=.* > )(?P<name>.+?)(?: \d++ms| \[skipped\])?", "✓", "×", "↓|□"),
        "vitest run --reporter=verbose",
        ends=r"^ ++Tests  ",
    ),
    "googletest": Runner(
        Lines(
            r"(?=.* \(\d++ ms\)$)(?>.*?\[ ++(?P<word>OK|FAILED|SKIPPED) ++\] )(?P<name>[^\s,]++).*",
            "OK",
            "FAILED",
            "SKIPPED",
        ),
        "ctest --verbose",
        begins=r"\[==========\] Running ",
        ends=r"\[==========\] \d++ tests? from ",
    ),
    "minitest": Runner(_minitest, "ruby test/a_test.rb -v", ends=r"^\d++ runs, \d++ assertions"),
}


def run(check: Shared, workspace: Workspace) -> tuple[Result, Report]:
    sandbox = workspace.sandbox
    result = sandbox.run(check.command, timeout=sandbox.plan.limits.verify_seconds, merge=True)
    return result, parse(check.parser, result.stdout.decode("utf-8", "replace"))


def parse(parser: str, log: str) -> Report:
    runner, report = RUNNERS[parser], Report()
    log = with_newlines(_COLOUR.sub("", log))
    try:
        for name, status in read(runner.reader, log):
            report.add(name, status)
    except Unreadable as error:
        return Report(problem=str(error))
    if not report.tests:
        return Report(problem=f"the output names no test; it must be like that of `{runner.command}`")
    begun, ended = (len(re.findall(pattern, log, re.MULTILINE)) for pattern in (runner.begins, runner.ends))
    if ended < max(begun, 1) and "failed" not in report.tests.values():
        return Report(problem="the runner stopped before the end of its tests")
    return report
