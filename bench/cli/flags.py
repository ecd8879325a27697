"""The flags that several commands share. `core.options` declares them; here they are grouped, and read."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.cli import terminal
from bench.core.errors import InputError
from bench.core.judge import Judge
from bench.core.option import Options
from bench.core.options import AgentOptions, ImageOptions, JudgeOptions, ModelOptions, RunOptions, SourceOptions
from bench.core.places import bundle_path
from bench.results import manifests


def add(group: _ActionsContainer, options: type[Options], names: str = "") -> None:
    """The flags of these fields, or of all. One that is not given is None."""
    declared = options.declared()
    for option in (declared[name] for name in names.split() or declared):
        how: dict[str, Any] = {"metavar": option.metavar, "type": option.kind if option.kind in (int, float) else str}
        if option.kind is bool:
            how = {"action": "store_true", "default": None}
        elif option.default == ():
            how["action"] = "append"
        about = option.help + ("; repeats" if option.default == () else "")
        group.add_argument(f"--{option.flag}", help=about, **how)


def add_sources(parser: ArgumentParser) -> None:
    kinds = "a bundled suite's name, a task's folder, a folder of tasks, or a benchmark's file such as HumanEval.jsonl"
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=f"{kinds} (default: starter)")
    parser.add_argument("--config", metavar="FILE", help="read SOURCE and flags from a SecureBench YAML file")
    add_selection(parser)


def add_selection(parser: ArgumentParser) -> None:
    names = "task exclude limit timeout image image_map services clones allow_paths unprotect"
    add(parser.add_argument_group("tasks"), SourceOptions, names)


def add_model(parser: ArgumentParser) -> None:
    add(parser.add_argument_group("the model"), ModelOptions)


def add_permissions(parser: ArgumentParser) -> None:
    add(parser.add_argument_group("files and variables for the agent"), AgentOptions, "mounts env")
    network = parser.add_argument_group("the network (a sandbox has none without these)")
    add(network, AgentOptions, "hosts private_hosts offline ca_file")


def add_judge(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the judge, which grades behavioural suites and answers checks that need a model")
    add(group, JudgeOptions, "model agent command base_url key_env header price mounts env timeout")


def add_run(parser: ArgumentParser, names: str = "out repeat jobs") -> _ActionsContainer:
    """Returns the group, for a command to add its own flags to."""
    group = parser.add_argument_group("the run")
    add(group, RunOptions, f"{names} no_calibration")
    add_sandbox(parser)
    return group


def add_sandbox(parser: ArgumentParser) -> None:
    add(parser.add_argument_group("the sandbox"), RunOptions, "isolation toolchains block scratch")
    add(parser.add_argument_group("images"), ImageOptions, "bundle scratch_gb")


def positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def user_path(text: str | Path) -> Path:
    """With ~ expanded. Path.expanduser would raise for a user who does not exist."""
    return Path(os.path.expanduser(text))


def judge(args: Namespace) -> Judge | None:
    if not any(name.startswith("judge-") for name in args.flags):
        return None
    from bench.agents import judges

    defaults = {"judge-mount": args.flags.get("mount")} if args.judge_command else {}
    if args.flags.get("judge-model") == args.flags.get("model"):
        defaults["judge-price"] = args.flags.get("price")
    return judges.judge(JudgeOptions.of(defaults | args.flags))


def run_options(args: Namespace, sources: Iterable[str] | None = None) -> RunOptions:
    """With all that run.json needs to resume the run, and to load its tasks again from any folder."""
    try:
        directory = os.getcwd()
    except OSError:
        raise InputError(".", "the current folder no longer exists; change to another") from None
    invocation = args.invocation.redacted()
    given = invocation.flags
    names = getattr(args, "sources", ()) if sources is None else sources
    bundle = bundle_path(given.get("bundle"))
    source = {
        "paths": [os.path.abspath(name) if os.path.exists(name) else name for name in names],
        **{name: given.get(name) for name in ("image", "timeout")},
        **{name: given.get(name.replace("_", "-"), []) for name in ("map_image", "services", "env", "unprotect")},
        "clones": str(user_path(given["clones"]).absolute()) if "clones" in given else None,
        "allow_path": [str(user_path(path).absolute()) for path in given.get("allow-path", ())],
        "bundle": bundle and str(bundle),
    }
    about = {**manifests.started_by(invocation), "directory": directory, "source": source}
    return replace(RunOptions.of(args.flags), about=about, notice=terminal.notice)
