"""Memory limits through cgroup v2, used only where a cgroup was delegated to us."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")


@functools.cache
def delegated() -> Path | None:
    """Our own cgroup, made ready for children, if it is marked as delegated and we are alone in it."""
    with contextlib.suppress(OSError):
        group = _MOUNT / Path("/proc/self/cgroup").read_text("utf-8").partition("0::/")[2].strip()
        marked = {"user.delegate", "trusted.delegate"} & set(os.listxattr(group))
        alone = (group / "cgroup.procs").read_text("ascii").split() == [str(os.getpid())]
        if marked and alone and "memory" in (group / "cgroup.controllers").read_text("ascii").split():
            # A cgroup that hands out a controller may hold no process itself.
            (group / "harness").mkdir(exist_ok=True)
            (group / "harness/cgroup.procs").write_text("0", "ascii")
            (group / "cgroup.subtree_control").write_text("+memory", "ascii")
            return group
    return None


def create(parent: Path, memory_mb: int) -> Path:
    group = Path(tempfile.mkdtemp(prefix="box-", dir=parent))
    (group / "memory.max").write_text(str(memory_mb << 20), "ascii")
    (group / "memory.oom.group").write_text("1", "ascii")
    swap = group / "memory.swap.max"
    if swap.exists():
        swap.write_text("0", "ascii")
    return group


def kill_singly(group: Path) -> None:
    """From now on, the kernel kills only the largest process when the group runs out."""
    (group / "memory.oom.group").write_text("0", "ascii")


def kills(group: Path) -> int:
    return int(dict(line.split() for line in (group / "memory.events").read_text("ascii").splitlines())["oom_kill"])
