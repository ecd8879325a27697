"""A Claude Code plugin in an agent's sandbox. The `claude` preset loads it; a command is only told where it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.agents.program import OWN
from bench.agents.spec import AgentSpec
from bench.core.errors import InputError
from bench.core.task import Task
from bench.core.text import clip
from bench.network.json_values import dig, parse
from bench.runtime import Runtime
from bench.sandbox import Mount, Plan

PLACE, VARIABLE = f"{OWN}/plugin", "BENCH_PLUGIN"

_LIST = 'CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 exec "$0" --plugin-dir "$1" plugin list --json </dev/null'


def with_plugin(agent: AgentSpec, folder: Path) -> AgentSpec:
    own = agent.permissions
    permissions = replace(own, mounts=(*own.mounts, Mount(str(folder), PLACE)), env={**own.env, VARIABLE: PLACE})
    return replace(
        agent,
        permissions=permissions,
        config=agent.config | {"plugin": str(folder)},
        files=(*agent.files, folder),
        preflight=(partial(_check, folder=folder), *agent.preflight),
    )


def _check(agent: AgentSpec, tasks: Sequence[Task], runtime: Runtime, folder: Path) -> None:
    """Claude Code goes on without a plugin that it cannot load, and the run would then measure a second baseline."""
    if not runtime.host.has_mounts:
        raise InputError(folder, f"a plugin needs a mount, which {runtime.host.isolation} isolation cannot give")
    if agent.config["agent"] != "claude":
        return
    with runtime.host.open(Plan(mounts=agent.permissions.mounts)) as sandbox:
        argv = ["sh", "-c", _LIST, f"{OWN}/agent/claude", PLACE]
        listed = parse(sandbox.run(argv, env=agent.permissions.env, timeout=120).stdout)
    if not isinstance(listed, list):
        runtime.warn("Warning: this Claude Code cannot list its plugins, so nothing shows that it loads this one")
        return
    entry = next((each for each in listed if dig(each, "installPath") == PLACE), None)
    if entry is None:
        raise InputError(folder, "Claude Code finds no plugin here; give the folder that has .claude-plugin/ in it")
    if entry.get("errors") or not entry.get("enabled"):
        problem = " ".join(str(dig(entry, "errors", 0) or "it is disabled").replace(PLACE, str(folder)).split())
        raise InputError(folder, f"Claude Code cannot load this plugin: {clip(problem, 1000)}")
