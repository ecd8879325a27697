"""The provider relay. A program in a sandbox calls it with a dummy key, and it calls the provider with ours."""

import hmac
import json
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from io import BufferedReader

from bench.core.candidate import Ending
from bench.core.conversation import Conversation
from bench.core.errors import Fault
from bench.core.trace import MAX_DENIALS, Trace
from bench.network import messages
from bench.network.client import Client
from bench.network.dialects import Json
from bench.network.endpoint import PATHS
from bench.network.failures import Failure
from bench.network.meter import Meter, Tokens
from bench.network.relayed import JSON, RelayedReply, refuse
from bench.network.retries import Account, Retries
from bench.network.screening import Refusal, Rules, screened
from bench.network.serving import (
    Attachable,
    ConnectionGroup,
    Malformed,
    Request,
    read_body,
    read_request,
    respond,
    serving,
)
from bench.network.transport import post

MAX_REQUEST_BYTES = 32 << 20
MAX_IN_FLIGHT = 8  # bounds the harness's memory, and how far parallel requests can overrun a budget
MAX_OUTAGES = 2  # in a row, each after all its retries; then programs that would retry for ever are told to stop
DRAIN_SECONDS, DRAIN_IDLE_SECONDS = 120, 10  # for replies that outlive their agent: in all, and without a byte

_COUNTING = "/messages/count_tokens"
_ROUTES = {f"/v1{path}": (api, path) for api, path in PATHS.items()} | {
    f"/v1{path}{query}": ("messages", path + query)
    for path in (PATHS["messages"], _COUNTING)
    for query in ("", "?beta=true")
}
_HEADERS_OUT = ("user-agent", "anthropic-version", "anthropic-beta", "x-openai-internal-codex-responses-lite")
_SERVED_APIS = "the relay has only " + ", ".join(f"/v1{path}" for path in PATHS.values())
# On this, Anthropic's SDK stops asking the provider to keep its conversation, and sends all of it.
_NO_THREADS: Json = {"details": {"error_code": "thread_unsupported_request"}}
_NO_SUCH_API = (404, 405, 501)
_OTHER_APIS = re.compile(
    r"(?i)(completions?|/responses|/messages|generateContent|/api/(chat|generate)|/converse|/invoke)"
)


