"""Whether a key is secret or guessable, and why."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bench.core.blind import BlindKey
from bench.core.task import Task
from bench.verify.blind import compare
from bench.verify.blind.grading import Log
from bench.verify.blind.required import Source
from bench.workspace import trees

MAX_LANE_BYTES = 16 << 20  # that are searched for a value


def rated(key: BlindKey, unfixed: Log, removed: Mapping[str, list[object]], in_view: str) -> BlindKey:
    """A key is secret if a cheat would have to report a value that it can neither compute, read nor guess."""
    missed = []
    for test, expected in key.tests.items():
        for site in expected.keys() & key.comparisons.keys():
            comparison, seen = key.comparisons[site], unfixed.get(test, {}).get((site, "seen"), [])
            for place, value in enumerate(expected[site]):
                if place >= len(seen) or not compare.holds(comparison, seen[place], value):
                    missed.append((site, value, json.dumps(seen[place : place + 1])))
    if any(
        _is_secret(key.comparisons[site], value, f"{in_view}\n{seen}") and _has_unknown(removed[site], in_view)
        for site, value, seen in missed
    ):
        why = "the unfixed code gets a value wrong that is in neither the blinded tests nor the instruction"
        return replace(key, coverage="secret", why=why)
    if any(_is_secret(key.comparisons[site], value, "") for site, value, _ in missed):
        return replace(key, why="each value that the unfixed code gets wrong is in the instruction or the tests' text")
    if missed:
        return replace(key, why="each value that the unfixed code gets wrong is trivial, such as a boolean or None")
    return replace(key, why="the unfixed code fails only by raising, or at assertions whose values cannot be hidden")


def visible_text(task: Task, sources: Mapping[str, Source], blinded: Mapping[str, str]) -> str:
    """What a candidate can read of the task, in the blind run or before."""
    texts = [step.instruction for step in task.steps]
    for path, source in sources.items():
        texts += [source.public.decode(errors="replace"), blinded.get(path) or source.text.decode(errors="replace")]
    left = MAX_LANE_BYTES
    for entry in () if task.evaluation_at else trees.entries(task.evaluation):
        if entry.kind == "file" and entry.path not in sources and entry.size <= left:
            left -= entry.size
            texts.append(entry.read().decode(errors="replace"))
    return "\n".join(texts)


def _is_secret(comparison: str, expected: Any, in_view: str) -> bool:
    """Whether the value has a part that is neither trivial nor in the text."""
    if comparison == "matches":
        return _is_unknown(list(compare.fragments(expected)), in_view)
    return comparison != "raises" and _is_unknown(expected[0] if comparison == "close" else expected, in_view)


def _has_unknown(constants: list[object], in_view: str) -> bool:
    """For the constants that a test's text builds a value from. Without one, a cheat can build the value too."""
    plain = [each.decode("latin-1") if isinstance(each, bytes) else each for each in constants]
    return _is_unknown([each for each in plain if isinstance(each, str | int | float)], in_view)


def _is_unknown(value: Any, in_view: str) -> bool:
    if isinstance(value, list):
        return any(_is_unknown(each, in_view) for each in value)
    if views := compare.views(value):  # any one of them would do
        return all(_is_unknown(_state(each) if name == "state" else each, in_view) for name, each in views.items())
    if isinstance(value, dict):
        return _is_unknown(list(value.values()), in_view)
    if isinstance(value, str):
        spellings = {value.strip(), *(quote(value.strip())[1:-1] for quote in (repr, ascii, json.dumps))}
        return len(value.strip()) > 1 and not any(each in in_view for each in spellings)
    if value is None or value != value or abs(value) in (0, 1, float("inf")):
        return False
    return not re.search(rf"(?<![\w.]){re.escape(str(abs(value)).removesuffix('.0'))}(?!\w)", in_view)


def _state(value: Any) -> list[Any]:
    return [each for _, each in value["map"]]
