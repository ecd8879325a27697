"""Assertions, evaluated on what `guest.recorder` wrote. The observed value is hostile, and may have any shape.

The comparisons are lenient: a list will do for a tuple, and so will an object that only prints as the value. A cheat
must still know the value. Where leniency would hide what the unfixed code gets wrong, calibration leaves the site open.
"""

import builtins
import json
import re
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from itertools import groupby
from typing import Any

MAX_BASES = 2  # built-in exceptions that one class may join
MAX_UNORDERED = 300  # items that are matched pair by pair; beyond that they must be spelled the same

Tolerance = tuple[float, float]  # relative and absolute
_EXACT: Tolerance = (0, 0)
_PATTERNS = import_module("re._parser")


def holds(comparison: str, observed: Any, expected: Any) -> bool:
    try:
        if comparison == "is":
            return observed is expected and expected in (None, True, False)
        if comparison == "close":
            value, relative, absolute = expected
            return not has_object(value) and _same(observed, value, (relative + 0, absolute + 0))
        if comparison == "same items":
            return _same({"set": observed}, {"set": _members(expected)})
        if comparison == "contains":
            return _contains(observed, expected)
        if comparison == "matches":
            return _matches(observed, expected)
        if comparison == "raises":
            return _is_one_of(observed, expected)
        return _same(observed, expected)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError, re.error):
        return False


def has_object(value: Any) -> bool:
    return '{"object": {' in json.dumps(value)


def views(value: Any) -> dict[str, Any]:
    return dict(value.get("object", {})) if isinstance(value, dict) else {}


def _plain_views(value: Any) -> list[Any]:
    known = views(value)
    return [known[name] for name in ("text", "number", "items") if name in known and not views(known[name])]


def _same(observed: Any, expected: Any, tolerance: Tolerance = _EXACT) -> bool:
    if isinstance(expected, dict) and "object" in expected:
        if not views(observed):
            return any(_same(observed, each, tolerance) for each in _plain_views(expected))
        return any(_same_view(name, views(observed), each, tolerance) for name, each in views(expected).items())
    if views(observed):
        is_alike = any(_same(each, expected, tolerance) for each in _plain_views(observed))
        return is_alike or (isinstance(expected, int | float) and _is_like_number(views(observed), expected))
    if isinstance(expected, list):
        is_as_long = isinstance(observed, list) and len(observed) == len(expected)
        return is_as_long and all(_same(a, b, tolerance) for a, b in zip(observed, expected, strict=True))
    if isinstance(expected, dict) and "bytes" not in expected:
        ((kind, items),) = expected.items()
        return isinstance(observed, dict) and _same_items(observed.get(kind), items, tolerance)
    if isinstance(expected, int | float) and isinstance(observed, int | float) and tolerance != _EXACT:
        is_close = abs(observed - expected) <= max(tolerance[0] * abs(expected), tolerance[1])
        return is_close or observed == expected or (observed != observed and expected != expected)
    return bool(observed == expected)


def _is_like_number(observed: dict[str, Any], number: float) -> bool:
    """A narrower float prints as the number that it equals, and an array equals one that all its items do."""
    items = observed.get("items")
    return observed.get("text") == str(number) or bool(items and all(_same(each, number) for each in items))


def _same_view(name: str, observed: dict[str, Any], expected: Any, tolerance: Tolerance) -> bool:
    if name not in observed:
        return False
    if name != "state":
        return _same(observed[name], expected, tolerance)
    state = dict(observed[name]["map"])  # which may have more attributes
    return all(key in state and _same(state[key], each, tolerance) for key, each in expected["map"])


def _same_items(observed: Any, expected: list[Any], tolerance: Tolerance) -> bool:
    if not isinstance(observed, list) or len(observed) != len(expected):
        return False
    seen, wanted = (Counter(map(json.dumps, items)) for items in (observed, expected))
    left, missing = ([json.loads(each) for each in rest.elements()] for rest in (seen - wanted, wanted - seen))
    for item in missing[:MAX_UNORDERED]:
        places = (place for place, each in enumerate(left[:MAX_UNORDERED]) if _same(each, item, tolerance))
        place = next(places, None)
        if place is None:
            return False
        del left[place]
    return not left


def _members(container: Any) -> list[Any]:
    if isinstance(container, list | str):
        return list(container)
    return [key for key, _ in container["map"]] if "map" in container else list(container["set"])


def _contains(observed: Any, expected: Any) -> bool:
    if views(observed):
        return any(holds("contains", each, expected) for each in _plain_views(observed))
    if isinstance(observed, str):
        return expected in observed
    if isinstance(observed, dict) and "bytes" in observed:
        return isinstance(observed["bytes"], str) and expected["bytes"] in observed["bytes"]
    return any(_same(_caseless(each), _caseless(expected)) for each in _members(observed))


def _caseless(member: Any) -> Any:
    """A container of headers, for one, ignores case."""
    return member.casefold() if isinstance(member, str) else member


def fragments(pattern: str) -> Iterator[str]:
    """The literal text that every match has, in order. A whole pattern could take for ever on a hostile text."""
    for operation, run in groupby(_PATTERNS.parse(pattern), lambda item: item[0]):
        if operation is _PATTERNS.LITERAL:
            yield "".join(chr(code) for _, code in run)


def _matches(observed: str, pattern: str) -> bool:
    text, start = observed.casefold(), 0
    for fragment in fragments(pattern + ""):
        start = text.index(fragment.casefold(), start) + len(fragment.casefold())
    return True


def _is_one_of(chain: list[str], names: list[str]) -> bool:
    """Whether an exception's chain of classes has one of the names. A forged list of all classes is refused."""
    kinds = {getattr(builtins, name) for name in chain if hasattr(builtins, name)}
    bases = [kind for kind in kinds if not any(other is not kind and issubclass(other, kind) for other in kinds)]
    return len(bases) <= MAX_BASES and any(name in chain for name in names)
