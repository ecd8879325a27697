"""Landlock: a process gives up its access to all files but those under the paths that it names."""

import contextlib
import os
import stat
import struct
from collections.abc import Iterator

from . import linux
from .messages import Message

OLDEST = 3  # the first version that governs truncation (Linux 6.2)
SCOPES_SIGNALS = 6  # Linux 6.12

_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_DEVICE_NODES = 1 << 6 | 1 << 11
_ALL = (1 << 15) - 1
_OF_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 3

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# Not /proc as a whole, which shows every command line on the host.
_FACTS = "/etc/passwd /etc/group /etc/nsswitch.conf /etc/localtime /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu"


def confine(spec: Message) -> None:
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if spec["scoped_signals"] else 0
    ruleset = linux.landlock_create(struct.pack("3Q", _ALL, 0, scopes))
    for path, rights in _grants(spec):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            fd = os.open(path, os.O_PATH)
            rights &= _ALL if stat.S_ISDIR(os.fstat(fd).st_mode) else _OF_FILES
            linux.landlock_allow(ruleset, struct.pack("=Qi", rights, fd))
            os.close(fd)
    linux.landlock_restrict(ruleset)


def _grants(spec: Message) -> Iterator[tuple[str, int]]:
    for device in _DEVICES:
        yield device, _READ | _WRITE | _TRUNCATE
    for path in _FACTS.split():
        yield path, _READ | _LIST
    for index, volume in enumerate(spec["volumes"]):
        yield f"{spec['store']}/{index}", _READ | _LIST if volume["frozen"] else _ALL & ~_DEVICE_NODES
    for mount in spec["mounts"]:
        yield from _around(mount["source"], [path.split("/") for path in mount["hide"]])


def _around(path: str, hidden: list[list[str]]) -> Iterator[tuple[str, int]]:
    """A right cannot be taken back further down, so grant all that lies beside the way to each hidden path.

    Listing is granted from the top, since Python lists a folder to import from it. So names stay visible.
    """
    if not hidden:
        yield path, _READ | _LIST | _EXECUTE
    elif [] not in hidden and os.path.isdir(path):
        yield path, _LIST
        for entry in os.scandir(path):
            if not entry.is_symlink():  # what a link leads to has its own rule, or none
                yield from _around(entry.path, [rest for name, *rest in hidden if name == entry.name])
