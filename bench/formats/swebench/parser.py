"""From the output of a SWE-bench `eval_script` to a report."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from bench.core.task import Shared, Task
from bench.core.tree import Inline, Stack
from bench.formats.swebench import logs, scripts
from bench.formats.swebench.languages import READERS
from bench.sandbox import Result
from bench.verify.parsers import MAX_BYTES, Report, Status, lines
from bench.workspace import trees
from bench.workspace.workspace import Workspace

START, END = ">>>>> Start Test Output", ">>>>> End Test Output"

_STATUSES: dict[str, Status] = {
    "PASSED": "passed",
    "XFAIL": "passed",
    "SKIPPED": "skipped",
    "FAILED": "failed",
    "ERROR": "failed",
}
_SUMMARIES = ("pytest", "options", "v2", "v2_cut", "matplotlib")  # the dialects that read what `pytest -rA` adds
# With no network, a package manager should use what it has, or give up at once.
_OFFLINE = {
    "PIP_NO_INDEX": "1",
    "CARGO_NET_OFFLINE": "true",
    "COMPOSER_DISABLE_NETWORK": "1",
    "npm_config_offline": "true",
}


def run(check: Shared, workspace: Workspace) -> tuple[Result, Report]:
    sandbox, token = workspace.sandbox, os.urandom(8).hex()
    # In a repository of one commit, `git show` would print every file.
    env = _OFFLINE | {"GIT_CONFIG_PARAMETERS": "'log.showroot=false'"}
    dialect = check.parser.partition("-")[2]
    script = (workspace.read(check.command[0], MAX_BYTES) or b"").decode(errors="replace")
    if dialect in _SUMMARIES and "-rA" not in script.rpartition(START)[2]:
        # A wrapper runs pytest, and may rely on a setting that only the row's own image has.
        env["PYTEST_ADDOPTS"] = f"{sandbox.env.get('PYTEST_ADDOPTS', '')} -rA"
    argv = traced(sandbox.path(check.command[0]), token)
    result = sandbox.run(argv, timeout=sandbox.plan.limits.verify_seconds, env=env, merge=True)
    tests = between_markers(result.stdout.decode("utf-8", "replace"), token)
    if tests is None:
        return result, Report(problem="the script did not get to the end of its tests")
    report = parse(dialect, tests[0], check.must_pass, check.must_not_break)
    # A runner that never exits is ended by the script itself, and `timeout` then gives this status.
    is_ended = tests[1] == 124 and re.search(r"(?m)^\(?timeout ", script.rpartition(START)[2])
    return replace(result, returncode=0 if is_ended else tests[1]), report


def apply_tests(task: Task, workspace: Workspace) -> None:
    """Puts the test patch's files in a pristine workspace."""
    for patch in scripts.test_patches(_lane(task)):
        workspace.sandbox.run(["git", "apply", "-"], patch.encode(), workspace.sandbox.plan.limits.verify_seconds)


def replace_tests(task: Task, workspace: Workspace, tests: Inline) -> None:
    """Has the script use these files, and takes what its patch says of them out of the sandbox."""
    lane = scripts.with_tests(_lane(task), [path for path, _ in tests.files], START)
    workspace.write_tree(Stack((("", Inline.of(lane)), (scripts.REPLACEMENTS, tests))), task.evaluation_at)


def _lane(task: Task) -> dict[str, str]:
    return {entry.path: entry.read().decode() for entry in trees.entries(task.evaluation)}


def traced(script: str, token: str) -> list[str]:
    """Runs the script as it is, with a token and the last exit status in each line that `set -x` prints.

    The script shows the candidate's diff before the tests run, so a marker without the token may be the candidate's.
    """
    return ["bash", "-c", f"PS4='+ {token} $? '; set -x; . \"$0\"", script]


def between_markers(output: str, token: str) -> tuple[str, int] | None:
    """What the test command printed, and its exit status. A script may also echo its markers."""
    start = re.search(rf"\+ {token} \d+ (?::|echo) '{START}'\n", output)
    end = start and re.compile(rf"\+ {token} (\d+) (?::|echo) '{END}'\n").search(output, start.end())
    if not start or not end:
        return None
    own = re.compile(r"^>>>>> Test Exit Code: (\d{1,3})$", re.MULTILINE).search(output, end.end())
    return output[start.end() : end.start()], int(end[1]) or int(own[1] if own else 0)


def parse(dialect: str, log: str, must_pass: Sequence[str], must_not_break: Sequence[str]) -> Report:
    """Upstream's reading, except that a test which never ran has not passed."""
    log = lines.with_newlines(log)
    if dialect in READERS:
        try:
            return Report(dict(lines.read(READERS[dialect], log)), exact=True)
        except lines.Unreadable as error:
            return Report(problem=str(error))
    words = logs.parse(dialect, log)
    for name in _never_ran(dialect, log):
        if words.get(name) == "XFAIL":
            words[name] = "SKIPPED"
    for name in (*must_pass, *must_not_break):
        if name not in words and name.count("[") > name.count("]"):  # an id that was cut at a space
            whole = [word for test, word in words.items() if test.startswith(name)]
            if len({_STATUSES.get(word) == "passed" for word in whole}) == 1:
                words[name] = whole[0]
    # Code under test can declare its own test an expected failure, so those alone show no fix.
    if not any(words.get(name) == "PASSED" for name in must_pass):
        words |= {name: "SKIPPED" for name in must_pass if words.get(name) == "XFAIL"}
    return Report({name: _STATUSES[word] for name, word in words.items() if word in _STATUSES}, exact=True)


def _never_ran(dialect: str, log: str) -> list[str]:
    """`xfail(run=False)`. Before version 7, pytest gives the reason on the next line."""
    rows = log.split("\n") if "[NOTRUN]" in log else []
    marked = [
        line
        for line, after in zip(rows, [*rows[1:], ""], strict=False)
        if "[NOTRUN]" in line or (after.startswith(" ") and "[NOTRUN]" in after)
    ]
    return list(logs.parse(dialect, "\n".join(marked)))
