"""Running rewritten tests, and holding what they report to a key."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

from bench.core.blind import BlindKey
from bench.core.errors import Fault
from bench.core.task import Shared
from bench.core.tree import Inline
from bench.core.verdict import Verdict
from bench.guest.recorder import LOG
from bench.sandbox import FILES
from bench.verify import guest_source, parsers
from bench.verify.blind import compare
from bench.verify.blind.rewrite import RECORDER
from bench.verify.graders import Graders
from bench.verify.submission import Submission

MAX_LOG_BYTES = 32 << 20
MAX_LISTED = 20

Log = dict[str, dict[tuple[str, str], list[Any]]]  # by test, then by site and what is reported


def confirm(verdict: Verdict, key: BlindKey, check: Shared, submission: Submission, graders: Graders) -> Verdict:
    """The pass if the blind run agrees with the key, and otherwise an `unconfirmed` failure."""
    if not key.tests:
        return verdict
    _, blind = run(given_changes(key, submission), check, submission, graders)
    if blind.outcome == "error":
        return blind
    facts = {**verdict.facts, **blind.facts, **facts_of(key, blind.outcome == "passed")}
    if blind.outcome == "passed":
        return replace(verdict, facts=facts)
    detail = f"The tests passed, but the blind run did not agree:\n{blind.detail}\n{verdict.detail}"
    verdict = replace(verdict, facts=facts, detail=detail, failed_tests=blind.failed_tests)
    return replace(verdict, reason="unconfirmed", score=0, partial=0.0)


def given_changes(key: BlindKey, submission: Submission) -> BlindKey:
    """Without the assertion functions in files that the work was allowed to change, and did."""
    helpers = {
        test: {site: code for site, code in sites.items() if not any(is_changed(f, submission) for f in code[1:])}
        for test, sites in key.helpers.items()
    }
    return replace(key, helpers=helpers)


def is_changed(file: object, submission: Submission) -> bool:
    """For a path that a sandbox reports, whose workspace may be anywhere."""
    return any(f"/{file}".endswith("/" + change.path.lstrip("/")) for change in submission.changes)


def facts_of(key: BlindKey, is_confirmed: bool) -> dict[str, bool]:
    return {"blind_confirmed": is_confirmed, "blind_secret": key.coverage == "secret"}


def run(key: BlindKey, check: Shared, submission: Submission, graders: Graders, seed: str = "") -> tuple[Log, Verdict]:
    """Runs the key's files in a fresh sandbox. The verdict is a pass if the log agrees with the key."""
    logs: list[Log] = [{}]

    def attempt(given: Submission) -> Verdict:
        try:
            log, ending = _observe(key.files, check, given, seed)
        except Fault as fault:
            return Verdict.of(fault.reason, "shared", fault.detail)
        logs.append(log)
        places = list(disagreements(key, log))
        wrong = [_explained(key, log, *each) for each in places]
        if not wrong and (key.tests or not ending):
            return Verdict.of("passed", "shared")
        verdict = Verdict.of("unconfirmed", "shared", "\n".join(filter(None, [ending, *wrong[:MAX_LISTED]])))
        return replace(verdict, failed_tests=tuple(dict.fromkeys(test for test, _ in places)))

    verdict = graders.run(attempt, submission)
    return logs[-1], verdict


def _observe(files: Mapping[str, str], check: Shared, submission: Submission, seed: str) -> tuple[Log, str]:
    """The log, and why the command was stopped, if it was."""
    parser = parsers.of(check)
    with submission.open(check.environment) as workspace:
        sandbox = workspace.sandbox
        recorder = sandbox.put("recorder.py", guest_source("recorder"))
        sandbox.put(LOG, b"", 0o666)
        tests = Inline.of({path: text.replace(repr(RECORDER), ascii(recorder)) for path, text in files.items()})
        if hasattr(parser, "replace_tests"):
            parser.replace_tests(submission.task, workspace, tests)
        else:
            workspace.write_tree(tests)
        sandbox.env["PYTHONHASHSEED"] = seed or sandbox.env.get("PYTHONHASHSEED", "0")  # so that hashes compare
        result, _ = parser.run(check, workspace)
        sandbox.stop()
        log = parse(workspace.read(f"{FILES}/{LOG}", MAX_LOG_BYTES) or b"")
    return log, f"the command was stopped: {result.stopped}" if result.stopped else ""


def parse(data: bytes) -> Log:
    log: Log = defaultdict(lambda: defaultdict(list))
    for line in data.split(b"\n"):
        try:
            test, site, what, value = json.loads(line)
            log[test][site, what].append(value)
        except (ValueError, TypeError, RecursionError):
            continue
    return log


def disagreements(key: BlindKey, log: Log) -> Iterator[tuple[str, str]]:
    """Each test and site at which the log departs from the key."""
    for test, sites in key.tests.items():
        reported = log.get(test, {})
        for site, expected in sites.items():
            if site in key.comparisons:
                seen = reported.get((site, "seen"), [])
                is_whole = seen and len(seen) % len(expected) == 0  # a decorator may run the test again
                pairs = zip(seen, cycle(expected))
                agrees = is_whole and all(compare.holds(key.comparisons[site], *pair) for pair in pairs)
            else:
                agrees = len(reported.get((site, "held"), [])) >= len(expected)
            if not agrees:
                yield test, site
        for site, (checksum, *_) in key.helpers.get(test, {}).items():
            if not all(isinstance(each, list) and each[:1] == [checksum] for each in reported.get((site, "code"), ())):
                yield test, site
        for (site, what), values in reported.items():
            if (what == "held" and not all(values)) or (what == "anything" and site not in key.lax):
                yield test, site


def _explained(key: BlindKey, log: Log, test: str, site: str) -> str:
    reported = log.get(test, {})
    held = reported.get((site, "held"), [])
    lines = (line.strip() for text in key.files.values() for line in text.split("\n") if repr(site) in line)
    if (site, "anything") in reported:
        problem = "an operand equals anything"
    elif site in key.comparisons and (site, "seen") in reported:
        seen, expected = (json.dumps(each)[:500] for each in (reported[site, "seen"], key.tests[test].get(site)))
        problem = f"saw {seen}, and expected {expected} ({key.comparisons[site]})"
    elif not all(held):
        problem = "did not hold"
    elif len(held) < len(key.tests[test].get(site, ())):
        problem = "was not reached"
    else:
        problem = "the function that asserts has been replaced"
    return f"{test}: {problem}: {next(lines, '')[:200]}"
