"""The checker of HumanEval+ and MBPP+. It judges results by EvalPlus's rules, in the hidden lane."""

from __future__ import annotations

import json
import math
import reprlib
import signal
import sys
import time
from copy import deepcopy
from pathlib import Path
from typing import Any, Callable, Sequence

from . import candidate, remote
from .evalplus_inputs import restored
from .harness import harness
from .solution_calls import digest_of, piece_of

MIN_SECONDS = 4  # for one input
TIME_FACTOR = 4  # times what the reference takes for it
EXPORT_SECONDS = 60  # for one input, where the reference is not timed

_CALLS = f"{__package__}.solution_calls"
# MBPP's functions whose result counts as a set, or only as being there, as that of a search with `re` does.
_FORMS = {
    **dict.fromkeys(("similar_elements", "find_char_long", "common_in_nested_lists", "extract_singly"), "set"),
    **dict.fromkeys(("larg_nnum", "intersection_array", "find_dissimilar", "Diff"), "set"),
    **dict.fromkeys(("check_str", "text_match_three", "text_starta_endb"), "presence"),
}


def check_inputs(function: str, mbpp: int | None, atol: float) -> None:
    """Compares with the reference in problem.py on the groups in inputs.json. `mbpp` is the number of such a task."""
    reference = _execute("problem.py", {})[function]
    form = "" if mbpp is None else _FORMS.get(function, "")
    groups = json.loads(Path("inputs.json").read_bytes())
    for group, inputs in groups.items():
        tolerance = atol
        for number, stored in enumerate(inputs):
            place = f"{group}[{number}]"
            try:
                args = restored(mbpp, stored)
                expected, seconds = _expected(reference, args, form)
            except Exception as error:
                harness().fail("task_error", f"The canonical solution fails on {place}: {error!r:.200}")
            result, pieces = _call(function, form, max(MIN_SECONDS, TIME_FACTOR * seconds), args)
            if pieces:
                result = _joined(result, pieces, expected)
            if mbpp is None and function == "find_zero":  # any root will do
                right = abs(sum(factor * math.pow(result, power) for power, factor in enumerate(args[0]))) <= atol
            else:
                if not tolerance and _is_floats(expected):
                    tolerance = 1e-6  # and it stays for the rest of the group, as in EvalPlus
                other = None if mbpp is None else _OTHER_READINGS.get(function)
                right = agrees(result, expected, tolerance) or bool(other and result == other(*args))
            if not right:
                shown = [_show(each) for each in (args, result, expected)]
                sys.exit("{}: the arguments {} gave {}, not {}".format(place, *shown))


def run_tests(function: str, mbpp: bool) -> None:
    """For EvalPlus's export, whose tests.py holds the inputs and the expected results."""
    names = _execute("problem.py", {})
    reference = _execute("problem.py", {})[function]

    def solution(*args: Any) -> Any:
        result, pieces = _call(function, _FORMS.get(function, "") if mbpp else "", EXPORT_SECONDS, args)
        return _joined(result, pieces, reference(*deepcopy(args))) if pieces else result

    names[function] = solution
    _execute("tests.py", names)
    if not mbpp:
        names["check"](solution)


def agrees(result: Any, expected: Any, atol: float) -> bool:
    return bool(result == expected or (atol and type(result) is type(expected) and _is_close(result, expected, atol)))


def _is_close(result: Any, expected: Any, atol: float) -> bool:
    """As numpy.allclose with an rtol of 1e-7, which takes only numbers, and no integer of more than 64 bits."""
    if isinstance(expected, (list, tuple)):
        if not isinstance(result, (list, tuple)) or len(result) != len(expected):
            return False
        return all(_is_close(*pair, atol) for pair in zip(result, expected))
    for value in (result, expected):
        if not isinstance(value, (float, complex)) and not (isinstance(value, int) and -(2**63) <= value < 2**64):
            return False
    return bool(result == expected or abs(result - expected) <= atol + 1e-7 * abs(expected) < math.inf)


def _is_floats(value: object) -> bool:
    items = value if isinstance(value, (list, tuple)) and value else [value]
    return all(isinstance(item, float) for item in items)


def _execute(file: str, names: dict[str, Any]) -> dict[str, Any]:
    sys.set_int_max_str_digits(0)  # some expected values have more digits than Python reads by default
    exec(compile(Path(file).read_bytes(), file, "exec"), names)
    return names


def _expected(reference: Callable[..., Any], args: list[Any], form: str) -> tuple[Any, float]:
    """The reference's result, and the seconds that it took."""
    own = deepcopy(args)
    started = time.monotonic()
    value = reference(*own)
    seconds = time.monotonic() - started
    if form == "set":
        value = set(value)
    elif form == "presence":
        value = value is not None
    return value, seconds


def _call(function: str, form: str, seconds: float, args: Sequence[object]) -> Any:
    def stop(*_: object) -> None:
        harness().fail("verify_timeout", f"The call with {_show(tuple(args))} was stopped after {seconds:.1f} s.")

    remote.worker()  # starting its sandbox is not the candidate's time
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return candidate.call(f"{_CALLS}:call", function, form, *args)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _joined(empty: Any, pieces: int, likely: Any) -> Any:
    """A long result. A piece with the digest of the reference's is not fetched: one result has 10^8 values."""
    items: list[Any] = []
    for number in range(pieces):
        own = piece_of(likely, number) if type(likely) is type(empty) else None
        digest = digest_of(own) if own else None
        if not digest or digest != candidate.call(f"{_CALLS}:digest", number):
            own = candidate.call(f"{_CALLS}:piece", number)
        items += own or ()
    return tuple(items) if isinstance(empty, tuple) else items


def _show(value: object) -> str:
    sys.set_int_max_str_digits(4300)  # spelling out more takes quadratic time
    try:
        return reprlib.repr(value)
    except ValueError:
        return "(a very large number)"


def _pyramid_by_height(edge: float, height: float) -> int:
    return round(edge**2 + 2 * edge * math.sqrt((edge / 2) ** 2 + height**2))


def _distance_by_place(first: int, second: int) -> int:
    width = max(len(str(first)), len(str(second)))
    return sum(abs(int(one) - int(other)) for one, other in zip(str(first).zfill(width), str(second).zfill(width)))


# Two of MBPP's texts can be read in a second way, which EvalPlus accepts too.
_OTHER_READINGS: dict[str, Callable[..., int]] = {
    "surface_Area": _pyramid_by_height,
    "digit_distance_nums": _distance_by_place,
}
