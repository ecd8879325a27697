"""What a run does about providers that fail: it starts no trial while one is waited for, and stops if one is gone."""

import math
import threading
import time
from collections.abc import Callable

from bench.core.options import say_nothing

NOTICE_SECONDS = 60  # between two notices
RETRY_SECONDS = 5  # a hold lasts this much longer than its pause, so that the next try can renew or end it


class Outages:
    def __init__(self, notice: Callable[[str], None] = say_nothing) -> None:
        self.stopped: str | None = None  # why no more trials may start
        self.closed = threading.Event()  # the run has ended, so no request waits any longer
        self._notice, self._noticed = notice, -math.inf
        self._held_until: dict[object, float] = {}  # by provider

    def hold(self, provider: object, seconds: float) -> None:
        until = time.monotonic() + seconds + RETRY_SECONDS
        self._held_until[provider] = max(until, self._held_until.get(provider, 0))

    def release(self, provider: object) -> None:
        self._held_until.pop(provider, None)

    def tell(self, text: str) -> None:
        if time.monotonic() - self._noticed > NOTICE_SECONDS:
            self._noticed = time.monotonic()
            self._notice(text)

    def stop(self, cause: str) -> None:
        self.stopped = self.stopped or cause

    def admit(self) -> bool:
        """Wait until a trial may start. False if none may."""
        while not self.stopped and not self.closed.is_set():
            if time.monotonic() >= max(self._held_until.copy().values(), default=0):
                return True
            self.closed.wait(0.05)
        return False
