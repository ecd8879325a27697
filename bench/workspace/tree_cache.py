"""Trees written out once, for many sandboxes to share. One is removed when nothing refers to it any more."""

from __future__ import annotations

import os
import shutil
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from bench.core.errors import HostError
from bench.sandbox import owner, remove
from bench.workspace import nofollow
from bench.workspace.apply import write_entries
from bench.workspace.trees import Entry

# Of trees that no trial is using, kept in case the next one does.
MAX_IDLE = 1024
MAX_IDLE_BYTES = 2 << 30

_numbers = count()


class CachedTree:
    """A folder that lasts as long as this object."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mtime = int(time.time()) - 2  # older than any edit, for tools that compare whole seconds
        self.links: dict[str, str] = {}
        self.count = self.size = 0
        self._lock = threading.Lock()
        self._ready = False
        weakref.finalize(self, _remove, path, os.getpid())

    def keep(self, stack: ExitStack) -> None:
        """Have the stack refer to this, so that the folder lasts until the stack closes."""
        stack.callback(lambda: self)

    def fill(self, content: Callable[[CachedTree], None]) -> None:
        with self._lock:
            if self._ready:
                return
            try:
                self.path.mkdir()
                self.path.chmod(0o755)
                os.chown(self.path, *owner())
                content(self)
                self._ready = True
            except OSError as error:
                raise HostError(f"cannot write to {self.path}: {error.strerror}; use another --scratch") from None
            finally:
                if not self._ready:
                    shutil.rmtree(self.path, ignore_errors=True)

    def add(self, entries: Sequence[Entry], at: str = "", aged: bool = True) -> None:
        with nofollow.opened(self.path) as root:
            write_entries(root, entries, at, self.mtime if aged else None)
        self.links |= {entry.path: entry.target for entry in entries if entry.kind == "link"}
        self.count += len(entries)
        self.size += sum(entry.size for entry in entries)


class TreeCache:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._lock = threading.Lock()
        self._alive: weakref.WeakValueDictionary[Hashable, CachedTree] = weakref.WeakValueDictionary()
        self._recent: dict[CachedTree, int] = {}  # with their sizes, oldest first

    def get(self, key: Hashable, content: Callable[[CachedTree], None]) -> CachedTree:
        """The folder for this key. `content` fills it the first time, while others who want it wait."""
        with self._lock:
            cached = self._alive.get(key)
            if cached is None:
                cached = self._alive[key] = CachedTree(self._scratch / f"tree-{next(_numbers)}")
        cached.fill(content)
        dropped = []  # so that their files are removed after the lock is released
        with self._lock:
            self._recent.pop(cached, None)
            self._recent[cached] = cached.size
            # The last few stay whatever their size: one trial goes back and forth between its lanes.
            while len(self._recent) > (MAX_IDLE if sum(self._recent.values()) <= MAX_IDLE_BYTES else 4):
                dropped.append(next(iter(self._recent)))
                del self._recent[dropped[-1]]
        return cached


def _remove(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child that exits must leave its parent's trees alone
        with suppress(OSError):
            remove(str(path))
