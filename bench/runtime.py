"""What lasts for many trials: the sandbox host, images, blocked paths, the judge and secrets."""

from __future__ import annotations

import copy
import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core import places
from bench.core.candidate import OnUsage, ignore_usage
from bench.core.closing import Closing
from bench.core.errors import HostError, InputError, listing
from bench.core.judge import Judge
from bench.core.options import RunOptions, say_nothing
from bench.core.outages import Outages
from bench.core.places import RUNS, bundle_path
from bench.core.task import HOST, LEVELS, Task
from bench.core.tree import Commit, Folder
from bench.permissions import NO_PERMISSIONS, Permissions
from bench.results.folder import JOURNAL
from bench.results.record import NOT_CALIBRATED
from bench.results.secrets import Secrets
from bench.sandbox import Host, Mount, toolchains
from bench.trial import Services, Trial
from bench.verify.calibration import Calibration
from bench.verify.graders import Graders
from bench.workspace import commits
from bench.workspace.blobs import Blobs
from bench.workspace.factory import WorkspaceFactory

if TYPE_CHECKING:
    from bench.images.roots import Roots

READING_CLONE = "Reading the clone"
WARM_SANDBOXES = 4  # a trial has up to three kinds of sandbox


class Runtime(Closing):
    """Threads can share one."""

    def __init__(
        self,
        host: Host,
        roots: Roots | None = None,
        judge: Judge | None = None,
        secrets: Secrets | None = None,
        notice: Callable[[str], None] = say_nothing,
    ) -> None:
        self.host, self.roots, self.judge, self.notice = host, roots, judge, notice
        self.graders, self.outages = Graders(host), Outages(notice)
        self.on_usage: OnUsage = ignore_usage
        self.calibrate: Callable[[Task, Permissions], Calibration] = lambda *_: Calibration(NOT_CALIBRATED)
        self.is_blind: Callable[[Task], bool] = lambda task: False
        self.secrets = secrets or Secrets.of(judge)
        self.workspaces = WorkspaceFactory(host, roots)
        self._mounted: set[Mount] = set()
        self._warned: set[str] = set()

    @classmethod
    def open(
        cls,
        tasks: Sequence[Task],
        options: RunOptions,
        judge: Judge | None = None,
        secrets: Secrets | None = None,
        trusted: bool = False,
    ) -> Runtime:
        """One on which all of these tasks can run, or BenchError. `trusted`: only `reference` and `noop` will run.

        With `options.images.preparing`, the caller calls `set_up` for each task, so that one failure spares the rest.
        """
        check_tasks(tasks, options)
        host = _start_host(tasks, options, trusted)
        with host.closed_on_error():
            for note in host.notes:
                options.notice(note)
            runtime = cls(host, _roots(tasks, host, options), judge, secrets, options.notice)
            for task in () if options.images.preparing else tasks:
                runtime.set_up(task)
        return runtime

    def start(
        self,
        task: Task,
        permissions: Permissions = NO_PERMISSIONS,
        blobs: Blobs | None = None,
        attempt: int = 1,
        timed: bool = True,
        on_judge_usage: OnUsage = ignore_usage,
        is_reference: bool = False,
    ) -> Trial:
        """Without `blobs`, the trial's work is dropped when it closes. Unless `timed`, it has no deadline."""
        calibrate = None if is_reference else partial(self.calibrate, task, permissions)
        judge = self.judge
        ask_judge = (lambda prompt: judge.ask(prompt, self.reporting(on_judge_usage))) if judge else None
        relay = getattr(judge, "relay", None)
        services = Services(
            self.workspaces,
            self.graders,
            self.outages,
            self.on_usage,
            ask_judge,
            calibrate,
            self.is_blind(task),
            partial(relay, outages=self.outages, on_usage=on_judge_usage) if relay else None,
        )
        return Trial(task, services, permissions, blobs, attempt, timed)

    def reporting(self, on_usage: OnUsage) -> Runtime:
        """A view of this runtime, through which each request to a model is reported."""
        view = copy.copy(self)
        view.on_usage = on_usage
        return view

    def set_up(self, task: Task) -> None:
        """Build the task's root file systems, or refuse a task that this host cannot run."""
        remedy = "use --isolation namespaces, or leave the task out"
        level = f"{self.host.isolation} isolation"
        if task.services is not None and not self.host.has_loopback:
            raise InputError(task.id, f"grades a server, which {level} cannot reach here; {remedy}")
        for each in task.environments:
            if not self.host.has_mounts and (each.fixed_paths or each.image != HOST or each.setup):
                need = "fixed paths" if each.fixed_paths else "an image"
                raise InputError(task.id, f"needs {need}, which {level} cannot give; {remedy}")
            if each.image != HOST or each.setup:
                self.workspaces.require_overlay(task.brief.limits)
            try:
                self.workspaces.root(each)
            except InputError as error:
                raise InputError(task.id, str(error)) from None
        self.workspaces.copies.expect(task, self.notice)

    def check_grading(self, tasks: Sequence[Task]) -> None:
        """Give the tasks' warnings. Refuse a script that cannot reach its model, and would give every agent 0."""
        for warning in dict.fromkeys(warning for task in tasks for warning in task.warnings):
            self.warn(f"Warning: {listing([task.id for task in tasks if warning in task.warnings])}: {warning}")
        asking = listing([task.id for task in tasks if task.asks_model])
        if asking and not hasattr(self.judge, "relay"):
            raise InputError(asking, "its verifier asks a model; name one with --judge-model, or use --exclude")
        if asking and not self.host.has_loopback:
            raise InputError(asking, f"its verifier asks a model, which {self.host.isolation} isolation cannot reach")

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.notice(text)

    def check_permissions(self, permissions: Permissions, label: str) -> None:
        """Refuse what this host cannot give an agent. Tasks and runs that lie under a mount become blocked."""
        if (permissions.egress or permissions.relay) and not self.host.has_loopback:
            who = "--allow-host" if permissions.egress else f"the relay for {label}"
            problem = f"needs sockets in the sandbox, which {self.host.isolation} isolation cannot give on this machine"
            raise InputError(who, f"{problem}; see `bench doctor`, or use the model agent without a network")
        for mount in permissions.mounts:
            if mount not in self._mounted:
                self.host.check_mount(mount)
                self._mounted.add(mount)

    def close(self) -> None:
        self.outages.closed.set()
        self.host.close()


