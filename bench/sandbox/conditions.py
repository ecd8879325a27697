"""What the machine did to an agent's step or to one check, so that the agent is not blamed for it."""

import threading
import time

BEAT_SECONDS = 0.25
SUSPENSION_SECONDS = 1.0  # a longer gap between beats is a suspension
MAX_SLOWDOWN = 100


class Heartbeat:
    """Measures for how long this process was suspended: by a signal, by a scheduler, or with its virtual machine."""

    def __init__(self, until: threading.Event) -> None:
        self._until, self._lock = until, threading.Lock()
        self._last, self._suspended = time.monotonic(), 0.0
        self.thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self.thread.start()

    def suspended(self) -> float:
        """Each call is a beat too, so the answer is right whichever thread wakes first."""
        with self._lock:
            now = time.monotonic()
            if now - self._last > SUSPENSION_SECONDS and not self._until.is_set():
                self._suspended += now - self._last
            self._last = now
            return self._suspended

    def _beat(self) -> None:
        while not self._until.wait(BEAT_SECONDS):
            self.suspended()


class Conditions:
    """The sandboxes of one check share one. Every time limit in them runs on its `clock`.

    A program can hide the CPU time that it used, and so seem starved. The clock therefore gives back only what the
    run's other sandboxes can explain, unless a control has shown that the host is busy.
    """

    def __init__(self, heartbeat: Heartbeat, busy_host: bool = False) -> None:
        self.host_fault: str | None = None  # what the host did that no sandbox can be expected to survive
        self.timed_out = False  # a time limit stopped something
        self.killed = False  # a command ended by a signal that the harness did not send
        self.cpu_seconds = 0.0
        self._heartbeat, self._busy_host = heartbeat, busy_host
        self._started, self._suspended_before = time.monotonic(), heartbeat.suspended()
        self._shown = 0.0
        self._runnable = 0.0  # seconds in which something was ready to run
        self._crowded = 0.0  # the part of those that was due to the run's other sandboxes

    def clock(self) -> float:
        """Seconds since the start, less those that were lost to a suspension or to waiting for a core."""
        # Time is given back in steps, so the clock then stands still for a moment. It never runs backwards.
        self._shown = max(self._shown, time.monotonic() - self._started - self.suspended - self._given_back)
        return self._shown

    @property
    def suspended(self) -> float:
        return self._heartbeat.suspended() - self._suspended_before

    @property
    def starved(self) -> float:
        """The share of the clock's time that still went on waiting for a core."""
        return (self._waited - self._given_back) / max(self.clock(), BEAT_SECONDS)

    def add_runnable(self, seconds: float, share: float) -> None:
        """Something was ready to run, while an even split among the run's sandboxes gave it this share of a core."""
        self._runnable += seconds
        self._crowded += seconds * (1 - share)

    @property
    def _waited(self) -> float:
        return max(self._runnable - self.cpu_seconds, 0)

    @property
    def _given_back(self) -> float:
        return min(self._waited, self._runnable * (1 - 1 / MAX_SLOWDOWN) if self._busy_host else self._crowded)
