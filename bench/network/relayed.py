"""A provider's reply, or the relay's refusal, on its way into a sandbox."""

import json
import re
import select
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from bench.core.conversation import Message
from bench.network import messages
from bench.network.failures import Failure, empty, is_empty
from bench.network.json_values import parse
from bench.network.serving import chunk, head, respond
from bench.network.streams import Stream
from bench.network.transport import Response

JSON = [("Content-Type", "application/json")]
_HEADERS_BACK = ("content-type", "request-id", "x-request-id")


class RelayedReply:
    """It is read to its end even if the client leaves, since only the end says what it cost. Sending never raises."""

    def __init__(self, client: socket.socket) -> None:
        self.stream = Stream()
        self.heard = time.monotonic()
        self.begun = False  # once the client has bytes, there is no trying again
        self.done = threading.Event()  # it is over, and counted
        self._client, self._rest = client, b""
        self._whole: dict[str, Any] | None = None

    @property
    def abandoned(self) -> bool:
        hangups = select.poll()
        with suppress(ValueError):  # it is closed by now
            hangups.register(self._client, select.POLLRDHUP)
        return bool(hangups.poll(0))

    def pass_on(self, response: Response) -> None:
        received = [(name, response.headers.get(name, "")) for name in _HEADERS_BACK]
        fields = [(name, value) for name, value in received if re.fullmatch("[ -~]+", value)]
        stream = self.stream
        if "text/event-stream" not in response.headers.get("content-type", ""):
            data, whole = response.json()
            if is_empty(whole):
                raise empty(data)
            stream.usage, stream.size, stream.finished = whole.get("usage") or {}, len(data), True
            self._whole = whole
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
        stream.close()

    def message(self, api: str) -> Message | None:
        """What the model said, if the client got any of it."""
        if self.begun:
            return messages.of_reply(api, self.stream.parts.whole(api))
        return messages.of_reply(api, self._whole) if self._whole else None

    def end(self) -> None:
        self._send(self._rest)

    def fail(self, api: str, failure: Failure) -> None:
        if self.begun:  # a stream that was cut off is cut off for the client too
            return self._send(self._rest if self.stream.failure else b"")
        if failure.status and isinstance(parse(failure.body), dict):
            return respond(self._client, failure.status, failure.body, [*JSON, ("x-should-retry", "false")])
        refuse(self._client, api, f"bench: the provider failed: {failure.detail}", failure.status or 502)

    def _send(self, data: bytes) -> None:
        with suppress(OSError):
            self._client.sendall(data)


def refuse(client: socket.socket, api: str, message: str, status: int = 403, **more: Any) -> None:
    """In the provider's own shape. On 403, and on no other status, all known programs stop."""
    error: dict[str, Any] = {"type": "permission_error" if status == 403 else "api_error", "message": message, **more}
    body = (
        {"type": "error", "error": error}
        if api == "messages"
        else {"error": error | {"param": None, "code": "bench_relay"}}
    )
    respond(client, status, json.dumps(body).encode(), [*JSON, ("x-should-retry", "false")])
