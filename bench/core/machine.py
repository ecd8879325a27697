"""What this machine has, or the share of it that a container or Slurm granted."""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

MB = 1 << 20


def cores(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0))]
    for group in _cgroups(root):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            quota = _numbers(group, *names)
            if len(quota) == 2:
                limits.append(quota[0] // quota[1])
    if granted := _slurm(environ, "CPUS_PER_TASK") or _slurm(environ, "CPUS_ON_NODE"):
        limits.append(granted)
    return max(1, min(limits))


def memory_mb(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MB]
    for group in _cgroups(root):
        limits += [limit // MB for limit in _numbers(group, "memory.max", "memory.limit_in_bytes")]
    if granted := _slurm(environ, "MEM_PER_NODE") or _slurm(environ, "MEM_PER_CPU") * cores(environ, root):
        limits.append(granted)
    return min(limits)


def is_busy() -> bool:
    """Compute for about a tenth of a second, and see whether that got a core to itself."""
    started, used = time.monotonic(), time.thread_time()
    hashlib.pbkdf2_hmac("sha256", b"", bytes(16), 300_000)  # which does not hold the interpreter's lock
    return time.thread_time() - used < 0.8 * (time.monotonic() - started)


def oom_kills() -> int:
    """How many processes the kernel has killed for want of memory."""
    with suppress(OSError), open("/proc/vmstat", "rb", 0) as file:
        if found := re.search(rb"\noom_kill (\d+)", file.readall()):
            return int(found[1])
    return 0


def _slurm(environ: Mapping[str, str], name: str) -> int:
    """Slurm need not enforce an allocation, but we should still stay inside it."""
    value = environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's control groups and those above them, in version 1 or 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            if not controllers or {"cpu", "memory"} & set(controllers.split(",")):
                yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The limits in these files. "max" and -1 mean that there is none."""
    words: list[str] = []
    for name in names:
        with suppress(OSError):
            words += (group / name).read_text(encoding="ascii").split()
    return [int(word) for word in words if word.isdecimal()]
