"""Digests of what goes into a trial. They depend on content alone, not on where a task's files lie."""

import json
from collections.abc import Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from bench import __version__
from bench.agents import AgentSpec
from bench.core import identity
from bench.core.errors import InputError
from bench.core.task import Task
from bench.core.tree import Tree
from bench.results import Key, files
from bench.run import digest_cache
from bench.runtime import Runtime
from bench.workspace import trees


def of_task(task: Task) -> dict[str, str]:
    """`start` covers what a candidate's changes are measured from. As long as it holds, they can be regraded."""
    start = _digest(task.brief.public, task.brief.git, [step.fresh for step in task.steps])
    checks = _digest(
        [step.checks for step in task.steps], task.evaluation, task.evaluation_at, task.hidden, task.policy
    )
    whole = _digest(task.id, task.family, task.brief, task.steps, checks, task.services, task.reference)
    return {"task": whole, "start": start, "checks": checks}


def of_inputs(task: Task, runtime: Runtime) -> dict[str, str]:
    """The task's, and that of its images."""
    images = "+".join(dict.fromkeys(runtime.workspaces.root(each).digest for each in task.environments))
    return {**of_task(task), "image": images}


def of_verifier(checks: str, judge: dict[str, Any] | None) -> str:
    return _digest(checks, judge, __version__)


def of_agent(agent: AgentSpec, blocked: Sequence[Path]) -> str:
    # An agent cannot see what is blocked, and this very run may be among that. Python rewrites its caches at will.
    skip = {*map(str, blocked), "__pycache__"}
    try:
        return _digest(agent.config, [digest_cache.digest(path.resolve(), skip) for path in agent.files])
    except OSError as error:
        raise InputError(error.filename, f"cannot be read for agent {agent.label}: {error.strerror}") from None


def of_plan(trials: Sequence[Key], tasks: dict[str, Any], agents: dict[str, Any]) -> str:
    """What the shards of one run have in common."""
    return _digest(trials, tasks, {label: agent["digest"] for label, agent in agents.items()})


def _digest(*values: object) -> str:
    return files.sha256(json.dumps(values, default=_plain, sort_keys=True).encode())


def _plain(value: object) -> object:
    if isinstance(value, Tree):
        return trees.digest(value)
    if isinstance(value, bytes):
        return files.sha256(value)
    if is_dataclass(value):
        return [identity.name(value), identity.fields(value)]
    raise TypeError(f"no digest for {type(value).__name__}")
