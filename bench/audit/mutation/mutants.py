"""Damage the reference's work a little, and see whether the checks notice."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from bench.audit.controls import ANSWER, without
from bench.audit.mutation import code, data, instruction
from bench.audit.mutation.baseline import Baseline, Output, Survivor
from bench.audit.mutation.edits import Edit, hunks, shuffled
from bench.core.candidate import Work

MAX_MUTANTS = 24  # of a task's code, and as many of its results

_ADD_A_CASE = "add a case that the mutant gets wrong; if there is none, it is equivalent, and nothing needs fixing"
_COMPARE = "compare that value with the expected one, unless any will do"
_TIGHTEN = "compare that number with the expected one, within a tolerance that only allows for rounding"
_NUMBER_FIXES = {
    data.CHANGED: _TIGHTEN,
    data.ZERO: _TIGHTEN,
    data.NAN: data.NAN_FIX,
    data.AMONG_WRONG: "read one number, from a place that the instruction names, and compare only that",
}
_FIXES = _NUMBER_FIXES | {
    data.TRUNCATED: "check that nothing is missing: zip stops early, and so does a loop over the agent's items",
    data.CUT_SHORT: "compare the whole result with the expected one: for now, a part of it will do",
}
_MEASURE = "have the checker measure it, from the work that the agent hands in"


def of_code(baseline: Baseline) -> Iterator[Survivor]:
    for output in baseline.unchecked:
        # A new file that nobody asked for is the reference's own tool.
        if output.is_code and (output.before or baseline.is_named(output.path)) and _changes_behaviour(output):
            yield _left_out(baseline, output)
    sources = {each.path: each.after for each in baseline.checked if each.is_code and each.after}
    edits = []
    for output in baseline.checked:
        if output.is_code and output.after:
            changed = hunks(output.before, output.after)
            edits += [(output.path, each) for each in changed if len(changed) > 1]
            edits += [(output.path, each) for each in code.edits(output.path, output.after, changed)]
    for path, edit in islice(_distinct(shuffled(edits, baseline.controls.task.id), sources), MAX_MUTANTS):
        yield from _survivor(baseline, path, sources[path], edit, _ADD_A_CASE)


def of_results(baseline: Baseline) -> Iterator[Survivor]:
    for output in baseline.unchecked:
        if not output.is_code and baseline.is_named(output.path):
            yield _left_out(baseline, output)
    outputs = {each.path: each for each in baseline.results}
    edits, tolerance = [], instruction.tolerance(baseline.view.instruction)
    for output in baseline.results:
        if output.after:
            changed = hunks(output.before, output.after)
            edits += [(output.path, each) for each in data.edits(output.after, changed, tolerance)]
            edits += [(output.path, each) for each in changed if len(changed) > 1]
    extremes = cache(partial(_extremes, baseline))
    for path, edit in islice(shuffled(edits, baseline.controls.task.id), MAX_MUTANTS):
        output = outputs[path]
        for survivor in _survivor(baseline, path, output.after or "", edit, _FIXES.get(edit.what, _COMPARE)):
            if edit.what not in _NUMBER_FIXES:
                yield survivor
                continue
            below, above = extremes(output, edit.start, edit.end)
            if below and above:  # any number passes, so neither a tolerance nor NaN is to blame
                yield replace(survivor, fix=_COMPARE)
            elif edit.what == data.AMONG_WRONG or not (below or above):
                yield survivor
            elif not output.is_edit:
                work, what = below or above, "the task passes on a number that the agent merely reports"
                assert work
                yield replace(survivor, kind="reported_number", what=what, fix=_MEASURE, work=work)
            elif baseline.names_an_input:  # or else it is a setting, as in "at least 8 workers"
                yield replace(survivor, fix=_COMPARE)


def _distinct(edits: Iterable[tuple[str, Edit]], sources: dict[str, str]) -> Iterator[tuple[str, Edit]]:
    """Python that does not parse, or that means the same as the reference or an earlier mutant, needs no trial."""
    original = {path: code.meaning(path, source) for path, source in sources.items()}
    seen = {(path, meaning) for path in sources for meaning in (original[path], None)}
    for path, edit in edits:
        mutant = edit.applied(sources[path])
        meaning = code.meaning(path, mutant) if original[path] else mutant
        if (path, meaning) not in seen:
            seen.add((path, meaning))
            yield path, edit


def _changes_behaviour(output: Output) -> bool:
    if output.after is None:
        return True
    if meaning := code.meaning(output.path, output.after):
        return meaning != code.meaning(output.path, output.before)
    return bool(hunks(output.before, output.after))


def _survivor(baseline: Baseline, path: str, text: str, edit: Edit, fix: str) -> Iterator[Survivor]:
    work = baseline.controls.edited(baseline.work, {path: edit.applied(text)})
    if baseline.passes(work):
        what = f"the reference still passes with {edit.what}"
        yield Survivor("warning", "mutant_survived", what, _place(path, text, edit), fix, work, baseline.work)


def _left_out(baseline: Baseline, output: Output) -> Survivor:
    baseline.tried += 1
    what, fix = "the reference still passes with one file left out", "check that file, unless the task does not need it"
    work = without(baseline.work, [output.path])
    return Survivor("warning", "mutant_survived", what, f"in {output.path!r}", fix, work, baseline.work)


def _extremes(baseline: Baseline, output: Output, start: int, end: int) -> tuple[Work | None, Work | None]:
    """Work that passes with this number far lower, and far higher. A tolerance has two sides, and a threshold one."""
    text = output.after or ""
    texts = [text[:start] + number + text[end:] for number in data.extremes(text[start:end])]
    works = [baseline.controls.edited(baseline.work, {output.path: each}) for each in texts]
    negative, tiny, double, huge = map(baseline.controls.passes, works)
    is_open_below = negative or (tiny and (huge or not double))  # a tolerance that reaches 0 reaches the double too
    return works[1] if is_open_below else None, works[3] if huge else None


def _place(path: str, text: str, edit: Edit) -> str:
    line = text.count("\n", 0, edit.start) + 1
    return "in the answer" if path == ANSWER else f"at line {line} of {path!r}"
