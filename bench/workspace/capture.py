"""What an agent changed, found by comparing its tree with the pristine one. The tree is hostile, so all is bounded.

Sockets and devices count as absent, and no FIFO is ever opened. A new folder is a change only where the changes in it
do not imply it. Each path in a deleted folder is a change.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from bench.core.candidate import Change
from bench.core.errors import Fault
from bench.sandbox import View
from bench.workspace import nofollow
from bench.workspace.blobs import CHUNK, Blobs

MAX_CHANGES = 200_000
MAX_TEXT = 32 << 20  # in all paths and link targets together
MAX_BEFORE = 8 << 20  # a larger file's old content is not kept for diffs
MAX_BEFORE_IN_ALL = 64 << 20

_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)

Inode = tuple[int, int]


def capture(
    view: View, base: int, at: str, workdir: str, blobs: Blobs, max_bytes: int, epoch: int | None = None
) -> tuple[Change, ...]:
    """The changes from `base` to the view, which shows the absolute folder `at`.

    With an `epoch` for them, times and FIFOs are changes too.
    """
    walk = _Walk(view, at, workdir, blobs, max_bytes, epoch)
    try:
        with nofollow.unlocked(view.root):
            walk.folder(at.rstrip("/"), view.root, base, view.upper, 1)
    except OSError as error:
        raise Fault.of(error, "capture_refused") from None
    return tuple(sorted(walk.linked(), key=lambda change: change.path))


class _Walk:
    def __init__(self, view: View, at: str, workdir: str, blobs: Blobs, max_bytes: int, epoch: int | None) -> None:
        self.changes: list[Change] = []
        self._view, self._at, self._workdir, self._blobs, self._epoch = view, at, workdir, blobs, epoch
        self._inodes: dict[str, Inode] = {}  # of the files that have several names
        self._unwritten: dict[Inode, str] = {}  # for such a file, a name under which the pristine tree has it
        self._bytes = _Budget(max_bytes, f"{max_bytes >> 20} MiB in changed files, with holes counted")
        self._count = _Budget(MAX_CHANGES, f"{MAX_CHANGES} changed paths")
        self._text = _Budget(MAX_TEXT, f"{MAX_TEXT >> 20} MiB of names")
        self._before = MAX_BEFORE_IN_ALL

    def linked(self) -> Iterator[Change]:
        """The changes, with each further name of a file pointing to its first."""
        first = dict(self._unwritten)
        for change in self.changes:
            if change.kind == "write" and change.path in self._inodes:
                other = first.setdefault(self._inodes[change.path], change.path)
                if other != change.path:
                    self._text.spend(len(other))
                    change = replace(change, same_as=other)
            yield change

    def folder(self, path: str, now: int | None, base: int | None, upper: int | None, depth: int) -> None:
        """`upper` only says which names to look at. What they hold is read from the merged tree, `now`."""
        if upper is not None and nofollow.OPAQUE in os.listxattr(nofollow.named(upper)):
            upper = None
        names = self._list(upper) if upper is not None else self._list(now) | self._list(base)
        if names and depth > nofollow.MAX_DEPTH:
            raise Fault("capture_refused", f"folders nested more than {nofollow.MAX_DEPTH} deep")
        for name in sorted(names):
            self._entry(f"{path}/{name}", name, now, base, upper, depth)

    def _entry(self, path: str, name: str, now: int | None, base: int | None, upper: int | None, depth: int) -> None:
        new, old = _Node(now, name, fifos=self._epoch is not None), _Node(base, name)
        known = len(self.changes)
        if stat.S_IFDIR in (new.kind, old.kind):
            with ExitStack() as stack:
                hint = _Node(upper if new.kind == old.kind else None, name)
                # The merged folder goes first: unlocking it unlocks the upper one.
                self.folder(path, new.enter(stack), old.enter(stack), hint.enter(stack), depth + 1)
        if new.special or (new.kind != old.kind):
            self._count.spend(1)
        if path in self._view.made or not (new.kind or old.kind):
            return
        inode = self._inode(path) if new.has_other_names else None
        path = nofollow.below(path, self._workdir) or path
        if inode:
            self._inodes[path] = inode
        change = self._compare(path, new, old, implied=len(self.changes) > known)
        if self._epoch is not None and new.kind and (change or new.is_dated_unlike(old)):
            change = change or Change(path, "time", new.mode, before_mode=old.kind | old.mode, new=not old.kind)
            change = replace(change, mtime=new.mtime, epoch=self._epoch)
        if change:
            self._count.spend(new.kind == old.kind)
            self._text.spend(len(path) + len(change.target))
            self.changes.append(change)

    def _inode(self, path: str) -> Inode | None:
        """From the upper folder, since an overlay may show two names of one file with different numbers."""
        *names, name = nofollow.split(nofollow.below(path, self._at) or "")
        top = self._view.root if self._view.upper is None else self._view.upper
        with suppress(FileNotFoundError), nofollow.entered(top, names) as folder:
            info = os.stat(name, dir_fd=folder, follow_symlinks=False)
            return info.st_dev, info.st_ino
        return None

    def _compare(self, path: str, new: _Node, old: _Node, implied: bool) -> Change | None:
        is_same = new.kind == old.kind and new.same(old)
        if is_same and path in self._inodes:  # of two equal files that were made one, the second has to be written
            is_same = self._unwritten.setdefault(self._inodes[path], path) == path
        if is_same:
            return None if new.mode == old.mode else Change(path, "mode", new.mode, before_mode=old.kind | old.mode)
        if new.kind == stat.S_IFDIR and not old.kind and implied and new.mode == 0o755:
            return None
        change = partial(Change, path, before=self._keep(path, old), before_mode=old.kind | old.mode, new=not old.kind)
        if new.kind == stat.S_IFLNK:
            return change("link", target=new.target)
        if new.kind in (stat.S_IFDIR, stat.S_IFIFO):
            return change("directory" if new.kind == stat.S_IFDIR else "fifo", new.mode)
        if new.kind == stat.S_IFREG:
            self._bytes.spend(new.size)
            return change("write", new.mode, new.store(self._blobs), new.size)
        return change("delete")

    def _keep(self, path: str, old: _Node) -> str:
        """Store what was there, where a diff of the workspace will want it."""
        if path.startswith(("/", ".git/")) or old.kind not in (stat.S_IFREG, stat.S_IFLNK):
            return ""
        if old.size > min(MAX_BEFORE, self._before):
            return ""
        self._before -= old.size
        return self._blobs.put(os.fsencode(old.target)) if old.target else old.store(self._blobs)

    def _list(self, folder: int | None) -> set[str]:
        if folder is None:
            return set()
        with os.scandir(nofollow.named(folder)) as found:
            names = {entry.name for entry in islice(found, MAX_CHANGES + 1)}
        if len(names) > MAX_CHANGES:
            raise Fault("capture_refused", f"more than {MAX_CHANGES} names in one folder")
        return names


class _Node:
    """What one of the trees has under a name. `kind` is 0 for nothing."""

    def __init__(self, folder: int | None, name: str, fifos: bool = False) -> None:
        info = nofollow.look(folder, name)
        mode, self.size = (info.st_mode, info.st_size) if info else (0, 0)
        self._folder, self._name = -1 if folder is None else folder, name
        self.kind = stat.S_IFMT(mode) if stat.S_IFMT(mode) in _KINDS or (fifos and stat.S_ISFIFO(mode)) else 0
        self.mtime, self._ctime = (info.st_mtime_ns, info.st_ctime_ns) if info else (0, 0)
        self.has_other_names = info is not None and self.kind == stat.S_IFREG and info.st_nlink > 1
        self.special = bool(mode) and not self.kind
        self.mode = mode & (0o7777 if self.kind == stat.S_IFDIR else 0o777)  # a file is never set-id
        self.target = os.readlink(name, dir_fd=folder) if self.kind == stat.S_IFLNK else ""

    def enter(self, stack: ExitStack) -> int | None:
        if self.kind != stat.S_IFDIR:
            return None
        return stack.enter_context(nofollow.unlocked(stack.enter_context(nofollow.held(self._folder, self._name))))

    def same(self, other: _Node) -> bool:
        """Bytes decide: an agent can set any time, and an overlay copies up a file that was only opened."""
        if self.kind != stat.S_IFREG:
            return self.target == other.target
        if self.size != other.size:
            return False
        with nofollow.open_file(self._folder, self._name) as a, nofollow.open_file(other._folder, self._name) as b:
            return all(a.read(CHUNK) == b.read(CHUNK) for _ in range(0, self.size, CHUNK))

    def is_dated_unlike(self, other: _Node) -> bool:
        """A folder's time moves with its content, so it counts only where it was set."""
        if self.kind == stat.S_IFDIR and self.mtime == self._ctime:
            return False
        return self.mtime != other.mtime

    def store(self, blobs: Blobs) -> str:
        with nofollow.open_file(self._folder, self._name) as file:
            return blobs.put_file(file, self.size)


class _Budget:
    def __init__(self, left: int, what: str) -> None:
        self._left, self._what = left, what

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise Fault("capture_refused", f"more than {self._what}")
