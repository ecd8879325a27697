"""The shared verifier: tests that import the candidate's code. Each named test must be seen to pass."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.errors import suggest
from bench.core.task import Shared
from bench.core.text import clip
from bench.core.verdict import Observation, Verdict
from bench.sandbox import Result
from bench.verify import OUTPUT_CHARACTERS, parsers, stale_reports
from bench.verify.parsers import SEPARATORS, Report, with_groups
from bench.verify.submission import Submission

_MAX_LISTED = 50


def verify(check: Shared, submission: Submission) -> Verdict:
    result, report = observe(check, submission)
    named = set(check.must_pass)
    groups = tuple(name + separator for name in named - report.tests.keys() for separator in SEPARATORS)
    passed = [name for name, status in report.tests.items() if status == "passed"]
    required = frozenset(name for name in passed if not named or name in named or name.startswith(groups))
    return replace(verdict_of(check, result, report), observed=Observation(required=required))


def observe(check: Shared, submission: Submission) -> tuple[Result, Report]:
    """Runs the tests in a fresh sandbox. If files from before the run show in the report, once more without them."""
    result, report, stale = _run(check, submission, ())
    if stale and not result.stopped:
        result, report, stale = _run(check, submission, stale)
    if stale:
        report = Report(problem=f"the report draws on {stale[0]!r}, which was there before the tests ran")
    return result, report


def _run(check: Shared, submission: Submission, stale: Sequence[str]) -> tuple[Result, Report, list[str]]:
    with submission.open(check.environment) as workspace:
        lookalikes = []
        if check.parser == "junit":
            tests = {*check.must_pass, *check.must_not_break}
            lookalikes = stale_reports.remove(workspace, submission.task, submission.changes, tests, set(stale))
        result, report = parsers.of(check).run(check, workspace)
        return result, report, [each.path for each in lookalikes if each.shows_in(report)]


def verdict_of(check: Shared, result: Result, report: Report) -> Verdict:
    statuses = report.aliases | report.tests
    if not report.exact:
        statuses = with_groups(statuses, {*check.must_pass, *check.must_not_break})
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
    unseen = next((name for name in wrong if name not in statuses), None)
    if report.tests and unseen:
        # Cut short, because the candidate can choose these names and comparing long ones is slow.
        lines.append(f"no test is named {unseen!r}; {suggest(unseen, [name[:200] for name in report.tests][:500])}")
    output = clip((result.stdout + result.stderr).decode("utf-8", "replace"), OUTPUT_CHARACTERS)
    detail = "\n".join(filter(None, [*lines, report.problem, f"exit status {result.returncode}", output]))
    verdict = Verdict.of(reason, "shared", detail, tests=len(report.tests), tests_passed=passed, tests_wrong=len(wrong))
    # A report earns partial credit only if it can be believed, and if it shows why the check failed.
    believed = wrong and report.tripwire is not False
    started = bool(report.tests or result.stopped or not (report.problem and result.returncode))
    partial = right / (right + len(wrong)) if believed else 0.0
    failed = [name for name, status in wrong.items() if status == "failed"] or list(wrong if report.tests else ())
    return replace(verdict, partial=partial, started=started, failed_tests=tuple(failed))
