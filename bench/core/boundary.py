"""Which of the host's files a task may bring in. A task is untrusted input, and so is every path and link in it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from bench.core import places
from bench.core.errors import InputError

_current: ContextVar[Boundary | None] = ContextVar("boundary", default=None)


@dataclass
class Boundary:
    """All of its paths are free of links."""

    granted: tuple[Path, ...]  # by the operator, with --allow-path
    project: list[Path]  # folders that the task shares with others; their hidden files, such as .git, are not its own
    own: list[Path] = field(default_factory=list)  # the task's file or folder
    reached: set[Path] = field(default_factory=set)  # what was admitted from outside `own`

    def admit(self, path: Path, *also: Path) -> Path:
        """Where the path really is. Raises InputError unless that is within the boundary, or in one of `also`."""
        real = self.reach(path)
        shared = any(_is_visible_in(real, folder) for folder in (*self.own, *self.project, *also))
        if not (self._owns(real) or shared or any(map(real.is_relative_to, self.granted))):
            how = "is" if Path(os.path.abspath(path)) == real else f"leads to {real}, which is"
            remedy = f"if you trust the task with it, add --allow-path {shlex.quote(str(real))}"
            raise InputError(path, f"{how} outside the task's project; {remedy}")
        if os.path.exists(real) and not (real.is_file() or real.is_dir()):  # a FIFO would hang, a device is the host's
            raise InputError(path, "is not a file or a folder; remove it")
        return real

    def reach(self, path: Path) -> Path:
        """The same for what needs no grant, such as a clone. A run compares `reached` with its blocked paths."""
        real, state = real_path(path), Path(os.path.realpath(places.home()))
        kept_there = any(real.is_relative_to(own) and state in own.parents for own in self.own)
        if real.is_relative_to(state) and not kept_there:
            raise InputError(path, f"lies in $BENCH_HOME ({state}), which no task may read")
        if not self._owns(real):
            self.reached.add(real)
        return real

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Meanwhile, `admit` below asks this boundary. `core.text` calls it for every file that it reads."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def _owns(self, real: Path) -> bool:
        """A home folder is no task's own, even if a task's files were saved there."""
        return any(real.is_relative_to(own) and not holds_home(own) for own in self.own)


def admit(path: Path) -> Path:
    """The real path. While a task is being loaded, it must be within that task's boundary."""
    boundary = _current.get()
    return boundary.admit(path) if boundary else Path(os.path.realpath(path))


def current() -> Boundary:
    """For a loader whose format has more to say about where a task's files are."""
    return _current.get() or Boundary((Path("/"),), [])


def real_path(path: Path) -> Path:
    """At a loop, or where the path gets too long, a plain `realpath` stops following links and does not say so."""
    try:
        return Path(os.path.realpath(path, strict=True))
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # then nothing can be read through it either
        return Path(os.path.realpath(path))
    except OSError as error:
        raise InputError(path, f"has links that cannot be followed ({error.strerror}); remove them") from None


def holds_home(folder: Path) -> bool:
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder)


def _is_visible_in(path: Path, folder: Path) -> bool:
    return path.is_relative_to(folder) and not any(name.startswith(".") for name in path.relative_to(folder).parts)
