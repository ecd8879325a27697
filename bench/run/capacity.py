"""How many trials fit side by side on this machine, or in the share of it that a container or Slurm granted."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bench.core.options import RunOptions
from bench.core.task import Task

MB = 1 << 20


def jobs(tasks: Sequence[Task], options: RunOptions) -> int:
    return options.jobs or default_jobs(max(task.brief.limits.memory_mb for task in tasks))


def default_jobs(memory_mb: int, environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> int:
    """One trial for each core, while each can have the `memory_mb` that its task allows."""
    cores = [len(os.sched_getaffinity(0))]
    memory = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MB]
    for group in _cgroups(root):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            quota = _numbers(group, *names)
            if len(quota) == 2:
                cores.append(quota[0] // quota[1])
        memory += [limit // MB for limit in _numbers(group, "memory.max", "memory.limit_in_bytes")]
    # Slurm need not enforce an allocation, but staying inside it is still our part of the bargain.
    slurm = {name: int(value) for name, value in environ.items() if name.startswith("SLURM_") and value.isdecimal()}
    if granted := slurm.get("SLURM_CPUS_PER_TASK") or slurm.get("SLURM_CPUS_ON_NODE"):
        cores.append(granted)
    if granted := slurm.get("SLURM_MEM_PER_NODE") or slurm.get("SLURM_MEM_PER_CPU", 0) * min(cores):
        memory.append(granted)
    return max(1, min(*cores, min(memory) // max(1, memory_mb)))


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
