"""The model client: for the `model` agent, for judges, and for the known-good request."""

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bench.core.conversation import Conversation, Message
from bench.core.errors import InputError
from bench.network import messages
from bench.network.dialects import DIALECTS, Dialect, Json, Reply, Tool, user
from bench.network.endpoint import PATHS, Endpoint
from bench.network.failures import Failure, empty
from bench.network.json_values import dig
from bench.network.meter import Tokens
from bench.network.retries import LONGEST_PAUSE, RETRIES, Account, Retries, RetryPolicy
from bench.network.serving import ConnectionGroup
from bench.network.transport import post

KNOWN_GOOD = "Say OK."
CHECK_SECONDS = 120  # a local server may load its model for the first request
CHECK_TOKENS = 16
MESSAGES_TOKENS = 8192  # for a reply, beyond its thinking; that API has no default
_NO_TOOLS = re.compile("tool|function.call|jinja", re.IGNORECASE)
_TOO_FEW_TOKENS = re.compile("(max_tokens|output limit) was reached")  # a 400 from some reasoning models


class Client:
    """Safe to share between threads. It holds no conversation, only what it has learnt about the server."""

    def __init__(
        self,
        endpoint: Endpoint,
        retry_policy: RetryPolicy | None = None,
        reply_tokens: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        caching: bool = False,
    ) -> None:
        """`caching`: ask for prompt caching where an API must be asked, as pays in a conversation."""
        self.endpoint, self.retry_policy = endpoint, retry_policy or RetryPolicy()
        self.api = endpoint.apis[0]
        self.has_tools = True
        self._checked_tools: Sequence[Tool] = ()
        self._reply_tokens, self._parameters = reply_tokens, dict(parameters or {})
        self._renamed_cap, self._caching = False, caching

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.api]

    def ask(self, prompt: str, account: Account | None = None) -> Reply:
        """One question and its answer. Raises Failure; see also the reply's `cut_off` and `refused`."""
        return self.complete("", [user(prompt)], (), account)

    def complete(
        self,
        system: str,
        items: list[Json],
        tools: Sequence[Tool] = (),
        account: Account | None = None,
        conversation: Conversation | None = None,
    ) -> Reply:
        """The next reply, which is also recorded in the `conversation`. Raises Failure, or Fault("budget_spent")."""
        account, conversation = account or Account(), conversation or Conversation()
        if account.deadline.left() <= 0:
            raise Failure("agent_timeout", "no time is left for a request")
        body = self._body(system, items, tools)
        ticket = account.meter.admit(len(json.dumps(body)))
        number = conversation.ask(messages.of_request(self.api, body))
        try:
            data, value, reply = Retries(self, account).run(lambda: self._attempt(body, len(items), account))
        except Failure as failure:
            if failure.late:
                account.meter.settle(ticket, None, 0)
            else:
                account.meter.refund(ticket)
            conversation.answer(number, None, None, failure.reason)
            raise
        account.answered, account.last = True, Tokens.read(self.api, value.get("usage"))
        account.meter.settle(ticket, account.last, len(data))
        failure_reason = "context_overflow" if reply.context_full else ""
        usage = vars(account.meter.cost(account.last))
        conversation.answer(number, self._as_message(value, reply), usage, failure_reason)
        if reply.context_full:
            raise Failure("context_overflow", "the reply reached the end of the model's context")
        return reply

    def control(self) -> Failure | None:
        """Send a tiny request that no agent had a hand in. Returns what went wrong with it, if anything did."""
        body = self._body("", [user(KNOWN_GOOD)], self._checked_tools)
        seconds = min(self.retry_policy.request_seconds, CHECK_SECONDS)
        try:
            self.dialect.reply(self._post(body, CHECK_TOKENS + thinking_budget(body), seconds)[1], 0)
        except Failure as failure:
            return None if failure.status == 400 and _TOO_FEW_TOKENS.search(failure.detail) else failure
        return None

    def check(self, tools: Sequence[Tool] = ()) -> None:
        """Find a wrong URL, key or model, and learn which API the server speaks and what it takes."""
        failures = []
        for api in self.endpoint.apis:
            self.api = api
            if (failure := self._probe(tools)) is None:
                return
            failures.append(failure)
            absent = failure.status in (404, 405, 501) and "model" not in failure.detail.lower()
            if not absent and "/responses" not in failure.detail:
                break
        self.api = self.endpoint.apis[0]
        clearest = next((each for each in failures if each.status in (401, 403)), failures[0])
        raise InputError(self.endpoint.base_url, f"{clearest.detail.rstrip('.')}; {self._remedy(clearest)}")

    def _probe(self, tools: Sequence[Tool]) -> Failure | None:
        policy, self._checked_tools = self.retry_policy, tools
        for tries in range(1 + (RETRIES if policy.retries is None else policy.retries), 0, -1):
            failure = self.control()
            # With no status, the URL is most likely mistyped, and that is reported at once.
            if not failure or not failure.retry or not failure.status or (failure.wait or 0) > LONGEST_PAUSE:
                break
            if tries > 1:
                time.sleep(policy.backoff * 4 if failure.wait is None else failure.wait)
        if not failure or failure.status == 429 or "/responses" in failure.detail:
            return failure
        if self._caching and self.api == "messages" and failure.status in (400, 422):
            self._caching = False  # some servers that imitate this API reject the field
            return self._probe(tools)
        if tools and _NO_TOOLS.search(failure.detail):
            failure = self._probe(())
            self.has_tools = failure is not None
        return failure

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

    def _body(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json:
        body = self.dialect.request(system, items, tools)
        if self._caching and self.api == "messages":
            body["cache_control"] = {"type": "ephemeral"}
        body |= self._parameters | {"model": self.endpoint.model}
        if self.api == "messages":
            body.setdefault(self.dialect.cap, MESSAGES_TOKENS + thinking_budget(body))
        return body

    def _as_message(self, value: Json, reply: Reply) -> Message | None:
        """The reply for the record, with the ids that we make up where the server gives its calls none."""
        message = messages.of_reply(self.api, value)
        recorded_calls = message.get("calls", ()) if message else ()
        for recorded, call in zip(recorded_calls, reply.calls, strict=False):
            recorded["id"] = call.id
        return message

    def _attempt(self, body: Json, serial: int, account: Account) -> tuple[bytes, Json, Reply]:
        deadline = account.deadline
        seconds = max(min(deadline.left(), self.retry_policy.request_seconds), 0.001)
        try:
            data, value = self._post(body, self._reply_tokens, seconds, deadline.clock)
            reply = self.dialect.reply(value, serial)
            if reply.empty:
                raise empty(data)
        except Failure as failure:
            account.meter.waste(Tokens.read(self.api, failure.billed))
            if failure.late and seconds < self.retry_policy.request_seconds:  # it was the agent's time that ran out
                failure.retry, failure.detail = False, f"the time ran out, with no reply in {seconds:.3g} s"
                if account.answered and seconds <= deadline.seconds / 2:
                    failure.reason = "agent_timeout"
            raise
        return data, value, reply

    def _post(
        self, body: Json, cap: int | None, seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> tuple[bytes, Json]:
        field = "max_completion_tokens" if self._renamed_cap and self.api == "chat" else self.dialect.cap
        capped = json.dumps(body | ({field: cap} if cap else {})).encode()
        try:
            with post(self.endpoint, PATHS[self.api], capped, seconds, ConnectionGroup(), clock=clock) as response:
                return response.json()
        except Failure as failure:
            if cap and field == "max_tokens" and self.api == "chat" and "max_completion_tokens" in failure.detail:
                self._renamed_cap = True  # the old name goes first, since other servers silently ignore the new one
                return self._post(body, cap, seconds, clock)
            raise


def thinking_budget(body: Mapping[str, Any]) -> int:
    """Anthropic, and gateways in front of it, want a reply's cap to be above this."""
    budget = dig(body, "thinking", "budget_tokens") or dig(body, "reasoning", "max_tokens")
    return budget if type(budget) is int and budget > 0 else 0
