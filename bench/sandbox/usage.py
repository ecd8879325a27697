"""How much CPU time, memory and disk a sandbox uses, measured from outside while hostile code runs in it."""

import contextlib
import os
import re
import stat
from collections.abc import Container, Iterable, Iterator, Sequence

_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s+(\d+) kB", re.M)
_ROLLUP = re.compile(rb"^(\w+):\s+(\d+) kB", re.M)
# Shared memory with no name. Mapped files and System V segments are counted where they are stored.
_UNNAMED = re.compile(
    rb" (\d+) +(?:/dev/zero \(deleted\)|\[anon_shmem:.*|/memfd:.*)\n(?:.*\n){0,8}?Pss:\s+(\d+) kB"
)
_INODE_BYTES = 1024
_DEEPEST = 200
_TICKS = os.sysconf("SC_CLK_TCK")


def read(folder: int, path: str) -> bytes:
    """A file of /proc, or nothing if its process has gone."""
    try:
        with open(os.open(path, os.O_RDONLY, dir_fd=folder), "rb", 0) as file:
            return file.readall()
    except OSError:
        return b""


def activity(proc: int, pids: Iterable[str]) -> tuple[bool, float]:
    """Whether any thread is ready to run, and the CPU seconds of these processes and of the children they reaped."""
    runnable, ticks = False, 0
    for pid in pids:
        if fields := _status(proc, pid):
            ticks += sum(map(int, fields[11:15]))
            threads = [fields] if fields[17] == b"1" else (_status(proc, path) for path in entries(proc, f"{pid}/task"))
            runnable = runnable or any(thread[:1] == [b"R"] for thread in threads)
    return runnable, ticks / _TICKS


def threads(proc: int, pids: Iterable[str]) -> int:
    return sum(int(fields[17]) for pid in pids if (fields := _status(proc, pid)))


def process_bytes(proc: int, pids: Sequence[str], *, exact: bool) -> int:
    """Memory that cannot be dropped. The quick count takes a page once for each process that shares it."""
    memfds = {status.st_ino: status.st_blocks * 512 for status in _unlinked(proc, pids, memfds=True)}
    total = sum(memfds.values())
    for pid in pids:
        sizes = _sizes(proc, pid, exact, memfds)
        if not sizes:  # a main thread that has exited shows nothing, while the others keep the memory
            others = (_sizes(proc, path, exact, memfds) for path in entries(proc, f"{pid}/task"))
            sizes = next(filter(None, others), [])
        total += sum(sizes) << 10
    return total


def segment_bytes(shm: int) -> int:
    """System V shared memory, which outlives the processes that filled it."""
    table = b""
    while more := os.pread(shm, 1 << 16, len(table)):
        table += more
    return sum(int(size) for row in table.splitlines()[1:] for size in row.split()[-2:] if size.isdigit())  # rss, swap


def tmpfs_bytes(store: int) -> int:
    status = os.fstatvfs(store)
    return (status.f_blocks - status.f_bfree) * status.f_frsize + (status.f_files - status.f_ffree) * _INODE_BYTES


def is_full(store: int) -> bool:
    status = os.fstatvfs(store)
    return not (status.f_bfree and status.f_ffree)


def folder_bytes(folder: int, depth: int = 0) -> float:
    """What a folder takes on disk. A tree too deep to measure counts as endless."""
    if depth > _DEEPEST:
        return float("inf")
    total = 0.0
    for name in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            status = os.lstat(name, dir_fd=folder)
            is_folder = stat.S_ISDIR(status.st_mode)
            total += max(status.st_blocks * 512 / (1 if is_folder else status.st_nlink or 1), _INODE_BYTES)
            if is_folder:
                total += _subfolder_bytes(folder, name, depth + 1)
    return total


def unlinked_bytes(proc: int, pids: Iterable[str]) -> int:
    """Files that were deleted and are still open, which no walk finds."""
    sizes = {(status.st_dev, status.st_ino): status.st_blocks * 512 for status in _unlinked(proc, pids, memfds=False)}
    return sum(sizes.values())


def _unlinked(proc: int, pids: Iterable[str], *, memfds: bool) -> Iterator[os.stat_result]:
    """The open files that have no name: either the memfds, or all the others."""
    for pid in pids:
        for path in entries(proc, f"{pid}/fd"):
            with contextlib.suppress(OSError):
                status = os.stat(path, dir_fd=proc)
                is_unlinked = stat.S_ISREG(status.st_mode) and not status.st_nlink
                if is_unlinked and _is_memfd(proc, path) == memfds:
                    yield status


def _is_memfd(proc: int, path: str) -> bool:
    try:
        return os.readlink(path, dir_fd=proc).startswith("/memfd:")
    except OSError:  # a path that is too long to show
        return False


def _subfolder_bytes(parent: int, name: str, depth: int) -> float:
    with contextlib.ExitStack() as stack:
        handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        stack.callback(os.close, handle)
        mode, pinned = stat.S_IMODE(os.fstat(handle).st_mode), f"/proc/self/fd/{handle}"
        if mode & 0o500 != 0o500 and not os.access(pinned, os.R_OK | os.X_OK):  # closed to us: open it for a moment
            os.chmod(pinned, mode | 0o500)
            stack.callback(os.chmod, pinned, mode)
        folder = os.open(pinned, os.O_RDONLY)
        stack.callback(os.close, folder)
        return folder_bytes(folder, depth)


def _status(proc: int, task: str) -> list[bytes]:
    """The fields of its `stat` that follow its name."""
    return read(proc, f"{task}/stat").rpartition(b")")[2].split()


def _sizes(proc: int, task: str, exact: bool, counted: Container[int]) -> list[int]:
    """In KiB. `counted` has the inodes of the memfds that are open, and so are counted whole."""
    rollup = {name: int(size) for name, size in _ROLLUP.findall(read(proc, f"{task}/smaps_rollup"))} if exact else {}
    if not rollup:
        return list(map(int, _RESIDENT.findall(read(proc, f"{task}/status"))))
    own = rollup.get(b"Pss_Anon", min(rollup[b"Pss"], rollup[b"Anonymous"]))  # before Linux 5.3, an upper bound
    mapped = _UNNAMED.findall(read(proc, f"{task}/smaps"))
    return [own, rollup[b"SwapPss"], *(int(size) for inode, size in mapped if int(inode) not in counted)]


def entries(proc: int, path: str) -> list[str]:
    try:
        return [f"{path}/{name}" for name in os.listdir(f"/proc/self/fd/{proc}/{path}")]
    except OSError:
        return []
