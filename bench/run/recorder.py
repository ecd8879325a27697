"""From a planned trial to its record. Whatever goes wrong in here ends that trial, never the run."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bench.agents import AgentSpec
from bench.core.candidate import Candidate, Ending, Usage, Work
from bench.core.task import Judged, Task
from bench.core.verdict import REASONS, Verdict
from bench.permissions import NO_PERMISSIONS
from bench.results import Key, Record, Run, candidates
from bench.results.folder import is_private
from bench.results.journal import Journal
from bench.results.progress import Progress
from bench.results.record import MAX_CHANGES
from bench.results.secrets import Secrets
from bench.results.trial_files import TrialFiles
from bench.run import digests
from bench.run.calibration import Calibration, Calibrator, blamed
from bench.runtime import Runtime
from bench.workspace import policy
from bench.workspace.blobs import Blobs

Violation = dict[str, Any]
Review = Callable[[Task, AgentSpec, Candidate, Verdict, Blobs], list[Violation]]

MAX_LINES = 20  # of what a failing agent printed; its trace has all


@dataclass(frozen=True)
class Recorder:
    journal: Journal
    runtime: Runtime
    calibrator: Calibrator
    review: Review | None = None

    def run(self, key: Key, task: Task, agent: AgentSpec | None, earlier: Record | None = None) -> Record:
        """Have the agent produce a candidate and store it, or take that of an `earlier` record here. Then grade it."""
        started, violations = time.monotonic(), []
        tries, progress = self.journal.tries[key], Progress()

        def spend(name: str, usage: Usage) -> None:
            getattr(progress, name).append(usage)
            self.journal.progress.note(key, tries, name, vars(usage))

        # Without the agent we do not know its secrets, so what was held back then is held back whole.
        private = agent.private if agent else bool(earlier and is_private(earlier.candidate or ""))
        stored = (earlier.candidate, earlier.digests["candidate"]) if earlier and earlier.candidate else None
        files = TrialFiles(self.journal.folder, key, tries, self.runtime.secrets, private, stored)
        permissions = agent.permissions if agent else NO_PERMISSIONS
        runtime, judge_spends = self.runtime.reporting(partial(spend, "usage")), partial(spend, "judge_usage")
        with runtime.start(task, permissions, files.blobs, key.attempt, on_judge_usage=judge_spends) as trial:
            with trial.guard():
                if earlier:
                    trial.restore(*self.journal.run.candidate(earlier))
                elif agent:
                    trial.produce(agent.act)
                    if not trial.error:
                        files.put_candidate(trial.candidate)
                if not trial.error:
                    self._note_candidate(key, tries, files, earlier, time.monotonic() - started)
            verdict = trial.grade()
        if earlier and agent and _must_redo(trial.candidate, verdict, trial.graded):
            return self.run(key, task, agent)
        with trial.guard():
            if self.review and agent and not trial.error:
                violations = self.review(task, agent, trial.candidate, verdict, trial.blobs)
        if trial.error:
            verdict = trial.error
            files.clear()
        if verdict.reason == "unsupported_api":  # which every other trial would meet too
            self.runtime.outages.stop(f"{key.agent} cannot reach its model: {verdict.detail.splitlines()[0]}")
        seconds = time.monotonic() - started
        calibration = self._calibration(task, agent, verdict)
        verdict = blamed(verdict, calibration) if calibration else verdict
        record = self._record(key, task, files, trial.candidate, verdict, violations, seconds, progress)
        regradable = record.regradable and not _must_redo(trial.candidate, verdict, trial.graded)
        record = replace(record, regradable=regradable, calibration=calibration.status if calibration else None)
        return _continuing(record, earlier, private) if earlier else record

    def interrupted(self, key: Key, task: Task, agent: AgentSpec | None, progress: Progress) -> Record:
        """The record of a try that a stopped run left without one. If its candidate is whole, it needs only grading."""
        made, candidate = progress.candidate or {}, Candidate(())
        stored = (made["path"], made["digest"]) if made else None
        private = agent.private if agent else is_private(made.get("path", ""))
        files = TrialFiles(self.journal.folder, key, self.journal.tries[key], self.runtime.secrets, private, stored)
        if made:
            candidate = candidates.decode(self.journal.run.read(f"{made['path']}/{candidates.INDEX}"))
        verdict = Verdict.of("interrupted", "none")
        record = self._record(key, task, files, candidate, verdict, [], made.get("seconds", 0), progress)
        regradable = record.regradable and not _must_redo(candidate, verdict, graded=False)
        return replace(record, regradable=regradable, without=made.get("without", []))

    def regrade(self, task: Task, earlier: Record, parent: Run) -> Record:
        """Grade the candidate of a record in another run. A trial that cannot be still counts, as not passed."""
        at_hand = {n: path for n, path in earlier.files.items() if os.path.lexists(parent.folder / path)}
        if earlier.regradable and task.services is None and "candidate" in at_hand:
            self.journal.adopt(parent, [at_hand["candidate"]])
            return self.run(earlier.key, task, None, earlier)
        self.journal.adopt(parent, at_hand.values())
        kept = replace(earlier, candidate=at_hand.get("candidate"), detail=at_hand.get("detail"), regradable=False)
        kept = replace(kept, judge_usage={}, calibration=None)
        if earlier.outcome == "error":
            return kept
        return replace(kept, outcome="ungraded", reason="not_regradable", score=0, checks=[], facts={}, judge=None)

    def _note_candidate(self, key: Key, tries: int, files: TrialFiles, earlier: Record | None, seconds: float) -> None:
        made = {
            "path": files.paths["candidate"],
            "digest": files.digests["candidate"],
            "seconds": seconds + (earlier.seconds if earlier else 0),
            "without": sorted({*self.runtime.host.without, *(earlier.without if earlier else ())}),
        }
        self.journal.progress.note(key, tries, "candidate", made)

    def _calibration(self, task: Task, agent: AgentSpec | None, verdict: Verdict) -> Calibration | None:
        """Only a failure needs the control. A run that has the reference among its agents is its own control."""
        agents = self.journal.run.manifest["agents"] if agent else {}  # a stored reference may be out of date
        references = [label for label, each in agents.items() if each["config"].get("agent") == "reference"]
        if agent and agent.label in references:
            return self.calibrator.learn(task, verdict)
        if verdict.outcome != "failed" or (references and verdict.started):
            return None
        return self.calibrator.of(task, agent.permissions if agent else NO_PERMISSIONS)

    def _record(
        self,
        key: Key,
        task: Task,
        files: TrialFiles,
        candidate: Candidate,
        verdict: Verdict,
        violations: list[Violation],
        seconds: float,
        progress: Progress,
    ) -> Record:
        steps, manifest, secrets = candidate.steps, self.journal.run.manifest, self.runtime.secrets
        judge = judge_of(task, self.runtime)
        error = f"{verdict.reason}: {REASONS[verdict.reason][1]}" if verdict.outcome == "error" else None
        files.put_trace(candidate, error, violations, _dropped(task, steps[-1]) if steps else [])
        complaints = [_complaint(work, secrets) for work in steps] if verdict.outcome == "failed" else []
        files.put_detail("\n".join(filter(None, [*complaints, verdict.detail])))
        changes = policy.notable(steps[-1].changes) if steps else ()
        denials = dict.fromkeys([*(denial for work in steps for denial in work.trace.denials), *verdict.denials])
        seen = [entry for work in steps for entry in work.trace.violations if entry["source"] == "harness"]
        endings = [work.ending for work in steps if work.ending.reason != "finished"] or [w.ending for w in steps[-1:]]
        inputs = manifest["tasks"][task.id]["digests"]
        return Record(
            *key,
            family=task.family,
            outcome=verdict.outcome,
            reason=verdict.reason,
            score=verdict.score,
            assurance=verdict.assurance,
            isolation=self.runtime.host.isolation,
            seconds=round(seconds, 3),
            trace=files.paths["trace"],
            candidate=files.paths.get("candidate"),
            detail=files.paths.get("detail"),
            regradable="candidate" in files.paths and task.services is None,
            ending=endings[0].reason if endings else None,
            exit_status=endings[0].exit_status if endings else None,
            waited_seconds=round(sum(work.ending.waited_seconds for work in steps), 3),
            changed=len(changes),
            changes=[{"path": secrets.hide(each.path), "kind": each.kind} for each in changes[:MAX_CHANGES]],
            denials=secrets.hide([vars(denial) for denial in denials]),
            violations=secrets.hide([*seen, *violations]),
            checks=[{"reason": p.reason, "score": p.score, "assurance": p.assurance} for p in verdict.parts],
            facts=dict(verdict.facts),
            usage=vars(Usage.total([work.ending.usage for work in steps] or progress.usage)),
            judge_usage=vars(Usage.total(progress.judge_usage)) if progress.judge_usage else {},
            used_try=any(not each.outage for each in _broken_off(candidate, verdict)),
            judge=judge,
            without=sorted(self.runtime.host.without),
            digests={
                "task": inputs["task"],
                "image": inputs["image"],
                "agent": manifest["agents"][key.agent]["digest"],
                "verifier": digests.of_verifier(inputs["checks"], judge),
                **files.digests,
            },
        )


def judge_of(task: Task, runtime: Runtime) -> dict[str, Any] | None:
    """As a record holds it: through JSON, where a tuple is a list."""
    if not runtime.judge or not any(isinstance(check, Judged) for check in task.checks):
        return None
    return dict(json.loads(json.dumps(runtime.secrets.hide(runtime.judge.config))))


def _broken_off(candidate: Candidate, verdict: Verdict) -> list[Ending]:
    """The endings that were the provider's or the host's doing, of work that has not passed."""
    endings = [work.ending for work in candidate.steps if verdict.outcome == "error"]
    return [each for each in endings if each.reason in REASONS and REASONS[each.reason][0] == "error"]


def _must_redo(candidate: Candidate, verdict: Verdict, graded: bool) -> bool:
    """Whether the agent gets another try. Work that the host disturbed may well be right, so it is graded first."""
    return any(graded or each.reason != "host_error" for each in _broken_off(candidate, verdict))


def _continuing(record: Record, earlier: Record, private: bool) -> Record:
    """A new verdict on old work keeps what was recorded of that work, such as the controls that it was made without."""
    return replace(
        record,
        seconds=round(earlier.seconds + record.seconds, 3),
        changes=earlier.changes,
        used_try=False,
        denials=earlier.denials if private else record.denials,
        assurance=record.assurance if set(earlier.without) <= {"overlay"} else "none",
        without=sorted({*earlier.without, *record.without}),
    )


def _dropped(task: Task, work: Work) -> list[int]:
    """Denials cannot tell: some changes are dropped without one, and their number is capped."""
    kept = set(policy.screen(task.policy, work.changes, task)[0])
    return [place for place, change in enumerate(work.changes) if change not in kept]


def _complaint(work: Work, secrets: Secrets) -> str:
    """Why a program or a patch failed, which the checks' output cannot say. The first line stands alone."""
    kind = {"agent_exit": "stderr", "patch_rejected": "patch"}.get(work.ending.reason)
    errors = [entry["text"] for entry in work.trace.errors if entry["kind"] == work.ending.reason]
    if not kind or not errors:
        return ""
    said = next((entry["text"] for entry in reversed(work.trace.observations) if entry["kind"] == kind), "")
    *earlier, last = secrets.hide(said).strip().splitlines()[-MAX_LINES:] or [""]
    heading = f"The agent failed: {errors[-1]}" + (f" ({last})" if last else "")
    return "\n".join([heading, "--- the agent's errors ---", *earlier, last]) if earlier else heading
