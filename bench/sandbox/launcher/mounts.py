"""Bind mounts and their flags, on kernels with and without the mount calls of Linux 5.2 and 5.12."""

import errno
import os
import re

from . import linux

_FLAGS = linux.READ_ONLY | linux.NO_SUID | linux.NO_DEVICES | linux.NO_EXEC
_COVERED = (errno.ENOENT, errno.ENOTDIR, errno.EINVAL)  # what a path gives when its mount lies under another


def bind(source: str, dest: str) -> None:
    """With all that is mounted below it."""
    linux.mount(source, dest, flags=linux.BIND | linux.RECURSIVE)


def move(source: str, dest: str) -> None:
    linux.mount(source, dest, flags=linux.MOVE)


def add_flags(path: str, flags: int) -> None:
    """To this one mount. A remount must repeat the flags that it has."""
    linux.mount("", path, flags=linux.REMOUNT | linux.BIND | flags | os.statvfs(path).f_flag & _FLAGS)


def restrict_detached(tree: int, flags: int) -> bool:
    """`restrict` in one call, which also reaches the mounts in folders that we cannot enter. False if it is refused."""
    try:
        linux.restrict_tree(tree, flags)
    except OSError:
        return False
    return True


def restrict(path: str, flags: int) -> None:
    """Add flags to a mount and to all below it. What the host mounts there later does not appear."""
    linux.mount("", path, flags=linux.RECURSIVE | linux.PRIVATE)
    add_flags(path, flags)
    for below in _mounts_below(os.path.abspath(path)):
        try:
            add_flags(below, flags)
        except OSError as error:
            if error.errno not in _COVERED:
                raise


def _mounts_below(path: str) -> list[str]:
    if not os.path.isdir(path):
        return []
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    points = [re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point) for point in escaped]
    return [point for point in map(os.fsdecode, points) if point.startswith(path + "/")]
