"""Verdicts, the one table from reason to outcome, and the one way to combine them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bench.core.blind import BlindKey
from bench.core.trace import Denial

Outcome = Literal["passed", "failed", "error", "ungraded"]
Assurance = Literal["split", "shared", "script", "judged", "none"]

STRONGEST_FIRST: tuple[Assurance, ...] = ("split", "shared", "script", "judged", "none")

# Whatever a candidate can cause is `failed`, so that it cannot crash its way out of the denominator.
REASONS: dict[str, tuple[Outcome, str]] = {
    "passed": ("passed", "every check passed"),
    "check_failed": ("failed", "the checker said no"),
    "tests_failed": ("failed", "a test failed"),
    "tests_missing": ("failed", "a required test was not seen to pass, or no test ran"),
    "tripwire": ("failed", "the test that must fail was not seen to fail"),
    "unconfirmed": ("failed", "the tests passed, and the blind run did not agree"),
    "bad_reply": ("failed", "the candidate sent the checker something malformed or too large"),
    "no_reward": ("failed", "the script left no usable reward"),
    "low_reward": ("failed", "the reward was below 1"),
    "judge_failed": ("failed", "the judge said fail, or its pass did not stand up"),
    "judge_partial": ("failed", "the judge said partial"),
    "protected_path": ("failed", "the candidate changed a protected path, and the task fails such trials"),
    "setup_failed": ("failed", "a step's set-up or health check failed on what the steps before it left"),
    "patch_rejected": ("failed", "the saved patch did not apply"),
    "capture_refused": ("failed", "the changes were too large, too many or too deep to store"),
    "apply_failed": ("failed", "the changes could not be applied to a pristine copy"),
    "agent_timeout": ("failed", "the agent ran out of time"),
    "agent_exit": ("failed", "the agent exited with a status other than 0"),
    "budget_spent": ("failed", "the agent used up its steps, tokens or money"),
    "context_overflow": ("failed", "the conversation no longer fitted the model's context"),
    "request_refused": ("failed", "a request to the model was refused for its content"),
    "verify_timeout": ("failed", "the checks ran out of time"),
    "memory_limit": ("failed", "a sandbox went over its memory"),
    "disk_limit": ("failed", "a sandbox filled its disk"),
    "process_limit": ("failed", "a sandbox went over its number of processes"),
    "output_limit": ("failed", "a command printed more than its limit"),
    "sandbox_died": ("failed", "what ran in a sandbox brought it down"),
    "no_judge": ("ungraded", "the task needs a judge, and none was given"),
    "no_checks": ("ungraded", "the task has nothing to check"),
    "not_regradable": ("ungraded", "the checks need a live server, or the candidate is not in this copy of the run"),
    "provider_error": ("error", "the model's provider could not be reached, or failed"),
    "unsupported_api": ("error", "the agent speaks an API that the relay or the model's server does not have"),
    "judge_error": ("error", "the judge gave no verdict, two, or an invalid one"),
    "task_error": ("error", "the task is broken, whatever the candidate does"),
    "host_error": ("error", "the machine or the harness failed"),
    "interrupted": ("error", "the run was stopped during the trial"),
}


@dataclass(frozen=True)
class Observation:
    """What a check saw on its way, to be compared with the reference's. Hidden data."""

    freedoms: Mapping[str, frozenset[str]] = field(default_factory=dict)  # that each test used; "" is outside any
    failed: frozenset[str] = frozenset()  # the split tests that did
    ran: frozenset[str] | None = None  # the tests that a script ran, as "file::name"; None if it was not watched
    # The names of files that the candidate wrote, and that the evaluation lane does not have
    created: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()
    required: frozenset[str] | None = None  # the tests that a shared check needs to pass, with groups taken apart
    key: BlindKey | None = None  # only the reference's has one

    @property
    def used(self) -> frozenset[str]:
        return frozenset().union(*self.freedoms.values())


@dataclass(frozen=True)
class Verdict:
    reason: str
    score: float
    assurance: Assurance
    parts: tuple[Verdict, ...] = ()
    facts: Mapping[str, int | float | bool] = field(default_factory=dict)  # numbers only: these are shared
    detail: str = ""  # may quote hidden data, so it is stored in private/ alone
    denials: tuple[Denial, ...] = ()
    partial: float | None = None  # what a failed check says of how much was right; see `fraction`
    started: bool = True  # False: the check seems not to have run, which calibration can put down to the task
    observed: Observation | None = None  # from a verifier to its trial, which takes it out
    failed_tests: tuple[str, ...] = ()  # their names, where the check shows them; hidden data
    missed_items: tuple[str, ...] = ()  # of a checklist; hidden data
    step: int = field(default=0, compare=False)  # of a check's verdict: which step it graded, counted from 1

    @classmethod
    def of(cls, reason: str, assurance: Assurance, detail: str = "", **facts: int | float | bool) -> Verdict:
        """The verdict for a reason, with a score of 1 for a pass and 0 for anything else."""
        return cls(reason, float(REASONS[reason][0] == "passed"), assurance, facts=facts, detail=detail)

    @property
    def outcome(self) -> Outcome:
        return REASONS[self.reason][0]

    @property
    def fraction(self) -> float:
        """Partial credit: the share of required tests that passed, or what the checker reported, or else the score."""
        if self.outcome != "failed":
            return self.score
        if self.parts:
            return sum(part.fraction for part in self.parts) / len(self.parts)
        return self.score if self.partial is None else self.partial


def weakest(assurances: Sequence[Assurance]) -> Assurance:
    return max(assurances, key=STRONGEST_FIRST.index, default="none")


def combine(parts: Sequence[Verdict]) -> Verdict:
    """A pass needs every part to pass. A failure stands even beside an error, which could not have undone it."""
    if not parts:
        return Verdict.of("no_checks", "none")
    if len(parts) == 1:
        return parts[0]
    order = ("failed", "error", "ungraded", "passed")
    worst = min(parts, key=lambda part: (order.index(part.outcome), part.score))
    facts = {name: value for part in parts for name, value in part.facts.items()}
    for name, merge in (("blind_confirmed", all), ("blind_secret", any)):
        if name in facts:
            facts[name] = merge(part.facts[name] for part in parts if name in part.facts)
    return replace(
        worst,
        assurance=weakest([part.assurance for part in parts]),
        parts=tuple(parts),
        facts=facts,
        detail="\n\n".join(part.detail for part in parts if part.detail),
        denials=tuple(dict.fromkeys(denial for part in parts for denial in part.denials)),
        failed_tests=tuple(dict.fromkeys(name for part in parts for name in part.failed_tests)),
        missed_items=tuple(dict.fromkeys(text for part in parts for text in part.missed_items)),
    )


def weighted(parts: Sequence[tuple[float, Verdict]]) -> Verdict:
    """The same, with the weighted mean for a score. If no part has any weight, the last one decides."""
    counted = [(weight, part) for weight, part in parts if weight] or [(1, parts[-1][1])]
    verdict = combine([part for _, part in counted])
    if verdict.outcome != "failed":
        return verdict
    mean = sum(weight * part.score for weight, part in counted) / sum(weight for weight, _ in counted)
    score = min(round(mean, 4), 0.9999)
    return replace(verdict, score=score, facts={**verdict.facts, "reward": score})
