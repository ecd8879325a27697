"""The tasks of an earlier run, loaded again from where its run.json says they were."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from bench import formats
from bench.cli.flags import sources
from bench.core.errors import InputError
from bench.core.task import Task
from bench.images.options import bundle_path
from bench.results import Run
from bench.results.folder import MANIFEST
from bench.results.key import RunKey


def tasks(run: Run, names: Iterable[str], args: Namespace) -> list[Task]:
    """As they are today. `args.sources` says where they are, if they have moved; `args.bundle` is filled in."""
    source, moved = run.manifest.get("source", {}), getattr(args, "sources", ())
    if not moved and "paths" not in source:
        raise InputError(run.folder, "does not say where its tasks came from; name them: `bench regrade RUN SOURCE`")
    if not bundle_path(args.bundle) and os.path.isfile(source.get("bundle") or ""):
        args.bundle = Path(source["bundle"])
    # Someone else's run.json does not get to choose among this machine's variables and files.
    key = RunKey.find()
    trusted = source if key and key.made(MANIFEST, run.read(MANIFEST)) else {}
    granted = trusted.get("env", ())
    options = formats.SourceOptions(
        image=source.get("image"),
        timeout=source.get("timeout"),
        clones=Path(source["clones"]) if source.get("clones") else None,
        image_map=tuple(pair.partition("=")[::2] for pair in source.get("map_image") or ()),
        bundle=args.bundle,
        allow_paths=(*map(Path, trusted.get("allow_path", ())), *sources.allowed(args)),
        services=tuple(source.get("services") or ()),
        env=(*((name, os.environ[name]) for name in granted if name in os.environ), *sources.variables(args)),
    )
    found = {task.id: task for task in formats.load(moved or source["paths"], options)}
    wanted = dict.fromkeys(names)
    for name in wanted:
        if name not in found:
            raise InputError(run.folder, f"its task {name!r} is not in the source any more; restore it there")
        if refusal := found[name].refusal:
            raise InputError(name, f"cannot run now: {refusal}")
    return [found[name] for name in wanted]
