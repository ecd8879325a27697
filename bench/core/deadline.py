"""An agent's time for one step."""

import math
import threading
import time
from collections.abc import Callable


class Deadline:
    """Time that is lost to a provider's refusals and failures is not the agent's, so it comes on top."""

    def __init__(
        self, seconds: float = math.inf, max_extension: float = math.inf, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.seconds, self.max_extension = seconds, max_extension
        self.waited = 0.0
        self.clock, self._started = clock, clock()
        self._waited_until = 0.0
        self._lock = threading.Lock()

    def left(self) -> float:
        return self._started + self.seconds + min(self.waited, self.max_extension) - self.clock()

    def extend(self, start: float, end: float) -> None:
        """Note a wait. Waits that overlap count once."""
        with self._lock:
            self.waited += max(end - max(start, self._waited_until), 0)
            self._waited_until = max(self._waited_until, end)
