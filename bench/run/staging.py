"""Readying the host for a set of tasks, and refusing before the first trial whatever it could not run."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.core import places
from bench.core.errors import HostError, InputError
from bench.core.task import HOST, LEVELS, Environment, Task
from bench.core.tree import Commit, Folder
from bench.images.options import bundle_path
from bench.results.folder import JOURNAL
from bench.run.options import RUNS, RunOptions
from bench.sandbox import Host
from bench.workspace import commits
from bench.workspace.stage import Root, Stage

SPARES = 4  # a trial has up to three kinds of sandbox


@contextmanager
def staged(tasks: Sequence[Task], options: RunOptions, trusted: bool = False) -> Iterator[Stage]:
    """A stage on which all of these tasks can run. `trusted`: no agent will run but `reference` and `noop`."""
    refuse(tasks, options)
    with _host(tasks, options, trusted) as host:
        for note in host.notes:
            options.notice(note)
        stage = Stage(host, _roots(tasks, host, options))
        for task in tasks:
            for environment in task.environments:
                _check(task, environment, stage)
        yield stage


def refuse(tasks: Sequence[Task], options: RunOptions) -> None:
    """The checks that need no sandbox."""
    if refused := [task for task in tasks if task.refusal]:
        more = f" (and {len(refused) - 1} more: see `bench list`)" if len(refused) > 1 else ""
        raise InputError(refused[0].id, f"cannot run: {refused[0].refusal}{more}; leave it out with --exclude")
    for path in options.block:
        if not os.path.lexists(path):
            raise InputError(f"--block {path}", "no such file or folder; check the spelling")
    closed = [*_closed(options), places.home().resolve()]
    for task in tasks:
        _refuse_reach(task, closed)
    clones = {tree.repo: task for task in tasks for tree in task.trees() if isinstance(tree, Commit)}
    for repo, task in clones.items():
        for folder in task.reached.intersection(commits.locate(repo)[1:]):
            options.notice(f"Reading the clone {folder.parent if folder.name == '.git' else folder}, for {task.id}")


def blocked(tasks: Sequence[Task], options: RunOptions) -> list[Path]:
    """What no sandbox may see: all that the sources hold, this run, the runs beside it, and what the operator named."""
    origins = {origin for task in tasks for origin in task.origins}.union(*{task.beside for task in tasks})
    return sorted({*_closed(options), *(path.resolve() for path in origins if os.path.exists(path))})


def _closed(options: RunOptions) -> list[Path]:
    """The blocked paths that belong to no task."""
    paths = [*options.block, RUNS]
    if bundle := bundle_path(options.images.bundle):
        paths.append(bundle)  # it may hold layers that are for the verifier alone
    if options.out:
        paths.append(options.out)
        with suppress(OSError), os.scandir(options.out.absolute().parent) as neighbours:
            paths += [Path(each.path) for each in neighbours if os.path.exists(os.path.join(each.path, JOURNAL))]
    return [path.resolve() for path in paths if os.path.exists(path)]


def _refuse_reach(task: Task, closed: Sequence[Path]) -> None:
    """A task may not name a blocked path, unless the operator's own source lies in that too."""
    folders = {tree.path.resolve() for tree in task.trees() if isinstance(tree, Folder)} if task.reached else set()
    for path, place in itertools.product(task.reached, closed):
        overlaps = path.is_relative_to(place) or (path in folders and place.is_relative_to(path))
        if overlaps and not any(each.is_relative_to(place) for each in task.origins if each not in task.reached):
            raise InputError(task.id, f"reads {path}, and {place} is blocked; no task may name a blocked path")


def _host(tasks: Sequence[Task], options: RunOptions, trusted: bool) -> Host:
    hidden = blocked(tasks, options)
    try:
        return Host(options.isolation or LEVELS[0], hidden, options.scratch, options.without, SPARES)
    except HostError as error:
        if options.isolation or not trusted or not all(map(_is_bundled, tasks)):
            raise
        for level in LEVELS[1:]:
            with suppress(HostError):
                host = Host(level, hidden, options.scratch, options.without)
                options.notice(
                    f"Falling back to {level} isolation, since only bench's own code will run. "
                    f"Any other task or agent needs namespaces, or --isolation. The cause: {error}"
                )
                return host
        raise


def _is_bundled(task: Task) -> bool:
    ours = (places.bundled("scenarios").resolve(), places.bundled("suites").resolve())
    return bool(task.origins) and all(any(map(origin.resolve().is_relative_to, ours)) for origin in task.origins)


def _check(task: Task, environment: Environment, stage: Stage) -> None:
    if not stage.host.has_mounts and (environment.fixed_paths or environment.image != HOST or environment.setup):
        need = "fixed paths" if environment.fixed_paths else "an image"
        raise InputError(
            task.id,
            f"needs {need}, which {stage.host.isolation} isolation cannot give; "
            "use --isolation namespaces, or leave the task out",
        )
    if task.services is not None and not stage.host.has_loopback:
        raise InputError(
            task.id,
            f"grades a server, which {stage.host.isolation} isolation cannot reach here; "
            "use --isolation namespaces, or leave the task out",
        )
    try:
        stage.root(environment)
    except InputError as error:
        raise InputError(task.id, str(error)) from None


def _roots(tasks: Sequence[Task], host: Host, options: RunOptions) -> Callable[[Environment], Root] | None:
    if all(each.image == HOST and not each.setup for task in tasks for each in task.environments):
        return None
    from bench.images.roots import Roots

    return Roots(host, options.images, options.scratch is not None, options.notice)
