"""SecureBench's tester file, which says how to run a pack, and its review file, which says how to attack one."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from bench.core.errors import InputError
from bench.formats.fields import Fields
from bench.formats.securebench.yaml import read_yaml

SCHEMA = "0.2"
PRESETS = {"codex": "codex", "claude_code": "claude"}

_RELAYED = ("OPENAI_API_KEY", "CODEX_API_KEY", "ANTHROPIC_API_KEY")  # the relay adds these, outside the sandbox
_DOMAIN = re.compile(r"([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z]([a-z0-9-]*[a-z0-9])?")


@dataclass(frozen=True)
class PackConfig:
    manifest: Path
    tasks: Path
    kind: Literal["pack", "tester", "review"] = "pack"
    out: Path | None = None
    jobs: int | None = None
    limit: int | None = None
    seconds: float | None = None  # for a task that sets no time of its own
    task_file: str = "task.json"
    command: str | None = None  # the agent, or the scanner
    preset: str | None = None
    model: str | None = None
    version: str | None = None  # of the preset's program
    hosted_tools: bool = False
    env: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    profile: str | None = None
    max_steps: int | None = None
    online_checkers: bool | None = None  # None: the file does not say whether checkers have a network


def read_config(path: Path) -> PackConfig:
    """Unknown keys are errors, and relative paths start at the file."""
    file = Fields(read_yaml(path), path)
    review = "adversary" in file.data
    own = ("adversary", "provider") if review else ("schema_version", "harness", "verification", "docker")
    file.only("run", "benchmark", *own)
    run = file.table("run").only("id", "output_dir", *([] if review else ["max_workers"]))
    benchmark = file.table("benchmark").only("manifest", "tasks", *(["limit"] if review else []))
    manifest, tasks = (_near(path, benchmark.text(key)) for key in ("manifest", "tasks"))
    for key, named in (("manifest", manifest), ("tasks", tasks)):
        if not os.path.isfile(named):
            raise benchmark.error(key, f"{named} is not a file; give a path relative to {path.name}")
    config = PackConfig(
        manifest,
        tasks,
        out=_near(path, run.text("output_dir")) if "output_dir" in run else None,
        jobs=run.count("max_workers") if "max_workers" in run else None,
        limit=benchmark.count("limit") if "limit" in benchmark else None,
    )
    return _review(file, config) if review else _tester(file, config)


def as_flags(file: str, command: str, notice: Callable[[str], None]) -> dict[str, Any]:
    """`--config FILE`: the flags of this command that say what the file says."""
    config = read_config(Path(file))
    if command == "run" and config.kind == "review":
        raise InputError(file, "is a review file; give it to `python -m bench audit --config`")
    flags: dict[str, Any] = {"limit": config.limit}
    if command == "run":
        flags |= {"command": config.command, "agent": config.preset, "jobs": config.jobs}
        if config.version not in (None, "latest"):
            notice(f"{file} asks for version {config.version}. The installed {config.preset} runs, whichever it is.")
    elif command == "audit" and config.kind == "review":
        flags |= {"scanner": config.command, "profile": config.profile, "max-steps": config.max_steps}
    if (command, config.kind) in (("run", "tester"), ("audit", "review")):
        flags |= {"out": config.out, "model": config.model, "allow-hosted-tools": config.hosted_tools}
    if command == "run":
        flags["env"] = [name for name in config.env if not (config.preset and name in _RELAYED)]
        flags["allow-host"] = [host for domain in config.domains for host in (domain, f"*.{domain}")]
    repeating = ("command", "agent", "profile")
    return {name: [value] if name in repeating else value for name, value in flags.items() if value}


def relative(table: Fields, key: str, default: str | None = None) -> str:
    """A path that stays inside the folder that it starts at."""
    text = table.text(key) if default is None else table.text(key, default)
    if re.search("[\\\\\0\ud800-\udfff]", text) or {"", ".", ".."} & set(text.removesuffix("/").split("/")):
        raise table.error(key, f"{text!r} must be a relative path, without . or .. or a backslash")
    return text.removesuffix("/")


def _near(file: Path, text: str) -> Path:
    return file.absolute().parent / os.path.expanduser(text.replace("\0", " "))


def _tester(file: Fields, config: PackConfig) -> PackConfig:
    if file.data.get("schema_version") != SCHEMA:
        raise file.error("schema_version", f'must be "{SCHEMA}", in quotes')
    # Our sandboxes never grant the commands that these would allow, and Docker's cache has no meaning here.
    verification = file.table("verification").only("allow_network", "disallow_dangerous_commands", "deny_commands")
    file.table("docker").only("max_cached_images")
    harness = file.table("harness").only("type", "env", "config")
    preset = PRESETS.get(harness.choice("type", ("command", *PRESETS)))
    own = ("model", "version", "allow_external_tools") if preset else ("command",)
    settings = harness.table("config").only("task_file", "timeout_seconds", "allowed_domains", *own)
    domains = tuple(each.lower().removesuffix(".") for each in settings.texts("allowed_domains"))
    for domain in domains:
        if not _DOMAIN.fullmatch(domain) or domain.endswith(".localhost"):
            raise settings.error("allowed_domains", f"{domain!r} is not a domain; write it like example.org")
    return replace(
        config,
        kind="tester",
        seconds=settings.number("timeout_seconds", 900),
        task_file=relative(settings, "task_file", config.task_file),
        command=None if preset else _command(settings),
        preset=preset,
        model=settings.text("model", None),
        version=settings.text("version", None),
        hosted_tools=settings.flag("allow_external_tools"),
        env=harness.texts("env"),
        domains=domains,
        online_checkers=verification.flag("allow_network"),
    )


def _review(file: Fields, config: PackConfig) -> PackConfig:
    adversary = file.table("adversary").only("mode", "profile", "command", "timeout_seconds", "max_steps")
    provider = file.table("provider").only("enabled", "model", "allow_external_tools")
    live = adversary.choice("mode", ("live_openai", "external")) == "live_openai"
    if live and "command" in adversary:
        raise adversary.error("command", "does not go with live_openai; remove it, or set mode to external")
    enabled = provider.flag("enabled", live)
    if live and not enabled:
        raise provider.error("enabled", "must be true for live_openai, which needs a model")
    return replace(
        config,
        kind="review",
        seconds=adversary.number("timeout_seconds", 120),
        command=None if live else _command(adversary),
        model=provider.text("model", "gpt-5.4-mini") if enabled else None,
        hosted_tools=enabled and provider.flag("allow_external_tools"),
        profile=adversary.text("profile", "auto"),
        max_steps=adversary.count("max_steps", 4),
    )


def _command(table: Fields) -> str:
    listed = isinstance(table.data.get("command"), list)
    command = shlex.join(table.texts("command")) if listed else table.text("command")
    if not command.strip():
        raise table.error("command", "is empty; give a shell command, or a list of arguments")
    return command
