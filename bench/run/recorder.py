"""From a planned trial to its record. Whatever goes wrong in here ends that trial, never the run."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bench.agents import AgentSpec
from bench.core.candidate import Candidate, Usage
from bench.core.task import Task
from bench.core.verdict import Verdict
from bench.permissions import NO_PERMISSIONS
from bench.results import Key, Record, Run, candidates
from bench.results.folder import is_private
from bench.results.journal import Journal
from bench.results.progress import Progress
from bench.results.trial_files import TrialFiles
from bench.run.activity import Activity
from bench.run.calibration import Calibrator
from bench.run.records import Try, Violation, continuing, make_record
from bench.runtime import Runtime
from bench.trial import Trial
from bench.verify.calibration import Calibration, blamed
from bench.workspace.blobs import Blobs

Review = Callable[[Task, AgentSpec, Candidate, Verdict, Blobs], list[Violation]]


@dataclass(frozen=True)
class Recorder:
    journal: Journal
    runtime: Runtime
    calibrator: Calibrator
    review: Review | None = None
    on_trial: Callable[[Activity], None] | None = None

    def run(self, key: Key, task: Task, agent: AgentSpec | None, earlier: Record | None = None) -> Record:
        """Have the agent produce a candidate and store it, or take that of an `earlier` record here. Then grade it."""
        progress = Progress()
        record = self._try(key, task, agent, earlier, progress)
        if earlier and agent and record.outcome == "error" and not record.regradable:  # the stored work was spoilt
            self._note(key, "candidate", {})
            return self._try(key, task, agent, None, progress)
        return record

    def interrupted(self, key: Key, task: Task, agent: AgentSpec | None, progress: Progress) -> Record:
        """The record of a try that a stopped run left without one. If its candidate is whole, it needs only grading."""
        made, candidate = progress.candidate or {}, Candidate(())
        stored = (made["path"], made["digest"]) if made else None
        private = agent.private if agent else is_private(made.get("path", ""))
        files = self._files(key, private, stored)
        if made:
            candidate = candidates.decode(self.journal.run.read(f"{made['path']}/{candidates.INDEX}"))
        done = Try(key, task, files, progress, candidate, Verdict.of("interrupted", "none"), made.get("seconds", 0))
        record = make_record(done, self.journal.run, self.runtime)
        return replace(record, without=made.get("without", []), used_try=record.used_try and not made["earlier"])

    def regrade(self, task: Task, earlier: Record, parent: Run) -> Record:
        """Grade the candidate of a record in another run. A trial that cannot be still counts, as not passed."""
        at_hand = {n: path for n, path in earlier.files.items() if os.path.lexists(parent.folder / path)}
        if earlier.regradable and task.services is None and "candidate" in at_hand:
            self.journal.adopt(parent, [at_hand["candidate"]])
            return self.run(earlier.key, task, None, earlier)
        self.journal.adopt(parent, at_hand.values())
        kept = replace(earlier, candidate=at_hand.get("candidate"), detail=at_hand.get("detail"), regradable=False)
        kept = replace(kept, causes=at_hand.get("causes"), judge_usage={}, calibration=None, reference_dropped=[])
        if earlier.outcome == "error":
            return kept
        return replace(kept, outcome="ungraded", reason="not_regradable", score=0, checks=[], facts={}, judge=None)

    def _try(self, key: Key, task: Task, agent: AgentSpec | None, earlier: Record | None, progress: Progress) -> Record:
        started, violations = time.monotonic(), []

        def spend(name: str, usage: Usage) -> None:
            getattr(progress, name).append(usage)
            self._note(key, name, vars(usage))

        # Without the agent we do not know its secrets, so what was held back then is held back whole.
        private = agent.private if agent else bool(earlier and is_private(earlier.candidate or ""))
        stored = (earlier.candidate, earlier.digests["candidate"]) if earlier and earlier.candidate else None
        files = self._files(key, private, stored)
        permissions = agent.permissions if agent else NO_PERMISSIONS
        runtime, judge_spends = self.runtime.reporting(partial(spend, "usage")), partial(spend, "judge_usage")
        is_reference = agent is not None and agent.label in self._references
        with runtime.start(task, permissions, files.blobs, key.attempt, True, judge_spends, is_reference) as trial:
            if self.on_trial:
                self.on_trial(Activity(key, trial, progress, self.runtime.secrets, private))
            with trial.guard():
                if earlier:
                    trial.restore(*self.journal.run.candidate(earlier))
                elif agent:
                    trial.produce(agent.act)
                    if not trial.error:
                        files.put_candidate(trial.candidate)
                if not trial.error:
                    self._note_candidate(key, files, earlier, time.monotonic() - started)
            verdict = trial.grade()
        with trial.guard():
            if self.review and agent and not trial.error:
                violations = self.review(task, agent, trial.candidate, verdict, trial.blobs)
        if trial.error:
            verdict = trial.error
            files.clear()
        if verdict.reason == "unsupported_api":  # which every other trial would meet too
            self.runtime.outages.stop(f"{key.agent} cannot reach its model: {verdict.detail.splitlines()[0]}")
        seconds = time.monotonic() - started - trial.calibration_seconds
        calibration = trial.calibration or self._calibration(trial, agent, verdict)
        verdict = blamed(verdict, calibration) if calibration else verdict
        done = Try(key, task, files, progress, trial.candidate, verdict, seconds, trial.graded, violations)
        record = make_record(done, self.journal.run, self.runtime)
        if calibration:
            dropped = self.runtime.secrets.hide(list(calibration.dropped))
            record = replace(record, calibration=calibration.status, reference_dropped=dropped)
        return continuing(record, earlier, private) if earlier else record

    def _files(self, key: Key, private: bool, stored: tuple[str, str] | None) -> TrialFiles:
        folder, tries, holders = self.journal.folder, self.journal.tries[key], self.journal.holders
        return TrialFiles(folder, key, tries, self.runtime.secrets, private, stored, holders)

    def _note(self, key: Key, name: str, value: dict[str, Any]) -> None:
        self.journal.progress.note(key, self.journal.tries[key], name, value)

    def _note_candidate(self, key: Key, files: TrialFiles, earlier: Record | None, seconds: float) -> None:
        made = {
            "path": files.paths["candidate"],
            "digest": files.digests["candidate"],
            "seconds": seconds + (earlier.seconds if earlier else 0),
            "without": sorted({*self.runtime.host.without, *(earlier.without if earlier else ())}),
            "earlier": earlier is not None,
        }
        self._note(key, "candidate", made)

    @property
    def _references(self) -> list[str]:
        agents = self.journal.run.manifest["agents"]
        return [label for label, each in agents.items() if each["config"].get("agent") == "reference"]

    def _calibration(self, trial: Trial, agent: AgentSpec | None, verdict: Verdict) -> Calibration | None:
        """A failure needs the control. A run that has the reference among its agents is its own control."""
        references = self._references if agent else []  # a stored reference may be out of date
        if agent and agent.label in references:
            return self.calibrator.learn(trial, verdict, agent.permissions)
        if verdict.outcome != "failed" or (references and verdict.started):
            return None
        return self.calibrator.of(trial.task, agent.permissions if agent else NO_PERMISSIONS)
