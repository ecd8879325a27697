"""The flags that say which tasks."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path

from bench.cli.flags import user_path
from bench.core.errors import InputError
from bench.core.task import Variables
from bench.formats import SourceOptions


def add(parser: ArgumentParser) -> None:
    """Adds the positional `sources` too."""
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a bundled suite's name, a task, a folder of tasks, or a file of a known format (default: starter)",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="a SecureBench tester or review file, in place of SOURCE and the flags that it stands for",
    )
    add_options(parser)


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("tasks")
    group.add_argument("--task", action="append", default=[], metavar="GLOB", help="only the ids that match; repeats")
    group.add_argument("--exclude", action="append", default=[], metavar="GLOB", help="leave out the ids that match")
    group.add_argument("--limit", type=int, metavar="N", help="only the first N tasks")
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="the agent's time, in place of each task's")
    group.add_argument("--image", metavar="NAME", help="a stored image, or `host`, in place of each task's")
    group.add_argument(
        "--map-image", action="append", default=[], metavar="GLOB=NAME", help="a stored image for the names that match"
    )
    group.add_argument(
        "--services",
        action="append",
        default=[],
        metavar="GLOB",
        help="for these tasks, keep the agent's servers alive while grading",
    )
    group.add_argument("--clones", metavar="DIR", help="a folder of git clones, for tasks that name a repository")
    add_allow_path(group)


def add_allow_path(parser: _ActionsContainer) -> None:
    parser.add_argument("--allow-path", action="append", metavar="PATH", help="let tasks read this, outside their own")


def allowed(args: Namespace) -> tuple[Path, ...]:
    return tuple(user_path(path).absolute() for path in getattr(args, "allow_path", None) or ())


def read(args: Namespace) -> SourceOptions:
    if args.limit is not None and args.limit < 1:
        raise InputError("--limit", f"must be 1 or more, not {args.limit}")
    if args.timeout is not None and not 0 < args.timeout < 1e9:
        raise InputError("--timeout", f"must be a number of seconds above 0, not {args.timeout:g}")
    clones = Path(os.path.expanduser(args.clones)) if args.clones else None
    if clones and not os.path.isdir(clones):
        raise InputError("--clones", f"{clones} is not a folder; give the one that holds the clones")
    for pair in args.map_image:
        if not all(pair.partition("=")):
            raise InputError("--map-image", f"{pair!r} must be two names, as in ubuntu:24.04=my-base")
    return SourceOptions(
        task=tuple(args.task),
        exclude=tuple(args.exclude),
        limit=args.limit,
        image=args.image,
        timeout=args.timeout,
        image_map=tuple(pair.partition("=")[::2] for pair in args.map_image),
        bundle=user_path(bundle) if (bundle := getattr(args, "bundle", None)) else None,
        services=tuple(args.services),
        env=variables(args),
        allow_paths=allowed(args),
        clones=clones.resolve() if clones else None,
    )


def variables(args: Namespace) -> Variables:
    return tuple(map(_variable, getattr(args, "env", None) or ()))


def _variable(spec: str) -> tuple[str, str]:
    from bench.agents.grants import read_variable  # which brings in the sandbox, and `list` works off Linux

    return read_variable(spec, "--env")
