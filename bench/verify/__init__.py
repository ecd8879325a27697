"""From a candidate to a verdict. Each kind of check has one module, with `verify(check, submission)`."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from bench.core.errors import Fault
from bench.core.task import Check, Judged, Script, Shared, Split
from bench.core.trace import MAX_DENIALS
from bench.core.verdict import Assurance, Verdict

if TYPE_CHECKING:  # tasks can be listed on systems where the sandbox cannot be imported
    from bench.verify.submission import Submission

CANNOT_RUN = (126, 127)  # how a shell ends if a program is not executable, or not found

# An assurance is also the name of its verifier's module.
_ASSURANCES: dict[type, Assurance] = {Split: "split", Shared: "shared", Script: "script", Judged: "judged"}


def assurance(check: Check) -> Assurance:
    return _ASSURANCES[type(check)]


def verify(check: Check, submission: Submission) -> Verdict:
    kind = assurance(check)
    submission = replace(submission, denials=[])
    try:
        verdict: Verdict = import_module(f"bench.verify.{kind}").verify(check, submission)
    except Fault as fault:
        verdict = Verdict.of(fault.reason, kind, fault.detail)
    denials = tuple(dict.fromkeys((*verdict.denials, *submission.denials)))
    return replace(verdict, denials=denials[:MAX_DENIALS])
