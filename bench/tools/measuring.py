"""Run a commit's tests before it and after it, to learn which of them its task must require."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from bench.core.task import Shared, Task
from bench.core.text import clip
from bench.core.tree import Commit
from bench.runtime import Runtime
from bench.tools.bugfix import Fix, Unusable
from bench.verify import shared
from bench.verify.submission import Submission

RUNS_AFTER, RUNS_BEFORE = 3, 2  # to find the tests that are flaky

# These pick the line of the output that an error message quotes. The first pattern that matches wins.
_ERRORS = (r"(?i)no module named|cannot find|not found|no such file", r"\w(Error|Exception)\b", r"(?i)error|^go: ")


def measured(task: Task, fix: Fix, checks: Sequence[Shared], name: str, runtime: Runtime) -> Shared:
    """The first check in which the commit turns a test to passing, with its lists of tests filled in."""
    outputs = []

    def passing(check: Shared, commit: Commit) -> set[str]:
        at = replace(task, brief=replace(task.brief, public=commit))
        workspaces = runtime.workspaces
        result, report = shared.observe(check, Submission(at, (), (), workspaces.scratch_blobs(), workspaces))
        output = (result.stdout + result.stderr).decode(errors="replace") + (result.stopped or "")
        outputs.append(f"$ {shlex.join(check.command)}  # at {commit.commit[:12]}\n{clip(output, 2000).strip()}")
        return {test for test, status in report.tests.items() if status == "passed"}

    for check in checks:
        first = passing(check, fix.fixed)
        if not first:
            continue
        before = [passing(check, fix.base)]
        if not first - before[0]:
            problem = "no test fails before it and passes after it; check the commit, --test-command and --setup"
            raise Unusable(name, "no test fails before it and passes after it", problem, output="\n".join(outputs))
        after = [first, *(passing(check, fix.fixed) for _ in range(RUNS_AFTER - 1))]
        before += [passing(check, fix.base) for _ in range(RUNS_BEFORE - 1)]
        # Rust's tests can be in the source. No agent could know of one that the fix itself adds there.
        own = set(re.findall(r"^\+.*\bfn (\w+)\(\)", fix.solution.decode(errors="replace"), re.MULTILINE))
        steady = {test for test in first.intersection(*after) if test.rpartition("::")[2] not in own}
        turned = steady.difference(*before)
        if not turned:
            problem = "its tests are flaky: no test fails each time before it and passes each time after it"
            raise Unusable(name, "flaky", problem, output="\n".join(outputs))
        kept = steady.intersection(*before)
        return replace(check, must_pass=tuple(sorted(turned)), must_not_break=tuple(sorted(kept)))
    lines = outputs[0].splitlines()[1:] or ["they print nothing"]
    said = next((line for each in _ERRORS for line in lines if re.search(each, line)), lines[-1]).strip()[:200]
    problem = f"no test passes even with the fix, so the tests cannot start ({said})"
    raise Unusable(name, "its tests cannot start", problem, lasts=False, output="\n".join(outputs))
