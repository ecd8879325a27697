"""Build sandboxes around pristine copies of a task's files."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from bench.core.candidate import Change
from bench.core.errors import Fault, HostError, InputError
from bench.core.task import HOST, WORKSPACE, Brief, Environment, Limits
from bench.core.tree import EMPTY, Inline, Tree
from bench.sandbox import Host, Mount, Plan, Volume
from bench.workspace import history, links, nofollow, preview, trees
from bench.workspace.apply import write_entries
from bench.workspace.blobs import Blobs
from bench.workspace.copies import InstalledCopies
from bench.workspace.root import Root
from bench.workspace.tree_cache import CachedTree, TreeCache
from bench.workspace.trees import Entry
from bench.workspace.workspace import Workspace

CANDIDATE = "/candidate"

# `copy = "auto"` copies a tree in full up to these, and makes a larger one copy-on-write.
SMALL_COUNT = 500
SMALL_BYTES = 8 << 20

SMALL_LANE_BYTES = 64 << 10  # the most that a checker's lane may take of its quota; a larger one is mounted
SMALL_BLOBS = 16  # small contents of work that is not kept, which stay in memory

Modes = tuple[tuple[str, int], ...]  # of folders, by relative path


class WorkspaceFactory:
    """One for a run, shared by its threads."""

    def __init__(self, host: Host, roots: Callable[[Environment], Root] | None = None) -> None:
        self.host = host
        self.copies = InstalledCopies(host)
        self._roots = roots
        self._cache = TreeCache(host.scratch)
        trees.digest.cache_clear()  # a folder may have been edited since the last run in this process

    def root(self, environment: Environment) -> Root:
        if environment.image == HOST and not environment.setup:
            return Root(user=(0, 0)) if environment.user in ("root", "0") else Root()
        if self._roots is None:
            raise InputError(environment.image, "images and set-up are not available to this command")
        self.require_overlay(Limits())
        return self._roots(environment)

    def require_overlay(self, limits: Limits) -> None:
        if problem := self.host.why_no_overlay(limits):
            raise HostError(f"images and set-up cannot run: {problem}")

    def workdir(self, environment: Environment) -> str:
        return _workdir(environment, self.root(environment))

    def hidden(self, brief: Brief, mounts: Sequence[Mount]) -> tuple[str, ...]:
        """The installed copies of the task's project that a sandbox with these mounts would see."""
        return self.copies.hidden(brief, [mount.source for mount in mounts], on_host=brief.environment.image == HOST)

    def scratch_blobs(self) -> Blobs:
        """For work that is not kept. Its folder is made when it is first needed."""
        return Blobs(self.host.scratch / f"blobs-{os.urandom(8).hex()}", in_memory=SMALL_BLOBS)

    def open(
        self,
        brief: Brief,
        mounts: Sequence[Mount] = (),
        volumes: Sequence[Volume] = (),
        lanes: Mapping[str, Tree] | None = None,
    ) -> Workspace:
        """A sandbox around a private, pristine copy of the workspace. Each of `lanes` is read-only at its path.

        It is for an agent or for a candidate's code, so no installed copy of the task's project can be read in it.
        """
        root = self.root(brief.environment)
        workdir = _workdir(brief.environment, root)
        with ExitStack() as held:
            held.enter_context(root.hold())
            if root.layers:
                workdir = links.in_layers(root.layers, workdir)
                cached = self._over_image(brief, root, workdir.strip("/"))
            else:
                cached = self._tree(brief.public, brief.git)
            top = (str(cached.path),) if root.layers or root.installed else self._layers(cached, brief)
            hidden = self.hidden(brief, mounts)
            mounts = [*(self._mount(tree, at, held) for at, tree in (lanes or {}).items()), *mounts]
            plan = root.plan(workdir, brief.limits, top, brief.environment.env, mounts, volumes)
            workspace = self._launch(replace(plan, hidden=hidden), workdir, cached, held)
        workspace.sandbox.env["BENCH_WORKSPACE"] = workspace.sandbox.path(workdir)
        return workspace

    def snapshot(
        self,
        brief: Brief,
        changes: Iterable[Change],
        blobs: Blobs,
        cwd: str | None = None,
        lanes: Mapping[str, Tree] | None = None,
    ) -> Workspace:
        """A sandbox on the host's programs, with the changed workspace frozen at /candidate. No link leads out of it.

        Each of `lanes` is there too, read-only at its path.
        """
        root = self.root(brief.environment)
        cached = self._flattened(brief, root) if root.layers or root.installed else self._tree(brief.public, brief.git)
        lanes, held = lanes or {}, ExitStack()
        copied = [at for at, tree in lanes.items() if _is_small(tree)]
        mounts = tuple(self._mount(tree, at, held) for at, tree in lanes.items() if at not in copied)
        volumes = [Volume(CANDIDATE, self._layers(cached, brief), frozen=True)]
        volumes += [Volume(at, frozen=True) for at in copied]
        plan = Plan(volumes=tuple(volumes), mounts=mounts, cwd=cwd or "/", limits=brief.limits)
        workspace = self._launch(plan, CANDIDATE, cached, held)
        with workspace.closed_on_error():
            for at in copied:
                write_entries(workspace.sandbox.view(at).root, trees.entries(lanes[at]))
            workspace.apply(links.confine(changes, cached.links, _workdir(brief.environment, root)), blobs)
        return workspace

    def preview(self, brief: Brief, files: Tree, blobs: Blobs) -> tuple[Change, ...] | None:
        """What a capture would find after these files were written. None if only a sandbox can tell."""
        root = self.root(brief.environment)
        cached = None if root.layers or root.installed else self._tree(brief.public, brief.git)
        if cached is None or self._layers(cached, brief):
            return None
        entries = list(trees.entries(files))
        if not _is_cheap(len(entries), sum(entry.size for entry in entries), brief):
            return None
        with suppress(ValueError):  # a name that no file can have; a sandbox will say whose fault that is
            return preview.changes(cached.path, entries, blobs)
        return None

    def _mount(self, tree: Tree, at: str, held: ExitStack) -> Mount:
        cached = self._tree(tree, git=False)
        cached.keep(held)
        return Mount(str(cached.path), at)

    def _launch(self, plan: Plan, workdir: str, cached: CachedTree, held: ExitStack) -> Workspace:
        cached.keep(held)
        workspace = Workspace(self.host.open(plan), workdir, cached, held.pop_all())
        try:
            if not plan.layers and not plan.volumes[0].layers:
                write_entries(workspace.sandbox.view(workdir).root, trees.walk(str(cached.path)), mtime=cached.mtime)
        except BaseException as error:
            with workspace:
                if isinstance(error, OSError):
                    fault = workspace.sandbox.fault(error, "task_error")
                    hint = "; see limits.disk_mb" if fault.reason == "task_error" else ""
                    raise Fault(fault.reason, f"cannot copy the workspace: {fault.detail}{hint}") from None
            raise
        return workspace

    def _layers(self, cached: CachedTree, brief: Brief) -> tuple[str, ...]:
        """Empty for a full copy, in which renaming a folder works. On an overlay that fails with EXDEV."""
        small = _is_cheap(cached.count, cached.size, brief)
        full = {"auto": small, "full": True, "on-write": False}[brief.environment.copy]
        return () if full or self.host.why_no_overlay(brief.limits) else (str(cached.path),)

    def _tree(self, tree: Tree, git: bool, at: str = "", modes: Modes = ()) -> CachedTree:
        def content(cached: CachedTree) -> None:
            entries = [entry for entry in trees.entries(tree) if not (git and entry.path.partition("/")[0] == ".git")]
            if at:
                cached.add([Entry(at, "directory")])
            cached.add(entries, at)
            if git:
                _add_repository(cached, tree, entries, at)
            _set_modes(cached, modes)

        return self._cache.get((tree, git, at, modes), content)

    def _over_image(self, brief: Brief, root: Root, at: str) -> CachedTree:
        """The topmost layer. With no public lane, the repository is made of what the image has at the workdir."""
        if brief.git and not at:
            raise InputError(
                brief.environment.image, "has / as its WORKDIR; give the task a workdir for its repository"
            )
        modes = _folder_modes(root.layers, at)
        if not brief.git or brief.public != EMPTY:
            return self._tree(brief.public, brief.git, at, modes)

        def content(cached: CachedTree) -> None:
            files = self._flattened(replace(brief, git=False), root)
            _add_repository(cached, EMPTY, list(trees.walk(str(files.path), ".git".__eq__)), at)
            _set_modes(cached, modes)

        return self._cache.get((root.digest, at), content)

    def _flattened(self, brief: Brief, root: Root) -> CachedTree:
        """The pristine workspace alone, with what the image or set-up put there."""
        workdir = _workdir(brief.environment, root)

        def content(cached: CachedTree) -> None:
            with self.open(brief) as workspace:
                base = workspace.sandbox.view("/" if root.layers else workdir).base
                assert base is not None
                cached.add(list(trees.walk(nofollow.named(base) + (workspace.workdir if root.layers else ""))))

        return self._cache.get((root.digest, workdir, brief.public, brief.git), content)


