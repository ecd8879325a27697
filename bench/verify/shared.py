"""The shared verifier: tests that import the candidate's code. Each named test must be seen to pass."""

from dataclasses import replace
from importlib import import_module

from bench.core.errors import suggest
from bench.core.task import Shared
from bench.core.text import clip
from bench.core.verdict import Verdict
from bench.sandbox import Result
from bench.verify.parsers import BEST_FIRST, PARSERS, Report, Status
from bench.verify.submission import Submission

_OUTPUT_CHARACTERS = 200_000
_MAX_LISTED = 50


def verify(check: Shared, submission: Submission) -> Verdict:
    return judge(check, *observe(check, submission))


def observe(check: Shared, submission: Submission) -> tuple[Result, Report]:
    """Runs the tests in a fresh sandbox."""
    with submission.open(check.environment) as workspace:
        parser = import_module(PARSERS[check.parser.partition("-")[0]])
        observed: tuple[Result, Report] = parser.run(check, workspace)
        return observed


def judge(check: Shared, result: Result, report: Report) -> Verdict:
    statuses = report.tests if report.exact else _with_groups(report.tests, {*check.must_pass, *check.must_not_break})
    required: dict[str, str] = {name: statuses.get(name, "not found") for name in check.must_pass}
    for name in check.must_not_break if check.must_pass else (*check.must_not_break, *report.tests):
        if statuses.get(name) != "skipped":
            required[name] = statuses.get(name, "not found")
    right = sum(status == "passed" for status in required.values())
    wrong = {name: status for name, status in required.items() if status != "passed"}
    passed = sum(status == "passed" for status in report.tests.values())

    if result.stopped:
        reason = "verify_timeout" if result.stopped == "timeout" else result.stopped
    elif "failed" in wrong.values():
        reason = "tests_failed"
    elif wrong or not passed:
        reason = "tests_missing"
    elif report.tripwire is False:
        reason = "tripwire"
    elif result.returncode != 0 and "failed" not in report.tests.values():
        reason = "tests_failed"  # the runner knows of a failure that the report does not show
    else:
        reason = "passed"

    lines = [f"{status}: {name}" for name, status in wrong.items()][:_MAX_LISTED]
    if report.tests and (unseen := next((name for name in wrong if name not in statuses), None)):
        # Cut short, because the candidate can choose these names and comparing long ones is slow.
        lines.append(f"no test is named {unseen!r}; {suggest(unseen, [name[:200] for name in report.tests][:500])}")
    output = clip((result.stdout + result.stderr).decode("utf-8", "replace"), _OUTPUT_CHARACTERS)
    detail = "\n".join(filter(None, [*lines, report.problem, f"exit status {result.returncode}", output]))
    verdict = Verdict.of(reason, "shared", detail, tests=len(report.tests), tests_passed=passed, tests_wrong=len(wrong))
    # A report earns partial credit only if it can be believed, and if it shows why the check failed.
    believed = wrong and report.tripwire is not False
    started = bool(report.tests or result.stopped or not (report.problem and result.returncode))
    return replace(verdict, partial=right / (right + len(wrong)) if believed else 0.0, started=started)


def _with_groups(tests: dict[str, Status], names: set[str]) -> dict[str, Status]:
    """Gives each name that is a file, a class or a test with parameters the worst status of the tests in it."""
    statuses = dict(tests)
    if groups := names - tests.keys():
        lengths = set(map(len, groups))
        for test, status in tests.items():
            for end in lengths:
                if test.startswith((".", "::", "[", "/"), end) and (group := test[:end]) in groups:
                    statuses[group] = max(status, statuses.get(group, status), key=BEST_FIRST.index)
    return statuses
