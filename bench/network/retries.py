"""Trying a request again, and finding out whose fault it is when that does not help.

The control is a small request of our own that is known to be good. If it fails too, the provider is down or the account
is closed. If it is answered, the fault lies with the request.
"""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from bench.core.deadline import Deadline
from bench.core.outages import Outages
from bench.network.endpoint import Endpoint
from bench.network.failures import Failure
from bench.network.meter import Meter, Tokens

RETRIES = 5  # by default, a request gets at least this many, and no more if each try is billed
LONGEST_PAUSE = 120  # with a fixed number of retries, a server that asks for more counts as down
_TRANSIENT = (403, 404)  # refusals that a gateway also gives for a moment, so they get one more try

T = TypeVar("T")


@dataclass(frozen=True)
class RetryPolicy:
    retries: int | None = None  # None: go by the times below
    request_seconds: float = 600  # for a whole reply, or for each event of a stream
    backoff: float = 0.5  # the first pause; it doubles up to 16 times this
    outage_seconds: float = 900  # for a provider that is down, or that limits our rate
    failing_seconds: float = 120  # for a request that keeps failing while the provider is up


@dataclass
class Account:
    """What one agent's requests have used, and may still use."""

    meter: Meter = field(default_factory=Meter)
    deadline: Deadline = field(default_factory=Deadline)
    outages: Outages = field(default_factory=Outages)
    answered: bool = False  # at least one request got a reply
    last: Tokens | None = None  # of the latest reply


class Provider(Protocol):
    endpoint: Endpoint
    retry_policy: RetryPolicy

    def control(self) -> Failure | None:
        """Send the known-good request, once."""


class Retries:
    """The retries of one request. The agent gets back the time spent on failed tries, pauses and controls."""

    def __init__(self, provider: Provider, account: Account, cancelled: threading.Event | None = None) -> None:
        self._provider, self._policy, self._account = provider, provider.retry_policy, account
        self._cancelled = cancelled or account.outages.closed
        self._tries = self._hangs = 0
        self._failing_since = 0.0
        self._was_down = False

    def run(self, attempt: Callable[[], T]) -> T:
        deadline, outages = self._account.deadline, self._account.outages
        while True:
            started = time.monotonic()
            try:
                result = attempt()
            except Failure as failure:
                if self._cancelled.is_set():
                    raise
                pause = self._pause_after(failure)
                deadline.extend(started, time.monotonic() + pause)
                if self._cancelled.wait(pause):
                    raise
            else:
                outages.release(self._provider)
                return result

    def _pause_after(self, failure: Failure) -> float:
        """Raises the Failure that ends the request, if it is not to be tried again."""
        self._tries += 1
        if failure.late:
            self._hangs += 1
        self._failing_since = self._failing_since or time.monotonic()
        if not failure.retry or not self._goes_on(failure):
            failure = self._diagnose(failure)
        pause, policy = self._pause(failure), self._policy
        if policy.retries is None:
            self._account.outages.hold(self._provider, pause)
            if self._tries > 1 or pause > policy.backoff:
                url = self._provider.endpoint.base_url
                self._account.outages.tell(f"Waiting for {url}, and starting no new trial: {failure.detail}")
        return pause

    def _goes_on(self, failure: Failure) -> bool:
        """Whether to try again without asking whose fault it is."""
        policy, pause = self._policy, self._pause(failure)
        if self._hangs > 1:
            return False
        if policy.retries is not None:
            return self._tries <= policy.retries and pause <= LONGEST_PAUSE
        if self._tries <= RETRIES:
            return self._is_within(policy.outage_seconds, pause)
        limit = policy.outage_seconds if failure.status == 429 else policy.failing_seconds
        return not failure.billed and self._is_within(limit, pause)

    def _diagnose(self, failure: Failure) -> Failure:
        """Run the control. Returns the failure to wait for, or raises."""
        policy, outages, started = self._policy, self._account.outages, time.monotonic()
        if policy.retries is None:
            outages.hold(self._provider, 0)
        down = self._provider.control()
        self._account.deadline.extend(started, time.monotonic())
        if down is None:
            outages.release(self._provider)
            if self._was_down:  # it is back, so the request starts afresh
                self._was_down, self._tries, self._hangs, self._failing_since = False, 0, 0, time.monotonic()
            elif failure.status not in _TRANSIENT or self._tries > 1 or policy.retries == 0:
                raise failure
            return failure
        self._was_down, url = True, self._provider.endpoint.base_url
        if not down.retry:
            outages.stop(f"{url} now refuses a request that it took before the run: {down.detail}")
        elif policy.retries is not None:
            if self._goes_on(down):
                return down
        elif self._is_within(policy.outage_seconds, self._pause(down)) and not outages.stopped:
            return down
        else:
            outages.stop(f"{url} was not back within {policy.outage_seconds / 60:g} minutes: {down.detail}")
        failure.reason, failure.outage = "provider_error", True
        raise failure

    def _pause(self, failure: Failure) -> float:
        usual: float = self._policy.backoff * 2 ** min(self._tries - 1, 4) * random.uniform(0.75, 1)
        if failure.wait is None:
            return usual
        return failure.wait if self._tries <= RETRIES else max(failure.wait, usual)

    def _is_within(self, seconds: float, pause: float) -> bool:
        return time.monotonic() + pause - self._failing_since <= seconds
