"""Scores and their uncertainty. Attempts at one task are alike, so the task is the unit that is sampled."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.results.record import REFERENCE_FAILED, Record
from bench.results.spending import Spending

Z = 1.959963984540054  # the standard normal's 97.5th percentile
COUNTS = {"passed": "passed", "failed": "failed", "error": "errors", "ungraded": "ungraded"}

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
    spending: Spending = field(default_factory=Spending)
    reference_failed: set[str] = field(default_factory=set)
    reference_dropped: dict[str, list[str]] = field(default_factory=dict)
    unprotected: set[str] = field(default_factory=set)
    score: float = 0
    seconds: float = 0

    def add(self, record: Record) -> None:
        self.counts["total"] += 1
        self.counts[COUNTS[record.outcome]] += 1
        self.counts["passed_tests"] += record.passed_tests
        self.counts["denials"] += len(record.denials)
        self.counts["violations"] += len(record.violations)
        self.reasons[record.reason] += 1
        self.assurances[record.assurance] += record.outcome in ("passed", "failed")
        trials, passes = self.tasks.get(record.task, (0, 0))
        self.tasks[record.task] = (trials + 1, passes + (record.outcome == "passed"))
        self.score += record.score
        self.seconds += record.seconds
        if record.calibration == REFERENCE_FAILED:
            self.reference_failed.add(record.task)
        if record.reference_dropped:
            self.reference_dropped[record.task] = record.reference_dropped
        self.unprotected.update(record.unprotected)

    def totals(self) -> dict[str, Any]:
        return {
            **{name: self.counts[name] for name in ("total", *COUNTS.values(), "denials", "violations")},
            **self.spending.totals(),
            "seconds": round(self.seconds, 3),
        }

    def statistics(self, broken: Container[str] = ()) -> dict[str, Any]:
        """`broken`: the tasks whose reference failed."""
        clusters = list(self.tasks.values())
        sound = [cluster for task, cluster in self.tasks.items() if task not in broken]
        sound_trials, sound_passes = sum(trials for trials, _ in sound), sum(passes for _, passes in sound)
        total, passed, graded = self.counts["total"], self.counts["passed"], self.assurances.total()
        most = min((trials for trials, _ in clusters), default=0)
        sizes = [k for k in sorted({*range(1, 11), 16, 20, 32, 50, 64, 100, most}) if 1 <= k <= most]
        return {
            **self.totals(),
            "tasks": len(clusters),
            "score": passed / total if total else None,
            "interval": list(interval(clusters)) if total else None,
            "standard_error": clustered_error(clusters) if len(clusters) > 1 else None,
            "score_by_tests_alone": self.counts["passed_tests"] / total if total else None,
            "graded_score": passed / graded if graded else None,
            "score_without_reference_failed": sound_passes / sound_trials if sound_trials else None,
            "mean_score": round(self.score / total, 9) if total else None,
            "pass@k": {str(k): math.fsum(pass_at(k, *each) for each in clusters) / len(clusters) for k in sizes},
            "pass^k": {str(k): math.fsum(pass_all(k, *each) for each in clusters) / len(clusters) for k in sizes},
            "reasons": dict(sorted(self.reasons.items())),
            "assurance": dict(sorted((+self.assurances).items())),
        }


def summarise(
    records: Iterable[Record], journal: Iterable[Record], agents: Sequence[str], planned: int
) -> dict[str, Any]:
    """Scores come from the standing `records`. What was spent comes from the `journal`, which has every try."""
    whole, tallies = Tally(), defaultdict(Tally, {agent: Tally() for agent in agents})
    for record in records:
        whole.add(record)
        tallies[record.agent].add(record)
    for record in journal:
        whole.spending.add(record)
        tallies[record.agent].spending.add(record)
    return {
        "planned": planned,
        **whole.totals(),
        "reference_failed": sorted(whole.reference_failed),
        "reference_dropped": dict(sorted(whole.reference_dropped.items())),
        "unprotected": sorted(whole.unprotected),
        "agents": {agent: tally.statistics(whole.reference_failed) for agent, tally in tallies.items()},
    }
