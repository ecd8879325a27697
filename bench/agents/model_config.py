"""A model as a run reaches it, and its two uses: as the `model` agent, and behind the relay for a program."""

import json
import math
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.agents.model import BASH, STEPS, ModelAgent
from bench.agents.spec import AgentSpec
from bench.core import identity
from bench.core.candidate import OnUsage
from bench.core.deadline import Deadline
from bench.core.errors import InputError, named, suggest
from bench.core.options import ModelOptions
from bench.core.outages import Outages
from bench.core.text import read_toml
from bench.core.trace import Trace
from bench.network.client import Client, thinking_budget
from bench.network.endpoint import Endpoint
from bench.network.meter import Budget, Meter, Price
from bench.network.relay import Relay
from bench.network.retries import Account, RetryPolicy
from bench.network.screening import Rules
from bench.permissions import MakeRelay

_SEARCHES = re.compile(r":online\b|-search-(preview|api)|deep-research|@preset/")
# The endpoint and the price record the first few in their own way. The last three do not change what is measured.
_UNRECORDED = ("model", "base_url", "key_env", "api", "price", "prices", "retries", "request_seconds", "header")
PRICE_KEYS = ("input", "output", "cached", "cache_write")


class ModelConfig:
    """Raises InputError for all that can be found wrong without a request. `where` is as for `Endpoint.of`."""

    def __init__(self, options: ModelOptions, ca_file: Path | None = None, where: str = "--") -> None:
        model = options.model or ""
        if _SEARCHES.search(model) and not options.allow_hosted_tools:
            remedy = f"choose another, or set {named(where, 'allow_hosted_tools')}"
            raise InputError(named(where, "model"), f"{model} can search the web by itself; {remedy}")
        self.options = options
        self.endpoint = Endpoint.of(
            model, options.base_url, options.key_env, options.api, ca_file, where, options.header
        )
        self.retry_policy = RetryPolicy(options.retries, options.request_seconds)
        self.budget = Budget(options.max_steps, options.max_tokens, options.max_cost)
        self.price = price_of(options, where)
        self._parameters = dict(_parameter(text, named(where, "parameter")) for text in options.parameter)
        if options.reply_tokens and options.reply_tokens <= thinking_budget(self._parameters):
            raise InputError(named(where, "reply_tokens"), "includes the thinking, so it must be above that budget")

    def agent(self) -> AgentSpec:
        options = self.options
        client = Client(self.endpoint, self.retry_policy, options.reply_tokens, self._parameters, caching=True)
        agent = ModelAgent(client, replace(self.budget, steps=options.max_steps or STEPS), self.price, options.actions)

        def check(*_: object) -> None:
            client.check([] if options.actions == "text" else [BASH])
            if options.actions == "tools" and not client.has_tools:
                raise InputError(self.endpoint.base_url, f"{options.model} takes no tools; use --actions text")

        return self._described(AgentSpec("model", agent.act, {"agent": "model"}, preflight=(check,)))

    def relayed(self, agent: AgentSpec, tools: bool = True) -> AgentSpec:
        """The same agent, with the relay in its sandbox."""
        rules = Rules(self.options.allow_hosted_tools, frozenset(self.options.allow_field), tools)
        client = Client(self.endpoint, self.retry_policy)  # its check finds which API the server has
        relay = self.relay(rules, self.budget, client)
        agent = replace(agent, preflight=(*agent.preflight, lambda *_: client.check()))
        return self._described(replace(agent, permissions=replace(agent.permissions, relay=relay)))

    def relay(self, rules: Rules, budget: Budget, client: Client) -> MakeRelay:
        def make(trace: Trace, deadline: Deadline, outages: Outages, on_usage: OnUsage) -> Relay:
            return Relay(client, rules, Account(Meter(budget, self.price, on_usage), deadline, outages), trace)

        return make

    def _described(self, agent: AgentSpec) -> AgentSpec:
        config = agent.config | self.endpoint.config
        for name, option in ModelOptions.declared().items():
            if name not in _UNRECORDED and getattr(self.options, name) != option.default:
                config[name] = getattr(self.options, name)
        if self.price:
            config["price"] = identity.fields(self.price)
        return replace(agent, config=config, secrets=(*agent.secrets, *self.endpoint.secrets))


def _parameter(text: str, where: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals or name in ("model", "messages", "input", "tools", "stream"):
        raise InputError(where, f"cannot take {text!r}; give NAME=VALUE for a field such as temperature or seed")
    try:
        return name, json.loads(value)
    except (ValueError, RecursionError):
        return name, value  # a bare word, as in reasoning_effort=high


def price_of(options: ModelOptions, where: str) -> Price | None:
    """Prices come from the operator. A built-in list would be out of date, and a wrong cost is worse than none."""
    price = None
    if options.price is not None:
        price = _parse_price(options.price, named(where, "price"))
    elif options.prices is not None:
        price = read_prices(Path(os.path.expanduser(options.prices))).get(options.model or "")
    if price is None and options.max_cost is not None:
        raise InputError(named(where, "max_cost"), f"{options.model} has no price; give {named(where, 'price')} IN,OUT")
    return price


def read_prices(path: Path) -> dict[str, Price]:
    """A table for each model. TOML splits a bare [gpt-5.5] at its dot, so nested names are joined again."""
    prices, tables = {}, list(read_toml(path).items())
    while tables:
        model, table = tables.pop()
        if not isinstance(table, dict):
            raise InputError(f"{path}: {model}", "must be a table with input and output, under [MODEL]")
        tables += [(f"{model}.{name}", inner) for name, inner in table.items() if isinstance(inner, dict)]
        amounts = {name: inner for name, inner in table.items() if not isinstance(inner, dict)}
        for name, amount in amounts.items():
            if name not in PRICE_KEYS:
                raise InputError(f"{path}: {model}.{name}", f"is unknown; {suggest(name, PRICE_KEYS)}")
            if type(amount) not in (int, float) or not 0 <= amount < math.inf:
                raise InputError(f"{path}: {model}.{name}", "must be a number: US dollars for a million tokens")
        if amounts or not table:
            if "input" not in amounts or "output" not in amounts:
                raise InputError(f"{path}: {model}", "needs both input and output")
            prices[model] = Price(**amounts)
    if not prices:
        raise InputError(path, "holds no prices; give a table [MODEL] with input and output")
    return prices


def _parse_price(text: str, where: str) -> Price:
    with suppress(ValueError):
        amounts = [float(part.strip().removeprefix("$")) for part in text.split(",")]
        if 2 <= len(amounts) <= len(PRICE_KEYS) and all(0 <= amount < math.inf for amount in amounts):
            return Price(*amounts)
    raise InputError(where, f"{text!r} is not IN,OUT[,CACHED] in US dollars for a million tokens, such as 1.25,10")
