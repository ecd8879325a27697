"""Search the layers that sandboxes are built from. No agent has had them, and they never change."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache


@lru_cache(maxsize=256)
def search(folder: str, wanted: Callable[[os.DirEntry[str]], bool]) -> tuple[str, ...]:
    """The relative paths of the wanted files and links. What the harness cannot read is left out."""
    found, pending = [], [""]
    while pending:
        prefix = pending.pop()
        with suppress(PermissionError, FileNotFoundError), os.scandir(f"{folder}/{prefix}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif wanted(entry):
                    found.append(prefix + entry.name)
    return tuple(found)


@lru_cache(maxsize=256)
def newest(folder: str) -> int:
    """The latest modification time of a file, in nanoseconds. One that is dated in the future does not count."""
    now = time.time_ns()
    found = (os.lstat(f"{folder}/{path}").st_mtime_ns for path in search(folder, _is_file))
    return max((mtime for mtime in found if mtime <= now), default=0)


def _is_file(entry: os.DirEntry[str]) -> bool:
    """Git's own files are written when a repository is made, and nothing is built from them."""
    return entry.is_file(follow_symlinks=False) and "/.git/" not in entry.path
