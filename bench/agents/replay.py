"""`replay:FILE`: saved HumanEval samples or SWE-bench predictions, as an agent."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.agents.solution import apply_solution
from bench.agents.spec import AgentSpec
from bench.core.candidate import Ending
from bench.core.errors import InputError
from bench.core.task import Solution, Task
from bench.core.text import read_rows
from bench.core.tree import Inline
from bench.runtime import Runtime
from bench.trial import Trial
from bench.workspace import trees

MODULE = "solution.py"
IDS = ("task_id", "instance_id")
CONTENTS = ("solution", "completion", "model_patch")  # a whole module, the rest of the task's module, a patch


@dataclass(frozen=True)
class Sample:
    place: str  # in its file, as it follows the file's name: ":3", or " (row 3)"
    field: str  # one of CONTENTS
    content: bytes


def replay(path: Path) -> AgentSpec:
    samples = read_samples(path)

    def act(trial: Trial) -> Ending:
        own = samples.get(trial.task.id)
        if not own:  # leaving the task out would raise the score of a file that skips the hard ones
            return apply_solution(Solution(), trial, f"{path.name} has nothing for this task")
        sample = own[(trial.attempt - 1) % len(own)]
        return apply_solution(_solution(sample, trial.task, path), trial, path.name + sample.place)

    def check(agent: AgentSpec, tasks: Sequence[Task], runtime: Runtime) -> None:
        covered = [task for task in tasks if task.id in samples]
        if tasks and not covered:
            problem = f"has nothing for these tasks: its ids look like {next(iter(samples))!r}, theirs like"
            raise InputError(path, f"{problem} {tasks[0].id!r}; give the source that it was made for")
        if len(covered) < len(tasks):
            missing = len(tasks) - len(covered)
            runtime.notice(
                f"{path.name} has nothing for {missing} of {len(tasks)} tasks. They count as failed; "
                "to score only the others, choose them with --task or --exclude."
            )
        for task in covered:
            _solution(samples[task.id][0], task, path)

    digest = hashlib.sha256(repr([(id, [(s.field, s.content) for s in own]) for id, own in samples.items()]).encode())
    return AgentSpec(
        f"replay:{path.name}",
        act,
        {"agent": "replay", "file": path.name, "samples": digest.hexdigest()},
        attempts=lambda task: len(samples.get(task.id, ())) or 1,
        preflight=(check,),
    )


def read_samples(path: Path) -> dict[str, list[Sample]]:
    """The samples for each task id, in the file's order."""
    found: dict[str, dict[object, Sample]] = {}
    for place, row in read_rows(path, "instance_id"):
        where = f"{path}{place}"
        if not isinstance(row, dict):
            raise InputError(where, "expected an object with task_id and completion, or instance_id and model_patch")
        id = next((row[key] for key in IDS if key in row), None)
        if not isinstance(id, str) or not id.strip():
            raise InputError(where, 'task_id or instance_id must name the task, as text, like "Mbpp/11"')
        field = next((key for key in CONTENTS if key in row), None)
        if field is None:
            raise InputError(where, "has no completion, solution or model_patch; give one of them")
        if not isinstance(row[field], str | None):
            raise InputError(where, f"{field} must be text or null")
        content = _encode(row[field] or "")
        # As in SWE-bench's own harness, a model's later prediction replaces its earlier one. Samples all count.
        key = str(row.get("model_name_or_path")) if field == "model_patch" else place
        found.setdefault(id.strip(), {})[key] = Sample(place, field, content)
    if not found:
        raise InputError(path, "holds no samples; give HumanEval samples or SWE-bench predictions")
    return {id: list(own.values()) for id, own in found.items()}


def _encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")  # how a patch to a file that is not UTF-8 travels in JSON
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")


def _solution(sample: Sample, task: Task, path: Path) -> Solution:
    if sample.field == "model_patch":
        return Solution(patch=sample.content if sample.content.strip() else None, lenient=True)
    start = next((entry.read() for entry in trees.entries(task.brief.public) if entry.path == MODULE), None)
    if start is None:
        problem = f"{sample.field} is for a task with a {MODULE}, and {task.id} has none; give a model_patch"
        raise InputError(f"{path}{sample.place}", problem)
    return Solution(Inline.of({MODULE: sample.content if sample.field == "solution" else start + sample.content}))
