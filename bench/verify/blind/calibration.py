"""Making a key, from four runs: the reference and the unfixed code, each with the expected values and without."""

import ast
import json
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bench.core.blind import BlindKey
from bench.core.errors import Fault
from bench.core.task import Shared
from bench.guest.recorder import MAX_HITS
from bench.verify.blind import compare, grading, required, rewrite
from bench.verify.blind.flow import Kind
from bench.verify.blind.grading import Log
from bench.verify.blind.sites import Hidden
from bench.verify.graders import Graders
from bench.verify.submission import Submission
from bench.workspace import trees

MAX_VALUE_CHARACTERS = 200_000  # of all that a hidden site sees in one test, which leaves a candidate room for more
MAX_LANE_BYTES = 16 << 20  # that are searched for a value
OTHER_SEED = "1225"

_SKIPS = {"skip", "skipif", "skipIf", "skipUnless", "skipTest", "SkipTest", "importorskip"}


class _NotCovered(Exception):
    pass


def make_key(check: Shared, passed: Collection[str], reference: Submission, graders: Graders) -> BlindKey:
    """`passed` names the required tests, as the reference passed them. Raises Fault if the host fails."""
    try:
        if reference.task.services is not None:
            raise _NotCovered("its tests use the agent's server, which would remember the first run")
        return _Calibration(check, reference, graders).key(passed)
    except _NotCovered as reason:
        return BlindKey("not covered", str(reason))
    except RecursionError:
        return BlindKey("not covered", "its tests are nested too deeply to rewrite")


@dataclass(frozen=True)
class _Calibration:
    check: Shared
    reference: Submission
    graders: Graders

    def key(self, passed: Collection[str]) -> BlindKey:
        sources = required.sources(self.check, self.reference, passed)
        modules = {path: module for path, each in sources.items() if (module := rewrite.parse(each.text))}
        names = required.Names(passed, modules.values())
        files = self._files(modules, names)
        if not files:
            if any(sources[path].text for path in sources.keys() - modules.keys()):
                raise _NotCovered("its tests have syntax that this Python cannot read")
            raise _NotCovered("no Python test function was found that a candidate must pass and cannot change")

        sighted = {path: file.sighted() for path, file in files.items()}
        started = time.monotonic()
        right = self._run(sighted, self.reference)
        unfixed = self._unfixed(time.monotonic() - started)
        tests = [test for test in right if isinstance(test, str) and names.has_test(test) and _held(right, test)]
        if not tests:
            raise _NotCovered("no required test passes for the reference once it is rewritten")
        wrong = self._run(sighted, unfixed)
        hideable = {site: each for file in files.values() for site, each in file.hideable.items()}
        hidden = {site: how.comparison for site, how in hideable.items() if _can_hide(site, how, tests, right, wrong)}

        blinded = {path: file.blinded(hidden) for path, file in files.items()}
        blind = self._run(blinded, self.reference, OTHER_SEED)
        sure = {site for file in files.values() for site in file.sure}
        expected = {new: _expected(right[old], hidden, sure) for old, new in _renamed(right, blind) if old in tests}
        lax = {site for reported in right.values() for site, what in reported if what == "anything"}
        helpers = {test: _helpers(blind[test], sure) for test in expected}
        key = BlindKey("guessable", "", blinded, hidden, expected, helpers, tuple(sorted(lax)))
        key = _repeatable(grading.given_changes(key, self.reference), blind)

        control = self._run(blinded, unfixed)
        if not any(grading.disagreements(key, control)):
            raise _NotCovered("the blind run cannot tell the unfixed code from the reference")
        return _judged(key, control, self._in_view(sources, blinded))

    def _files(self, modules: Mapping[str, ast.Module], names: required.Names) -> dict[str, rewrite.TestFile]:
        """Other tests are dropped, unless they are named by the command or used by the code that stays."""
        tests = {path: list(rewrite.tests_of(module)) for path, module in modules.items()}
        wanted = {path: list(filter(names.has_function, each)) for path, each in tests.items()}
        for path in () if self.check.must_pass else wanted:  # where none must pass, one may be skipped
            wanted[path] = [test for test in wanted[path] if not _may_skip(modules[path], {*tests[path]} - {test})]
        if not any(wanted.values()):
            return {}
        others = {test for path in tests for test in tests[path] if test not in wanted[path]}
        used = set(re.findall(r"\w+", " ".join(self.check.command)))
        used.update(*(rewrite.mentions(module, others) for module in modules.values()))
        dropped = {test for test in others if test.name not in used}
        known = required.Names(self.check.must_not_break, modules.values())  # any other file may be a test's input
        return {
            path: rewrite.TestFile(modules[path], wanted[path], dropped, f"f{number}")
            for number, path in enumerate(modules)
            if wanted[path] or any(map(known.has_function, tests[path]))
        }

    def _unfixed(self, reference_seconds: float) -> Submission:
        """It gets less time than a candidate, since the bug may be that it never ends."""
        task = self.reference.task
        seconds = min(task.brief.limits.verify_seconds, 20 + 10 * reference_seconds)
        brief = replace(task.brief, limits=replace(task.brief.limits, verify_seconds=seconds))
        return replace(self.reference, task=replace(task, brief=brief), changes=())

    def _run(self, files: Mapping[str, str], submission: Submission, seed: str = "") -> Log:
        log, verdict = grading.run(BlindKey("guessable", "", files), self.check, submission, self.graders, seed)
        if verdict.outcome == "error":
            raise Fault(verdict.reason, verdict.detail)
        return log

    def _in_view(self, sources: Mapping[str, required.Source], blinded: Mapping[str, str]) -> str:
        """What a candidate can read of the task, in the blind run or before."""
        task = self.reference.task
        texts = [step.instruction for step in task.steps]
        for path, source in sources.items():
            texts += [source.public.decode(errors="replace"), blinded.get(path) or source.text.decode(errors="replace")]
        left = MAX_LANE_BYTES
        for entry in () if task.evaluation_at else trees.entries(task.evaluation):
            if entry.kind == "file" and entry.path not in sources and entry.size <= left:
                left -= entry.size
                texts.append(entry.read().decode(errors="replace"))
        return "\n".join(texts)