class Relay:
    """Serves one agent for one step. The client's `api` is the one that the server is known to have."""

    def __init__(self, provider: Client, rules: Rules, account: Account, trace: Trace) -> None:
        self._provider, self._endpoint, self._rules = provider, provider.endpoint, rules
        self._account, self._trace = account, trace
        trace.conversation.relayed = True
        self.last_failure: Fault | None = None  # what became of the last request, unless that was a reply
        self._silent = False  # it was asked, and the provider has not begun a single reply
        self._stalled = 0.0  # for how long the provider had sent nothing for a request, when the agent stopped
        self._heard = False  # the provider has begun at least one reply
        self._missing_api = ""  # what is wrong, if the program asked for an API that cannot be had
        self._dummy = "bench-dummy-" + secrets.token_hex(8)
        self._own_network = False
        self._outages = 0  # requests in a row that the provider failed
        self._slots = threading.Semaphore(MAX_IN_FLIGHT)
        self._replies: set[RelayedReply] = set()  # under way
        self._upstream = ConnectionGroup()

    @contextmanager
    def attached(self, sandbox: Attachable) -> Iterator[None]:
        """Serve in a sandbox, and point the usual variables there."""
        self._own_network = "net_namespace" in sandbox.enforced  # or else any local user can reach the port
        with ExitStack() as stack:
            stack.callback(self._drain)
            url = f"http://127.0.0.1:{stack.enter_context(serving(sandbox.listen(), self._handle))}"
            sandbox.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
            sandbox.env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), self._dummy)
            sandbox.env |= dict.fromkeys(("BENCH_MODEL", "OPENAI_MODEL", "ANTHROPIC_MODEL"), self._endpoint.model)
            yield
            self._stalled = max((time.monotonic() - reply.heard for reply in self._replies.copy()), default=0)

    def explain(self, ending: Ending) -> Ending:
        """Programs report a failed request in their own ways, some with status 0. The relay saw what it was."""
        reason, deadline, last = ending.reason, self._account.deadline, self.last_failure
        hung = self._silent or self._stalled > deadline.seconds / 2
        outage = isinstance(last, Failure) and last.outage
        if not outage and (isinstance(last, Failure) or (hung and reason == "agent_timeout")):
            outage = self._is_down()
        if outage or (last and last.reason == "provider_error"):
            reason = "provider_error"
            self._trace.error(reason, last.detail if last else "the provider stopped answering")
        elif self._missing_api and not self._account.answered:
            reason = "unsupported_api"
            self._trace.error(reason, self._missing_api)
        elif last and reason in ("finished", "agent_exit"):
            reason = last.reason
        elif reason == "agent_timeout" and (hung or deadline.waited > deadline.max_extension):
            reason = "provider_error"
            self._trace.error(reason, "the agent's time ran out in waiting for the provider")
        return replace(ending, reason=reason, usage=self._account.meter.usage, outage=outage)

    def _is_down(self) -> bool:
        """A program may give up before any control is run. Then the waiting for the provider is done here."""

        def control() -> None:
            if failure := self._provider.control():
                raise failure

        down = self._provider.control()
        if down is None or (down.status == 429 and down.retry):  # a program can use up a rate limit by itself
            return False
        with suppress(Failure):
            Retries(self._provider, Account(outages=self._account.outages)).run(control)
        return True

    def _drain(self) -> None:
        """Replies that the agent did not wait for are billed too, so they get a while to end."""
        end = time.monotonic() + DRAIN_SECONDS
        for reply in self._replies.copy():
            while time.monotonic() < min(end, reply.heard + DRAIN_IDLE_SECONDS):
                if reply.done.wait(0.05) or self._account.outages.closed.is_set():
                    break
        self._upstream.end()
        for reply in self._replies.copy():
            reply.done.wait(0.5)

    def _handle(self, client: socket.socket, connections: ConnectionGroup) -> None:
        api = "chat"
        with client.makefile("rb") as reader:
            try:
                request = read_request(reader)
                if request.header("upgrade").lower() == "websocket":  # on this status, clients fall back at once
                    return refuse(client, api, "bench: the relay has no WebSocket; use POST", 426)
                likely_api = "messages" if "/messages" in request.target else "chat"  # for the shape of a refusal
                api, path = _ROUTES.get(request.target, (likely_api, ""))
                if not self._own_network and not self._knows_dummy(request):
                    raise Refusal("the key", "is not the one in this sandbox's OPENAI_API_KEY")
                if (request.method, request.target) == ("GET", "/v1/models"):
                    listing = {"object": "list", "data": [{"id": self._endpoint.model, "object": "model"}]}
                    return respond(client, 200, json.dumps(listing).encode(), JSON)
                if request.method != "POST" or not path:
                    if request.method == "POST" and _OTHER_APIS.search(request.target):
                        self._missing_api = f"the program sent POST {request.target[:200]}; {_SERVED_APIS}"
                    raise Refusal(f"{request.method} {request.target}", "is not relayed")
                with self._slots:
                    body = self._screened(api, _read_json(request, reader, client))
                    self._await_abandoned()
                    if not connections.ended.is_set():
                        self._exchange(api, path, request, body, client, connections)
            except (Refusal, Malformed, RecursionError) as refusal:
                target, problem = refusal.args if isinstance(refusal, Refusal) else ("the request", str(refusal))
                self._trace.deny("relay", target, problem)
                self._note_failure(Fault("request_refused", f"{target}: {problem}"))
                details = _NO_THREADS if target == "thread" else {}
                refuse(client, api, f"bench: refused {target}: {problem}", **details)

    def _knows_dummy(self, request: Request) -> bool:
        keys = (request.header("authorization").removeprefix("Bearer "), request.header("x-api-key"))
        return any(hmac.compare_digest(key.encode(), self._dummy.encode()) for key in keys)

    def _screened(self, api: str, body: Json) -> bytes:
        model = self._endpoint.model
        data = screened(api, body, self._rules, model)
        asked = str(body.get("model") or model)[:200]
        if asked != model:
            self._trace.deny("relay", "model", f"{asked} was asked for, and {model} was used")
        return data

    def _await_abandoned(self) -> None:
        """A budget is checked only after the replies that the agent hung up on are counted."""
        budget = self._account.meter.budget
        if not (budget.tokens or budget.cost_usd):
            return
        for reply in self._replies.copy():
            if reply.abandoned:
                reply.done.wait()

    def _exchange(
        self, api: str, path: str, request: Request, body: bytes, client: socket.socket, connections: ConnectionGroup
    ) -> None:
        if self._outages >= MAX_OUTAGES:
            return refuse(client, api, "bench: the provider keeps failing")
        counting = path.startswith(_COUNTING)  # free of charge, and optional for a provider
        meter = Meter() if counting else self._account.meter
        try:
            ticket = meter.admit(len(body))
        except Fault as spent:
            self._trace.deny("relay", "budget", spent.detail)
            self._note_failure(spent)
            return refuse(client, api, f"bench: {spent.detail}")
        headers = {name: value for name in _HEADERS_OUT if (value := request.header(name))}
        seconds, clock = self._provider.retry_policy.request_seconds, self._account.deadline.clock
        reply = RelayedReply(client)
        conversation = Conversation() if counting else self._trace.conversation
        number = conversation.ask(messages.of_request(api, json.loads(body)))

        def attempt() -> Failure | None:
            """Raises a failure that may be tried again, and returns one that came after the reply had begun."""
            self._silent, reply.heard = not self._heard, time.monotonic()
            try:
                with post(self._endpoint, path, body, seconds, self._upstream, headers, clock) as response:
                    self._note_heard(connections)
                    reply.pass_on(response)
            except Failure as failure:
                if failure.status:
                    self._note_heard(connections)
                if failure.status in _NO_SUCH_API and api != self._provider.api and not counting:
                    failure.reason, failure.retry = "request_refused", False  # the agent's choice, and no outage
                    self._missing_api = f"the program speaks the {api} API, which {self._endpoint.base_url} lacks"
                if not counting and not connections.ended.is_set():
                    self._note_failure(failure)  # now, since the agent may give up before the retries do
                if reply.begun:
                    return failure
                meter.waste(Tokens.read(api, failure.billed))
                raise
            return None

        self._replies.add(reply)
        try:
            failure = Retries(self._provider, self._account, connections.ended).run(attempt)
        except Failure as last:
            failure = last
            if failure.reason == "provider_error" and not counting:
                self._outages += 1
        try:
            tokens = Tokens.read(api, reply.stream.usage) if reply.stream.finished else None
            if failure and not (reply.begun or failure.late or self._upstream.ended.is_set()):
                tokens = Tokens(0, 0, 0)  # it was turned down, and still was a step
            if tokens or not self._account.outages.closed.is_set():  # else it is the run's own end that cut it off
                meter.settle(ticket, tokens, reply.stream.size)
            conversation.answer(number, reply.message(api), vars(meter.cost(tokens)), failure.reason if failure else "")
            if not failure and not counting and not connections.ended.is_set():
                self._outages, self.last_failure, self._account.answered = 0, None, True
                self._trace.observation("request", f"POST /v1{path}", tokens=tokens and vars(tokens))
        finally:
            self._replies.discard(reply)
            reply.done.set()
        return reply.fail(api, failure) if failure else reply.end()

    def _note_heard(self, connections: ConnectionGroup) -> None:
        if not connections.ended.is_set():
            self._silent, self._heard = False, True

    def _note_failure(self, last_failure: Fault) -> None:
        if len(self._trace.errors) < MAX_DENIALS:  # refused requests are free, so an agent could flood the trace
            self._trace.error(last_failure.reason, last_failure.detail)
        # A refusal of ours does not make up for an outage that no reply has followed.
        if isinstance(last_failure, Failure) or not self.last_failure or self.last_failure.reason != "provider_error":
            self.last_failure = last_failure


def _read_json(request: Request, reader: BufferedReader, client: socket.socket) -> Json:
    if request.header("content-encoding").lower() not in ("", "identity"):
        raise Refusal("content-encoding", "an encoded body cannot be checked")
    if request.header("expect"):
        client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    for piece in read_body(request, reader):
        data += piece
        if len(data) > MAX_REQUEST_BYTES:
            raise Refusal("the body", f"is larger than {MAX_REQUEST_BYTES >> 20} MiB")
    with suppress(ValueError):
        body = json.loads(data)
        if isinstance(body, dict):
            return body
    raise Refusal("the body", "is not a JSON object")
