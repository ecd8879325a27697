"""The limits that the kernel does not hold for us are polled, and a sandbox that is over one is stopped."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.core.errors import is_ours
from bench.sandbox import cgroup, usage
from bench.sandbox.launcher import leftovers
from bench.sandbox.launcher.messages import Message

ROUND_SECONDS = 0.05


class ResourceMonitor:
    """One sandbox's use of memory, disk and processes, against its limits."""

    def __init__(self, spec: Message, handles: Mapping[str, int], init: int) -> None:
        self._spec, self._handles, self._init = spec, handles, init
        self._disk, self._memory = spec["limits"]["disk_mb"] << 20, spec["limits"]["memory_mb"] << 20
        self._written = 0.0
        self._next_walk = 0.0

    def pids(self) -> list[str]:
        """All but the init, by their names in the /proc that we hold."""
        if not self._spec["namespaces"]:
            return [str(pid) for pid in leftovers.descendants(self._init)]
        names = os.listdir(f"/proc/self/fd/{self._handles['proc']}")
        return [name for name in names if name.isdigit() and name != "1"]

    def breach(self) -> str | None:
        pids = self.pids()
        if not self._spec["namespaces"] and len(pids) > self._spec["limits"]["processes"]:
            return "process_limit"
        if self._spec["store"] and self._measure_disk(pids) > self._disk:
            return "disk_limit"
        return "memory_limit" if not self._spec["cgroup"] and self._over_memory(pids) else None

    def last_breach(self) -> str | None:
        """Once all is dead: a limit that the kernel held, or that was passed since the last round."""
        store = self._handles["store"]
        try:
            if self._spec["cgroup"] and cgroup.ran_out(Path(self._spec["cgroup"])):
                return "memory_limit"
            full = usage.folder_bytes(store) >= self._disk if self._spec["store"] else usage.is_full(store)
        except OSError as error:
            return "host_error" if is_ours(error) else "sandbox_died"
        return "disk_limit" if full else None

    def _measure_disk(self, pids: list[str]) -> float:
        if time.monotonic() >= self._next_walk:
            started = time.thread_time()
            self._written = usage.folder_bytes(self._handles["store"])
            self._written += usage.unlinked_bytes(self._handles["proc"], pids)
            self._next_walk = time.monotonic() + _rest(started)
        return self._written

    def _over_memory(self, pids: list[str]) -> bool:
        if not self._spec["store"]:
            room: float = self._memory - usage.tmpfs_bytes(self._handles["store"])
        else:
            room = self._memory - (self._written if self._spec["store_in_memory"] else 0)
        if "shm" in self._handles:
            room -= usage.segment_bytes(self._handles["shm"])
        return all(usage.process_bytes(self._handles["proc"], pids, exact=exact) > room for exact in (False, True))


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
