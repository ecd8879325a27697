"""The model client: for the `model` agent, for judges, and for the one check before a run."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench.core.deadline import Deadline
from bench.core.errors import InputError
from bench.network.dialects import DIALECTS, Dialect, Json, Reply, Tool, user
from bench.network.endpoint import PATHS, Endpoint
from bench.network.failures import Failure
from bench.network.meter import Meter, Tokens
from bench.network.serving import ConnectionGroup
from bench.network.transport import RetryPolicy, post, retrying

CHECK_SECONDS = 120  # a local server may load its model for the first request
_NO_TOOLS = re.compile("tool|function.call|jinja", re.IGNORECASE)


@dataclass
class Account:
    """What one agent's requests have used, and may still use."""

    meter: Meter = field(default_factory=Meter)
    deadline: Deadline = field(default_factory=Deadline)
    answered: bool = False
    last: Tokens | None = None


class Client:
    """Safe to share between threads. It holds no conversation, only what it has learnt about the server."""

    def __init__(
        self,
        endpoint: Endpoint,
        retry_policy: RetryPolicy | None = None,
        reply_tokens: int | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self.endpoint, self.retry_policy = endpoint, retry_policy or RetryPolicy()
        self.api = endpoint.apis[0]
        self.has_tools = True
        self._reply_tokens, self._parameters = reply_tokens, dict(parameters or {})
        self._renamed_cap = False

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.api]

    def ask(self, prompt: str, system: str = "") -> Reply:
        """One question and its answer. Raises Failure; see also the reply's `cut_off` and `refused`."""
        return self.complete(system, [user(prompt)])

    def complete(
        self, system: str, items: list[Json], tools: Sequence[Tool] = (), account: Account | None = None
    ) -> Reply:
        """The next reply in a conversation. Raises Failure, or Fault("budget_spent")."""
        return self._complete(system, items, tools, account or Account(), self.retry_policy, self._reply_tokens)

    def check(self, tools: Sequence[Tool] = ()) -> None:
        """Find a wrong URL, key or model with one tiny request, and learn which API it speaks and if it takes tools."""
        retry_policy = replace(self.retry_policy, request_seconds=min(self.retry_policy.request_seconds, CHECK_SECONDS))
        failures = []
        for self.api in self.endpoint.apis:  # noqa: B020
            try:
                return self._probe(tools, retry_policy)
            except Failure as failure:
                failures.append(failure)
                absent = failure.status in (404, 405, 501) and "model" not in failure.detail.lower()
                if not absent and "/responses" not in failure.detail:
                    break
        self.api = self.endpoint.apis[0]
        telling = next((each for each in failures if each.status in (401, 403)), failures[0])
        raise InputError(self.endpoint.base_url, f"{telling.detail.rstrip('.')}; {self._remedy(telling)}")

    def _probe(self, tools: Sequence[Tool], retry_policy: RetryPolicy) -> None:
        try:
            self._complete("", [user("Say OK.")], tools, Account(), retry_policy, 16, probing=True)
        except Failure as failure:
            if failure.status == 400 and "limit was reached" in failure.detail:
                return  # how some reasoning models say that 16 tokens are too few
            about_tools = failure.status != 429 and _NO_TOOLS.search(failure.detail)
            if not tools or not about_tools or "/responses" in failure.detail:
                raise
            self._probe((), retry_policy)
            self.has_tools = False

    def _remedy(self, failure: Failure) -> str:
        endpoint = self.endpoint
        if failure.status in (401, 403):
            return f"check the key in ${endpoint.key_env}" if endpoint.key else f"put the key in ${endpoint.key_env}"
        about_the_model = "model" in failure.detail.lower() or endpoint.model in failure.detail
        if failure.status in (400, 404, 422) and about_the_model:
            return f"check the model's name, {endpoint.model!r}"
        if failure.status in (402, 429):
            return "check the account's quota and limits"
        if failure.status in (400, 422):
            return f"check the name {endpoint.model!r} and the parameters"
        hint = "" if "/v1" in endpoint.base_url else ", which mostly ends in /v1"
        return f"check that the server is up, and the base URL{hint}"

    def _complete(
        self,
        system: str,
        items: list[Json],
        tools: Sequence[Tool],
        account: Account,
        retry_policy: RetryPolicy,
        cap: int | None,
        probing: bool = False,
    ) -> Reply:
        body = self.dialect.request(system, items, tools) | self._parameters | {"model": self.endpoint.model}
        ticket = account.meter.admit(len(json.dumps(body)))

        def attempt() -> Reply:
            if (left := account.deadline.left()) <= 0:
                raise Failure("agent_timeout", "no time is left for a request")
            field = "max_completion_tokens" if self._renamed_cap and self.api == "chat" else self.dialect.cap
            capped = json.dumps(body | ({field: cap} if cap else {})).encode()
            seconds = min(left, retry_policy.request_seconds)
            try:
                with post(self.endpoint, PATHS[self.api], capped, seconds, ConnectionGroup()) as response:
                    data, value = response.json()
                reply = self.dialect.reply(value, len(items))
            except Failure as failure:
                if cap and field == "max_tokens" and self.api == "chat" and "max_completion_tokens" in failure.detail:
                    self._renamed_cap = True  # this way round a mismatch is loud: other servers ignore the new name
                    return attempt()
                if not failure.status and left < retry_policy.request_seconds and account.deadline.left() <= 0:
                    if account.answered and seconds <= account.deadline.seconds / 2:
                        raise Failure("agent_timeout", "the time ran out during a request") from None
                    raise Failure("provider_error", f"the time ran out, with no reply in {seconds:.3g} s") from None
                failure.retry &= not probing or failure.status > 0  # a mistyped URL is reported at once
                raise
            account.answered = True
            account.last = Tokens.read(self.api, value.get("usage"))
            account.meter.settle(ticket, account.last, len(data))
            return reply

        try:
            return retrying(attempt, retry_policy, account.deadline, ConnectionGroup())
        except Failure as failure:
            if failure.status:
                account.meter.refund(ticket)
            raise
