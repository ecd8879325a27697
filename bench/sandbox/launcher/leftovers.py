"""Finding and removing what a sandbox leaves on the host: processes, and folders of any shape."""

import contextlib
import os
import signal
import stat
from collections.abc import Container

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def descendants(ancestor: int, keep: Container[int] = ()) -> list[int]:
    """The living processes below one, leaving out those to `keep` and theirs. For levels with no pid namespace."""
    children: dict[int, list[int]] = {}
    living = set()
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError, IndexError), open(f"/proc/{name}/stat", "rb", 0) as file:
            fields = file.read(1024).rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append(int(name))
            if fields[0] != b"Z" or fields[17] != b"1":  # a zombie can still have threads
                living.add(int(name))
    found = [ancestor]
    for pid in found:
        found += [child for child in children.pop(pid, ()) if child not in keep]
    return [pid for pid in found[1:] if pid in living]


def signal_all(pids: list[int], number: int) -> int:
    """How many of them took the signal."""
    reached = 0
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            reached += 1
    return reached


def kill_descendants(keep: Container[int] = ()) -> None:
    """Kill all below this process, which is a subreaper, until no new one turns up."""
    while signal_all(descendants(os.getpid(), keep), signal.SIGKILL):
        os.sched_yield()


def remove(path: str) -> None:
    """Remove a folder that nothing writes to any more, however deep it is and whatever its modes. Follows no link."""
    try:
        folder = os.open(path, _FOLDER)
    except FileNotFoundError:
        return
    try:
        # One descriptor and no recursion: at each level, the names that are still to go.
        pending = [os.listdir(folder)]
        while len(pending) > 1 or pending[0]:
            if not pending[-1]:
                pending.pop()
                folder = _step(folder, "..")
                os.rmdir(pending[-1].pop(), dir_fd=folder)
                continue
            name = pending[-1][-1]
            mode = os.lstat(name, dir_fd=folder).st_mode
            if stat.S_ISDIR(mode):
                if mode & 0o700 != 0o700:
                    os.chmod(name, 0o700, dir_fd=folder)
                folder = _step(folder, name)
                pending.append(os.listdir(folder))
            else:
                os.unlink(pending[-1].pop(), dir_fd=folder)
    finally:
        os.close(folder)
    os.rmdir(path)


def _step(folder: int, name: str) -> int:
    following = os.open(name, _FOLDER, dir_fd=folder)
    os.close(folder)
    return following
