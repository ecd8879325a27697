"""bench from Python: `run` does what the command does, and `Scorer` grades one candidate at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench import formats
from bench.agents import load_agents
from bench.agents.judges import judge
from bench.agents.solution import apply_solution
from bench.core.closing import Closing
from bench.core.errors import BenchError, InputError, suggest
from bench.core.judge import Judge
from bench.core.options import AgentOptions, JudgeOptions, RunOptions, SourceOptions
from bench.core.task import Solution, Task
from bench.core.tree import Inline
from bench.core.verdict import Verdict
from bench.results import Record, Run
from bench.run import execute
from bench.runtime import Runtime

__all__ = [
    "AgentOptions",
    "BenchError",
    "JudgeOptions",
    "Record",
    "Run",
    "RunOptions",
    "Scorer",
    "SourceOptions",
    "Task",
    "Verdict",
    "judge",
    "load",
    "run",
    "score",
]


def load(*sources: str | os.PathLike[str], options: SourceOptions | None = None) -> list[Task]:
    """The tasks of these sources; with none, those of the starter suite."""
    return formats.load([os.fspath(source) for source in sources], options or SourceOptions())


def run(
    tasks: Sequence[Task],
    agents: AgentOptions | None = None,
    options: RunOptions | None = None,
    *,
    judge: Judge | None = None,
    on_record: Callable[[Record], None] | None = None,
) -> Run:
    """Run the agents on the tasks, and write a run's folder. Prints nothing."""
    return execute(tasks, load_agents(agents or AgentOptions()), options or RunOptions(), judge, on_record)


class Scorer(Closing):
    """Keeps sandboxes ready for these tasks, and records nothing. Threads can share one."""

    def __init__(self, tasks: Sequence[Task], options: RunOptions | None = None, judge: Judge | None = None) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._runtime = Runtime.open(tasks, options or RunOptions(), judge)

    def score(
        self,
        task: Task | str,
        *,
        files: Mapping[str, str | bytes] | None = None,
        patch: str | bytes | None = None,
        answer: str = "",
    ) -> Verdict:
        """Lay `files` over the task's workspace, apply `patch`, and grade that with `answer` as the final text."""
        name = task if isinstance(task, str) else task.id
        if name not in self._tasks:
            raise InputError(name, f"is not one of this Scorer's tasks; {suggest(name, self._tasks)}")
        # The names may be a model's. A bad one is its failure, and must not end a training loop.
        if not _fit_together(files or {}):
            return Verdict.of("apply_failed", "none", "a file's path leads out of the workspace, or through another")
        contents = {path: _bytes(content) for path, content in (files or {}).items()}
        solution = Solution(Inline.of(contents), _bytes(patch) if patch else None, answer=answer, lenient=True)
        return self._runtime.start(self._tasks[name]).complete(lambda trial: apply_solution(solution, trial))

    def close(self) -> None:
        self._runtime.close()


def score(
    task: Task, *, files: Mapping[str, str | bytes] | None = None, patch: str | bytes | None = None, answer: str = ""
) -> Verdict:
    """`Scorer.score` for a single candidate. For many, keep a Scorer: starting one costs more than a small trial."""
    with Scorer([task]) as scorer:
        return scorer.score(task, files=files, patch=patch, answer=answer)


def _bytes(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def _fit_together(files: Mapping[str, object]) -> bool:
    return all(
        path.isprintable()
        and not {"", ".", ".."} & set(path.split("/"))
        and not any(str(parent) in files for parent in Path(path).parents)
        for path in files
    )
