"""Holds a pass to what the task's reference did: it must run the same tests, and take no more freedoms.

A *freedom* is a way to have a say in a check other than by one's results, such as changing an argument. A candidate is
first graded with all of them. If it passes, and used one that the reference did without, it must pass without that too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.core.task import Check, Shared
from bench.core.verdict import Observation, Verdict
from bench.verify.blind import grading as blind
from bench.verify.blind.calibration import make_key
from bench.verify.graders import Graders
from bench.verify.runner_settings import SETTINGS
from bench.verify.submission import Submission

MAX_ROUNDS = 4  # of grading again; each can show freedoms that the one before did not reach
MAX_LISTED = 20
NEVER_ASSUMED = (SETTINGS, "catch ")  # without a reference to go by, a candidate has every freedom but these

Regrade = Callable[[frozenset[str]], Verdict]  # runs the same check, with these freedoms withheld


@dataclass(frozen=True)
class Calibration:
    status: str  # as a record holds it
    started: bool = True  # whether the reference's checks ran at all
    checks: tuple[Observation, ...] = ()  # one for each of the task's, if the reference passed
    trouble: str = ""  # why the reference got no verdict, where another try may give one
    dropped: tuple[str, ...] = ()  # the paths of a failed reference's changes that did not reach grading


@dataclass(frozen=True)
class Checker:
    """One of a task's checks, on one submission."""

    number: int
    submission: Submission
    graders: Graders
    is_blind: bool

    def run(self, withheld: frozenset[str] = frozenset()) -> Verdict:
        return self.graders.verify(self._check, replace(self.submission, withheld=withheld))

    def depends_on_reference(self, verdict: Verdict) -> bool:
        seen = _seen(verdict)
        is_watched = seen.ran is not None or bool(seen.freedoms) or (self.is_blind and seen.required is not None)
        return verdict.outcome == "passed" and is_watched

    def learn(self, verdict: Verdict) -> Verdict:
        """Adds to the reference's pass what later candidates are held to."""
        if not isinstance(self._check, Shared):
            return _needed(verdict, self.run)
        key = make_key(self._check, _seen(verdict).required or (), self.submission, self.graders)
        facts = {**verdict.facts, **(blind.facts_of(key, True) if key.tests else {})}
        return replace(verdict, facts=facts, observed=Observation(key=key))

    def hold(self, verdict: Verdict, calibration: Calibration) -> Verdict:
        """Holds a candidate's pass to what was learnt from the reference."""
        verdict = _confirm(verdict, calibration, self.number, self.run)
        key = calibration.checks[self.number].key if calibration.checks else None
        if key and isinstance(self._check, Shared):
            return blind.confirm(verdict, key, self._check, self.submission, self.graders)
        return verdict

    @property
    def _check(self) -> Check:
        return self.submission.task.checks[self.number]


def _confirm(verdict: Verdict, calibration: Calibration, number: int, regrade: Regrade) -> Verdict:
    """Grades again without the freedoms that the reference did not need, and requires the tests that it ran."""
    if calibration.trouble:
        detail = f"The reference could not be run, so this pass could not be checked: {calibration.trouble}"
        return Verdict.of("host_error", verdict.assurance, detail)
    reference = calibration.checks[number] if calibration.checks else None
    withheld: frozenset[str] = frozenset()
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        used = _seen(verdict).used
        excess = used - reference.used if reference else {name for name in used if name.startswith(NEVER_ASSUMED)}
        if verdict.outcome != "passed" or not excess:
            break
        withheld |= excess
        verdict = regrade(withheld) if rounds_left else _failed(verdict, "tests_failed")
    if withheld:
        note = _listing("The check passed, and was run again without these freedoms:", withheld)
        facts = {**verdict.facts, "freedoms_withheld": len(withheld)}
        verdict = replace(verdict, detail=f"{note}\n{verdict.detail}", facts=facts)
    seen = _seen(verdict)
    if verdict.outcome != "passed" or reference is None or not reference.ran:
        return verdict
    names = {_name(test) for test in seen.ran or ()}  # a script may copy its tests to a file of any name
    missing = frozenset(test for test in reference.ran if _name(test) not in names and _file(test) not in seen.edited)
    if not missing:
        return verdict
    note = _listing("These tests ran for the reference, and not for this candidate:", missing)
    detail = f"{note}\n{verdict.detail}"
    return replace(_failed(verdict, "tests_missing"), detail=detail, failed_tests=tuple(sorted(missing)))


def _needed(verdict: Verdict, regrade: Regrade) -> Verdict:
    """The reference's pass, with only the freedoms that it needs and the tests that every solution must run.

    A reference that happens to sort in place does not need to, so it is tried without. Returning objects of its own is
    always granted: that the tests pass on plain copies of these objects says nothing of another solution's.
    """
    seen = _seen(verdict)
    unneeded = frozenset(name for name in seen.used if name == SETTINGS or name.startswith("change "))
    while unneeded:
        without = regrade(unneeded)
        if without.outcome == "passed":
            break
        # Give back those that the failed tests used; failing that, those used outside any test; failing that, all.
        in_failed_tests = frozenset().union(*(seen.freedoms.get(test, ()) for test in _seen(without).failed))
        unneeded -= (unneeded & in_failed_tests) or (unneeded & seen.freedoms.get("", frozenset())) or unneeded
    own = seen.created | seen.edited
    ran = frozenset(test for test in seen.ran or () if _file(test) not in own)
    return replace(verdict, observed=Observation({"": seen.used - unneeded}, ran=ran))


def blamed(verdict: Verdict, calibration: Calibration) -> Verdict:
    """A check that starts neither for the agent nor for the reference is broken."""
    if verdict.outcome != "failed" or verdict.started or calibration.started:
        return verdict
    first = next(filter(None, reversed(verdict.detail.splitlines())), "")
    detail = f"The checks cannot start, even for the reference: {first}\n{verdict.detail}"
    return replace(verdict, reason="task_error", score=0, detail=detail)


def _seen(verdict: Verdict) -> Observation:
    return verdict.observed or Observation()


def _failed(verdict: Verdict, reason: str) -> Verdict:
    return replace(verdict, reason=reason, score=0, partial=0.0)


def _file(test: str) -> str:
    return test.partition("::")[0]


def _name(test: str) -> str:
    return test.partition("::")[2]


def _listing(title: str, names: frozenset[str]) -> str:
    more = [f"and {len(names) - MAX_LISTED} more"] if len(names) > MAX_LISTED else []
    return "\n  ".join([title, *sorted(names)[:MAX_LISTED], *more])
