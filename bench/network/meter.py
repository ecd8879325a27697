"""Counting what a model is asked for, from the provider's own replies, and holding it to a budget."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import Any

from bench.core.candidate import OnUsage, Usage, ignore_usage
from bench.core.errors import Fault
from bench.network.json_values import dig

BYTES_PER_TOKEN = 3  # on the costly side, since it stands in only where a provider does not count


@dataclass(frozen=True)
class Tokens:
    input: int  # all of it, cached or not
    output: int
    cached: int | None = None
    cache_writes: int = 0

    @classmethod
    def read(cls, api: str, usage: Any) -> Tokens | None:
        """From the `usage` of a reply. None if it has no counts."""

        def count(*keys: str) -> int | None:
            value = dig(usage, *keys)
            return value if type(value) is int and 0 <= value < 1 << 40 else None

        names = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
        given, made = count(names[0]), count(names[1])
        if given is None or made is None:
            return None
        if api == "messages":
            cached, writes = count("cache_read_input_tokens"), count("cache_creation_input_tokens") or 0
            return cls(given + (cached or 0) + writes, made, cached, writes)
        details = f"{names[0]}_details"
        cached = count("prompt_cache_hit_tokens") or count(details, "cached_tokens")  # the first is DeepSeek's
        writes = count(details, "cache_write_tokens") or count("cache_creation_input_tokens") or 0
        # xAI and Gemini bill reasoning as output, but leave it out of that count.
        reasoning = count(f"{names[1]}_details", "reasoning_tokens") or 0
        made = max(made + reasoning if reasoning > made else made, (count("total_tokens") or 0) - given)
        return cls(given, made, cached, writes)


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens. Cached input costs as much as any other, unless it has its own price."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def of(self, tokens: Tokens) -> float:
        special = ((tokens.cached or 0, self.cached), (tokens.cache_writes, self.cache_write))
        difference = sum(count * (price - self.input) for count, price in special if price is not None)
        return (tokens.input * self.input + difference + tokens.output * self.output) / 1e6


@dataclass(frozen=True)
class Budget:
    steps: int | None = None  # requests
    tokens: int | None = None
    cost_usd: float | None = None


class Meter:
    """Each request is charged a guess at once and put right by its reply, so cutting a reply off saves nothing."""

    def __init__(
        self, budget: Budget | None = None, price: Price | None = None, on_usage: OnUsage = ignore_usage
    ) -> None:
        self.budget, self._price, self._on_usage = budget or Budget(), price, on_usage
        self._wasted: list[Usage] = []
        self._charges: dict[object, Tokens] = {}
        self._guessed: set[object] = set()
        self._lock = threading.Lock()

    def admit(self, request_bytes: int) -> object:
        """A ticket for one request. Raises Fault("budget_spent")."""
        with self._lock:
            charges, budget = self._charges.values(), self.budget
            for spent, limit, unit in (
                (len(charges), budget.steps, "steps"),
                (sum(each.input + each.output for each in charges), budget.tokens, "tokens"),
                (sum(map(self._price.of, charges)) if self._price else 0, budget.cost_usd, "US dollars"),
            ):
                if limit is not None and spent >= limit:
                    raise Fault("budget_spent", f"the budget of {limit} {unit} is spent")
            ticket = object()
            self._charges[ticket] = Tokens(request_bytes // BYTES_PER_TOKEN, 0)
            self._guessed.add(ticket)
            return ticket

    def settle(self, ticket: object, tokens: Tokens | None, reply_bytes: int) -> None:
        with self._lock:
            self._charges[ticket] = tokens or Tokens(self._charges[ticket].input, reply_bytes // BYTES_PER_TOKEN)
            if tokens:
                self._guessed.discard(ticket)
        self._on_usage(self.cost(tokens))

    def refund(self, ticket: object) -> None:
        """The provider turned the request down, so it used no tokens. It still was a step."""
        self.settle(ticket, Tokens(0, 0, 0), 0)

    def waste(self, tokens: Tokens | None) -> None:
        """A reply that was billed and was of no use. It is not the agent's doing, so it is outside the budget."""
        if tokens:
            self._wasted.append(self.cost(tokens))
            self._on_usage(self.cost(tokens))

    @property
    def usage(self) -> Usage:
        """A guess is never reported: one reply without counts makes the totals unknown."""
        with self._lock:
            charges = [None if ticket in self._guessed else tokens for ticket, tokens in self._charges.items()]
        nothing = replace(self.cost(Tokens(0, 0, 0)), requests=0)
        return Usage.total([nothing, *map(self.cost, charges), *self._wasted])

    def cost(self, tokens: Tokens | None) -> Usage:
        """Of one request."""
        if tokens is None:
            return Usage(1)
        return Usage(1, tokens.input, tokens.cached, tokens.output, self._price.of(tokens) if self._price else None)
