"""From the operator's options to the agents of a run."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.agents import file
from bench.agents.program import Program, program_agent
from bench.agents.solution import noop, reference
from bench.agents.spec import AgentSpec
from bench.core.errors import InputError, named, suggest
from bench.core.options import AGENTS, ModelOptions
from bench.core.options import AgentOptions as AgentOptions
from bench.permissions import Permissions

if TYPE_CHECKING:
    from bench.agents.model_config import ModelConfig

PROGRAMS = AGENTS[-4:]  # the keys of presets.PRESETS, which is loaded only when one is asked for
NO_MODEL = ModelOptions()


def load_agents(options: AgentOptions) -> list[AgentSpec]:
    """Raises InputError for whatever can be found wrong without the tasks."""
    shared, model = Permissions.of(options), options.model
    entries: list[dict[str, Any]] = [{"preset": name, "model": model} for name in options.agents]
    entries += [{"command": line, "model": model} for line in options.commands]
    entries += [entry for path in options.files for entry in file.read_agents(path, model)]
    entries = entries or [{"preset": "reference" if options.defaulted else "model", "model": model}]
    _check_model_is_used(entries, model)
    own = [entry.pop("permissions", Permissions()) for entry in entries]
    made = [make_agent(**entry, ca_file=options.ca_file) for entry in entries]
    keys = {secret for agent in made for secret in agent.secrets if len(secret) >= 8}
    by_label: dict[str, AgentSpec] = {}
    for entry, agent, more in zip(entries, made, own, strict=True):
        permissions = replace(shared, mounts=shared.mounts + more.mounts, env={**shared.env, **more.env})
        for name, value in permissions.env.items():
            if value.strip() in keys:
                problem = f"{name} would put a provider's key in the sandbox; leave it out, and the relay adds the key"
                raise InputError(f"{entry['where']}env" if name in more.env else "--env", problem)
        # Records are told apart by label, so a second `command` becomes `command-2`.
        label, number = agent.label, 1
        while label in by_label:
            number += 1
            label = f"{agent.label}-{number}"
        permitted = agent if entry.get("preset") == "noop" else agent.permitted(permissions)
        by_label[label] = replace(permitted, label=label)
    return list(by_label.values())


def make_agent(
    preset: str = "",
    command: str | None = None,
    *,
    label: str = "",
    model: ModelOptions = NO_MODEL,
    args: Sequence[str] = (),
    program: str | None = None,
    home: Path | None = None,
    bare: bool = False,
    ca_file: Path | None = None,
    where: str = "--",
) -> AgentSpec:
    """One of AGENTS, or a command. `bare`: with no tools or plugins, as a judge. `where` starts a setting's name."""
    own = where + ("agent" if where.startswith("--") else "preset")
    settings = {"args": args, "home": home, "program": program}
    if command is not None:
        agent, unused = _command(command, args, home, where), ["program"]
        if model.model:
            agent = _model(model, preset, ca_file, where).relayed(agent)
    elif preset in PROGRAMS:
        from bench.agents import presets

        agent, unused = presets.preset_agent(preset, program, args, home, bare, own, where), []
        api = presets.PRESETS[preset].api
        usual = os.environ.get("ANTHROPIC_MODEL" if api == "messages" else "OPENAI_MODEL")
        model = replace(model, api=api, model=model.model or usual)
        agent = _model(model, preset, ca_file, where).relayed(agent, tools=not bare)
    elif preset == "model":
        agent, unused = _model(model, preset, ca_file, where).agent(), list(settings)
    else:
        agent, unused = _solution(preset, own), list(settings)
    for name in unused:
        if settings[name]:
            raise InputError(where + name, f"has no meaning for {agent.label}; leave it out")
    return replace(agent, label=label or agent.label)


def command(line: str, label: str = "command") -> AgentSpec:
    return make_agent(command=line, label=label)


def _check_model_is_used(entries: Sequence[dict[str, Any]], model: ModelOptions) -> None:
    """Otherwise a forgotten flag would pass off some other agent's score as the model's."""
    presets = [entry.get("preset", "").partition(":")[0] for entry in entries]
    if model.model is not None and set(presets) <= {"reference", "noop", "replay"}:
        raise InputError("--model", "none of these agents uses a model; add --agent model, or leave it out")
    named_somewhere = any(entry["model"].model for entry in entries)
    for_agents = replace(model, prices=None, retries=None)  # those two serve a judge too
    if for_agents != NO_MODEL and not named_somewhere and set(presets).isdisjoint(("model", *PROGRAMS)):
        raise InputError("--model", "is missing, though other flags are about a model; give its name")


def _command(line: str, args: Sequence[str], home: Path | None, where: str) -> AgentSpec:
    if not line.strip() or "\0" in line:
        raise InputError(where + "command", "is empty or holds a NUL; give a shell command")
    if args:
        line = f"{line.rstrip()} {shlex.join(args)}"
    # Only of a simple command can it be said that without its first word nothing will run.
    simple = re.fullmatch(r"""\s*((?:/[\w./+-]*)?\w[\w.+-]*)(\s+([^;|&()\n'"]|'[^']*'|"[^"]*")*)?""", line)
    program = Program(("sh", "-c", line), starts=simple[1] if simple else None)
    return program_agent(program, {"agent": "command", "command": line}, home, where)


def _solution(name: str, where: str) -> AgentSpec:
    if name in ("reference", "noop"):
        return reference() if name == "reference" else noop()
    kind, _, path = name.partition(":")
    if kind != "replay":
        problem = f"no agent is called {name!r} (a program of your own is a command)"
        raise InputError(where, f"{problem}; {suggest(name, AGENTS)}")
    if not path:
        raise InputError(where, "replay needs a file of samples or predictions: replay:FILE")
    from bench.agents.replay import replay

    return replay(Path(os.path.expanduser(path)))


def _model(options: ModelOptions, preset: str, ca_file: Path | None, where: str) -> ModelConfig:
    from bench.agents.model_config import ModelConfig

    if options.model is None:
        raise InputError(named(where, "model"), f"is missing; {preset} needs the name of a model")
    return ModelConfig(options, ca_file, where)
