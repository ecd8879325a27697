"""A task's calibration is what its reference does on this machine. This runs the reference, and keeps the result."""

import json
import os
import site
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench import __version__
from bench.agents import reference
from bench.core import places
from bench.core.blind import BlindKey
from bench.core.task import ANY_HOST, PATH, Limits, Task
from bench.core.verdict import Observation, Verdict
from bench.permissions import NO_PERMISSIONS, Permissions
from bench.results import files
from bench.results.record import NOT_CALIBRATED, REFERENCE_FAILED, REFERENCE_PASSED
from bench.run import digests
from bench.runtime import Runtime
from bench.sandbox.toolchains import Toolchains
from bench.trial import Trial
from bench.verify.calibration import Calibration
from bench.workspace import listing, policy

MAX_DROPPED = 50


class Calibrator:
    """Makes a runtime's trials calibrated. Its threads share it.

    A pass is cached in $BENCH_HOME. A failure lasts only as long as the runtime, since its cause tends to get fixed.
    """

    def __init__(self, runtime: Runtime, enabled: bool = True, blind: bool = True) -> None:
        self._runtime, self._enabled, self._blind = runtime, enabled, blind
        runtime.calibrate = self.of
        runtime.is_blind = lambda task: blind and self._can_calibrate(task)
        self._known: dict[str, Calibration] = {}
        self._locks: dict[str, threading.Lock] = {}
        host = runtime.host
        installed = [dict(host.toolchains.paths), _installed(host.toolchains)]
        self._machine = [__version__, sys.executable, sys.version, host.cores, sorted(host.controls), *installed]

    def of(self, task: Task, permissions: Permissions = NO_PERMISSIONS) -> Calibration:
        """Runs the reference, if that has not been done. `permissions` are those of the agent in question."""
        if not self._can_calibrate(task, permissions):
            return Calibration(NOT_CALIBRATED)
        with self._locks.setdefault(task.id, threading.Lock()):
            if known := self._known.get(task.id) or _load(self._path(task)):
                return self._known.setdefault(task.id, known)
            trial, verdict = self._run(task, NO_PERMISSIONS)
            if verdict.outcome == "failed" and (permissions.mounts or permissions.env):  # such as a compiler
                trial, verdict = self._run(task, Permissions(permissions.mounts, permissions.env))
            return self.learn(trial, verdict)

    def learn(self, trial: Trial, verdict: Verdict, permissions: Permissions = NO_PERMISSIONS) -> Calibration:
        """From a trial of the task's reference."""
        task, dropped = trial.task, _dropped(trial, verdict)
        if not self._can_calibrate(task, permissions) or verdict.outcome == "ungraded":
            return Calibration(NOT_CALIBRATED, dropped=dropped)
        if verdict.outcome == "error" and verdict.reason != "task_error":
            return Calibration(NOT_CALIBRATED, trouble=verdict.detail or verdict.reason)
        passed, path = verdict.outcome == "passed", self._path(task)
        checks = tuple(trial.observed) if passed else ()
        status = REFERENCE_PASSED if passed else REFERENCE_FAILED
        self._known[task.id] = Calibration(status, verdict.started, checks, dropped=dropped)
        with suppress(OSError):  # the cache only saves time
            if not passed:
                path.unlink()
            else:
                path.parent.mkdir(mode=0o700, exist_ok=True)
                path.write_bytes(json.dumps([_stored(each) for each in checks]).encode())
        return self._known[task.id]

    def _can_calibrate(self, task: Task, permissions: Permissions = NO_PERMISSIONS) -> bool:
        """A control may use no network, and spend no money on a judge. It tests the guess that a task needs one."""
        is_offline = not task.brief.hosts or (task.brief.hosts == (ANY_HOST,) and not permissions.egress)
        return self._enabled and task.reference is not None and is_offline and not task.uses_judge

    def _run(self, task: Task, permissions: Permissions) -> tuple[Trial, Verdict]:
        """A short --timeout is meant for the agents."""
        limits = replace(task.brief.limits, agent_seconds=max(task.brief.limits.agent_seconds, Limits().agent_seconds))
        task = replace(task, brief=replace(task.brief, limits=limits))
        trial = self._runtime.start(task, permissions, is_reference=True)
        return trial, trial.complete(reference().act)

    def _path(self, task: Task) -> Path:
        inputs = digests.of_inputs(task, self._runtime)
        name = files.sha256(files.encode([inputs["task"], inputs["image"], self._machine, self._blind]))
        return places.home() / "calibration" / f"{name}.json"


def _dropped(trial: Trial, verdict: Verdict) -> tuple[str, ...]:
    """What a failed reference lost on its way: first what was denied, then what goes without a denial."""
    if verdict.outcome != "failed" or not trial.steps:
        return ()
    paths = dict.fromkeys(denial.target for denial in verdict.denials if denial.control == "policy")
    changes = policy.notable(trial.steps[-1].changes)
    kept = set(policy.screen(trial.task.policy, changes, trial.task)[0])
    rest = listing.arrange([change for change in changes if change not in kept])
    folders = tuple(path for path in paths if path.endswith("/"))
    silent = [*(change.path for change in rest.own), *(folder.name for folder in rest.folders)]
    paths |= dict.fromkeys(path for path in silent if not path.startswith(folders))
    return tuple(paths)[:MAX_DROPPED]


def _stored(seen: Observation) -> list[object]:
    return [sorted(seen.used), sorted(seen.ran or ()), seen.key and vars(seen.key)]


def _load(path: Path) -> Calibration | None:
    try:
        stored = json.loads(path.read_bytes())
        checks = tuple(
            Observation({"": frozenset(used)}, ran=frozenset(ran), key=key and BlindKey(**key))
            for used, ran, key in stored
        )
    except (OSError, ValueError, TypeError):  # missing, or still being written
        return None
    return Calibration(REFERENCE_PASSED, checks=checks)


def _installed(toolchains: Toolchains) -> list[int]:
    """The host's programs have no digest, but their folders change whenever one is installed or removed."""
    folders = (*PATH.split(":"), *site.getsitepackages(), *toolchains.programs, *toolchains.libraries)
    return [os.stat(folder).st_mtime_ns for folder in folders if os.path.isdir(folder)]
