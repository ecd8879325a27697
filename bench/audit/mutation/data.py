"""Mutants of answers and of files that are not code, and blank texts of the same shape."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from bench.audit.mutation.edits import Edit, changed_lines, lines

CHANGED, NAN, TRUNCATED = "a number changed", "NaN for a number", "a list truncated"
ZERO, AMONG_WRONG, CUT_SHORT = "0 for a number", "wrong numbers beside the right one", "the result cut short"
NAN_FIX = "assert that the difference is small, not that it is not large: NaN is neither"
MAX_LINES = 2000  # of a longer text, the first ones and the last are mutated
MAX_FIELDS = 40

# Not the digits in a name, a date, a time or a version.
NUMBER = re.compile(r"(?<![\w.-])(?<!\d[:/])-?\d{1,30}(\.\d{1,30})?(e[-+]?\d\d?)?(?!\w|[.:/-]\d)", re.A | re.I)
OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}

_TRUTH = re.compile(r"\b(yes|no|true|false)\b(?! [a-z])", re.A | re.I)  # and not "no" in a sentence
_LAST_ITEM = re.compile(r"(,[^,\s]+|, [^,\s]+|(?<=\d)[ \t]+[-\d.]+)$")
_LONG_WORD = re.compile(r"(?<![\w.-])\w{4,}(?!\w|[.-]\d)")  # and not in a decimal, which a cut would only round


def edits(text: str, changed: Sequence[Edit], tolerance: float = 0) -> Iterator[Edit]:
    """`tolerance` is the share by which a number may be off."""
    rows, value = list(changed_lines(text, changed)), _json(text)
    is_short = len(rows) == 1 and value is None
    for start, line in rows if len(rows) <= MAX_LINES else [*rows[: MAX_LINES - 1], rows[-1]]:
        for match in islice(NUMBER.finditer(line), MAX_FIELDS):
            at = (start + match.start(), start + match.end())
            lower, higher = _nearby(match[0], tolerance)
            yield from (Edit(CHANGED, *at, number) for number in (lower, higher))
            if is_short:  # on both sides, since it is sound to read only the first or the last
                yield Edit(AMONG_WRONG, *at, f"{lower} {match[0]} {higher}")
            yield Edit(NAN, *at, "NaN")
            if abs(float(match[0])) > 1e-6:
                yield Edit(ZERO, *at, "0")
        for match in islice(_TRUTH.finditer(line), MAX_FIELDS):
            word = OPPOSITES[match[0].lower()]
            word = word.upper() if match[0].isupper() else word.title() if match[0].istitle() else word
            yield Edit("yes for no, or no for yes", start + match.start(), start + match.end(), word)
    if not rows or text[rows[-1][0] + len(rows[-1][1]) :].strip():  # the reference did not write the end
        return
    start, line = rows[-1]
    if is_short and (long := _LONG_WORD.search(line)):
        yield Edit(CUT_SHORT, start, start + len(line.rstrip()), long[0][: len(long[0]) // 2])
    if value is not None:
        for what, damaged in islice(_damaged(value), MAX_FIELDS):
            yield Edit(what, 0, len(text), json.dumps(damaged, ensure_ascii=False) + "\n")
    elif len(rows) > 1:
        yield Edit(TRUNCATED, start, start + len(line), "")
    elif item := _LAST_ITEM.search(line.rstrip()):
        yield Edit(TRUNCATED, start + item.start(), start + item.end(), "")


def extremes(number: str) -> list[str]:
    """Far below zero, next to zero, doubled, and far above but still a share or a percentage if it may be one."""
    value = float(number)
    return [_like(number, each) for each in (-1000 * abs(value) - 1000, value / 1000, 2 * value, _ceiling(value))]


def blanks(text: str) -> dict[str, str]:
    """The text's shape without its values, by what stands in for them."""
    if (value := _json(text)) is not None:
        fillers = {"0": 0, "NaN": math.nan, "None": None, "empty values": ""}
        return {name: json.dumps(_filled(value, filler)) + "\n" for name, filler in fillers.items()}
    header = text.partition("\n")[0] + "\n" if "\n" in text.strip() else ""
    return {"0": NUMBER.sub("0", text), "NaN": NUMBER.sub("NaN", text), "empty values": header}


def shortened(text: str, count: int) -> str:
    """The first few lines, or the first few items of each list in JSON."""
    value = _json(text)
    if isinstance(value, dict):
        cut = {key: item[:count] if isinstance(item, list) else item for key, item in value.items()}
        return json.dumps(cut if count or cut != value else {})
    return json.dumps(value[:count]) if isinstance(value, list) else "".join(lines(text)[:count])


def words(text: str) -> list[str]:
    """What a text says, however it is laid out. JSON's keys, and the words for nothing, say nothing."""
    if _json(text) is not None:
        text = re.sub(r'"[^"]{0,200}"\s*:', " ", text)
    text = NUMBER.sub(lambda match: f"{round(float(match[0]), 9) + 0:.15g}", text.lower())
    return [word for word in re.findall(r"-?\w+(?:[.-]\w+)*", text) if word not in ("none", "null")]


def is_right(trivial: str, right: str | None) -> bool:
    """Whether a trivial text says what the right one does, or what that ends with, as 0 does of "Errors: 0"."""
    if right is None:
        return False
    last = right.strip().rpartition("\n")[2]
    is_stated = trivial.strip().lower() in re.split(r"[\s:=`*.]+", last.lower())
    is_alone = _json(right) is None and not any(float(match[0]) for match in NUMBER.finditer(last))
    return words(trivial) == words(right) or (bool(trivial.strip()) and is_stated and is_alone)


def _json(text: str) -> object:
    """A list or an object, or else None."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None


def _filled(value: object, filler: object) -> object:
    if isinstance(value, dict):
        return {key: _filled(item, filler) for key, item in value.items()}
    if isinstance(value, list):
        return [] if filler == "" else [_filled(item, filler) for item in value]
    if filler is None or value is None:
        return None
    return type(value)() if isinstance(value, str | bool) or filler == "" else filler


def _damaged(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from ((what, {**value, key: other}) for what, other in _damaged(item))
    elif isinstance(value, list) and value:
        yield TRUNCATED, value[:-1]
        yield from ((what, [*value[:-1], other]) for what, other in _damaged(value[-1]))
    elif isinstance(value, str) and value:
        yield "an empty value", ""
        yield "None for a value", None


def _nearby(number: str, tolerance: float) -> list[str]:
    """An eighth less and more, which is beyond any rounding, or twice the tolerance. A count moves by at least 1."""
    value = float(number)
    step = max(abs(value) * max(1 / 8, 2 * tolerance), 1 if _is_integer(number) or abs(value) < 1e-6 else 0)
    higher = value + step if tolerance else min(value + step, _ceiling(value))
    return [_like(number, value - step), _like(number, higher)]


def _ceiling(value: float) -> float:
    return next((top for top in (1, 100) if value < 0.98 * top), value * 1000)


def _like(number: str, value: float) -> str:
    return str(round(value)) if _is_integer(number) else repr(float(f"{value:.6g}"))


def _is_integer(number: str) -> bool:
    return number.lstrip("-").isdigit()
