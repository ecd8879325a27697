"""The changes that writing a few plain files would make, found without a sandbox."""

import os
import posixpath
import stat
from pathlib import Path

from bench.core.candidate import Change
from bench.workspace.blobs import Blobs
from bench.workspace.capture import MAX_BEFORE
from bench.workspace.trees import Entry

MAX_NAME = 255  # bytes


def changes(pristine: Path, entries: list[Entry], blobs: Blobs) -> tuple[Change, ...] | None:
    """What `capture` would find. None for anything but files that are new or replace a file."""
    folders = {posixpath.dirname(entry.path) for entry in entries}
    found = []
    for entry in entries:
        if len(os.fsencode(posixpath.basename(entry.path))) > MAX_NAME or entry.path.startswith(".git/"):
            return None
        path = f"{pristine}/{entry.path}"
        old = os.lstat(path) if os.path.lexists(path) else None
        if entry.kind == "directory" and entry.path in folders and (old is None or stat.S_ISDIR(old.st_mode)):
            continue
        if entry.kind != "file" or (old and (not stat.S_ISREG(old.st_mode) or old.st_size > MAX_BEFORE)):
            return None
        data = entry.read()
        if old is None:
            found.append(Change(entry.path, "write", entry.mode, blobs.put(data), len(data), new=True))
            continue
        with open(path, "rb") as file:
            before = file.read()
        if data != before:
            stored, replaced = blobs.put(data), blobs.put(before)
            found.append(Change(entry.path, "write", entry.mode, stored, len(data), "", replaced, old.st_mode))
        elif entry.mode != stat.S_IMODE(old.st_mode):
            found.append(Change(entry.path, "mode", entry.mode, before_mode=old.st_mode))
    return tuple(sorted(found, key=lambda change: change.path))
