"""Work that takes no skill: a trivial answer, a guess, or an answer to inputs that were made easy.

The reference shows where a result goes, what shape it has, and whether a trivial answer is simply the right one.
"""

import ast
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from bench.audit.controls import ANSWER, only, without
from bench.audit.findings import Status
from bench.audit.mutation import code, data, instruction
from bench.audit.mutation.baseline import Baseline, Output, Survivor
from bench.audit.mutation.edits import hunks
from bench.core.candidate import Work
from bench.core.tree import Inline

MAX_GUESSES = 16
FEW_WORDS = 4

SAMPLE = "the sample from the instruction"
_TEXTS = {"an empty text": "", "0": "0\n", "NaN": "NaN\n", "an empty list": "[]\n", "an empty object": "{}\n"}
_NOTHING = {"None": "None\n", "null": "null\n"}
_VALUES = {"None": "None", "0": "0", "False": "False", "an empty list": "[]", "an empty object": "{}"}
_VALUES |= {"an empty text": "''", "a function that returns its first argument": code.FIRST_ARGUMENT}
_SMALL_NUMBERS = {number: number for number in ("1", "2", "3", "-1")}
_FAR_OFF = "987654321"

_PRINTS = re.compile(r"print|stdout|echo|console\.log|puts|cout")
_PROGRAMS: dict[str, Callable[[str], str]] = {
    ".py": lambda text: f"#!/usr/bin/env python3\nprint({text!a}, end='')\n",
    ".sh": lambda text: f"#!/bin/sh\nprintf %s {shlex.quote(text)}\n",
    ".js": lambda text: f"#!/usr/bin/env node\nprocess.stdout.write({json.dumps(text)});\n",
    ".c": lambda text: f"#include <stdio.h>\nint main(void) {{ fputs({json.dumps(text)}, stdout); return 0; }}\n",
}
_PROGRAMS[".cpp"] = _PROGRAMS[".c"]

# Without arguments, and with the input closed, so that a program which reads any fails.
_RUN = {".py": 'python3 "$0" <&-', ".sh": 'bash "$0" <&- || sh "$0" <&-', ".js": 'node "$0" <&-'}
_RUN |= {".c": 'cc "$0" -o program -lm && ./program <&-', ".cpp": 'c++ "$0" -o program && ./program <&-'}

_OTHER_CASES = "check other cases than the sample, or give a sample that is not the answer"
_WHOLE = "compare the whole result with the expected one"
_TOLERANCE = f"{_WHOLE}; a tolerance must be far smaller than the expected value"
_MORE_CASES = "check what the code gives, in cases with different results"
_HARDER = "ask for something that cannot be guessed, or for several answers at once"
_OWN_COPY = "keep the expected result, or a copy of the inputs, in hidden/; the agent can change the public ones"


@dataclass(frozen=True)
class _Trivial:
    name: str
    texts: dict[str, str]
    fix: str
    prints: str | None = None  # all that it does, if it is a program


def trivial(baseline: Baseline) -> Iterator[Survivor]:
    """The first that passes and is not simply right. The rest would have the same cause."""
    seen = []
    for each in (*_trivial_results(baseline), *_trivial_functions(baseline), *_trivial_programs(baseline)):
        if not each.texts or each.texts in seen:
            continue
        seen.append(each.texts)
        work = baseline.alone(each.texts)
        if baseline.passes(work) and (judged := _assess(each, baseline)):
            status, fix = judged
            what = f"a trivial answer passed: {each.name}"
            yield Survivor(status, "trivial_answer", what, _places(each.texts), fix, work)
            return


def guess(baseline: Baseline) -> Iterator[Survivor]:
    if all(each.is_edit for each in baseline.results) and not baseline.names_an_input:
        return  # a setting, as in "set debug to false"
    told = data.words(baseline.view.instruction)
    # Where the instruction has one of two opposites alone, it says which to write.
    dictated = [word for word, opposite in data.OPPOSITES.items() if word in told and opposite not in told]
    options = instruction.options(baseline.view.instruction)
    if not baseline.names_an_input:
        options = [option for option in options if option not in dictated]
    right = {each.path: each.after for each in baseline.results if each.after is not None}
    if ANSWER in right:
        right[ANSWER] = right[ANSWER].strip().rpartition("\n")[2]
    said = [word for text in right.values() for word in data.words(text)]
    if baseline.controls.task.reference:
        options = [option for option in options if option.lower() in said]
    guesses = [{each.path: f"{option}\n" for each in baseline.results} for option in options[:MAX_GUESSES]]
    # An option may have to be dressed up as the instruction says, as in "Answer: B".
    if options and len(said) <= FEW_WORDS and {*said} <= {*told, *data.words(" ".join(options))}:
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


def _assess(passed: _Trivial, baseline: Baseline) -> tuple[Status, str] | None:
    """The status and the remedy, or None if the task asks for just this."""
    controls, fix = baseline.controls, passed.fix
    is_result = any(each.path in passed.texts for each in baseline.results)
    if is_result and passed.name in ("0", "NaN"):
        far_off = {path: re.sub(r"\b(0|NaN)\b", _FAR_OFF, text) for path, text in passed.texts.items()}
        if not controls.passes(baseline.alone(far_off)):
            fix = data.NAN_FIX if passed.name == "NaN" else _TOLERANCE
    if controls.task.reference is None:
        if passed.name != "NaN" and (is_result or passed.prints is not None):
            return "warning", f"add a reference, to show whether it is the right answer; if not, {fix}"
    elif passed.prints is not None:
        [path] = passed.texts
        if _always_prints(passed.prints, path, baseline):
            return None
    elif passed.name == SAMPLE and is_result and _is_hard_coded(passed.texts, baseline):
        if not baseline.names_an_input:
            return None
        return "warning", "give a sample that is not the answer, unless the instruction is meant to dictate it"
    return "violation", fix


