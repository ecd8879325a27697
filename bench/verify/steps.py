"""From the verdicts of a task's checks, step by step, to the verdict of its trial."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bench.core.candidate import Work
from bench.core.task import Step
from bench.core.verdict import REASONS, Verdict, combine, weakest, weighted
from bench.verify import assurance
from bench.verify.submission import Submission
from bench.workspace import policy

_VAGUE = ("check_failed", "tests_failed", "tests_missing", "low_reward", "no_reward", "apply_failed", "capture_refused")


def grade(whole: Submission, check: Callable[[int, Submission], Verdict]) -> Verdict:
    """`whole` has every step, and no changes yet. `check` runs the task's check with that number on one step."""
    task, claimed = whole.task, weakest([assurance(each) for each in whole.task.checks])
    parts: list[Verdict] = []
    denials = []
    for count, (step, work) in enumerate(zip(task.steps, whole.steps, strict=True), 1):
        changes, denied = policy.screen(task.policy, work.changes, task)
        denials += [*work.trace.denials, *denied]
        if work.refused:
            own = [Verdict.of("capture_refused", claimed, work.refused)]
        elif work.ending.reason == "setup_failed":
            own = [Verdict.of("setup_failed", claimed, work.trace.errors[-1]["text"])]
        elif denied and task.policy.on_protected == "fail":
            own = [Verdict.of("protected_path", claimed)]
        else:
            given = replace(whole, steps=whole.steps[:count], changes=changes, denials=[])
            first = sum(len(earlier.checks) for earlier in task.steps[: count - 1])
            own = [check(number, given) for number in range(first, first + len(step.checks))]
        parts += [replace(part, step=count) for part in own]
        if step.weight is not None and _ends_trial(step, parts[-1]):
            break
    weights = [step.weight for step in task.steps if step.weight is not None]  # such steps have one check each
    verdict = weighted(list(zip(weights, parts, strict=False))) if weights else combine(parts)
    return replace(verdict, denials=(*denials, *verdict.denials))


def explained(verdict: Verdict, steps: Sequence[Work]) -> Verdict:
    """Put a failure down to how the agent ended, if that was bad. A sharper reason, such as a tripped wire, stands."""
    endings = [work.ending.reason for work in reversed(steps) if work.ending.reason in REASONS]
    outage = next((reason for reason in endings if REASONS[reason][0] == "error"), None)
    if outage and verdict.outcome != "passed":
        causes = [entry["text"] for work in steps for entry in work.trace.errors if entry["kind"] == outage]
        return replace(verdict, reason=outage, score=0, detail="\n".join([*causes[-1:], verdict.detail]))
    return replace(verdict, reason=endings[0]) if endings and verdict.reason in _VAGUE else verdict


def _ends_trial(step: Step, verdict: Verdict) -> bool:
    """Whether the step gave no reward, or too low a one for the later steps to count."""
    return verdict.reason not in ("passed", "low_reward") or verdict.score < step.min_score
