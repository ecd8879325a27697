"""The agent that applies work which is already done: a task's reference, a saved sample, or nothing."""

import posixpath
import re
from collections.abc import Sequence

from bench.agents.program import NOT_FOUND, Program, ending
from bench.agents.spec import AgentSpec
from bench.core.candidate import Ending
from bench.core.errors import Fault, InputError
from bench.core.task import Solution, Task
from bench.core.tree import EMPTY
from bench.permissions import Permissions
from bench.runtime import Runtime
from bench.trial import BASH, Trial
from bench.workspace import trees

SUPPORT = "/solution"
_UNATTENDED = (("DEBIAN_FRONTEND", "noninteractive"),)  # or apt would take the instruction for its answers

# A patch is a candidate's bytes, so the programs that read it run inside the sandbox.
_PATCH = 'patch --batch --forward --no-backup-if-mismatch --fuzz={} -p1 -i "$1"'

# Each rung is a name and a script. A rung that fails has changed nothing, so no tree needs restoring in between.
EXACT = ("exact", 'git apply --verbose "$1"')
EXACT_WITHOUT_GIT = ("exact", "{0} --dry-run >/dev/null && {0}".format(_PATCH.format(0)))
# SWE-bench's ladder, less `git apply --reject`, which succeeds only where the exact rung already has.
LENIENT = (
    (
        "three-way",
        'git update-index -q --refresh; cp "$(git rev-parse --git-path index)" "$1.index"'
        ' && GIT_INDEX_FILE="$1.index" git apply --3way --cached "$1" && git apply --3way "$1"',
    ),
    ("fuzz", "{0} --dry-run && {0}".format(_PATCH.format(5))),
    ("already-applied", 'git apply --check --reverse "$1"'),
)


def apply_solution(solution: Solution, trial: Trial, origin: str = "") -> Ending:
    """`origin` says, for the trace, where a saved sample came from."""
    if solution.steps:
        solution = solution.steps[len(trial.steps)]
    elif trial.steps and not trial.step.fresh:  # the work is there already
        return Ending(answer=trial.steps[-1].answer)
    if solution.support != EMPTY:
        trial.mount(solution.support, SUPPORT)
    if origin:
        trial.trace.action("replay", origin)
    if solution.files != EMPTY:
        trial.trace.action("write", "\n".join(entry.path for entry in trees.entries(solution.files)))
        trial.write(solution.files)
    if solution.patch and (stopped := apply_patch(solution.patch, trial, lenient=solution.lenient)):
        return stopped
    if solution.script is None:
        return Ending(answer=solution.answer)
    script = trial.sandbox.path(posixpath.join(SUPPORT, solution.script))
    return Program((*_interpreter(solution), script), _UNATTENDED + solution.env).act(trial)


def _interpreter(solution: Solution) -> list[str]:
    """Read from the `#!` line here, so that a script which lost its executable bit still runs."""
    for entry in trees.entries(solution.support):
        if entry.path == solution.script:
            first = entry.read().split(b"\n", 1)[0].decode(errors="replace").strip()
            named = first[2:].split(maxsplit=1) if first.startswith("#!") else []
            return named or ["sh", "-c", BASH]
    raise Fault("task_error", f"the reference's script {solution.script} is missing")


def reference() -> AgentSpec:
    def act(trial: Trial) -> Ending:
        if trial.task.reference is None:
            raise Fault("task_error", "the task has no reference")
        return apply_solution(trial.task.reference, trial)

    def check(agent: AgentSpec, tasks: Sequence[Task], runtime: Runtime) -> None:
        if tasks and all(task.reference is None for task in tasks):
            raise InputError(tasks[0].id, "has no reference to run; name an agent with --agent, --command or --model")

    return AgentSpec("reference", act, {"agent": "reference"}, private=True, trusted=True, preflight=(check,))


def noop() -> AgentSpec:
    return AgentSpec("noop", lambda trial: Ending(), {"agent": "noop"}, Permissions(offline=True), trusted=True)


def apply_patch(patch: bytes, trial: Trial, *, lenient: bool) -> Ending | None:
    """Apply it to the workspace, and say in the trace how. If it does not apply, that is the agent's ending."""
    sandbox, trace = trial.sandbox, trial.trace
    path = sandbox.put("solution.patch", _as_written(patch))
    # Inside some other repository, git would skip every file and still exit with 0.
    env = {"GIT_CEILING_DIRECTORIES": posixpath.dirname(sandbox.path(sandbox.plan.cwd))}
    rungs, has_git = [EXACT, *(LENIENT if lenient else ())], True
    while rungs:
        rung = name, script = rungs.pop(0)
        result = trial.run(["sh", "-c", script, "sh", path], env=env, merge=True)
        output = result.stdout.decode(errors="replace")
        if result.stopped:
            return ending(result, "", trial)
        if result.returncode == 0:
            trace.action("patch", f"applied: {name}\n{output}", rung=name)
            return None
        if result.returncode == NOT_FOUND and rung == EXACT:
            has_git = False
            rungs.insert(0, EXACT_WITHOUT_GIT)
        trace.observation("patch", f"did not apply: {name}\n{output}", rung=name)
    if not has_git:  # so the patch may well be sound: patch(1) may be missing too, and knows less of git's format
        whose, where = ("task_error", "the task's image") if sandbox.plan.layers else ("host_error", "this machine")
        raise Fault(whose, f"applying this patch needs git; install it on {where}")
    trace.error("patch_rejected", "the patch does not apply to the task's files")
    return Ending("patch_rejected")


def _as_written(patch: bytes) -> bytes:
    """Undo what editors and JSON tools do to a patch. CRs in its hunks alone are the patched file's, and stay."""
    patch = patch.removeprefix(b"\xef\xbb\xbf")
    if re.search(rb"^@@ -[\d,]+ \+[\d,]+ @@.*\r\n", patch, re.MULTILINE) and not re.search(rb"(?<!\r)\n", patch):
        patch = patch.replace(b"\r\n", b"\n")
    return patch if patch.endswith(b"\n") else patch + b"\n"
