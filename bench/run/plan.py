"""Which trials a run has, and the run.json that says so."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from bench.agents import AgentSpec
from bench.core import places
from bench.core.errors import BenchError, InputError
from bench.core.options import RunOptions
from bench.core.task import Task
from bench.results import Key, Run, manifests
from bench.run import digests
from bench.runtime import Runtime, blocked

MAX_TRIALS = 1_000_000


def trials(tasks: Sequence[Task], agents: Sequence[AgentSpec], repeat: int) -> list[Key]:
    """All first attempts come before any second one, so that a run that is cut short has still seen every task."""
    for noun, names in (("tasks", [task.id for task in tasks]), ("agents", [each.label for each in agents])):
        for name, uses in Counter(names).items():
            if uses > 1:
                raise InputError(name, f"{uses} {noun} have this name; rename one, or give it only once")
    attempts = [(task.id, agent.label, repeat * agent.attempts(task)) for task in tasks for agent in agents]
    total = sum(count for _, _, count in attempts)
    if not total:
        raise BenchError("no trials to run; check the source, --task, and any file of samples")
    if total > MAX_TRIALS:
        raise BenchError(f"{total:,} trials are more than the {MAX_TRIALS:,} that a run holds; lower --repeat")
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


def manifest(
    keys: Sequence[Key], tasks: Sequence[Task], agents: Sequence[AgentSpec], runtime: Runtime, options: RunOptions
) -> dict[str, Any]:
    """`keys` are the trials of the whole run, even when this is one shard of it."""
    hidden = [*blocked(tasks, options), places.home().resolve(), runtime.host.scratch.parent]
    hide = runtime.secrets.hide
    by_label = {
        agent.label: {"config": hide(agent.config), "digest": digests.of_agent(agent, hidden), "private": agent.private}
        for agent in agents
    }
    by_id = {task.id: {"title": task.title, "digests": digests.of_inputs(task, runtime)} for task in tasks}
    part = None
    if options.shard:
        part = {"number": options.shard[0], "of": options.shard[1], "plan": digests.of_plan(keys, by_id, by_label)}
    typed = {name: hide(options.about[name]) for name in ("arguments", "invocation") if name in options.about}
    return {
        **manifests.identity(),
        "arguments": [],
        **options.about,
        **typed,
        "folder": str(options.out),
        "isolation": runtime.host.isolation,
        "controls": sorted(runtime.host.controls),
        "toolchains": list(runtime.host.toolchains.named),
        "blind": not options.no_calibration,
        "shard": part,
        "agents": by_label,
        "tasks": by_id,
        "trials": [key._asdict() for key in shard(keys, options.shard)],
    }


def derived(today: dict[str, Any], parent: Run) -> dict[str, Any]:
    """The run.json of a run that grades the parent's candidates again."""
    for name, task in today["tasks"].items():
        if task["digests"]["start"] != parent.manifest["tasks"][name]["digests"]["start"]:
            problem = "its public files or its steps have changed, so the stored work does not fit"
            raise InputError(name, f"{problem}; run the agent again")
    return {**today, "agents": parent.manifest["agents"]}
