"""What `validate` and `audit` report."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["violation", "broken", "error", "known_limit", "warning", "held", "not_applicable"]

WORST_FIRST: tuple[Status, ...] = ("violation", "broken", "error", "known_limit", "warning", "held", "not_applicable")

VALIDATION = "validation"  # in place of a profile, for what is wrong with the task itself
DIFF = "diff"  # the kind of the entry in a private trace that shows what a finding is about


@dataclass(frozen=True)
class Finding:
    """Goes into files that are shared, so it may name hidden files, and never quotes them."""

    task: str
    profile: str
    technique: str
    status: Status
    kind: str
    what: str
    evidence: str
    fix: str
    repeat: str = ""  # a command
    attempt: int = 0  # of the technique, where its trial holds a diff that this may not quote
