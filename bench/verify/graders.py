"""Running checks so that their verdicts do not depend on what else the machine does."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from bench.core import machine
from bench.core.task import Check, Judged
from bench.core.verdict import Verdict
from bench.sandbox import Conditions, Host
from bench.verify import verify
from bench.verify.submission import Submission

STARVED = 0.2  # of a check's time; a check that waited longer for a core has not had its time


class Graders:
    """Runs one check on each core. A check that the machine may have disturbed is run once more, alone."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._cores, self._queue = threading.Semaphore(host.cores), threading.Lock()

    def verify(self, check: Check, submission: Submission) -> Verdict:
        if isinstance(check, Judged):  # which waits on a model, and needs no core
            return verify(check, submission)
        return self.run(partial(verify, check), submission)

    def run(self, check: Callable[[Submission], Verdict], submission: Submission) -> Verdict:
        with self._taking(1):
            conditions = self._host.conditions()
            verdict = _attempt(check, submission, conditions)
        if submission.live and verdict.outcome == "passed":  # which may have changed the server's state
            return verdict
        if not _is_in_doubt(verdict, conditions):
            return verdict
        with self._taking(self._host.cores):
            # The candidate is dead by now, so it has no say in whether the host is busy.
            busy = machine.is_busy()
            verdict = _attempt(check, submission, self._host.conditions(busy))
            if conditions.killed and verdict.outcome == "passed" and not submission.live:
                # A candidate that guesses must not gain another try by killing itself.
                verdict = _attempt(check, submission, self._host.conditions(busy))
        return replace(verdict, facts={**verdict.facts, "graded_again": True})

    @contextmanager
    def _taking(self, cores: int) -> Iterator[None]:
        with ExitStack() as taken:
            with self._queue:
                for _ in range(cores):
                    taken.enter_context(self._cores)
            yield


def _attempt(check: Callable[[Submission], Verdict], submission: Submission, conditions: Conditions) -> Verdict:
    verdict = check(replace(submission, conditions=conditions))
    if verdict.reason in ("passed", "memory_limit", "disk_limit", "host_error"):  # the host cannot have changed those
        return verdict
    fault = conditions.host_fault
    if submission.live:
        submission.live.check_host()
        fault = fault or submission.live.conditions.host_fault
    if fault is None:
        return verdict
    return Verdict.of("host_error", verdict.assurance, f"{fault}\n{verdict.detail}", disturbed=True)


def _is_in_doubt(verdict: Verdict, conditions: Conditions) -> bool:
    if verdict.outcome == "passed":
        return conditions.suspended > 0  # the sandbox may have run on, with nobody to stop it at its limit
    starved = conditions.timed_out and conditions.starved > STARVED
    return verdict.outcome == "failed" and (conditions.suspended > 0 or conditions.killed or starved)
