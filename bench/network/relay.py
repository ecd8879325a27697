"""The provider relay. A program in a sandbox calls it with a dummy key, and it calls the provider with ours."""

import hmac
import json
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BufferedReader
from typing import Any

from bench.core.candidate import Ending
from bench.core.deadline import Deadline
from bench.core.errors import Fault
from bench.core.trace import MAX_DENIALS, Trace
from bench.network import allowlist
from bench.network.dialects import Json
from bench.network.endpoint import PATHS, Endpoint
from bench.network.failures import Failure, dig, parse
from bench.network.meter import Meter, Tokens
from bench.network.serving import (
    Attachable,
    ConnectionGroup,
    Malformed,
    Request,
    chunk,
    head,
    read_body,
    read_request,
    respond,
    serving,
)
from bench.network.streams import Stream
from bench.network.transport import Response, RetryPolicy, post, retrying

MAX_REQUEST_BYTES = 32 << 20
MAX_IN_FLIGHT = 8  # bounds the harness's memory, and how far parallel requests can overrun a budget
MAX_OUTAGES = 2  # in a row, each after all its retries; then programs that would retry for ever are told to stop

_COUNTING = "/messages/count_tokens"
_ROUTES = {f"/v1{path}": (api, path) for api, path in PATHS.items()} | {
    f"/v1{path}{query}": ("messages", path + query)
    for path in (PATHS["messages"], _COUNTING)
    for query in ("", "?beta=true")
}
_HEADERS_OUT = ("user-agent", "anthropic-version", "anthropic-beta", "x-openai-internal-codex-responses-lite")
_HEADERS_BACK = ("content-type", "request-id", "x-request-id")
_NO_SUCH_API = (404, 405, 501)
_JSON = [("Content-Type", "application/json")]


@dataclass(frozen=True)
class Rules:
    hosted_tools: bool = False  # let everything through, but a change of model
    fields: frozenset[str] = frozenset()  # that the operator vouches for, beyond the allowlist
    tools: bool = True  # False: the model is offered none, as befits a judge


class _Refusal(Exception):
    """Its arguments are the target and the problem."""


