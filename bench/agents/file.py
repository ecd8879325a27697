"""`--agents FILE`: several agents in TOML, each with its own model, endpoint, key, arguments and home."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.core.errors import InputError, suggest
from bench.core.option import Option
from bench.core.options import AgentOptions, ModelOptions, read_variable
from bench.core.text import read_toml
from bench.permissions import Permissions, read_mount

MODEL_KEYS = ModelOptions.declared()
KEYS = MODEL_KEYS | {name: AgentOptions.declared()[name] for name in ("mounts", "env")}
KEYS |= {name: Option(name, str, "", "") for name in ("preset", "command", "program", "home")}
KEYS["args"] = Option("args", str, "", "", ())


def read_agents(path: Path, flags: ModelOptions) -> list[dict[str, Any]]:
    """For each agent, the arguments of `make_agent` and its own `permissions`. What it omits comes from the flags."""
    whole = read_toml(path)
    agents = whole.pop("agents", None)
    if whole or not isinstance(agents, dict) or not agents:
        raise InputError(f"{path}: {next(iter(whole), 'agents')}", "expected only tables named [agents.LABEL]")
    return [_entry(label, table, path, flags) for label, table in agents.items()]


def _entry(label: str, table: Any, path: Path, flags: ModelOptions) -> dict[str, Any]:
    place = f"{path}: agents.{label}"
    if not isinstance(table, dict) or not label.strip() or not label.isprintable():
        raise InputError(place, "must be a table with a printable label, such as [agents.baseline]")
    env = table.get("env")
    if isinstance(env, dict) and not any(isinstance(each, dict | list) for each in env.values()):
        table["env"] = [f"{name}={str(each).lower() if isinstance(each, bool) else each}" for name, each in env.items()]
    for key, value in table.items():
        _check(f"{place}.{key}", key, value)
    if ("preset" in table) == ("command" in table) and ("preset" in table or "model" not in table):
        raise InputError(place, "needs either preset or command, and not both")

    def near(text: str) -> str:
        return str(path.parent.absolute() / os.path.expanduser(text))

    inherited = flags
    # The flags' key and headers are for the flags' server, and their price for their model.
    if table.get("base_url", flags.base_url) != flags.base_url:
        inherited = replace(inherited, key_env=None, api=None, header=())
    if table.get("model", flags.model) != flags.model or "prices" in table:
        inherited = replace(inherited, price=None)
    settings = {key: value for key, value in table.items() if key in MODEL_KEYS}
    if "prices" in settings:
        settings["prices"] = near(settings["prices"])
    preset, program = table.get("preset", "" if "command" in table else "model"), table.get("program")
    mounts = tuple(read_mount(text, f"{place}.mounts", path.parent) for text in table.get("mounts", ()))
    env = dict(read_variable(text, f"{place}.env") for text in table.get("env", ()))
    return {
        "preset": "replay:" + near(preset.partition(":")[2]) if preset.startswith("replay:") else preset,
        "command": table.get("command"),
        "label": label,
        "model": replace(inherited, **settings),
        "args": table.get("args", ()),
        "program": near(program) if program and "/" in program else program,
        "home": Path(near(table["home"])) if "home" in table else None,
        "permissions": Permissions(mounts, env),
        "where": f"{place}.",
    }


def _check(where: str, key: str, value: Any) -> None:
    if key in ("key", "api_key"):
        raise InputError(where, "a key does not belong in a file; put it in a variable, and name that in key_env")
    if key not in KEYS:
        dotted = 'put a label that has a dot in quotes: [agents."gpt-5.5"]'
        raise InputError(where, f"is unknown; {dotted if isinstance(value, dict) else suggest(key, KEYS)}")
    KEYS[key].check(value, where)
