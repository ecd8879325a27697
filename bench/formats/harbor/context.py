"""The folder that a Dockerfile copies files from."""

import glob
import os
import posixpath
import stat
import tarfile
from collections import defaultdict
from pathlib import Path

from bench.core import boundary
from bench.core.tree import Folder, Stack, Tree
from bench.formats.harbor import ignore
from bench.workspace import globs

_USUAL_FILE_MODES = (0o644, 0o664, 0o755, 0o775)
_USUAL_FOLDER_MODES = (0o755, 0o775, 0o2755, 0o2775)  # a folder inherits set-gid from the one that it was copied to


class Context:
    def __init__(self, dockerfile: Path) -> None:
        self._folder = dockerfile.parent.resolve()
        own = self._folder / f"{dockerfile.name}.dockerignore"
        self._ignored = ignore.read(own if own.is_file() else self._folder / ".dockerignore", anchored=True)
        # Where the Dockerfile itself has an odd mode, the modes come from a umask or a read-only copy, not the author.
        self._has_modes = stat.S_IMODE(dockerfile.stat().st_mode) in _USUAL_FILE_MODES

    def find(self, pattern: str) -> list[Path]:
        """A wildcard may match nothing. Raises ValueError."""
        relative = posixpath.normpath(pattern.lstrip("/") or ".")
        exact = [relative] if os.path.exists(self._folder / relative) else []
        names = exact or sorted(glob.glob(relative.replace("[^", "[!"), root_dir=self._folder, include_hidden=True))
        found = [self._folder / name for name in names if self._is_kept(name)]
        if not all(source.resolve().is_relative_to(self._folder) for source in found):
            raise ValueError(f"{pattern} leads out of the build context; move it beside the Dockerfile")
        if not found and not set(pattern) & set("*?["):
            raise ValueError(f"{pattern} finds nothing; get a complete copy of the task")
        return found

    def tree(self, source: Path) -> Tree:
        return whole(source, self._ignored.below(self._folder, source)) if source.is_dir() else Folder(source)

    def odd_modes(self, source: Path) -> dict[int, list[str]]:
        """What a tree of `source` does not hold: each mode that git cannot store, with the paths that have it."""
        found = defaultdict(list)
        top = source if source.is_dir() else source.parent
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            is_left_out = not {".git", "__pycache__"}.isdisjoint(path.relative_to(top).parts)
            if path.is_symlink() or is_left_out or not self._is_kept(os.path.relpath(path, self._folder)):
                continue
            mode = stat.S_IMODE(path.stat().st_mode)
            if self._has_modes and mode not in (_USUAL_FOLDER_MODES if path.is_dir() else _USUAL_FILE_MODES):
                found[mode].append(str(path.relative_to(top)))
        return found

    def _is_kept(self, name: str) -> bool:
        """A folder that is left out still comes along for what is taken back in below it."""
        if not self._ignored.covers(name):
            return True
        inner = (self._folder / name).rglob("*")
        return any(not self._ignored.covers(os.path.relpath(path, self._folder)) for path in inner)


def whole(folder: Path, exclude: tuple[str, ...] = ()) -> Tree:
    """A Folder leaves out the .git at its top and Python's caches, but here they may be part of the task.

    A cache is, if it holds code whose source is gone. Any other is what running the task's files left behind.
    """
    compiled = folder.rglob("__pycache__/*.pyc")
    caches = {file.parent for file in compiled if not (file.parent.parent / f"{file.name.split('.')[0]}.py").exists()}
    names = [str(each.relative_to(folder)) for each in (folder / ".git", *sorted(caches)) if each.is_dir()]
    more = [(name, Folder(folder / name)) for name in names if not globs.covers(exclude, name)]
    return Stack((("", Folder(folder, exclude)), *more)) if more else Folder(folder, exclude)


def is_archive(source: Path) -> bool:
    """ADD goes by a file's content, not by its name."""
    if not source.is_file():
        return False
    with boundary.admit(source).open("rb") as file:
        if file.read(4) == b"\x28\xb5\x2f\xfd":  # zstd
            return True
        file.seek(0)
        try:
            with tarfile.open(fileobj=file) as archive:
                return archive.next() is not None
        except (tarfile.TarError, EOFError):
            return False
