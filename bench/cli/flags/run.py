"""The flags of every command that runs trials."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from bench.cli import terminal
from bench.cli.flags import images, sources, user_path
from bench.core.errors import InputError
from bench.core.task import LEVELS
from bench.images.options import bundle_path
from bench.run.options import ENV_FLAGS, RunOptions


def add(parser: argparse.ArgumentParser, *, repeat: bool = True) -> argparse._ArgumentGroup:
    """Returns the group, for a command to add its own flags to."""
    group = parser.add_argument_group("the run")
    group.add_argument("--out", type=Path, metavar="DIR", help="the run's folder (default: a new one under runs/)")
    if repeat:
        group.add_argument("--repeat", type=positive, default=1, metavar="N", help="attempts at each task (default: 1)")
    group.add_argument(
        "--jobs", type=positive, metavar="N", help="trials side by side (default: what the cores and memory allow)"
    )
    add_host(parser)
    return group


def add_host(parser: argparse.ArgumentParser) -> None:
    """The part for commands that open sandboxes, and record nothing."""
    group = parser.add_argument_group("the sandbox")
    group.add_argument("--isolation", choices=LEVELS, help="default: namespaces; the others are weaker")
    group.add_argument(
        "--block", type=Path, action="append", default=[], metavar="PATH", help="hide this from every sandbox; repeats"
    )
    group.add_argument("--scratch", type=Path, metavar="DIR", help="where working files go (default: $TMPDIR)")
    images.add(parser)


def read(args: argparse.Namespace) -> RunOptions:
    out = getattr(args, "out", None)
    return RunOptions(
        out=out and user_path(out),
        repeat=getattr(args, "repeat", 1),
        jobs=getattr(args, "jobs", None),
        isolation=args.isolation,
        block=tuple(user_path(path) for path in args.block),
        scratch=args.scratch and user_path(args.scratch),
        images=images.read(args),
        about={"arguments": arguments(args), "directory": _directory(), "source": _source(args)},
        notice=terminal.notice,
    )


def arguments(args: argparse.Namespace) -> list[str]:
    """The command line, with each --env reduced to its name."""
    words = list(getattr(args, "argv", ()))
    for place, word in enumerate(words):
        if word.partition("=")[0] in ENV_FLAGS:
            words[place] = "=".join(word.split("=")[:2])
        elif place and words[place - 1] in ENV_FLAGS:
            words[place] = word.partition("=")[0]
    return words


def positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _source(args: argparse.Namespace) -> dict[str, object]:
    """Enough to load the same tasks again, from any folder."""
    given = vars(args)
    paths = (os.path.abspath(name) if os.path.exists(name) else name for name in given.get("sources", ()))
    clones = given.get("clones") and os.path.abspath(os.path.expanduser(given["clones"]))
    bundle = bundle_path(given.get("bundle"))
    return {
        "paths": list(paths),
        **{name: given.get(name) for name in ("image", "timeout", "map_image", "services")},
        "clones": clones,
        "allow_path": [str(path) for path in sources.allowed(args)],
        "bundle": bundle and str(bundle),
        "env": [spec.partition("=")[0] for spec in given.get("env") or ()],
    }


def _directory() -> str:
    try:
        return str(Path.cwd())
    except OSError:
        raise InputError(".", "the current folder no longer exists; change to another") from None
