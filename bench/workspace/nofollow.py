"""Reach into a tree that an agent has had, one name at a time, following no link and opening no special file.

A handle is an O_PATH descriptor. It names one inode and opens nothing, so what is checked is what is then used.
"""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from bench.sandbox import as_owner

MAX_DEPTH = 64  # also bounds recursion, and the descriptors that a walk holds
OPAQUE = "user.overlay.opaque"  # set on a folder that hides the ones in the layers below


def split(path: str) -> list[str]:
    """The names in a relative path, none of which can leave a folder."""
    names = path.split("/")
    if len(names) > MAX_DEPTH or "\0" in path or not {"", ".", ".."}.isdisjoint(names):
        raise OSError(errno.EINVAL, f"not a plain relative path of at most {MAX_DEPTH} names", path)
    return names


def below(path: str, folder: str) -> str | None:
    """The absolute `path` relative to `folder`: "" for the folder itself, None outside it."""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if (path + "/").startswith(prefix) else None


def named(handle: int) -> str:
    """A path to exactly this inode, for the calls that take no handle."""
    return f"/proc/self/fd/{handle}"


def look(folder: int | None, name: str) -> os.stat_result | None:
    try:
        return None if folder is None else os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


@contextmanager
def opened(folder: str | os.PathLike[str]) -> Iterator[int]:
    """A handle on a folder of the harness's own, to start from."""
    handle = os.open(folder, os.O_PATH)
    try:
        yield handle
    finally:
        os.close(handle)


@contextmanager
def held(folder: int, name: str, kind: int = stat.S_IFDIR) -> Iterator[int]:
    """A handle on the entry, which must be of this kind."""
    handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        if stat.S_IFMT(os.fstat(handle).st_mode) != kind:
            raise OSError(errno.EINVAL, "not a folder" if kind == stat.S_IFDIR else "not a regular file", name)
        yield handle
    finally:
        os.close(handle)


def chmod(handle: int, mode: int) -> None:
    with as_owner():
        os.chmod(named(handle), mode)


def unlock(handle: int, bits: int) -> int | None:
    """Give the owner these permissions. Returns the mode before, if it lacked any."""
    mode = stat.S_IMODE(os.fstat(handle).st_mode)
    if mode & bits == bits:
        return None
    chmod(handle, mode | bits)
    return mode


@contextmanager
def unlocked(handle: int, bits: int = 0o500) -> Iterator[int]:
    """An agent can lock its owner out of anything, but the owner can always lift that for a while."""
    mode = unlock(handle, bits)
    try:
        yield handle
    finally:
        if mode is not None:
            chmod(handle, mode)


@contextmanager
def entered(root: int, names: Sequence[str]) -> Iterator[int]:
    """A handle on the folder that these names lead to, readable meanwhile."""
    with ExitStack() as stack:
        folder = stack.enter_context(unlocked(root))
        for name in names:
            folder = stack.enter_context(unlocked(stack.enter_context(held(folder, name))))
        yield folder


def open_file(folder: int, name: str) -> BinaryIO:
    with held(folder, name, stat.S_IFREG) as handle, unlocked(handle, 0o400):
        return open(named(handle), "rb", buffering=0)


def remove(folder: int, name: str, depth: int = 0) -> None:
    """Remove whatever has this name, with all that is in it."""
    with suppress(FileNotFoundError), as_owner(), suppress(IsADirectoryError):
        return os.unlink(name, dir_fd=folder)
    if look(folder, name) is None:
        return
    if depth > MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"nested more than {MAX_DEPTH} deep", name)
    with held(folder, name) as inner:
        unlock(inner, 0o700)
        for child in os.listdir(named(inner)):
            remove(inner, child, depth + 1)
    with as_owner():
        os.rmdir(name, dir_fd=folder)
