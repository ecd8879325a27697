"""A sandbox with a workspace in it, and the harness's ways into that from outside."""

import io
import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace

from bench.core.candidate import Change
from bench.core.closing import Closing
from bench.core.errors import Fault, InputError, is_ours
from bench.core.tree import Tree
from bench.sandbox import Sandbox, as_owner
from bench.sandbox.plan import FILES
from bench.workspace import apply, links, nofollow, pristine, times, trees
from bench.workspace.blobs import Blobs
from bench.workspace.capture import capture
from bench.workspace.nofollow import below
from bench.workspace.tree_cache import CachedTree


class Workspace(Closing):
    def __init__(self, sandbox: Sandbox, workdir: str, cached: CachedTree, held: ExitStack) -> None:
        """`held` keeps the folders that the sandbox is built on, and is closed after it."""
        self.sandbox = sandbox
        self.workdir = workdir  # as the task names it; `sandbox.path` says where it really is
        self._pristine, self._made_at, self._held = cached.path, cached.mtime, held
        self._volume = "/" if sandbox.plan.layers else workdir
        self._written_links: list[str] = []

    def close(self) -> None:
        self.sandbox.close()
        self._held.close()

    def apply(self, changes: Iterable[Change], blobs: Blobs) -> None:
        """Changes at a mount or another volume are left out: removing a mount point would undo the mount."""
        plan, view = self.sandbox.plan, self.sandbox.view(self._volume)
        places = [*(mount.dest for mount in plan.mounts), *(volume.path for volume in plan.volumes)]
        points = [_real(self.sandbox, place) for place in places]
        points = [point for point in points if below(point, self._volume)]

        def is_free(path: str) -> bool:
            return path not in view.made and all(below(path, point) is None for point in points)

        wanted = {}
        for change in changes:
            path = posixpath.join(self.workdir, change.path)
            if not (relative := below(path, self._volume)):
                raise Fault("apply_failed", f"{change.path!r} is outside the workspace, and only that is writable")
            if is_free(path):
                if change.same_as:
                    other = posixpath.join(self.workdir, change.same_as)
                    change = replace(change, same_as=(is_free(other) and below(other, self._volume)) or "")
                wanted[relative] = links.moved(change, self.workdir, self.sandbox.path(self.workdir))
        if any(change.mtime is not None for change in wanted.values()):
            wanted = times.settled(wanted, self._newest())
        with _applying(self.sandbox):
            try:
                apply.apply(view.root, wanted, blobs)
            except InputError as error:
                raise Fault("host_error", str(error)) from None

    def write_tree(self, tree: Tree, at: str | None = None) -> None:
        """Replace exactly the tree's paths, under the workdir or the folder `at`."""
        folder = posixpath.join(self.workdir, at or "")
        for entry in write_tree(self.sandbox, tree, folder):
            if entry.kind == "link":
                self._written_links.append(posixpath.join(_real(self.sandbox, folder), entry.path))

    def remove(self, path: str) -> None:
        """Remove whatever is at an absolute path. No link is followed on the way to it."""
        if found := _locate(self.sandbox, path):
            *names, name = found[1].split("/")
            with _applying(self.sandbox), nofollow.entered(found[0], names) as folder, nofollow.unlocked(folder, 0o700):
                nofollow.remove(folder, name)

    def given_links(self) -> list[str]:
        """Where the image, set-up, or a tree that was written here had a link. Changes may have replaced some."""
        found = [
            posixpath.join(at, path)
            for at, folders in self._layers.items()
            for folder in folders
            for path in pristine.search(folder, os.DirEntry.is_symlink)
        ]
        return list(dict.fromkeys(found + self._written_links))

    def given_files(self, wanted: Callable[[os.DirEntry[str]], bool]) -> list[str]:
        """The same for the wanted files, in the workspace alone."""
        folders = self._workdir_layers()
        return [posixpath.join(self.workdir, path) for folder in folders for path in pristine.search(folder, wanted)]

    def _newest(self) -> int:
        """The time of the newest file that the workspace started with."""
        return max(map(pristine.newest, self._workdir_layers()), default=0)

    def _workdir_layers(self) -> Sequence[str]:
        inner = below(self.workdir, self._volume) or ""
        folders: Sequence[str] = self._layers[self._volume]
        for name in filter(None, inner.split("/")):
            folders = links.descend(folders, name)[1]
        return folders

    def had_folder(self, path: str) -> bool:
        """Whether there was a folder at this path before anything was changed."""
        inner = below(posixpath.join(self.workdir, path), self._volume)
        found = links.topmost(self._layers[self._volume], inner) if inner else None
        return not inner or (found is not None and stat.S_ISDIR(os.lstat(found).st_mode))

    @property
    def _layers(self) -> dict[str, tuple[str, ...]]:
        """The host's folders that each volume started from."""
        plan = self.sandbox.plan
        layers = {volume.path: volume.layers for volume in plan.volumes}
        return layers | {self._volume: plan.layers or layers[self._volume] or (str(self._pristine),)}

    def capture(self, blobs: Blobs, exact: bool = False) -> tuple[Change, ...]:
        """All that differs from the pristine tree, with times and FIFOs if `exact`. Stop or pause the sandbox first."""
        view, max_bytes = self.sandbox.view(self._volume), self.sandbox.plan.limits.disk_mb << 20
        epoch = max(self._newest(), self._made_at * 10**9) if exact else None
        with nofollow.opened(self._pristine) if view.base is None else nullcontext(view.base) as base:
            found = capture(view, base, self._volume, self.workdir, blobs, max_bytes, epoch)
        return tuple(links.moved(change, self.sandbox.path(self.workdir), self.workdir) for change in found)

    def resolve(self, path: str) -> str:
        """The absolute path without links, as a command would find it. It must be among what is captured."""
        root, real = self.sandbox.view(self._volume).root, self.sandbox.path(self.workdir)

        def target(found: str) -> str | None:
            *names, name = (below(f"/{found}", self._volume) or "").split("/")
            with suppress(OSError), nofollow.entered(root, names) as folder:
                return links.relocated(os.readlink(name, dir_fd=folder), real, self.workdir)
            return None

        start = posixpath.join(self.workdir, links.relocated(path, real, self.workdir))
        found = links.resolve(start, target, rooted=True)
        if found is None or not below(f"/{found}", self._volume):
            raise InputError(ascii(path), f"does not lead to a file in {self._volume}; give a path below that")
        return f"/{found}"

    def write(self, path: str, data: bytes) -> None:
        """Replace the file at a resolved path, keeping its mode, or make it. Raises OSError."""
        root = self.sandbox.view(self._volume).root
        nofollow.unlock(root, 0o700)
        with apply.parent(root, below(path, self._volume) or "", replace=False) as (folder, name):
            mode = 0o755 if data.startswith(b"#!") else 0o644
            if old := nofollow.look(folder, name):
                mode = old.st_mode & 0o777
                with as_owner():
                    os.unlink(name, dir_fd=folder)
            apply.make_file(folder, name, io.BytesIO(data), mode)

    def read(self, path: str, limit: int) -> bytes | None:
        """The content of a regular file of at most `limit` bytes. None for anything else, or behind a link."""
        found = _locate(self.sandbox, posixpath.normpath(posixpath.join(self.workdir, path)))
        if found is None:
            return None
        try:
            *names, name = nofollow.split(found[1])
            with nofollow.entered(found[0], names) as folder, nofollow.open_file(folder, name) as file:
                size = os.fstat(file.fileno()).st_size
                return file.read(size) if size <= limit else None
        except OSError as error:
            if is_ours(error):
                raise Fault.of(error, "host_error") from None
            return None


