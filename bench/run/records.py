"""What a record says of a trial, and whether its agent is to be run again."""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.core.candidate import Candidate, Change, Ending, Usage, Work
from bench.core.excerpts import shares
from bench.core.task import Task
from bench.core.trace import FolderDenial
from bench.core.verdict import REASONS, Verdict
from bench.results import Key, Record, Run
from bench.results.progress import Progress
from bench.results.record import MAX_CHANGES
from bench.results.secrets import Secrets
from bench.results.trial_files import TrialFiles
from bench.run import digests
from bench.runtime import Runtime
from bench.workspace import listing, policy

Violation = dict[str, Any]

MAX_LINES = 20  # of what a failing agent printed; its trace has all


@dataclass
class Try:
    """One try at a trial, as far as it got."""

    key: Key
    task: Task
    files: TrialFiles
    progress: Progress
    candidate: Candidate
    verdict: Verdict
    seconds: float
    graded: bool = False  # the checks came to a verdict of their own
    violations: Sequence[Violation] = ()


def make_record(done: Try, run: Run, runtime: Runtime) -> Record:
    """Stores the try's trace and detail too."""
    key, task, files, candidate, verdict = done.key, done.task, done.files, done.candidate, done.verdict
    steps, manifest, secrets, violations = candidate.steps, run.manifest, runtime.secrets, done.violations
    judge = judge_of(task, runtime)
    error = f"{verdict.reason}: {REASONS[verdict.reason][1]}" if verdict.outcome == "error" else None
    files.put_trace(candidate, error, violations, _described_steps(done))
    files.put_causes(verdict)
    complaints = [_complaint(work, secrets) for work in steps] if verdict.outcome == "failed" else []
    files.put_detail("\n".join(filter(None, [*complaints, verdict.detail])))
    changes = policy.notable(steps[-1].changes) if steps else ()
    denials = dict.fromkeys([*(denial for work in steps for denial in work.trace.denials), *verdict.denials])
    seen = [entry for work in steps for entry in work.trace.violations if entry["source"] == "harness"]
    endings = [work.ending for work in steps if work.ending.reason != "finished"] or [w.ending for w in steps[-1:]]
    inputs = manifest["tasks"][task.id]["digests"]
    usage = Usage.total([work.ending.usage for work in steps] or done.progress.usage)
    known_cost = sum(each.cost_usd or 0 for each in done.progress.usage) if usage.cost_usd is None else 0
    regradable = "candidate" in files.paths and task.services is None and not _must_redo(done)
    return Record(
        *key,
        family=task.family,
        outcome=verdict.outcome,
        reason=verdict.reason,
        score=verdict.score,
        assurance=verdict.assurance,
        isolation=runtime.host.isolation,
        seconds=round(done.seconds, 3),
        trace=files.paths["trace"],
        candidate=files.paths.get("candidate"),
        detail=files.paths.get("detail"),
        causes=files.paths.get("causes"),
        regradable=regradable,
        ending=endings[0].reason if endings else None,
        exit_status=endings[0].exit_status if endings else None,
        waited_seconds=round(sum(work.ending.waited_seconds for work in steps), 3),
        changed=len(changes),
        changes=_listed(changes, secrets),
        denials=secrets.hide([{"control": d.control, "target": d.target, "detail": d.detail} for d in denials]),
        violations=secrets.hide([*seen, *violations]),
        checks=_checks(task, verdict),
        facts=dict(verdict.facts),
        usage=vars(usage),
        known_cost_usd=round(known_cost, 9),
        judge_usage=vars(Usage.total(done.progress.judge_usage)) if done.progress.judge_usage else {},
        used_try=_used_try(done, regradable),
        judge=judge,
        without=sorted(runtime.host.without),
        unprotected=list(task.policy.granted),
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
    if not runtime.judge or not task.uses_judge:
        return None
    return dict(json.loads(json.dumps(runtime.secrets.hide(runtime.judge.config))))


def _broken_off(done: Try) -> list[Ending]:
    """The endings that were the provider's or the host's doing, of work that has not passed."""
    endings = [work.ending for work in done.candidate.steps if done.verdict.outcome == "error"]
    return [each for each in endings if each.reason in REASONS and REASONS[each.reason][0] == "error"]


def _must_redo(done: Try) -> bool:
    """Work that the host disturbed may well be right, so it is given up only once it has been graded."""
    return any(done.graded or each.reason != "host_error" for each in _broken_off(done))


def _used_try(done: Try, regradable: bool) -> bool:
    """Whether this is an error that the agent or its code could have brought about, to get another chance."""
    if broken_off := _broken_off(done):
        return not all(each.outage for each in broken_off)
    if done.verdict.outcome != "error" or done.verdict.reason == "interrupted" or not done.candidate.steps:
        return False
    return not regradable or "disturbed" in done.verdict.facts


def continuing(record: Record, earlier: Record, private: bool) -> Record:
    """A new verdict on old work keeps what was recorded of that work, such as the controls that it was made without."""
    return replace(
        record,
        seconds=round(earlier.seconds + record.seconds, 3),
        changes=earlier.changes,
        known_cost_usd=earlier.known_cost_usd,
        used_try="disturbed" in record.facts,  # how the agent ended has been counted
        denials=earlier.denials if private else record.denials,
        assurance=record.assurance if set(earlier.without) <= {"overlay"} else "none",
        without=sorted({*earlier.without, *record.without}),
    )


def _listed(changes: Sequence[Change], secrets: Secrets) -> list[dict[str, str]]:
    arranged = listing.arrange(changes)
    paths, folders = shares([len(arranged.own), len(arranged.folders)], MAX_CHANGES)
    entries = [{"path": secrets.hide(change.path), "kind": change.kind} for change in arranged.own[:paths]]
    for folder in arranged.folders[:folders]:
        entries.append({"path": secrets.hide(folder.name), "kind": "summary", "detail": folder.contents})
    return entries


def _checks(task: Task, verdict: Verdict) -> list[dict[str, Any]]:
    """Nothing where the record's own verdict says it all."""
    has_steps = len(task.steps) > 1
    parts = verdict.parts or ([verdict] if has_steps and verdict.step else [])
    fields = ("reason", "score", "assurance", "step") if has_steps else ("reason", "score", "assurance")
    return [{name: getattr(part, name) for name in fields} for part in parts]


def _described_steps(done: Try) -> list[dict[str, Any]]:
    """What the trace says of each of the task's steps. Of a trial that left no candidate, only what it was asked."""
    task, verdict = done.task, done.verdict
    described: list[dict[str, Any]] = [{"instruction": each.instruction, "fresh": each.fresh} for each in task.steps]
    for about, work in zip(described, done.candidate.steps, strict=False):
        about["ending"] = work.ending.reason
        about["dropped"] = _dropped(task, work, verdict)
    return described


def _dropped(task: Task, work: Work, verdict: Verdict) -> list[int]:
    """The places, among the work's changes, of those that were kept from grading.

    A record's denials cannot tell: some changes are dropped without one, and some share one with their folder.
    """
    kept = {change.path for change in policy.screen(task.policy, work.changes, task)[0]}
    for denial in verdict.denials:  # a verifier drops more
        if isinstance(denial, FolderDenial):
            kept.difference_update(posixpath.normpath(posixpath.join(denial.target, name)) for name in denial.names)
    return [place for place, change in enumerate(work.changes) if change.path not in kept]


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
