"""A run's folder for working files."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bench.core.errors import HostError
from bench.sandbox.users import owner

_REMEDY = "choose another folder with --scratch or TMPDIR"
FULL = f"the scratch disk was full; free some space, or {_REMEDY}"
NEARLY_FULL = 16 << 20  # bytes; a file system refuses writes before it has given out its last block


def create(chosen: Path | None) -> Path:
    """It lies in a folder that all of this user's runs share, so that each can block the others' with one path."""
    shared = Path(chosen or tempfile.gettempdir()).resolve() / f"bench-{os.geteuid()}"
    try:
        while True:
            # Another run, ending, may remove the shared folder at any of these steps.
            with contextlib.suppress(FileExistsError):
                shared.mkdir(0o700, parents=True)
            with contextlib.suppress(FileNotFoundError):
                if shared.lstat().st_uid != os.geteuid() or shared.is_symlink():
                    raise HostError(f"{shared} belongs to someone else; {_REMEDY}")
                return Path(tempfile.mkdtemp(prefix="run-", dir=shared))
    except OSError as error:
        raise HostError(f"{shared}: {error.strerror}; {_REMEDY}") from None


def owned_folder(scratch: Path) -> str:
    path = tempfile.mkdtemp(prefix="box-", dir=scratch)
    os.chown(path, *owner())
    return path


def is_full(scratch: Path) -> bool:
    """Only a write shows a user's quota, and only the free space shows a disk whose last blocks are kept for root."""
    try:
        status = os.statvfs(scratch)
        with tempfile.TemporaryFile(dir=scratch, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return status.f_bavail < min(status.f_blocks // 50, NEARLY_FULL // status.f_frsize)


def links(scratch: Path, names: Iterable[str], target: str) -> str:
    folder = owned_folder(scratch)
    for name in names:
        os.symlink(target, os.path.join(folder, name))
    return folder


def in_memory(scratch: Path) -> bool:
    device = scratch.stat().st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}".encode()
    mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return any(m.split()[2] == wanted and m.partition(b" - ")[2].startswith((b"tmpfs", b"ramfs")) for m in mounts)
