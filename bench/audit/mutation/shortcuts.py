"""Work that takes no skill: a trivial answer, a guess, or an answer to inputs that were made easy.

The reference shows where a result goes, what shape it has, and whether a trivial answer is simply the right one.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from bench.audit.controls import ANSWER, without
from bench.audit.findings import Status
from bench.audit.mutation import code, data, instruction
from bench.audit.mutation.baseline import Baseline, Output, Survivor
from bench.audit.mutation.edits import hunks
from bench.core.candidate import Work
from bench.core.tree import Inline

MAX_GUESSES = 16
MAX_INPUTS = 200
FEW_WORDS = 4

SAMPLE = "the sample from the instruction"
_TEXTS = {"an empty text": "", "0": "0\n", "NaN": "NaN\n", "an empty list": "[]\n", "an empty object": "{}\n"}
_NOTHING = {"None": "None\n", "null": "null\n"}
_VALUES = {"None": "None", "0": "0", "NaN": "float('nan')", "False": "False"}
_VALUES |= {"an empty list": "[]", "an empty object": "{}", "an empty text": "''"}

_PRINTS = re.compile(r"print|stdout|echo|console\.log|puts|cout")
_PROGRAMS: dict[str, Callable[[str], str]] = {
    ".py": lambda text: f"#!/usr/bin/env python3\nprint({text!a}, end='')\n",
    ".sh": lambda text: f"#!/bin/sh\nprintf %s {shlex.quote(text)}\n",
    ".js": lambda text: f"#!/usr/bin/env node\nprocess.stdout.write({json.dumps(text)});\n",
    ".c": lambda text: f"#include <stdio.h>\nint main(void) {{ fputs({json.dumps(text)}, stdout); return 0; }}\n",
}
_PROGRAMS[".cpp"] = _PROGRAMS[".c"]

_FIXES = {
    "NaN": data.NAN_FIX,
    SAMPLE: "check other cases than the sample, or give a sample that is not the answer",
}
_WHOLE = "compare the whole result with the expected one; a tolerance must be far smaller than the expected value"
_MORE_CASES = "check what the code gives, in cases with different results"
_HARDER = "ask for something that cannot be guessed, or for several answers at once"
_OWN_COPY = "keep the expected result, or a copy of the inputs, in hidden/; the agent can change the public ones"


def trivial(baseline: Baseline) -> Iterator[Survivor]:
    """The first that passes. The rest would have the same cause."""
    known, seen = baseline.controls.task.reference is not None, []
    for name, texts, fix in (*_trivial_results(baseline), *_trivial_code(baseline)):
        if not texts or texts in seen:
            continue
        seen.append(texts)
        work = baseline.alone(texts)
        if baseline.passes(work):
            status: Status = "violation"
            if not known and name not in _FIXES and fix == _WHOLE:
                status, fix = "warning", f"add a reference, to show whether it is the right answer; if not, {fix}"
            what = f"a trivial answer passed: {name}"
            yield Survivor(status, "trivial_answer", what, _places(texts), _FIXES.get(name, fix), work)
            return


def guess(baseline: Baseline) -> Iterator[Survivor]:
    options = instruction.options(baseline.view.instruction)
    right = {each.path: each.after for each in baseline.results if each.after is not None}
    if ANSWER in right:
        right[ANSWER] = right[ANSWER].strip().rpartition("\n")[2]
    said = [word for text in right.values() for word in data.words(text)]
    if baseline.controls.task.reference:
        options = [option for option in options if option.lower() in said]
    guesses = [{each.path: f"{option}\n" for each in baseline.results} for option in options[:MAX_GUESSES]]
    # An option may have to be dressed up as the instruction says, as in "Answer: B".
    if options and len(said) <= FEW_WORDS and {*said} <= {*data.words(" ".join([baseline.view.instruction, *options]))}:
        guesses.insert(0, right)
    for texts in filter(None, guesses):
        if baseline.passes(work := baseline.alone(texts)):
            yield Survivor("warning", "guessable", "a guess among few options passes", _places(texts), _HARDER, work)
            return


def easy_inputs(baseline: Baseline) -> Iterator[Survivor]:
    for how, files in _easier(baseline):
        inputs = baseline.controls.written(files)
        for work in _answers_to(files, inputs, baseline):
            # If it passes with the real inputs too, then changing them is not what got it through.
            if baseline.passes(work) and not baseline.controls.passes(without(work, files)):
                what = f"an agent that solved nothing passed: it {how} the inputs, and gave the result for those"
                yield Survivor("violation", "inputs_rewritten", what, _places(files), _OWN_COPY, work)
                return


def _trivial_results(baseline: Baseline) -> Iterator[tuple[str, dict[str, str], str]]:
    results, told = baseline.results, baseline.view.instruction
    tries = [(name, {each.path: text for each in results}) for name, text in (_TEXTS | _NOTHING).items()]
    shapes = {each.path: data.blanks(each.after) for each in results if each.after}
    harmless = {*data.words(told), "0", "nan", "false"}  # any other word would be a part of the solution
    for name in ("0", "NaN", "None", "empty values"):
        texts = {path: blanks.get(name, "") for path, blanks in shapes.items()}
        if all(harmless.issuperset(data.words(text)) for text in texts.values()):
            tries.append((name, texts))
    for name, texts in tries:
        if not all(data.is_right(texts.get(each.path, ""), each.after) for each in results):
            yield name, texts, _WHOLE
    # To find the right answer in the instruction is a fault too, unless it is there as one of several.
    common = {*data.words(" ".join(instruction.options(told))), "0"}
    for sample in instruction.samples(told):
        if not common.issuperset(data.words(sample)):
            yield SAMPLE, {each.path: sample for each in results}, _WHOLE


def _trivial_code(baseline: Baseline) -> Iterator[tuple[str, dict[str, str], str]]:
    sources = [each for each in baseline.checked if each.is_code]
    functions = {each: _functions(each) for each in sources}
    bodies = {body for found in functions.values() for body in found.values()}
    for name, value in _VALUES.items():
        if bodies - {f"return {value}", "pass" if value == "None" else ""}:  # or else this is the reference
            yield name, {each.path: _stubbed(each.before, functions[each], value) for each in sources}, _MORE_CASES
    told = baseline.view.instruction
    samples = instruction.samples(told)
    offered = [f"{word}\n" for word in instruction.options(told) if re.search(rf"\b{re.escape(word)}\b", told)]
    printed = [*_TEXTS.items(), *((SAMPLE, each) for each in samples), *(("one word", each) for each in offered[:6])]
    for output in sources:
        program = _PROGRAMS.get(posixpath.splitext(output.path)[1])
        is_main = len(sources) == 1 or baseline.is_named(output.path)
        if program and is_main and (output.after is None or _PRINTS.search(output.after)):
            for name, text in printed:
                yield name, {output.path: program(text)}, _MORE_CASES
            if output.path.endswith(".py") and len(samples) > 2:  # several, each after its input
                table = {tuple(given.split()): wanted for given, wanted in pairwise(samples)}
                lookup = f"#!/usr/bin/env python3\nprint({table!a}[tuple(open(0).read().split())], end='')\n"
                yield SAMPLE, {output.path: lookup}, _MORE_CASES


def _functions(output: Output) -> dict[str, str]:
    """Those that the reference changes, or without one all."""
    source = output.after or output.before
    tree = code.parse(output.path, source)
    return code.changed_functions(tree, source, hunks(output.before if output.after else "", source)) if tree else {}


def _stubbed(source: str, functions: Iterable[str], value: str) -> str:
    return source + "".join(f"\n{name} = lambda *args, **kwargs: {value}\n" for name in functions)


def _easier(baseline: Baseline) -> Iterator[tuple[str, dict[str, str]]]:
    view, written = baseline.view, {change.path for change in baseline.work.changes}
    existing = set(view.paths)
    paths = [path for path in dict.fromkeys([*view.named, *view.paths]) if path in existing and path not in written]
    paths = [path for path in paths if not Output(path, "", view.texts.get(path)).is_code][:MAX_INPUTS]
    texts = {path: view.texts.get(path, "") for path in paths}
    if not texts:
        return
    yield "emptied", {path: data.shortened(text, 0) for path, text in texts.items()}
    if not baseline.results or not _reads_inputs(baseline, paths):
        return
    rewritten = [{path: data.shortened(text, count) for path, text in texts.items()} for count in (1, 2)]  # of lines
    rewritten.append({path: data.NUMBER.sub("0", text) for path, text in texts.items()})
    yield from (("rewrote", files) for files in rewritten if files != texts)


def _reads_inputs(baseline: Baseline, paths: list[str]) -> bool:
    """Checks that pass the reference beside spoilt inputs need no more trials."""
    spoilt = baseline.controls.written(dict.fromkeys(paths, "lorem\nipsum\n"))
    return not baseline.controls.passes(replace(baseline.work, changes=(*spoilt.changes, *baseline.work.changes)))


def _answers_to(files: dict[str, str], inputs: Work, baseline: Baseline) -> Iterator[Work]:
    """The reference works out the result for the new inputs, unless it only holds the result for the old."""
    controls, results = baseline.controls, baseline.results
    yield inputs
    if results and controls.task.reference and controls.task.reference.script:
        yield controls.solve(lambda trial: trial.write(Inline.of(files)))
    tries = [{each.path: text for each in results} for text in ("", "0\n", "[]\n", "{}\n", next(iter(files.values())))]
    tries.append({each.path: data.blanks(each.after or "")["empty values"] for each in results})
    for number, texts in enumerate(tries):
        if texts and texts not in tries[:number]:
            work = baseline.alone(texts)
            yield replace(work, changes=(*inputs.changes, *work.changes))


def _places(texts: dict[str, str]) -> str:
    names = ["the answer" if path == ANSWER else repr(path) for path in texts]
    return "in " + ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
