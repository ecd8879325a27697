"""`--plugin` and `--baseline`: which agents get the plugin, and which run without it."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.agents import AgentSpec
from bench.agents.plugin import VARIABLE, with_plugin
from bench.cli import flags, terminal
from bench.cli.evals.project import Project
from bench.cli.gate import BASELINE, is_baseline
from bench.core.boundary import holds_home
from bench.core.errors import InputError


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the plugin")
    group.add_argument("--plugin", metavar="DIR", help="a Claude Code plugin (default: the repository, if it is one)")
    group.add_argument("--baseline", action="store_true", help="also run each agent without the plugin, to compare")


def find(args: Namespace, project: Project) -> Path | None:
    if args.plugin is None:
        folder = project.plugin()
    else:
        folder = flags.user_path(args.plugin).resolve()
        if not args.plugin or not folder.is_dir():
            raise InputError(f"--plugin {args.plugin}", "is not a folder; give the one that has .claude-plugin/ in it")
    if folder and holds_home(folder):
        raise InputError(folder, "holds your home folder, which agents may not read; give the plugin its own folder")
    if args.baseline and not folder:
        raise InputError("--baseline", f"has no plugin to leave out: {project.why_no_plugin()}")
    return folder


def apply(agents: Sequence[AgentSpec], folder: Path | None, args: Namespace, project: Project) -> list[AgentSpec]:
    """The agents of the run, each baseline before its agent. Says what is loaded, and what is not."""
    asked = args.plugin is not None or args.baseline
    if folder is None:
        if any(agent.config["agent"] == "claude" and not _has_own(agent) for agent in agents):
            terminal.say(f"No plugin is loaded: {project.why_no_plugin()}")
        return list(agents)
    reasons = {agent.label: _why_not(agent, args) for agent in agents}
    if asked and all(reasons.values()):
        label, reason = next(iter(reasons.items()))
        raise InputError("--baseline" if args.baseline else "--plugin", f"no agent gets the plugin: {label} {reason}")
    alone = list(reasons.values()).count("") == 1 and BASELINE not in reasons
    terminal.say(f"Plugin: {terminal.one_line(str(folder))}")
    result = []
    for agent in agents:
        if reasons[agent.label]:
            terminal.say(f"  not loaded for {agent.label}, which {reasons[agent.label]}")
            result.append(agent)
            continue
        if agent.config["agent"] == "claude":
            terminal.say(f"  loaded for {agent.label}")
        else:
            terminal.say(f"  mounted for {agent.label}, which must load it from ${VARIABLE} itself")
        if args.baseline:
            result.append(replace(agent, label=BASELINE if alone else f"{agent.label}-{BASELINE}"))
            terminal.say(f"  not loaded for {result[-1].label}")
        result.append(with_plugin(agent, folder))
    return result


def _why_not(agent: AgentSpec, args: Namespace) -> str:
    """Empty for an agent that gets the plugin."""
    kind = agent.config["agent"]
    if is_baseline(agent.label):
        return "is a baseline"
    if _has_own(agent) and args.plugin is None:
        return "names its own with --plugin-dir"
    if kind == "command":
        return "" if args.plugin is not None or args.baseline else "is not Claude Code; --plugin DIR mounts it"
    return "" if kind == "claude" else "is not Claude Code"


def _has_own(agent: AgentSpec) -> bool:
    return any(word.partition("=")[0] == "--plugin-dir" for word in agent.config.get("args", ()))
