"""What a run has paid for: every try of every agent, and the judge."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.results.record import Key, Record

USAGE = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost_usd")


@dataclass
class UsageSum:
    known: dict[str, float] = field(default_factory=dict)
    unmetered: set[str] = field(default_factory=set)

    def add(self, usage: Mapping[str, Any]) -> None:
        for name in USAGE:
            amount = usage.get(name)
            if isinstance(amount, int | float):
                self.known[name] = self.known.get(name, 0) + amount
            elif usage.get("requests"):
                self.unmetered.add(name)

    def total(self) -> dict[str, float | None]:
        """A sum that misses some requests is unknown, not low."""
        whole = self.known.keys() - self.unmetered
        return {name: round(self.known[name], 6) if name in whole else None for name in USAGE}


@dataclass
class Spending:
    """Takes the journal's records, in order."""

    everything: UsageSum = field(default_factory=UsageSum)
    judge: UsageSum = field(default_factory=UsageSum)
    retried: int = 0
    known_parts: float = 0  # of the costs that are unknown as a whole
    errors: dict[Key, tuple[str | None, str]] = field(default_factory=dict)  # the candidate and the reason

    def add(self, record: Record) -> None:
        candidate, reason = self.errors.pop(record.key, (None, ""))
        regraded = candidate is not None and candidate == record.candidate
        if reason and not (regraded and reason == "interrupted"):  # a try that only goes on is not another one
            self.retried += 1
        if not regraded:
            self.everything.add(record.usage)
            self.known_parts += record.known_cost_usd
        self.everything.add(record.judge_usage)
        self.judge.add(record.judge_usage)
        if record.outcome == "error":
            self.errors[record.key] = record.candidate, record.reason

    def totals(self) -> dict[str, Any]:
        return {
            "retried": self.retried,
            "usage": self.everything.total(),
            "judge_usage": self.judge.total(),
            "known_cost_usd": round(self.everything.known.get("cost_usd", 0) + self.known_parts, 6),
        }
