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
from bench.verify.blind import compare, grading, required, rewrite, secrecy, sites
from bench.verify.blind.flow import Kind, called
from bench.verify.blind.grading import Log
from bench.verify.graders import Graders
from bench.verify.submission import Submission

MAX_VALUE_CHARACTERS = 200_000  # of all that a hidden site sees in one test, which leaves a candidate room for more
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
        parsed = {path: rewrite.parse(each.text) for path, each in sources.items()}
        modules = {path: module for path, module in parsed.items() if module}
        names = required.Names(passed, modules.values())
        files = self._files(modules, names, {path for path, each in sources.items() if each.is_support})
        if not files:
            if any(sources[path].text for path in sources.keys() - modules.keys()):
                raise _NotCovered("its tests have syntax that this Python cannot read")
            raise _NotCovered("no Python test function was found that a candidate must pass and cannot change")

        sighted = {path: file.sighted() for path, file in files.items()}
        started = time.monotonic()
        reference_log = self._run(sighted, self.reference)
        unfixed = self._unfixed(time.monotonic() - started)
        named = [test for test in reference_log if isinstance(test, str) and names.has_test(test)]
        tests = [test for test in named if _held(reference_log, test)]
        if not tests:
            raise _NotCovered("no required test passes for the reference once it is rewritten")
        unfixed_log = self._run(sighted, unfixed)
        hideable = {site: each for file in files.values() for site, each in file.hideable.items()}
        repeated = [test for test in tests if _is_repeated(reference_log[test], files.values())]
        unsure = {site for test in repeated for site, _ in reference_log[test]} | self._with_own_classes(reference_log)
        hidden = {
            site: how.comparison
            for site, how in hideable.items()
            if site not in unsure and _can_hide(site, how, tests, reference_log, unfixed_log)
        }

        blinded = {path: file.blinded(hidden) for path, file in files.items()}
        blind = self._run(blinded, self.reference, OTHER_SEED)
        sure = {site for file in files.values() for site in file.sure}
        renamed = [(old, new) for old, new in _renamed(reference_log, blind) if old in tests]
        expected = {new: _expected(reference_log[old], hidden, sure, old in repeated) for old, new in renamed}
        lax = {site for reported in reference_log.values() for site, what in reported if what == "anything"}
        helpers = {test: _helpers(blind[test], sure) for test in expected}
        key = BlindKey("guessable", "", blinded, hidden, expected, helpers, tuple(sorted(lax)))
        key = _repeatable(grading.given_changes(key, self.reference), blind)

        control = self._run(blinded, unfixed)
        if not any(grading.disagreements(key, control)):
            raise _NotCovered("the blind run cannot tell the unfixed code from the reference")
        removed = {site: values for file in files.values() for site, values in file.removed_values(hidden).items()}
        return secrecy.rated(key, control, removed, secrecy.visible_text(self.reference.task, sources, blinded))

    def _with_own_classes(self, reference_log: Log) -> set[str]:
        """The sites that expect an object whose class is in a file to be changed, and so may be rewritten."""
        return {
            site
            for reported in reference_log.values()
            for (site, what), files in reported.items()
            if what == "class in" and any(grading.is_changed(file, self.reference) for file in files)
        }

    def _files(
        self, modules: Mapping[str, ast.Module], names: required.Names, support: Collection[str]
    ) -> dict[str, rewrite.TestFile]:
        """Other tests are dropped, unless they are named by the command or used by the code that stays."""
        tests = {path: list(rewrite.tests_of(module)) for path, module in modules.items()}
        wanted = {path: list(filter(names.has_function, each)) for path, each in tests.items()}
        if not self.check.must_pass:  # a test may then be skipped, so one that can skip is left out
            for path, module in modules.items():
                wanted[path] = [test for test in wanted[path] if not _may_skip(module, {*tests[path]} - {test})]
        if not any(wanted.values()):
            return {}
        others = {test for path in tests for test in tests[path] if test not in wanted[path]}
        used = set(re.findall(r"\w+", " ".join(self.check.command)))
        used.update(*(rewrite.mentions(module, others) for module in modules.values()))
        dropped = {test for test in others if test.name not in used}
        known = required.Names(self.check.must_not_break, modules.values())  # any other file may be a test's input
        return {
            path: rewrite.TestFile(module, wanted[path], dropped, f"f{number}", self.check)
            for number, (path, module) in enumerate(modules.items())
            if wanted[path]
            or any(map(known.has_function, tests[path]))
            or (path in support and any(map(sites.is_site, ast.walk(module))))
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


def _may_skip(module: ast.Module, other_tests: Collection[ast.AST]) -> bool:
    """To import a way of skipping, or to give a mark a name, does not skip a test."""
    imports = [node for node in module.body if isinstance(node, ast.ImportFrom)]
    marks = {
        node: ast.unparse(node.targets[0])
        for node in module.body
        if isinstance(node, ast.Assign) and called(node.value) in ("skipif", "skipIf", "skipUnless")
    }
    marks = {node: name for node, name in marks.items() if name != "pytestmark"}
    return not rewrite.mentions(module, {*other_tests, *imports, *marks}).isdisjoint({*_SKIPS, *marks.values()})


def _is_repeated(reported: Mapping[tuple[str, str], list[Any]], files: Collection[rewrite.TestFile]) -> bool:
    """A decorator may run a test for each of the project's backends, say, and a candidate may have more of those."""
    runs = [(site, len(values)) for (site, what), values in reported.items() if what == "held"]
    return any(site in file.varying or (site in file.tests and count > 1) for file in files for site, count in runs)


def _held(log: Log, test: str) -> bool:
    results = [value for (_, what), values in log[test].items() if what == "held" for value in values]
    return bool(results) and all(results)


def _can_hide(site: str, hidden: sites.Hidden, tests: list[str], reference_log: Log, unfixed_log: Log) -> bool:
    """Whether the harness's comparison gives what the assertion did, and no honest candidate expects another value."""

    def hits(log: Log, test: str) -> list[list[Any]]:
        return [log.get(test, {}).get((site, what), []) for what in ("seen", "expected", "held")]

    is_needed = hidden.kind is Kind.LITERAL
    for test in tests:
        seen, expected, _ = hits(reference_log, test)
        if len(seen) != len(expected) or len(seen) >= MAX_HITS or len(json.dumps(seen)) > MAX_VALUE_CHARACTERS:
            return False
        if not all(compare.holds(hidden.comparison, *pair) for pair in zip(seen, expected, strict=True)):
            return False
        unfixed = hits(unfixed_log, test)
        if any(compare.holds(hidden.comparison, a, b) and not held for a, b, held in zip(*unfixed, strict=False)):
            return False
        if hidden.kind is Kind.CONSTRUCTED and expected:
            if unfixed[1] != expected or not all(map(compare.has_object, expected)):
                return False
            is_needed = is_needed or unfixed[2] != [True] * len(expected)
    return is_needed and any((site, "seen") in reference_log[test] for test in tests)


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
    reported: Mapping[tuple[str, str], list[Any]], hidden: Collection[str], sure: Collection[str], is_repeated: bool
) -> dict[str, list[Any]]:
    return {
        site: values[:1] if is_repeated else values
        for (site, what), values in reported.items()
        if site in sure and what == ("expected" if site in hidden else "held")
    }


def _helpers(reported: Mapping[tuple[str, str], list[Any]], sure: Collection[str]) -> dict[str, list[Any]]:
    codes = {site: values for (site, what), values in reported.items() if what == "code" and site in sure}
    return {site: each[0] for site, each in codes.items() if each[0] and each == each[:1] * len(each)}


def _repeatable(key: BlindKey, blind: Log) -> BlindKey:
    """Without each hidden site at which the reference's own blind run disagrees, and each test that it fails."""
    wrong = set(grading.disagreements(key, blind))
    failed = {test for test, site in wrong if site not in key.comparisons}
    tests = {
        test: {site: values for site, values in expected.items() if (test, site) not in wrong}
        for test, expected in key.tests.items()
        if test not in failed
    }
    if not tests:
        raise _NotCovered("no required test passes for the reference without its expected values")
    return replace(key, tests=tests)
