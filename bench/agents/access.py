"""A model as a run has access to it, and the two ways in which an agent can use that."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.agents.agent import Entrant
from bench.agents.grants import require_loopback
from bench.agents.model import BASH, STEPS, ModelAgent
from bench.agents.prices import price_of
from bench.agents.program import Program
from bench.agents.settings import ModelOptions
from bench.core import identity
from bench.core.candidate import Ending
from bench.core.errors import InputError, named
from bench.core.task import Task
from bench.core.trace import Trace
from bench.network.client import Client
from bench.network.endpoint import Endpoint
from bench.network.meter import Budget, Meter
from bench.network.relay import Relay, Rules
from bench.network.transport import Patience

if TYPE_CHECKING:
    from bench.sandbox import Box, Host

MOST_GRACE = 1800  # seconds; a program that can make its provider fail must not live for ever by that

_SEARCHES = re.compile(r":online\b|-search-(preview|api)|deep-research|@preset/")
_RECORDED = (
    "max_steps",
    "max_tokens",
    "max_cost",
    "actions",
    "reply_tokens",
    "parameter",
    "allow_hosted_tools",
    "allow_field",
)


class Access:
    """Raises InputError for all that can be found wrong without a request. `where` is as for `Endpoint.of`."""

    def __init__(self, options: ModelOptions, ca_file: Path | None = None, where: str = "--") -> None:
        options.validate(where)
        model = options.model or ""
        if _SEARCHES.search(model) and not options.allow_hosted_tools:
            problem = (
                f"{model} can search the web by itself; choose another, or set {named(where, 'allow_hosted_tools')}"
            )
            raise InputError(named(where, "model"), problem)
        self.options = options
        self.endpoint = Endpoint.of(model, options.base_url, options.key_env, options.api, ca_file, where)
        self.patience = Patience(options.retries, options.request_seconds)
        self.budget = Budget(options.max_steps, options.max_tokens, options.max_cost)
        self.price = price_of(options, where)
        self._parameters = dict(_parameter(text, named(where, "parameter")) for text in options.parameter)

    def model_agent(self) -> Entrant:
        options = self.options
        client = Client(self.endpoint, self.patience, options.reply_tokens, self._parameters)
        agent = ModelAgent(client, replace(self.budget, steps=options.max_steps or STEPS), self.price, options.actions)

        def check(tasks: Sequence[Task], host: Host) -> None:
            client.check([BASH] * (options.actions != "text"))
            if options.actions == "tools" and not client.has_tools:
                raise InputError(self.endpoint.base_url, f"{options.model} takes no tools; use --actions text")

        return self._described(Entrant("model", lambda *_: agent, {"agent": "model"}, check=check))

    def relayed(self, entrant: Entrant, program: Program, *, tools: bool = True) -> Entrant:
        """The entrant that runs `program`, now with the relay in its box."""
        rules = Rules(self.options.allow_hosted_tools, frozenset(self.options.allow_field), tools)
        client = Client(self.endpoint, self.patience)
        agent = _Relayed(program, self, rules, client)

        def check(tasks: Sequence[Task], host: Host) -> None:
            require_loopback(host, f"the relay for {entrant.label}")
            if entrant.check:
                entrant.check(tasks, host)
            client.check()

        return self._described(replace(entrant, build=lambda *_: agent, check=check))

    def _described(self, entrant: Entrant) -> Entrant:
        defaults = vars(ModelOptions())
        chosen = {name: value for name in _RECORDED if (value := getattr(self.options, name)) != defaults[name]}
        config = (
            entrant.config
            | self.endpoint.config
            | chosen
            | ({"price": identity.fields(self.price)} if self.price else {})
        )
        return replace(entrant, config=config, secrets=(*entrant.secrets, self.endpoint.key))


class _Relayed:
    def __init__(self, program: Program, access: Access, rules: Rules, checked: Client) -> None:
        self._program, self._access, self._rules, self._checked = program, access, rules, checked
        self.mounts = program.mounts

    def act(self, instruction: str, box: Box, trace: Trace) -> Ending:
        access = self._access
        meter = Meter(access.budget, access.price)
        relay = Relay(replace(access.endpoint, api=self._checked.api), self._rules, meter, access.patience, trace)
        with relay.attached(box):
            ending = self._program.act(instruction, box, trace, grace=lambda: min(relay.clock.waited, MOST_GRACE))
        reason, hung = ending.reason, relay.silent or relay.stalled > box.plan.limits.agent_seconds / 2
        # Programs report a failed request in their own ways, some with status 0. The relay saw what it was.
        if relay.trouble and (reason in ("finished", "agent_exit") or relay.trouble.reason == "provider_error"):
            reason = relay.trouble.reason
        elif reason == "agent_timeout" and (hung or relay.clock.waited > MOST_GRACE):
            reason = "provider_error"
            trace.error(reason, "the agent's time ran out in waiting for the provider")
        return replace(ending, reason=reason, usage=meter.usage, waited_seconds=relay.clock.waited)


def _parameter(text: str, where: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals or name in ("model", "messages", "input", "tools", "stream"):
        raise InputError(where, f"cannot take {text!r}; give NAME=VALUE for a field such as temperature or seed")
    try:
        return name, json.loads(value)
    except (ValueError, RecursionError):
        return name, value  # a bare word, as in reasoning_effort=high
