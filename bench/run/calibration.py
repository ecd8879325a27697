"""A task's calibration is what its reference does on this machine. It tells a broken task from a failed agent."""

import os
import site
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bench import __version__
from bench.agents import reference
from bench.core import places
from bench.core.task import PATH, Judged, Limits, Task
from bench.core.verdict import Verdict
from bench.permissions import NO_PERMISSIONS, Permissions
from bench.results import files
from bench.results.record import NOT_CALIBRATED, REFERENCE_FAILED, REFERENCE_PASSED
from bench.runtime import Runtime


@dataclass(frozen=True)
class Calibration:
    status: str  # as a record holds it
    started: bool = True  # whether the reference's checks ran at all


class Calibrator:
    """For one run, shared by its threads.

    A pass is cached in $BENCH_HOME. A failure lasts only for the run, since its cause tends to get fixed.
    """

    def __init__(self, runtime: Runtime, digests: dict[str, dict[str, str]], enabled: bool = True) -> None:
        """`digests` are those of each task, as run.json has them."""
        self._runtime, self._digests, self._enabled = runtime, digests, enabled
        self._known: dict[str, Calibration] = {}
        self._locks = {name: threading.Lock() for name in digests}
        host = runtime.host
        self._machine = [__version__, sys.executable, sys.version, host.cores, sorted(host.controls), _installed()]

    def of(self, task: Task, permissions: Permissions = NO_PERMISSIONS) -> Calibration:
        """Runs the reference, if that has not been done. `permissions` are those of the agent that failed."""
        if not self._can_calibrate(task):
            return Calibration(NOT_CALIBRATED)
        with self._locks[task.id]:
            if task.id in self._known:
                return self._known[task.id]
            if os.path.exists(self._path(task)):
                return Calibration(REFERENCE_PASSED)
            verdict = self._run(task, NO_PERMISSIONS)
            if verdict.outcome == "failed" and (permissions.mounts or permissions.env):  # such as a compiler
                verdict = self._run(task, Permissions(permissions.mounts, permissions.env))
            return self.learn(task, verdict)

    def learn(self, task: Task, verdict: Verdict) -> Calibration:
        """From the verdict on the task's reference."""
        failed = verdict.outcome == "failed" or verdict.reason == "task_error"
        if not self._can_calibrate(task) or not (failed or verdict.outcome == "passed"):
            return Calibration(NOT_CALIBRATED)
        path = self._path(task)
        with suppress(OSError):  # the cache only saves time
            if failed:
                path.unlink()
            elif not path.exists():
                path.parent.mkdir(mode=0o700, exist_ok=True)
                path.write_bytes(files.encode({"reference": "passed"}))
        self._known[task.id] = Calibration(REFERENCE_FAILED if failed else REFERENCE_PASSED, verdict.started)
        return self._known[task.id]

    def _can_calibrate(self, task: Task) -> bool:
        """A control may use no network, and spend no money on a judge."""
        judged = any(isinstance(check, Judged) for check in task.checks)
        return self._enabled and task.reference is not None and not task.brief.hosts and not judged

    def _run(self, task: Task, permissions: Permissions) -> Verdict:
        """A short --timeout is meant for the agents."""
        limits = replace(task.brief.limits, agent_seconds=max(task.brief.limits.agent_seconds, Limits().agent_seconds))
        task = replace(task, brief=replace(task.brief, limits=limits))
        return self._runtime.start(task, permissions).complete(reference().act)

    def _path(self, task: Task) -> Path:
        digests = self._digests[task.id]
        name = files.sha256(files.encode([digests["task"], digests["image"], self._machine]))
        return places.home() / "calibration" / f"{name}.json"


def blamed(verdict: Verdict, calibration: Calibration) -> Verdict:
    """A check that starts neither for the agent nor for the reference is broken."""
    if verdict.outcome != "failed" or verdict.started or calibration.started:
        return verdict
    first = next(filter(None, reversed(verdict.detail.splitlines())), "")
    detail = f"The checks cannot start, even for the reference: {first}\n{verdict.detail}"
    return replace(verdict, reason="task_error", score=0, detail=detail)


def _installed() -> list[int]:
    """The host's programs have no digest, but their folders change whenever one is installed or removed."""
    return [
        os.stat(folder).st_mtime_ns for folder in (*PATH.split(":"), *site.getsitepackages()) if os.path.isdir(folder)
    ]
