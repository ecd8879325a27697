"""Looking at tasks before any trial, and trying one out with no record kept."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from bench.agents import AgentSpec
from bench.audit import leaks
from bench.audit.findings import VALIDATION, Finding
from bench.audit.task_view import TaskView, survey
from bench.core.errors import Fault
from bench.core.task import Task
from bench.runtime import Runtime
from bench.verify.hints import hints

AT_ONCE = 32  # views held in memory


def inspect(
    tasks: Sequence[Task], runtime: Runtime, jobs: int
) -> Iterator[tuple[Task, TaskView | None, list[Finding]]]:
    """Each task, what an agent sees of it, and what is wrong with that. No view: its workspace cannot be opened."""
    with ThreadPoolExecutor(jobs) as pool:
        for start in range(0, len(tasks), AT_ONCE):
            yield from pool.map(lambda task: _inspect(task, runtime), tasks[start : start + AT_ONCE])


def passes(task: Task, agent: AgentSpec, runtime: Runtime) -> bool:
    return runtime.start(task, agent.permissions).complete(agent.act).outcome == "passed"


def _inspect(task: Task, runtime: Runtime) -> tuple[Task, TaskView | None, list[Finding]]:
    try:
        with runtime.start(task, timed=False) as trial:
            view = survey("\n\n".join(step.instruction for step in task.steps), trial.workspace)
            findings = leaks.find(task, view, trial.workspace)
    except Fault as fault:
        what, fix = "the workspace could not be examined", "remove the cause, and run again"
        return task, None, [Finding(task.id, VALIDATION, "", "error", "not_run", what, str(fault), fix)]
    if view.commits:
        what, fix = "the agent's repository has commits that HEAD does not lead to", "ship it without them"
        evidence = f"{len(view.commits)}, among them {view.commits[0][1][:12]} in {view.commits[0][0]!r}"
        findings.append(Finding(task.id, leaks.PROFILE, "git_history", "warning", "history", what, evidence, fix))
    for hint in hints(task):
        what, fix = "a test may not work with the candidate in another process", "rewrite it, or verify shared"
        findings.append(Finding(task.id, VALIDATION, "", "warning", "hint", what, hint, fix))
    return task, view, findings