def _folder_modes(layers: Sequence[str], at: str) -> Modes:
    """Of the image's folders on the way to `at`. An overlay shows the topmost layer's, so that has to repeat them."""
    modes, path = [], ""
    for name in filter(None, at.split("/")):
        path, layers = posixpath.join(path, name), links.descend(layers, name)[1]
        if layers:
            modes.append((path, stat.S_IMODE(os.stat(layers[0]).st_mode)))
    return tuple(modes)


def _set_modes(cached: CachedTree, modes: Modes) -> None:
    for path, mode in modes:
        (cached.path / path).chmod(mode)


def _add_repository(cached: CachedTree, tree: Tree, entries: Sequence[Entry], at: str) -> None:
    cached.add(history.repository(tree, entries, cached.mtime), at, aged=False)
    if at:  # hide any repository that the image has there, with its future
        os.setxattr(cached.path / at / ".git", nofollow.OPAQUE, b"y")


def _is_cheap(count: int, size: int, brief: Brief) -> bool:
    """Whether so many files, of so many bytes, are quickly copied and take little of the quota."""
    return count <= SMALL_COUNT and size <= min(SMALL_BYTES, brief.limits.disk_mb << 17)


def _is_small(tree: Tree) -> bool:
    """Whether to copy a lane in rather than mount it. Then all of a data set's checkers share a warm sandbox."""
    if not isinstance(tree, Inline) or any(data.startswith((b"#!", b"\x7fELF")) for _, data in tree.files):
        return False  # nothing in a frozen volume can be executed
    return sum(len(data) + 4096 for _, data in tree.files) <= SMALL_LANE_BYTES


def _workdir(environment: Environment, root: Root) -> str:
    return posixpath.normpath(root.workdir or environment.workdir or WORKSPACE)
