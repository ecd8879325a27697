"""The tasks that a command works on: those that its sources and flags choose, or those of an earlier run."""

import os
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import Any

from bench import formats
from bench.cli import terminal
from bench.cli.flags import user_path
from bench.core.boundary import Boundary, holds_home
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.places import bundle_path
from bench.core.task import Task
from bench.formats.left_out import described
from bench.results import Run, integrity


def select(args: Namespace) -> formats.Selection:
    selection = formats.select(args.sources, SourceOptions.of(args.flags))
    if selection.left_out:
        terminal.notice(f"Not the whole source: {described(selection.left_out)}.")
    return selection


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
    trusted = source if integrity.is_own(run) else {}
    stored["env"] = [*(name for name in trusted.get("env", ()) if name in os.environ), *args.flags.get("env", ())]
    stored["allow-path"] = [*trusted.get("allow_path", ()), *args.flags.get("allow-path", ())]
    options = SourceOptions.of(stored | {name: args.flags.get(name) for name in ("bundle", "unprotect")})
    wanted = dict.fromkeys(names)
    found = {task.id: task for task in formats.select(moved or source["paths"], options, only=wanted).tasks}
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