def check_tasks(tasks: Sequence[Task], options: RunOptions) -> None:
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
            options.notice(f"{READING_CLONE} {folder.parent if folder.name == '.git' else folder}, for {task.id}")


def blocked(tasks: Sequence[Task], options: RunOptions) -> list[Path]:
    """What no sandbox may see: all that the sources hold, this run, the runs beside it, and what the operator named."""
    origins = {origin for task in tasks for origin in task.origins}.union(*{task.beside for task in tasks})
    return sorted({*_closed(options), *(path.resolve() for path in origins if os.path.exists(path))})


def _closed(options: RunOptions) -> list[Path]:
    """The blocked paths that belong to no task."""
    paths = [*options.block, RUNS, Path("evals/results")]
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


def _start_host(tasks: Sequence[Task], options: RunOptions, trusted: bool) -> Host:
    hidden, tools = blocked(tasks, options), toolchains.find(options.toolchains)
    try:
        return Host(options.isolation or LEVELS[0], hidden, options.scratch, options.without, WARM_SANDBOXES, tools)
    except HostError as error:
        if options.isolation or not trusted or not all(map(_is_bundled, tasks)):
            raise
        for level in LEVELS[1:]:
            with suppress(HostError):
                host = Host(level, hidden, options.scratch, options.without, toolchains=tools)
                options.notice(
                    f"Falling back to {level} isolation, since only bench's own code will run. "
                    f"Any other task or agent needs namespaces, or --isolation. The cause: {error}"
                )
                return host
        raise


def _is_bundled(task: Task) -> bool:
    ours = (places.bundled("scenarios").resolve(), places.bundled("suites").resolve())
    return bool(task.origins) and all(any(map(origin.resolve().is_relative_to, ours)) for origin in task.origins)


def _roots(tasks: Sequence[Task], host: Host, options: RunOptions) -> Roots | None:
    if all(each.image == HOST and not each.setup for task in tasks for each in task.environments):
        return None
    from bench.images.roots import Roots

    return Roots(host, options.images, options.scratch is not None, options.notice)