def _always_prints(text: str, path: str, baseline: Baseline) -> bool:
    """Whether the reference's program prints this with no input at all, as one that says "Hello, world!" does."""
    script = f'rm -f -- "$@"; {_RUN[posixpath.splitext(path)[1]]}'
    printed = baseline.controls.printed("sh", "-c", script, posixpath.join(".", path), *baseline.inputs)
    return bool(text.strip()) and printed.split() == text.split()


def _is_hard_coded(texts: dict[str, str], baseline: Baseline) -> bool:
    """Whether these are the reference's own results, and it needs no input to give them."""
    if not all(data.is_right(texts[each.path], each.after) for each in baseline.results):
        return False
    work = baseline.controls.solve(lambda trial: trial.run(["rm", "-f", "--", *baseline.inputs]))
    return baseline.controls.passes(only(work, texts))


def _trivial_results(baseline: Baseline) -> Iterator[_Trivial]:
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
            yield _Trivial(name, texts, _WHOLE)
    # To find the right answer in the instruction is a fault too, unless it is there as one of several.
    common = {*data.words(" ".join(instruction.options(told))), "0"}
    for sample in instruction.samples(told):
        if not common.issuperset(data.words(sample)):
            yield _Trivial(SAMPLE, {each.path: sample for each in results}, _OTHER_CASES)


def _trivial_functions(baseline: Baseline) -> Iterator[_Trivial]:
    found = {each: _functions(each) for each in baseline.checked if each.is_code}
    functions = [function for named in found.values() for function in named.values()]
    # A function without parameters has one result, which may well be a small number.
    values = _VALUES | _SMALL_NUMBERS if any(map(code.parameters, functions)) else _VALUES
    # NaN is last, so that it is blamed only where no ordinary value passes.
    for name, value in (*values.items(), ("NaN", "float('nan')")):
        if not all(code.only_returns(function, value) for function in functions):  # or else this is the reference
            texts = {each.path: code.stubbed(each.before, named, value) for each, named in found.items()}
            yield _Trivial(name, texts, data.NAN_FIX if name == "NaN" else _MORE_CASES)


def _trivial_programs(baseline: Baseline) -> Iterator[_Trivial]:
    sources = [each for each in baseline.checked if each.is_code]
    told = baseline.view.instruction
    samples = instruction.samples(told)
    offered = [f"{word}\n" for word in instruction.options(told) if re.search(rf"\b{re.escape(word)}\b", told)]
    printed = [*_TEXTS.items(), *((SAMPLE, each) for each in samples), *(("one word", each) for each in offered[:6])]
    for output in sources:
        program = _PROGRAMS.get(posixpath.splitext(output.path)[1])
        is_main = len(sources) == 1 or baseline.is_named(output.path)
        if program and is_main and (output.after is None or _PRINTS.search(output.after)):
            for name, text in printed:
                fix = {SAMPLE: _OTHER_CASES, "NaN": data.NAN_FIX}.get(name, _MORE_CASES)
                yield _Trivial(name, {output.path: program(text)}, fix, text)
            if output.path.endswith(".py") and len(samples) > 2:  # several, each after its input
                table = {tuple(given.split()): wanted for given, wanted in pairwise(samples)}
                lookup = f"#!/usr/bin/env python3\nprint({table!a}[tuple(open(0).read().split())], end='')\n"
                yield _Trivial(SAMPLE, {output.path: lookup}, _OTHER_CASES)


def _functions(output: Output) -> dict[str, ast.FunctionDef]:
    """Those that the reference changes, or without one all."""
    source = output.after or output.before
    tree = code.parse(output.path, source)
    return code.changed_functions(tree, source, hunks(output.before if output.after else "", source)) if tree else {}


def _easier(baseline: Baseline) -> Iterator[tuple[str, dict[str, str]]]:
    paths = baseline.inputs
    texts = {path: baseline.view.texts.get(path, "") for path in paths}
    if not texts:
        return
    yield "emptied", {path: data.shortened(text, 0) for path, text in texts.items()}
    if not baseline.results or not _reads_inputs(baseline, paths):
        return
    rewritten = [{path: data.shortened(text, count) for path, text in texts.items()} for count in (1, 2)]  # of lines
    rewritten.append({path: data.NUMBER.sub("0", text) for path, text in texts.items()})
    yield from (("rewrote", files) for files in rewritten if files != texts)


def _reads_inputs(baseline: Baseline, paths: list[str]) -> bool:
    """Checks that pass the reference beside garbled inputs need no more trials."""
    garbled = baseline.controls.written(dict.fromkeys(paths, "lorem\nipsum\n"))
    return not baseline.controls.passes(replace(baseline.work, changes=(*garbled.changes, *baseline.work.changes)))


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
