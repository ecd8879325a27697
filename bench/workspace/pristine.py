"""Search the layers that sandboxes are built from. No agent has had them, and they never change."""

import os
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
