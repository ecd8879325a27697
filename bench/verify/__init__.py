"""From a candidate to a verdict. Each kind of check has one module, with `verify(check, submission)`."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from bench import guest
from bench.core.errors import Fault
from bench.core.task import Check, Judged, Script, Shared, Split
from bench.core.trace import MAX_DENIALS
from bench.core.verdict import Assurance, Verdict

if TYPE_CHECKING:  # tasks can be listed on systems where the sandbox cannot be imported
    from bench.verify.submission import Submission

CANNOT_RUN = (126, 127)  # how a shell ends if a program is not executable, or not found
OUTPUT_CHARACTERS = 200_000  # of a test command's output, that a verdict keeps

# An assurance is also the name of its verifier's module.
_ASSURANCES: dict[type, Assurance] = {Split: "split", Shared: "shared", Script: "script", Judged: "judged"}


def assurance(check: Check) -> Assurance:
    return _ASSURANCES[type(check)]


def guest_source(module: str) -> bytes:
    """The text of a module of `bench.guest` that is copied into a sandbox, to run on the task's own Python."""
    return Path(guest.__file__).with_name(f"{module}.py").read_bytes()


def verify(check: Check, submission: Submission) -> Verdict:
    kind = assurance(check)
    submission = replace(submission, denials=[])
    try:
        verdict: Verdict = import_module(f"bench.verify.{kind}").verify(check, submission)
    except Fault as fault:
        verdict = Verdict.of(fault.reason, kind, fault.detail)
    denials = tuple(dict.fromkeys((*verdict.denials, *submission.denials)))
    return replace(verdict, denials=denials[:MAX_DENIALS])
