"""The limits that the kernel does not hold for us are polled, and a sandbox that is over one is stopped."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.core.errors import is_ours
from bench.sandbox import cgroup, scratch, usage
from bench.sandbox.launcher import leftovers
from bench.sandbox.launcher.messages import Message

ROUND_SECONDS = 0.05
UNSEEN_BYTES = 128 << 20  # about what can be written and removed between two rounds


class ResourceMonitor:
    """One sandbox's use of memory, disk and processes, against its limits."""

    def __init__(
        self, spec: Message, handles: Mapping[str, int], init: int, kill: Callable[[list[int]], bool]
    ) -> None:
        self._spec, self._handles, self._init, self._kill = spec, handles, init, kill
        self._disk, self._memory = spec["limits"]["disk_mb"] << 20, spec["limits"]["memory_mb"] << 20
        self._written = 0.0
        self._next_walk = 0.0
        self._cpu_seconds = 0.0
        self._cgroup = Path(spec["cgroup"]) if spec["cgroup"] else None
        self._kills_singly = False
        self._kills = self._kills_reported = 0

    def pids(self) -> list[str]:
        """All but the init, by their names in the /proc that we hold."""
        if not self._spec["namespaces"]:
            return [str(pid) for pid in leftovers.descendants(self._init)]
        names = os.listdir(f"/proc/self/fd/{self._handles['proc']}")
        return [name for name in names if name.isdigit() and name != "1"]

    def activity(self, pids: list[str]) -> tuple[bool, float]:
        """Whether anything is ready to run, and the CPU seconds that were used since the last call."""
        init = "1" if self._spec["namespaces"] else str(self._init)
        runnable, total = usage.activity(self._handles["proc"], [init, *pids])
        used = max(total - self._cpu_seconds, 0)
        self._cpu_seconds += used
        return runnable, used

    def kill_singly(self) -> None:
        """From now on, going over the memory limit costs the largest processes, and not the whole sandbox."""
        if self._cgroup and not self._kills_singly:
            cgroup.kill_singly(self._cgroup)
        self._kills_singly = True

    def has_killed(self) -> bool:
        """Whether that has happened since the last call."""
        kills = cgroup.kills(self._cgroup) if self._cgroup and self._kills_singly else self._kills
        before, self._kills_reported = self._kills_reported, kills
        return kills > before

    def scratch_is_full(self, output: bytes = b"") -> bool:
        """A program may clean up before we look. Its complaint counts only if it could have filled the disk unseen."""
        if not self._spec["store"]:
            return False
        status = os.fstatvfs(self._handles["store"])
        too_small = status.f_bavail * status.f_frsize < min(UNSEEN_BYTES, self._disk - self._written)
        return (too_small and b"No space left" in output) or scratch.is_full(Path(self._spec["store"]).parent)

    def breach(self, pids: list[str]) -> str | None:
        if not self._spec["process_rlimit"] and self._has_too_many(pids):
            return "process_limit"
        if self._spec["store"] and self._measure_disk(pids) > self._disk:
            return "disk_limit"
        excess = 0 if self._cgroup else self._excess_memory(pids)
        if excess > 0 and not (self._kills_singly and self._free_memory(pids, excess)):
            return "memory_limit"
        return None

    def last_breach(self) -> str | None:
        """Once all is dead: a limit that the kernel held, or that was passed since the last round."""
        store = self._handles["store"]
        try:
            if self._cgroup and cgroup.kills(self._cgroup) > self._kills_reported:
                return "memory_limit"
            full = usage.folder_bytes(store) >= self._disk if self._spec["store"] else usage.is_full(store)
        except OSError as error:
            return "host_error" if is_ours(error) else "sandbox_died"
        return "disk_limit" if full else None

    def _has_too_many(self, pids: list[str]) -> bool:
        """Threads count, as they do for RLIMIT_NPROC."""
        limit: int = self._spec["limits"]["processes"]
        return len(pids) > limit or usage.threads(self._handles["proc"], pids) > limit

    def _measure_disk(self, pids: list[str]) -> float:
        if time.monotonic() >= self._next_walk:
            started = time.thread_time()
            self._written = usage.folder_bytes(self._handles["store"])
            self._written += usage.unlinked_bytes(self._handles["proc"], pids)
            self._next_walk = time.monotonic() + _rest(started)
        return self._written

    def _excess_memory(self, pids: list[str]) -> float:
        if not self._spec["store"]:
            room: float = self._memory - usage.tmpfs_bytes(self._handles["store"])
        else:
            room = self._memory - (self._written if self._spec["store_in_memory"] else 0)
        if "shm" in self._handles:
            room -= usage.segment_bytes(self._handles["shm"])
        if usage.process_bytes(self._handles["proc"], pids, exact=False) <= room:
            return 0
        return usage.process_bytes(self._handles["proc"], pids, exact=True) - room

    def _free_memory(self, pids: list[str], excess: float) -> bool:
        """Kill the largest processes until the rest fit. False if files alone are over the limit."""
        proc = self._handles["proc"]
        sizes = {pid: usage.process_bytes(proc, [pid], exact=True) for pid in pids}
        largest = []
        for pid in sorted(pids, key=sizes.__getitem__, reverse=True):
            if excess <= 0:
                break
            largest.append(int(pid))
            excess -= sizes[pid]
        self._kills += len(largest)
        return self._kill(largest) and self._excess_memory([]) <= 0


def watch(one_round: Callable[[], None], until: threading.Event) -> threading.Thread:
    def rounds() -> None:
        pause = ROUND_SECONDS
        while not until.wait(pause):
            started = time.thread_time()
            one_round()
            pause = min(max(ROUND_SECONDS, _rest(started)), 10 * ROUND_SECONDS)

    thread = threading.Thread(target=rounds, name="watchdog", daemon=True)
    thread.start()
    return thread


def _rest(started: float) -> float:
    """Ten times as long as the work took, so that watching many sandboxes, or large trees, stays cheap."""
    return 10 * (time.thread_time() - started)
