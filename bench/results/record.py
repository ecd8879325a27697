"""One trial's line in the journal and in results.jsonl. Nothing in it may quote hidden data."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, get_args

from bench.core.verdict import Assurance, Outcome

MAX_CHANGES = 1000  # that a record lists; the candidate holds them all

REFERENCE_PASSED, REFERENCE_FAILED, NOT_CALIBRATED = "reference_passed", "reference_failed", "not_calibrated"


class Key(NamedTuple):
    """Names a trial."""

    task: str
    agent: str
    attempt: int

    def __str__(self) -> str:
        return f"{self.task} ({self.agent}, attempt {self.attempt})"


@dataclass(frozen=True)
class Record:
    task: str
    agent: str
    attempt: int
    family: str
    outcome: Outcome
    reason: str
    score: float
    assurance: Assurance
    isolation: str
    seconds: float
    trace: str  # this and the next two are paths, relative to the run's folder
    candidate: str | None = None
    detail: str | None = None  # text produced while grading; always in private/
    regradable: bool = False  # the stored candidate is all that grading needs
    ending: str | None = None  # how the agent stopped
    exit_status: int | None = None
    waited_seconds: float = 0
    changed: int = 0  # how many paths; `changes` has at most MAX_CHANGES entries, some for whole folders
    changes: list[dict[str, str]] = field(default_factory=list)
    denials: list[dict[str, str]] = field(default_factory=list)
    violations: list[dict[str, Any]] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)  # each one's verdict, where there are several
    facts: dict[str, Any] = field(default_factory=dict)
    usage: dict[str, Any] = field(default_factory=dict)
    judge: dict[str, Any] | None = None
    digests: dict[str, str] = field(default_factory=dict)
    without: list[str] = field(default_factory=list)  # the controls that were switched off
    judge_usage: dict[str, Any] = field(default_factory=dict)  # of this grading
    known_cost_usd: float = 0  # of the agent's replies that had counts, where others leave `usage` unknown
    calibration: str | None = None  # one of the three above; None where the reference was not needed
    used_try: bool = False  # an error that the agent may have caused, and that counts towards `tries.MAX_TRIES`
    unprotected: list[str] = field(default_factory=list)  # the operator's patterns, under which it was graded
    reference_dropped: list[str] = field(default_factory=list)  # of a reference that failed: paths kept from grading
    causes: str | None = None  # the path of its failed tests and checklist items; always in private/

    @property
    def key(self) -> Key:
        return Key(self.task, self.agent, self.attempt)

    @property
    def passed_tests(self) -> bool:
        """Whether it would have passed without the blind run, as other harnesses grade."""
        reasons = [self.reason, *(check.get("reason") for check in self.checks)]
        return self.outcome == "passed" or all(reason in ("passed", "unconfirmed") for reason in reasons)

    @property
    def denied_paths(self) -> set[str]:
        return {denial["target"] for denial in self.denials if denial["control"] == "policy"}

    @property
    def files(self) -> dict[str, str]:
        """The paths that it names, by the name of their digest."""
        paths = {"trace": self.trace, "candidate": self.candidate, "detail": self.detail, "causes": self.causes}
        return {name: path for name, path in paths.items() if path}

    @classmethod
    def parse(cls, line: bytes) -> Record:
        """Raises ValueError for anything but a record. Fields from a later version are ignored."""
        try:
            data = json.loads(line)
            record = cls(**{name: data[name] for name in _FIELDS if name in data})
        except (TypeError, RecursionError):
            raise ValueError("not a record") from None
        texts = (record.task, record.agent, record.reason, record.assurance, record.isolation, record.trace)
        numbers = (record.attempt, record.score, record.seconds, record.known_cost_usd)
        lists = (record.changes, record.denials, record.violations, record.checks)
        names = (record.without, record.unprotected, record.reference_dropped)
        if not (
            all(isinstance(value, str) for value in (*texts, *record.files.values()))
            and all(isinstance(value, int | float) for value in numbers)
            and all(isinstance(value, list) and all(isinstance(item, dict) for item in value) for value in lists)
            and all(
                isinstance(value, dict) for value in (record.facts, record.usage, record.judge_usage, record.digests)
            )
            and all(isinstance(value, list) and all(isinstance(item, str) for item in value) for value in names)
            and record.outcome in get_args(Outcome)
        ):
            raise ValueError("a field has the wrong type")
        return record


_FIELDS = tuple(each.name for each in fields(Record))