class Relay:
    """Serves one agent for one step. The endpoint's `api` is the one that the server is known to have."""

    def __init__(
        self,
        endpoint: Endpoint,
        rules: Rules,
        meter: Meter,
        retry_policy: RetryPolicy,
        trace: Trace,
        deadline: Deadline,
    ) -> None:
        self._endpoint, self._rules, self._meter = endpoint, rules, meter
        self._retry_policy, self._trace, self._deadline = retry_policy, trace, deadline
        self.last_failure: Fault | None = None  # what became of the last request, unless that was a reply
        self.silent = False  # it was asked, and the provider has not begun a single reply
        self.stalled = 0.0  # for how long the provider had sent nothing for a request, when the agent stopped
        self._heard = False
        self._dummy = "bench-dummy-" + secrets.token_hex(8)
        self._private = False
        self._outages = 0
        self._other_model = ""
        self._slots = threading.Semaphore(MAX_IN_FLIGHT)

    @contextmanager
    def attached(self, sandbox: Attachable) -> Iterator[None]:
        """Serve in a sandbox, and point the usual variables there."""
        self._private = "net_namespace" in sandbox.enforced  # else every user of this machine can reach the port
        with serving(sandbox.listen(), self._handle) as port:
            url = f"http://127.0.0.1:{port}"
            sandbox.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
            sandbox.env |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), self._dummy)
            sandbox.env |= dict.fromkeys(("BENCH_MODEL", "OPENAI_MODEL", "ANTHROPIC_MODEL"), self._endpoint.model)
            yield

    def explain(self, ending: Ending) -> Ending:
        """Programs report a failed request in their own ways, some with status 0. The relay saw what it was."""
        reason, deadline = ending.reason, self._deadline
        hung = self.silent or self.stalled > deadline.seconds / 2
        if self.last_failure and (reason in ("finished", "agent_exit") or self.last_failure.reason == "provider_error"):
            reason = self.last_failure.reason
        elif reason == "agent_timeout" and (hung or deadline.waited > deadline.max_extension):
            reason = "provider_error"
            self._trace.error(reason, "the agent's time ran out in waiting for the provider")
        return replace(ending, reason=reason, usage=self._meter.usage)

    def _handle(self, client: socket.socket, connections: ConnectionGroup) -> None:
        api = "chat"
        with client.makefile("rb") as reader:
            try:
                request = read_request(reader)
                if request.header("upgrade").lower() == "websocket":  # on this status, clients fall back at once
                    return _refuse(client, api, "bench: the relay has no WebSocket; use POST", 426)
                api, path = _ROUTES.get(request.target, ("messages" if "/messages" in request.target else api, ""))
                if not self._private and not self._knows_dummy(request):
                    raise _Refusal("the key", "is not the one in this sandbox's OPENAI_API_KEY")
                if (request.method, request.target) == ("GET", "/v1/models"):
                    listing = {"object": "list", "data": [{"id": self._endpoint.model, "object": "model"}]}
                    return respond(client, 200, json.dumps(listing).encode(), _JSON)
                if request.method != "POST" or not path:
                    raise _Refusal(f"{request.method} {request.target}", "is not relayed")
                with self._slots:
                    body = self._screened(api, _read_json(request, reader, client))
                    self._exchange(api, path, request, body, client, connections)
            except (_Refusal, Malformed, RecursionError) as refusal:
                target, problem = refusal.args if isinstance(refusal, _Refusal) else ("the request", str(refusal))
                self._trace.deny("relay", target, problem)
                self._ended(Fault("request_refused", f"{target}: {problem}"))
                _refuse(client, api, f"bench: refused {target}: {problem}")

    def _knows_dummy(self, request: Request) -> bool:
        keys = (request.header("authorization").removeprefix("Bearer "), request.header("x-api-key"))
        return any(hmac.compare_digest(key.encode(), self._dummy.encode()) for key in keys)

    def _screened(self, api: str, body: Json) -> bytes:
        """What goes to the provider. It is written anew from what was checked, so no second reading can differ."""
        rules, model = self._rules, self._endpoint.model
        if not rules.tools:
            body = {name: value for name, value in body.items() if "tool" not in name and "function" not in name}
            if isinstance(body.get("input"), list):
                body["input"] = [item for item in body["input"] if dig(item, "type") != "additional_tools"]
        for name, value in body.items():
            if value is not None and name != "model" and name.casefold() in ("model", *allowlist.NEVER):
                raise _Refusal(name, "is not allowed: the model is pinned")
        for objection in () if rules.hosted_tools else allowlist.BY_API[api](body, ""):
            if objection.field not in rules.fields:
                flag = "--allow-hosted-tools and --allow-field" if objection.field else "--allow-hosted-tools"
                raise _Refusal(objection.place, f"{objection.problem}; see {flag}")
        if (asked := str(body.get("model") or model)[:200]) not in (model, self._other_model):
            self._other_model = asked
            self._trace.deny("relay", "model", f"{asked} was asked for, and {model} was used")
        if api == "responses" and not rules.hosted_tools:
            body["store"] = False  # the default is true
        if api == "chat" and body.get("stream"):
            options = body.get("stream_options")
            body["stream_options"] = (options if isinstance(options, dict) else {}) | {"include_usage": True}
        return json.dumps(body | {"model": model}).encode()

    def _exchange(
        self, api: str, path: str, request: Request, body: bytes, client: socket.socket, connections: ConnectionGroup
    ) -> None:
        if self._outages >= MAX_OUTAGES:
            return _refuse(client, api, "bench: the provider keeps failing")
        counting = path.startswith(_COUNTING)  # free of charge, and optional for a provider
        meter = Meter() if counting else self._meter
        try:
            ticket = meter.admit(len(body))
        except Fault as spent:
            self._trace.deny("relay", "budget", spent.detail)
            self._ended(spent)
            return _refuse(client, api, f"bench: {spent.detail}")
        headers = {name: value for name in _HEADERS_OUT if (value := request.header(name))}
        reply = _Reply(client)

        def attempt() -> None:
            self.silent, reply.heard = not self._heard, time.monotonic()
            try:
                with post(
                    self._endpoint, path, body, self._retry_policy.request_seconds, connections, headers
                ) as response:
                    self.silent, self._heard = False, True
                    reply.pass_on(response)
            except Failure as failure:
                failure.retry &= not reply.begun
                if failure.status:
                    self.silent, self._heard = False, True
                if failure.status in _NO_SUCH_API and api != self._endpoint.api:
                    failure.reason, failure.retry = "request_refused", False  # the agent's choice, and no outage
                if connections.ended.is_set():
                    self.stalled = max(self.stalled, time.monotonic() - reply.heard)
                elif not counting:
                    self._ended(failure)  # now, since the agent may give up before the retries do
                raise

        try:
            retrying(attempt, self._retry_policy, self._deadline, connections)
        except Failure as failure:
            self._outages += failure.reason == "provider_error" and not reply.begun and not counting
            if failure.status and not reply.begun:
                meter.refund(ticket)
            else:
                meter.settle(ticket, None, reply.stream.size)
            return reply.fail(api, failure)
        tokens = Tokens.read(api, reply.stream.usage) if reply.stream.finished else None
        meter.settle(ticket, tokens, reply.stream.size)
        if not counting:
            self._outages, self.last_failure = 0, None
            self._trace.observation("request", f"POST /v1{path}", tokens=tokens and vars(tokens))
        reply.end()

    def _ended(self, last_failure: Fault) -> None:
        if len(self._trace.errors) < MAX_DENIALS:  # a refusal costs the agent nothing
            self._trace.error(last_failure.reason, last_failure.detail)
        # A refusal of ours does not make up for an outage that no reply has followed.
        if isinstance(last_failure, Failure) or not self.last_failure or self.last_failure.reason != "provider_error":
            self.last_failure = last_failure


