"""Read the trees that `core.tree` describes."""

from __future__ import annotations

import hashlib
import io
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from typing import BinaryIO, Literal

from bench.core.errors import InputError
from bench.core.tree import Commit, Folder, Inline, Tree
from bench.workspace import commits, nofollow
from bench.workspace.blobs import checksum


@dataclass(frozen=True)
class Entry:
    """In a tree a mode is 644 or 755, as in git, so that neither a umask nor a read-only copy changes a task."""

    path: str
    kind: Literal["file", "link", "directory"]
    mode: int = 0o755
    target: str = ""
    size: int = 0
    open: Callable[[], BinaryIO] = io.BytesIO

    @classmethod
    def of(cls, path: str, data: bytes, mode: int = 0o644) -> Entry:
        return cls(path, "file", mode, size=len(data), open=partial(io.BytesIO, data))

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


def entries(tree: Tree) -> Iterator[Entry]:
    """All of the tree, sorted, each folder before what is in it. Of two entries in conflict, the later one stays."""
    found: dict[tuple[str, ...], Entry] = {}
    for entry in _listed(tree):
        try:
            names = tuple(nofollow.split(entry.path))
        except OSError as error:
            raise InputError(entry.path, f"is {error.strerror}; rename it") from None
        for depth in range(1, len(names)):
            if names[:depth] not in found or found[names[:depth]].kind != "directory":
                found[names[:depth]] = Entry("/".join(names[:depth]), "directory")
        if names in found and found[names].kind == "directory" and entry.kind != "directory":
            found = {key: kept for key, kept in found.items() if key[: len(names)] != names}
        found[names] = entry
    return (found[names] for names in sorted(found))


@lru_cache(maxsize=4096)
def digest(tree: Tree) -> str:
    """A SHA-256 of the tree's names, modes and contents, wherever it lies."""
    if isinstance(tree, Commit):
        return hashlib.sha256(b"git tree " + commits.resolve(tree, "tree").encode()).hexdigest()
    hashed = hashlib.sha256()
    for entry in entries(tree):
        with entry.open() as file:
            hashed.update(os.fsencode(f"{entry.kind} {entry.mode:o} {checksum(file)} {entry.path}\0{entry.target}\0"))
    return hashed.hexdigest()


def walk(folder: str, skip: Callable[[str], bool] = lambda path: False) -> Iterator[Entry]:
    """What is in a folder that no agent has had, each folder before what is in it. Links stay links."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            for name in os.listdir(f"{folder}/{prefix}"):
                path = prefix + name
                if not skip(path):
                    source = f"{folder}/{path}"
                    entry = _on_disk(path, source, os.lstat(source))
                    if entry.kind == "directory":
                        pending.append(path + "/")
                    yield entry
        except OSError as error:
            raise _unreadable(error) from None


def _listed(tree: Tree) -> Iterator[Entry]:
    if isinstance(tree, Inline):
        yield from (Entry.of(path, data, 0o755 if data.startswith(b"#!") else 0o644) for path, data in tree.files)
    elif isinstance(tree, Commit):
        yield from _committed(tree)
    elif isinstance(tree, Folder) and tree.path.is_file():
        yield _on_disk(tree.path.name, str(tree.path), tree.path.stat())
    elif isinstance(tree, Folder):
        yield from walk(str(tree.path), partial(_left_out, tree.exclude))
    else:
        for folder, part in tree.parts:
            prefix = "".join(f"{name}/" for name in folder.split("/") if name not in ("", "."))
            if prefix:
                yield Entry(prefix[:-1], "directory")
            yield from (replace(entry, path=prefix + entry.path) for entry in _listed(part))


def _left_out(exclude: tuple[str, ...], path: str) -> bool:
    if path == ".git" or path.rpartition("/")[2] == "__pycache__":
        return True
    return any(fnmatchcase(path, pattern.rstrip("/")) for pattern in exclude)


def _on_disk(path: str, source: str, info: os.stat_result) -> Entry:
    if stat.S_ISDIR(info.st_mode):
        return Entry(path, "directory")
    if stat.S_ISLNK(info.st_mode):
        return Entry(path, "link", target=os.readlink(source))
    if not stat.S_ISREG(info.st_mode):
        raise InputError(source, "is not a file, a folder or a link; remove it")
    mode = 0o755 if info.st_mode & 0o100 else 0o644
    return Entry(path, "file", mode, size=info.st_size, open=partial(_open, source))


def _open(source: str) -> BinaryIO:
    try:
        return open(source, "rb", buffering=0)
    except OSError as error:
        raise _unreadable(error) from None


def _unreadable(error: OSError) -> InputError:
    return InputError(os.path.normpath(error.filename), f"cannot be read: {error.strerror}")


def _committed(tree: Commit) -> Iterator[Entry]:
    rows = [row for row in commits.rows(tree) if ".git" not in row.path.split("/")]
    folders = (commits.FOLDER, commits.SUBMODULE)
    contents = cache(lambda: commits.objects(tree, (row.oid for row in rows if row.mode not in folders)))

    def content(oid: str) -> BinaryIO:
        return io.BytesIO(contents()[oid][1])

    for path, mode, oid, size in rows:
        if mode in folders:
            yield Entry(path, "directory")
        elif mode == commits.LINK:
            yield Entry(path, "link", target=os.fsdecode(content(oid).read()))
        else:
            yield Entry(path, "file", mode & 0o755, size=size, open=partial(content, oid))
