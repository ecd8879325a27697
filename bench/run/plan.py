"""Which trials a run has, and the run.json that says so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from bench.agents import Entrant
from bench.core.errors import BenchError, InputError
from bench.core.task import Task
from bench.results import Key, manifests
from bench.run import digests
from bench.run.options import RunOptions
from bench.workspace.stage import Stage

MOST_TRIALS = 1_000_000


def trials(tasks: Sequence[Task], entrants: Sequence[Entrant], repeat: int) -> list[Key]:
    """All first attempts come before any second one, so that a run that is cut short has still seen every task."""
    for noun, names in (("tasks", [task.id for task in tasks]), ("agents", [each.label for each in entrants])):
        for name, uses in Counter(names).items():
            if uses > 1:
                raise InputError(name, f"{uses} {noun} have this name; rename one, or give it only once")
    attempts = [
        (task.id, entrant.label, repeat * (entrant.attempts(task) if entrant.attempts else 1))
        for task in tasks
        for entrant in entrants
    ]
    total = sum(count for _, _, count in attempts)
    if not total:
        raise BenchError("no trials to run; check the source, --task, and any file of samples")
    if total > MOST_TRIALS:
        raise BenchError(f"{total:,} trials are more than the {MOST_TRIALS:,} that a run holds; lower --repeat")
    keys = [Key(task, agent, attempt) for task, agent, count in attempts for attempt in range(1, count + 1)]
    return sorted(keys, key=lambda key: key.attempt)


def shard(keys: Sequence[Key], part: tuple[int, int] | None) -> list[Key]:
    """Every Nth trial of each agent, so that a slow agent is spread over all shards."""
    if part is None:
        return list(keys)
    number, shards = part
    if shards > len(keys):
        raise InputError(f"--shard {number}/{shards}", f"there are only {len(keys)} trials; use fewer shards")
    chosen = set(sorted(keys, key=lambda key: key.agent)[number - 1 :: shards])
    return [key for key in keys if key in chosen]


def describe_task(task: Task, stage: Stage) -> dict[str, Any]:
    images = "+".join(dict.fromkeys(stage.root(environment).digest for environment in task.environments))
    return {"title": task.title, "digests": {**digests.of_task(task), "image": images}}


def manifest(
    keys: Sequence[Key], tasks: Sequence[Task], agents: dict[str, Any], stage: Stage, options: RunOptions
) -> dict[str, Any]:
    """`keys` are the trials of the whole run, even when this is one shard of it."""
    described = {task.id: describe_task(task, stage) for task in tasks}
    part = None
    if options.shard:
        whole = digests.of_plan(keys, described, agents)
        part = {"number": options.shard[0], "of": options.shard[1], "plan": whole}
    return {
        **manifests.identity(),
        "arguments": [],
        **options.about,
        "isolation": stage.host.isolation,
        "controls": sorted(stage.host.controls),
        "shard": part,
        "agents": agents,
        "tasks": described,
        "trials": [key._asdict() for key in shard(keys, options.shard)],
    }
