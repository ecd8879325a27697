"""Two agents on the same tasks. Pairing by task takes out how hard each task is, which is most of the noise."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.core.errors import BenchError
from bench.results.record import Record
from bench.results.statistics import Cluster, Tally, Z


@dataclass(frozen=True)
class Flip:
    task: str
    before: Cluster
    after: Cluster


@dataclass(frozen=True)
class Comparison:
    tasks: list[str]  # that both sides ran; each counts alike
    unpaired: int  # tasks that only one side ran
    errors: int  # trials, on either side, that count as not passed because of an error
    before: float
    after: float
    difference: float
    interval: tuple[float, float]
    gained: list[Flip]
    lost: list[Flip]


def compare(before: Iterable[Record], after: Iterable[Record]) -> Comparison:
    old, new = Tally(), Tally()
    for tally, records in ((old, before), (new, after)):
        for record in records:
            tally.add(record)
    pairs = [Flip(task, old.tasks[task], new.tasks[task]) for task in sorted(old.tasks.keys() & new.tasks.keys())]
    if not pairs:
        raise BenchError("the two sides have no task in common; compare runs of the same source")
    changes = [_rate(pair.after) - _rate(pair.before) for pair in pairs]
    return Comparison(
        tasks=[pair.task for pair in pairs],
        unpaired=len(old.tasks.keys() ^ new.tasks.keys()),
        errors=old.counts["errors"] + new.counts["errors"],
        before=math.fsum(_rate(pair.before) for pair in pairs) / len(pairs),
        after=math.fsum(_rate(pair.after) for pair in pairs) / len(pairs),
        difference=math.fsum(changes) / len(pairs),
        interval=paired_interval(changes),
        gained=[pair for pair, change in zip(pairs, changes, strict=True) if change > 0],
        lost=[pair for pair, change in zip(pairs, changes, strict=True) if change < 0],
    )


def paired_interval(changes: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean change per task, after adding one imagined gain and one loss.

    Without those, a few tasks that all agree would give an interval of no width. With one attempt a task this is
    Bonett and Price's (2012) interval for paired proportions.
    """
    padded = [*changes, 1, -1]
    mean = math.fsum(padded) / len(padded)
    error = math.sqrt(math.fsum((change - mean) ** 2 for change in padded)) / len(padded)
    return max(-1.0, mean - Z * error), min(1.0, mean + Z * error)


def _rate(cluster: Cluster) -> float:
    return cluster[1] / cluster[0]
