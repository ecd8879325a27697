"""Writing files so that a crash leaves no half of one, and naming files by their content."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from bench.workspace.blobs import checksum

PARTIAL = ".partial"

# A reviewer may read a run on Windows, which has only the last of these.
_PLAINLY = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


def encode(value: Any, indent: int | None = None) -> bytes:
    """JSON in ASCII, so that file names that are not UTF-8 survive."""
    return json.dumps(value, indent=indent, separators=None if indent else (",", ":")).encode() + b"\n"


def replace(path: Path, chunks: Iterable[bytes]) -> None:
    with replacing(path) as file:
        file.writelines(chunks)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """After a crash the path holds the old content or the new, whole."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        flush(path.parent)


def flush(path: str | Path) -> None:
    """Have a file, or a folder's list of names, survive a power cut."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def open_plain(path: str | Path) -> BinaryIO:
    """A run may come from a stranger: a link in it must not lead us to another file, nor a FIFO hang us."""
    fd = os.open(path, _PLAINLY)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(0, "Not a regular file", str(path))
    return open(fd, "rb")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def walk(folder: str | Path, skip: Container[str] = ()) -> Iterator[os.DirEntry[str]]:
    """All that is below a folder, in a fixed order, following no link. `skip` holds paths and bare names."""
    pending = [os.fspath(folder)]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                entries = sorted(listing, key=lambda entry: os.fsencode(entry.name))
        except (PermissionError, FileNotFoundError):
            continue
        for entry in entries:
            if entry.path not in skip and entry.name not in skip:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)


def file_digest(path: str) -> str:
    with open_plain(path) as file:
        return checksum(file)


def digest(path: str | Path, skip: Container[str] = (), of_file: Callable[[str], str] = file_digest) -> str:
    """The SHA-256 of a file, or of a folder's names, links and contents. `of_file` may know a file's already."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        return of_file(os.fspath(path))
    whole, start = hashlib.sha256(), len(os.fspath(path))
    for entry in walk(path, skip):
        name = entry.path[start:].replace(os.sep, "/")
        whole.update(os.fsencode(f"{name}\0{_content(entry, of_file)}\0"))
    return whole.hexdigest()


def _content(entry: os.DirEntry[str], of_file: Callable[[str], str]) -> str:
    with suppress(PermissionError, FileNotFoundError):
        if entry.is_symlink():
            return "link " + os.readlink(entry.path)
        if entry.is_dir():
            return "folder"
        if entry.is_file():
            return of_file(entry.path)
    return "unreadable"
