"""Scores and their uncertainty. Attempts at one task are alike, so the task is the unit that is sampled."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.results.record import Record

Z = 1.959963984540054  # the standard normal's 97.5th percentile
COUNTS = {"passed": "passed", "failed": "failed", "error": "errors", "ungraded": "ungraded"}
USAGE = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost_usd")

Cluster = tuple[int, int]  # one task's (trials, passes)


def pass_at(k: int, trials: int, passes: int) -> float:
    """The unbiased estimate that at least one of k attempts passes (Chen et al. 2021)."""
    return 1 - math.comb(trials - passes, k) / math.comb(trials, k)


def pass_all(k: int, trials: int, passes: int) -> float:
    """The unbiased estimate that all of k attempts pass: pass^k (Yao et al. 2024)."""
    return math.comb(passes, k) / math.comb(trials, k)


def wilson(rate: float, size: float) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest near 0 and 1, where mean ± 1.96 errors shrinks to a point."""
    centre, spread = rate + Z * Z / (2 * size), Z * math.sqrt(rate * (1 - rate) / size + Z * Z / (4 * size * size))
    low, high = ((centre + side * spread) / (1 + Z * Z / size) for side in (-1, 1))
    return 0.0 if rate == 0 else low, 1.0 if rate == 1 else high


def clustered_error(clusters: Sequence[Cluster]) -> float:
    """The standard error of the share of trials that passed, clustered by task."""
    total = sum(trials for trials, _ in clusters)
    rate = sum(passes for _, passes in clusters) / total
    return math.sqrt(math.fsum((passes - rate * trials) ** 2 for trials, passes in clusters)) / total


def interval(clusters: Sequence[Cluster]) -> tuple[float, float]:
    """Wilson's interval, at the number of independent trials that would give the clustered standard error."""
    total = sum(trials for trials, _ in clusters)
    rate = sum(passes for _, passes in clusters) / total
    if rate in (0, 1) or len(clusters) == 1:  # nothing shows how alike attempts are, so assume the worst
        return wilson(rate, total * total / sum(trials * trials for trials, _ in clusters))
    variance = clustered_error(clusters) ** 2
    return wilson(rate, min(total, rate * (1 - rate) / variance) if variance else total)


@dataclass
class Tally:
    """Running totals over records. Its size grows with the tasks, not with the trials."""

    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    assurances: Counter[str] = field(default_factory=Counter)
    tasks: dict[str, Cluster] = field(default_factory=dict)
    usage: dict[str, float] = field(default_factory=dict)
    unmetered: Counter[str] = field(default_factory=Counter)
    score: float = 0
    seconds: float = 0

    def add(self, record: Record) -> None:
        self.counts["total"] += 1
        self.counts[COUNTS[record.outcome]] += 1
        self.counts["denials"] += len(record.denials)
        self.counts["violations"] += len(record.violations)
        self.reasons[record.reason] += 1
        self.assurances[record.assurance] += record.outcome in ("passed", "failed")
        trials, passes = self.tasks.get(record.task, (0, 0))
        self.tasks[record.task] = (trials + 1, passes + (record.outcome == "passed"))
        self.score += record.score
        self.seconds += record.seconds
        for name in USAGE:
            amount = record.usage.get(name)
            if isinstance(amount, int | float):
                self.usage[name] = self.usage.get(name, 0) + amount
            elif record.usage.get("requests"):
                self.unmetered[name] += 1

    def totals(self) -> dict[str, Any]:
        # A sum that misses a trial's requests is unknown, not low.
        known = {name: round(amount, 6) for name, amount in self.usage.items() if not self.unmetered[name]}
        return {
            **{name: self.counts[name] for name in ("total", *COUNTS.values(), "denials", "violations")},
            "usage": {name: known.get(name) for name in USAGE},
            "seconds": round(self.seconds, 3),
        }

    def statistics(self) -> dict[str, Any]:
        clusters = list(self.tasks.values())
        total, passed, graded = self.counts["total"], self.counts["passed"], self.assurances.total()
        most = min((trials for trials, _ in clusters), default=0)
        sizes = [k for k in sorted({*range(1, 11), 16, 20, 32, 50, 64, 100, most}) if 1 <= k <= most]
        return {
            **self.totals(),
            "tasks": len(clusters),
            "score": passed / total if total else None,
            "interval": list(interval(clusters)) if total else None,
            "standard_error": clustered_error(clusters) if len(clusters) > 1 else None,
            "graded_score": passed / graded if graded else None,
            "mean_score": round(self.score / total, 9) if total else None,
            "pass@k": {str(k): math.fsum(pass_at(k, *each) for each in clusters) / len(clusters) for k in sizes},
            "pass^k": {str(k): math.fsum(pass_all(k, *each) for each in clusters) / len(clusters) for k in sizes},
            "reasons": dict(sorted(self.reasons.items())),
            "assurance": dict(sorted((+self.assurances).items())),
        }


def summarise(records: Iterable[Record], agents: Sequence[str], planned: int) -> dict[str, Any]:
    whole, tallies = Tally(), {agent: Tally() for agent in agents}
    for record in records:
        whole.add(record)
        if record.agent not in tallies:
            tallies[record.agent] = Tally()
        tallies[record.agent].add(record)
    return {
        "planned": planned,
        **whole.totals(),
        "agents": {agent: tally.statistics() for agent, tally in tallies.items()},
    }
