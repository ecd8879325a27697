"""Trials that did not pass, grouped by what went wrong."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.results.folder import Run
from bench.results.record import Record

REASON, TEST, ITEM = "reason", "test", "item"  # the kinds of cause; the last two are hidden data
MAX_NAMES = 200  # of each kind that are stored for one trial
NAME_CHARACTERS = 300


@dataclass(frozen=True)
class Cause:
    kind: str
    name: str
    agent: str
    tasks: Counter[str]  # how many trials of each

    @property
    def trials(self) -> int:
        return self.tasks.total()


def group(run: Run, private: bool = False) -> list[Cause]:
    """Each agent's causes, the commonest first. Without `private`, only the reasons."""
    found: defaultdict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for record in run.records():
        named = [(REASON, record.reason)] if record.outcome != "passed" else []
        if private:
            named += hidden(run, record)
        for kind, name in named:
            found[kind, name, record.agent][record.task] += 1
    causes = [Cause(*key, tasks) for key, tasks in found.items()]
    return sorted(causes, key=lambda cause: (-cause.trials, cause.name, cause.agent))


def hidden(run: Run, record: Record) -> Iterator[tuple[str, str]]:
    """The kind and the name of each test and checklist item that a trial failed. None in a copy without private/."""
    with suppress(InputError, ValueError, LookupError, TypeError, RecursionError):  # `integrity` reports damage
        stored = json.loads(run.read(record.causes)) if record.causes else {TEST: [], ITEM: []}
        yield from ((kind, str(name)) for kind in (TEST, ITEM) for name in stored[kind])
