"""While one plan is in quick demand, its next sandbox is built ahead, so that trials wait less for a launch.

A warm sandbox is a sandbox like any other, in which nothing has run. It is handed out once, or destroyed.
"""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable

from bench.core.errors import Fault
from bench.sandbox import forks
from bench.sandbox.launcher import messages
from bench.sandbox.launcher.messages import Message
from bench.sandbox.plan import Plan
from bench.sandbox.process import readable

DEMAND, SECONDS = 3, 1.0  # so many launches in so long earn a warm sandbox, which is good for as long


class PendingLaunch:
    """A sandbox that the fork server is asked for. Its init will answer on `sock`."""

    def __init__(self, plan: Plan, spec: Message, server: socket.socket) -> None:
        self.plan, self.spec = plan, spec
        self._paths = [mount.source for mount in plan.mounts]
        self._paths += [layer for volume in spec["volumes"] for layer in volume["layers"]]
        self._paths += [f"{mount['source']}/{path}" for mount in spec["mounts"] for path in mount["hide"]]
        self._requested, self._files = time.monotonic(), self._identify()
        self.sock = messages.request(server, forks.socketpair(), spec)

    @property
    def is_old(self) -> bool:
        return time.monotonic() - self._requested > SECONDS

    def is_current(self) -> bool:
        """Whether the plan's sources and the hidden paths are still the same files: only what existed was covered."""
        return not self.is_old and self._identify() == self._files

    def _identify(self) -> dict[str, tuple[int, int]]:
        files = {}
        for path in self._paths:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                files[path] = status.st_dev, status.st_ino
        return files


Launch = Callable[[Plan, Message | None], PendingLaunch]  # may be given the spec of an earlier one, to save making it


class WarmPool:
    def __init__(self, launch: Launch, cancel: Callable[[PendingLaunch], None], most: int) -> None:
        self._request_launch, self._cancel, self._max = launch, cancel, most
        self._asked: dict[Plan, tuple[float, ...]] = {}  # when, the last few times
        self._waiting: dict[Plan, PendingLaunch] = {}
        self._lock = threading.Lock()

    def take(self, plan: Plan) -> PendingLaunch:
        """The warm sandbox for this plan, or else a new launch."""
        with self._lock:
            launch = self._waiting.pop(plan, None)
            times = self._asked[plan] = (*self._asked.get(plan, ()), time.monotonic())[-DEMAND:]
        if launch and not launch.is_current():
            self._cancel(launch)
            launch = None
        launch = launch or self._request_launch(plan, None)
        if len(times) == DEMAND and times[-1] - times[0] < SECONDS:
            with self._lock, contextlib.suppress(Fault, OSError):  # the next launch will say what is wrong
                is_latest = self._asked.get(plan) is times  # and so no `clear` has put our spec out of date
                if is_latest and plan not in self._waiting and len(self._waiting) < self._max:
                    self._waiting[plan] = self._request_launch(plan, launch.spec)
        return launch

    def expire(self) -> None:
        """Part of the watchdog's round, and so it waits neither for the lock nor for the fork server."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._asked = {plan: times for plan, times in self._asked.items() if time.monotonic() - times[-1] < SECONDS}
            for launch in list(self._waiting.values()):
                if launch.is_old and readable(launch.sock.fileno(), 0):
                    self._cancel(self._waiting.pop(launch.plan))
        finally:
            self._lock.release()

    def clear(self) -> None:
        with self._lock:
            self._asked.clear()
            while self._waiting:
                self._cancel(self._waiting.popitem()[1])
