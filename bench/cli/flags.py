"""The flags that several commands share. `core.options` declares them; here they are grouped, and read."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import formats
from bench.cli import terminal
from bench.core.boundary import Boundary, holds_home
from bench.core.errors import InputError
from bench.core.judge import Judge
from bench.core.option import Options
from bench.core.options import AgentOptions, ImageOptions, JudgeOptions, ModelOptions, RunOptions, SourceOptions
from bench.core.places import bundle_path
from bench.core.task import Task
from bench.results import Run, manifests
from bench.results.folder import MANIFEST
from bench.results.key import RunKey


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


def earlier_tasks(run: Run, names: Iterable[str], args: Namespace) -> list[Task]:
    """A run's tasks as they are today. `args.sources` says where, if they have moved.

    Fills in the run's bundle, and the paths that it unprotected.
    """
    source: Mapping[str, Any] = run.manifest.get("source", {})
    moved = getattr(args, "sources", ())
    if not moved and "paths" not in source:
        raise InputError(run.folder, "does not say where its tasks came from; name them: `bench regrade RUN SOURCE`")
    if not bundle_path(args.bundle) and os.path.isfile(source.get("bundle") or ""):
        args.flags["bundle"] = source["bundle"]
    if unprotected := [*source.get("unprotect", ()), *args.flags.get("unprotect", ())]:
        args.flags["unprotect"] = list(dict.fromkeys(unprotected))
    stored = {
        name.replace("_", "-"): source.get(name) for name in ("image", "timeout", "clones", "map_image", "services")
    }
    # Someone else's run.json does not get to choose among this machine's variables and files.
    key = RunKey.find()
    trusted = source if key and key.made(MANIFEST, run.read(MANIFEST)) else {}
    stored["env"] = [*(name for name in trusted.get("env", ()) if name in os.environ), *args.flags.get("env", ())]
    stored["allow-path"] = [*trusted.get("allow_path", ()), *args.flags.get("allow-path", ())]
    options = SourceOptions.of(stored | {name: args.flags.get(name) for name in ("bundle", "unprotect")})
    found = {task.id: task for task in formats.load(moved or source["paths"], options)}
    wanted = dict.fromkeys(names)
    for name in wanted:
        if name not in found:
            raise InputError(run.folder, f"its task {name!r} is not in the source any more; restore it there")
        if refusal := found[name].refusal:
            raise InputError(name, f"cannot run now: {refusal}")
        if not (trusted or moved):
            _refuse_wide_source(run, found[name], options)
    return [found[name] for name in wanted]


def _refuse_wide_source(run: Run, task: Task, options: SourceOptions) -> None:
    """A source is its tasks' project. Someone else's run.json could name a folder that has far more than tasks."""
    boundary = Boundary(tuple(path.resolve() for path in options.allow_paths), [], [task.origins[0].resolve()])
    for source in (user_path(name).resolve() for name in run.manifest["source"]["paths"]):
        if holds_home(source) or run.folder.resolve().is_relative_to(source):
            for path in sorted(task.reached):
                if path.is_relative_to(source):
                    boundary.admit(path)
