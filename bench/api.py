"""bench from Python. Nothing here prints, and what would be exit status 2 before a run raises BenchError."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench import formats
from bench.agents import load_agents
from bench.agents.judges import judge
from bench.audit.findings import Finding
from bench.core.candidate import Candidate, Change, Ending, Usage, Work
from bench.core.conversation import Conversation, Turn
from bench.core.errors import BenchError, require
from bench.core.judge import Judge
from bench.core.options import AgentOptions, ImageOptions, JudgeOptions, ModelOptions, RunOptions, SourceOptions
from bench.core.task import (
    Brief,
    Copy,
    CopyFrom,
    Environment,
    Item,
    Judged,
    Limits,
    Policy,
    Script,
    SetupCommand,
    Shared,
    Solution,
    Split,
    Step,
    Task,
)
from bench.core.trace import Denial, Trace
from bench.core.tree import Commit, Folder, Inline, Stack
from bench.core.verdict import Verdict
from bench.episode import CommandResult, Episode
from bench.permissions import Permissions
from bench.results import Key, Record, Run
from bench.run import execute
from bench.scorer import Scorer, require_judge, require_tasks
from bench.tools import prepare as _prepare
from bench.tools import validate as _validate
from bench.tools.mine import task_from_fix
from bench.tools.prepare import Preparation
from bench.tools.validate import Validation
from bench.workspace.blobs import Blobs

__all__ = [  # noqa: RUF022
    "load", "run", "judge", "score", "validate", "prepare", "task_from_fix", "BenchError",
    "Scorer", "Episode", "CommandResult", "Judge", "Verdict", "Denial", "Validation", "Preparation", "Finding",
    "AgentOptions", "ImageOptions", "JudgeOptions", "ModelOptions", "RunOptions", "SourceOptions",
    "Run", "Record", "Key", "Candidate", "Work", "Change", "Ending", "Usage", "Trace", "Blobs",
    "Conversation", "Turn",
    "Task", "Brief", "Step", "Environment", "SetupCommand", "Copy", "CopyFrom", "Limits", "Policy", "Solution",
    "Split", "Shared", "Script", "Judged", "Item", "Folder", "Inline", "Commit", "Stack",
]  # fmt: skip


def load(*sources: str | os.PathLike[str], options: SourceOptions | None = None) -> list[Task]:
    """The tasks of these sources; with none, those of the starter suite."""
    require("options", options, SourceOptions, type(None))
    return formats.load(_names(sources), options or SourceOptions())


def run(
    tasks: Sequence[Task],
    agents: AgentOptions | None = None,
    options: RunOptions | None = None,
    *,
    judge: Judge | None = None,
    on_record: Callable[[Record], None] | None = None,
) -> Run:
    """Run the agents on the tasks, and write a run's folder."""
    require_tasks(tasks)
    require("on_record", on_record, Callable, type(None))  # type: ignore[arg-type]
    agents, options = _checked(agents, options, judge)
    return execute(tasks, load_agents(agents), options, judge, on_record)


def score(
    task: Task, *, files: Mapping[str, str | bytes] | None = None, patch: str | bytes | None = None, answer: str = ""
) -> Verdict:
    """`Scorer.score` for a single candidate. For many, keep a Scorer: starting one costs more than a small trial."""
    with Scorer([task]) as scorer:
        return scorer.score(task, files=files, patch=patch, answer=answer)


def validate(
    tasks: Sequence[Task],
    agents: AgentOptions | None = None,
    options: RunOptions | None = None,
    *,
    judge: Judge | None = None,
) -> Validation:
    """As `bench validate`. Of `agents`, the references get the mounts, variables and hosts."""
    require_tasks(tasks)
    agents, options = _checked(agents, options, judge)
    return _validate.validate(tasks, Permissions.of(agents), options, judge)


def prepare(
    *sources: str | os.PathLike[str],
    selection: SourceOptions | None = None,
    agents: AgentOptions | None = None,
    options: RunOptions | None = None,
    judge: Judge | None = None,
    bundle: str | os.PathLike[str] | None = None,
) -> Preparation:
    """As `bench prepare`. Set-up gets the hosts in `options.images`, and the references those in `agents`."""
    require("selection", selection, SourceOptions, type(None))
    require("bundle", bundle, str, os.PathLike, type(None))
    agents, options = _checked(agents, options, judge)
    chosen, destination = selection or SourceOptions(), Path(bundle) if bundle else None
    return _prepare.prepare(_names(sources), chosen, Permissions.of(agents), options, judge, destination)


def _names(sources: Sequence[str | os.PathLike[str]]) -> list[str]:
    for source in sources:
        require("each source", source, str, os.PathLike)
    return [os.fspath(source) for source in sources]


def _checked(
    agents: AgentOptions | None, options: RunOptions | None, judge: Judge | None
) -> tuple[AgentOptions, RunOptions]:
    require_judge(judge)
    require("agents", agents, AgentOptions, type(None))
    require("options", options, RunOptions, type(None))
    return agents or AgentOptions(), options or RunOptions()