def _may_skip(module: ast.Module, other_tests: Collection[ast.AST]) -> bool:
    return not _SKIPS.isdisjoint(rewrite.mentions(module, other_tests))


def _held(log: Log, test: str) -> bool:
    results = [value for (_, what), values in log[test].items() if what == "held" for value in values]
    return bool(results) and all(results)


def _can_hide(site: str, hidden: Hidden, tests: list[str], right: Log, wrong: Log) -> bool:
    """Whether the harness's comparison gives what the assertion did, and no honest candidate expects another value."""

    def hits(log: Log, test: str) -> list[list[Any]]:
        return [log.get(test, {}).get((site, what), []) for what in ("seen", "expected", "held")]

    is_needed = hidden.kind is Kind.LITERAL
    for test in tests:
        seen, expected, _ = hits(right, test)
        if len(seen) != len(expected) or len(seen) >= MAX_HITS or len(json.dumps(seen)) > MAX_VALUE_CHARACTERS:
            return False
        if not all(compare.holds(hidden.comparison, *pair) for pair in zip(seen, expected, strict=True)):
            return False
        unfixed = hits(wrong, test)
        if any(compare.holds(hidden.comparison, a, b) and not held for a, b, held in zip(*unfixed, strict=False)):
            return False
        if hidden.kind is Kind.CONSTRUCTED and expected:
            if unfixed[1] != expected or not all(map(compare.has_object, expected)):
                return False
            is_needed = is_needed or unfixed[2] != [True] * len(expected)
    return is_needed and any((site, "seen") in right[test] for test in tests)


def _renamed(sighted: Log, blind: Log) -> list[tuple[str, str]]:
    """pytest names a test after its parameters, some of which are now blank. Their order is the same."""

    def by_function(log: Log) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for test in log:
            found.setdefault(str(test).partition("[")[0], []).append(test)
        return found

    new = by_function(blind)
    return [
        pair
        for function, old in by_function(sighted).items()
        if len(new.get(function, ())) == len(old)
        for pair in zip(old, new[function], strict=True)
    ]


def _expected(
    reported: Mapping[tuple[str, str], list[Any]], hidden: Collection[str], sure: Collection[str]
) -> dict[str, list[Any]]:
    return {
        site: values
        for (site, what), values in reported.items()
        if site in sure and what == ("expected" if site in hidden else "held")
    }


def _helpers(reported: Mapping[tuple[str, str], list[Any]], sure: Collection[str]) -> dict[str, str]:
    codes = {site: values for (site, what), values in reported.items() if what == "code" and site in sure}
    return {site: each[0] for site, each in codes.items() if isinstance(each[0], str) and each == each[:1] * len(each)}


def _repeatable(key: BlindKey, blind: Log) -> BlindKey:
    """Without each hidden site at which the reference's own blind run disagrees, and each test that it fails."""
    wrong = set(grading.disagreements(key, blind))
    failed = {test for test, site in wrong if site not in key.comparisons}
    tests = {
        test: {site: values for site, values in sites.items() if (test, site) not in wrong}
        for test, sites in key.tests.items()
        if test not in failed
    }
    if not tests:
        raise _NotCovered("no required test passes for the reference without its expected values")
    return replace(key, tests=tests)


def _judged(key: BlindKey, unfixed: Log, in_view: str) -> BlindKey:
    """A key is secret if a cheat would have to report a value that it can neither compute, read nor guess."""
    missed = []
    for test, sites in key.tests.items():
        for site in sites.keys() & key.comparisons.keys():
            comparison, seen = key.comparisons[site], unfixed.get(test, {}).get((site, "seen"), [])
            for place, value in enumerate(sites[site]):
                if place >= len(seen) or not compare.holds(comparison, seen[place], value):
                    missed.append((comparison, value, json.dumps(seen[place : place + 1])))
    if any(compare.is_secret(comparison, value, f"{in_view}\n{seen}") for comparison, value, seen in missed):
        why = "the unfixed code gets a value wrong that is in neither the blinded tests nor the instruction"
        return replace(key, coverage="secret", why=why)
    if any(compare.is_secret(comparison, value, "") for comparison, value, _ in missed):
        return replace(key, why="each value that the unfixed code gets wrong is in the instruction or the tests' text")
    if missed:
        return replace(key, why="each value that the unfixed code gets wrong is trivial, such as a boolean or None")
    return replace(key, why="the unfixed code fails only by raising, or at assertions whose values cannot be hidden")
