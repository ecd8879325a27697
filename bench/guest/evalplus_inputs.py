"""MBPP+ stores its inputs as JSON, which has no tuples, sets or complex numbers. EvalPlus knows those by task."""

from __future__ import annotations

from typing import Any

_ANY = range(100)
# Which arguments hold tuples, at which depths, and in which tasks. Depth 0 is the argument itself.
_TUPLES: list[tuple[Any, Any, str]] = [
    (_ANY, [0], "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809"),
    (_ANY, [1], "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780"),
    (_ANY, [0, 1], "259 278 401 445"),
    (_ANY, _ANY, "580 615 791"),
    ([0], [0], "250 307 405 446 617 720 763 808"),
    ([0], [1], "75 413 444 722 753"),
    ([1], [0], "106 750"),
]
_BY_TASK = {int(task): (places, depths) for places, depths, tasks in _TUPLES for task in tasks.split()}


def restored(task: int | None, args: list[Any]) -> list[Any]:
    if task == 115:
        return [[set(item) if isinstance(item, list) and item else {} for item in args[0]]]
    if task == 124:
        return [float(args[0]), complex(args[1])]
    if task == 252:
        return [complex(args[0])]
    if task is None or task not in _BY_TASK:
        return args
    places, depths = _BY_TASK[task]
    return [_with_tuples(value, depths, 0) if place in places else value for place, value in enumerate(args)]


def _with_tuples(value: Any, depths: Any, depth: int) -> Any:
    if isinstance(value, dict) and depth == 0:
        return {key: _with_tuples(item, depths, 1) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_with_tuples(item, depths, depth + 1) for item in value]
    return tuple(items) if depth in depths else items