def write_tree(sandbox: Sandbox, tree: Tree, at: str) -> list[trees.Entry]:
    """Replace exactly the tree's paths under `at`, a folder in a volume or in an image. Returns what it wrote."""
    entries = list(trees.entries(tree))
    if not entries:
        return []
    found = _locate(sandbox, _real(sandbox, at))
    if found is None:
        raise Fault("task_error", f"{at} is not writable in this sandbox")
    with _applying(sandbox):
        nofollow.unlock(found[0], 0o700)
        apply.write_entries(found[0], entries, found[1])
    return entries


def _real(sandbox: Sandbox, path: str) -> str:
    """Only the image's own links count, as they were before anything ran."""
    base = sandbox.view("/").base if sandbox.plan.layers else None
    return posixpath.normpath(path) if base is None else links.in_image(base, path)


def _locate(sandbox: Sandbox, path: str) -> tuple[int, str] | None:
    """The root of the innermost volume that holds the path, and the path within it."""
    volumes = [FILES, *(volume.path for volume in sandbox.plan.volumes), *(["/"] if sandbox.plan.layers else [])]
    for volume in sorted(volumes, reverse=True):
        if (relative := below(path, volume)) is not None:
            return sandbox.view(volume).root, relative
    return None


@contextmanager
def _applying(sandbox: Sandbox) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise sandbox.fault(error, "apply_failed") from None
    except ValueError as error:  # a name or a target that no file system can hold
        raise Fault("apply_failed", str(error)) from None
