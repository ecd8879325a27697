"""Who a sandbox is on the host."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.sandbox.launcher import linux

# In a range that no distribution hands out, and below 65536, which is all that many containers have.
_UNPRIVILEGED = 61000
_NOBODY = 65534
_CHOWN_SETGID_SETUID = 0b11000001


@functools.cache
def owner() -> tuple[int, int]:
    """The user's own uid and gid. Root gets others: even with no capability, uid 0 owns much of /proc."""
    if os.geteuid() == 0 and _has_id("uid_map") and _has_id("gid_map") and _may_change_ids():
        return _UNPRIVILEGED, _UNPRIVILEGED
    return os.geteuid(), os.getegid()


def is_host_root() -> bool:
    """Whether sandboxes would be the machine's root, which owns the kernel's files whatever it is called here."""
    if owner()[0] == _NOBODY:  # which is also how every uid looks that is not mapped here
        return os.access("/proc/sys/kernel/core_pattern", os.W_OK)
    return os.stat("/proc/sys/kernel").st_uid == owner()[0]


@contextmanager
def as_owner() -> Iterator[None]:
    """Act on files as `owner()` in this thread. A sandbox's file systems take new files from no one else."""
    if owner()[0] == os.geteuid():
        yield
        return
    before = linux.set_file_ids(*owner())
    try:
        yield
    finally:
        linux.set_file_ids(*before)


def _has_id(name: str) -> bool:
    try:
        ranges = [line.split() for line in Path("/proc/self", name).read_text("ascii").splitlines()]
    except FileNotFoundError:
        return True  # a kernel without user namespaces
    return any(int(first) <= _UNPRIVILEGED < int(first) + int(count) for first, _, count in ranges)


def _may_change_ids() -> bool:
    effective = Path("/proc/self/status").read_bytes().partition(b"CapEff:")[2].split()[0]
    return int(effective, 16) & _CHOWN_SETGID_SETUID == _CHOWN_SETGID_SETUID