class _Reply:
    """A reply on its way in. A client that leaves is not the provider's fault, so sending never raises."""

    def __init__(self, client: socket.socket) -> None:
        self.stream = Stream()
        self.heard = time.monotonic()
        self.begun = False  # once the client has bytes, there is no trying again
        self._client, self._gone, self._rest = client, False, b""

    def pass_on(self, response: Response) -> None:
        received = [(name, response.headers.get(name, "")) for name in _HEADERS_BACK]
        fields = [(name, value) for name, value in received if re.fullmatch("[ -~]+", value)]
        stream = self.stream
        if "text/event-stream" not in response.headers.get("content-type", ""):
            data, whole = response.json()
            stream.usage, stream.size, stream.finished = whole.get("usage") or {}, len(data), True
            self._rest = head("HTTP/1.1 200 OK", [*fields, ("Content-Length", str(len(data)))]) + data
            return
        self.begun, self._rest = True, chunk(b"")
        self._send(head("HTTP/1.1 200 OK", [*fields, ("Transfer-Encoding", "chunked")]))
        for line in response.lines():
            self.heard = time.monotonic()
            stream.feed(line)
            if stream.finished and not stream.failure:
                self._rest = chunk(line) + chunk(b"")  # held until it is counted: the next request follows at once
                return
            self._send(chunk(line))
            if self._gone:
                return
        stream.close()

    def end(self) -> None:
        self._send(self._rest)

    def fail(self, api: str, failure: Failure) -> None:
        if self.begun:  # a stream that was cut off is cut off for the client too
            return self._send(self._rest if self.stream.failure else b"")
        if isinstance(parse(failure.body), dict):
            return respond(self._client, failure.status, failure.body, [*_JSON, ("x-should-retry", "false")])
        _refuse(self._client, api, f"bench: the provider failed: {failure.detail}", failure.status or 502)

    def _send(self, data: bytes) -> None:
        try:
            self._client.sendall(data)
        except OSError:
            self._gone = True


def _read_json(request: Request, reader: BufferedReader, client: socket.socket) -> Json:
    if request.header("content-encoding").lower() not in ("", "identity"):
        raise _Refusal("content-encoding", "an encoded body cannot be checked")
    if request.header("expect"):
        client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    data = bytearray()
    for piece in read_body(request, reader):
        data += piece
        if len(data) > MAX_REQUEST_BYTES:
            raise _Refusal("the body", f"is larger than {MAX_REQUEST_BYTES >> 20} MiB")
    with suppress(ValueError):
        body = json.loads(data)
        if isinstance(body, dict):
            return body
    raise _Refusal("the body", "is not a JSON object")


def _refuse(client: socket.socket, api: str, message: str, status: int = 403) -> None:
    """In the provider's own shape. On 403, and on no other status, all known programs stop."""
    error: dict[str, Any] = {"type": "permission_error" if status == 403 else "api_error", "message": message}
    body = (
        {"type": "error", "error": error}
        if api == "messages"
        else {"error": error | {"param": None, "code": "bench_relay"}}
    )
    respond(client, status, json.dumps(body).encode(), [*_JSON, ("x-should-retry", "false")])
