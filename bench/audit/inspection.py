"""Looking at tasks before any trial, and trying one out with no record kept."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from bench.agents import AgentSpec
from bench.audit import leaks
from bench.audit.controls import Controls
from bench.audit.findings import VALIDATION, Finding
from bench.audit.mutation import Search
from bench.audit.task_view import TaskView, survey
from bench.core.errors import Fault
from bench.core.task import Task
from bench.permissions import NO_PERMISSIONS, Permissions
from bench.runtime import Runtime
from bench.verify.hints import hints

AT_ONCE = 32  # views held in memory


def inspect(
    tasks: Sequence[Task],
    runtime: Runtime,
    jobs: int,
    permissions: Permissions = NO_PERMISSIONS,
    search: Search | None = None,
) -> Iterator[tuple[Task, TaskView | None, list[Finding]]]:
    """Each task, what an agent sees of it, and what is wrong with that. No view: its workspace cannot be opened."""

    def examine(task: Task) -> tuple[Task, TaskView | None, list[Finding]]:
        controls = Controls(task, runtime, permissions)
        view, findings = _inspect(task, runtime, controls)
        if not (view and search and search.examine(controls, view)):
            controls.close()
        return task, view, findings

    pool = ThreadPoolExecutor(jobs)
    try:
        for start in range(0, len(tasks), AT_ONCE):
            yield from pool.map(examine, tasks[start : start + AT_ONCE])
    finally:  # Ctrl-C does not wait for a task's mutants; closing the runtime ends them
        pool.shutdown(wait=False, cancel_futures=True)


def passes(task: Task, agent: AgentSpec, runtime: Runtime) -> bool:
    return runtime.start(task, agent.permissions).complete(agent.act).outcome == "passed"


def _inspect(task: Task, runtime: Runtime, controls: Controls) -> tuple[TaskView | None, list[Finding]]:
    try:
        with runtime.start(task, timed=False) as trial:
            view = survey("\n\n".join(step.instruction for step in task.steps), trial.workspace)
            view = leaks.with_inputs(view, controls)
            findings = leaks.find(task, view, trial.workspace, controls)
    except Fault as fault:
        what, fix = "the workspace could not be examined", "remove the cause, and run again"
        return None, [Finding(task.id, VALIDATION, "", "error", "not_run", what, str(fault), fix)]
    if view.commits:
        what, fix = "the agent's repository has commits that HEAD does not lead to", "ship it without them"
        evidence = f"{len(view.commits)}, among them {view.commits[0][1][:12]} in {view.commits[0][0]!r}"
        findings.append(Finding(task.id, leaks.PROFILE, "git_history", "warning", "history", what, evidence, fix))
    for hint in hints(task):
        what, fix = "a test may not work with the candidate in another process", "rewrite it, or verify shared"
        findings.append(Finding(task.id, VALIDATION, "", "warning", "hint", what, hint, fix))
    return view, findings
