"""Requests to a provider, on urllib: with a deadline, and never a redirect."""

import http.client
import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench.core.errors import InputError
from bench.core.sockets import hang_up
from bench.network import hosts, tls
from bench.network.endpoint import Endpoint
from bench.network.failures import Failure, classify, error_in, outage
from bench.network.json_values import parse
from bench.network.serving import ConnectionGroup

MAX_REPLY_BYTES = 64 << 20
CONNECT_SECONDS = 30


class Response:
    """A reply with a good status, whose body is still to come."""

    def __init__(self, raw: http.client.HTTPResponse, endpoint: Endpoint, streaming: Callable[[], None]) -> None:
        self.headers = {name.lower(): endpoint.hide(value.encode()).decode() for name, value in raw.getheaders()}
        self._raw, self._endpoint, self._streaming = raw, endpoint, streaming

    def read(self) -> bytes:
        data = self._raw.read(MAX_REPLY_BYTES)
        if len(data) == MAX_REPLY_BYTES or self._raw.length:
            raise outage("the reply is cut off, or too large")
        return self._endpoint.hide(data)

    def json(self) -> tuple[bytes, dict[str, Any]]:
        data = self.read()
        value = parse(data)
        if error_in(value):
            raise classify(200, self.headers, data)
        if not isinstance(value, dict):
            raise outage(f"the reply is not a JSON object: {data[:80].decode(errors='replace')!r}")
        return data, value

    def lines(self) -> Iterator[bytes]:
        """From here on the time limit is for each read, so a stream that keeps delivering is not cut."""
        self._streaming()
        while line := self._raw.readline(MAX_REPLY_BYTES):
            yield self._endpoint.hide(line)


@contextmanager
def post(
    endpoint: Endpoint,
    path: str,
    body: bytes,
    seconds: float,
    connections: ConnectionGroup,
    headers: Mapping[str, str] | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[Response]:
    """One try, of `seconds` on that clock. Whatever goes wrong, also while the body is read, is raised as a Failure."""
    path, _, query = path.partition("?")
    fields = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "bench"}
    fields |= endpoint.headers(path) | dict(headers or {}) | dict(endpoint.extra_headers)
    request = urllib.request.Request(endpoint.url(path, query), body, fields)
    deadline, untimed = clock() + seconds, threading.Event()
    sockets: list[socket.socket] = []
    with ExitStack() as stack:
        stack.callback(untimed.set)

        def cut_when_late(connection: socket.socket) -> None:
            while not untimed.wait(deadline - clock()):
                if clock() >= deadline:
                    return hang_up(connection)

        def connected(connection: socket.socket) -> None:
            # A socket's timeout is for each read, so a reply that drips would outlast it.
            connection.settimeout(None)
            sockets.append(connection)
            stack.enter_context(connections.holding(connection))
            threading.Thread(target=cut_when_late, args=(connection,), daemon=True).start()

        def streaming() -> None:
            untimed.set()
            sockets[-1].settimeout(seconds)

        # Without urllib's default handlers nothing follows a redirect, and every status is just a reply.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(_Handler(endpoint.ca_file, connected))
        if not hosts.is_loopback(urlsplit(endpoint.base_url).hostname or ""):
            opener.add_handler(urllib.request.ProxyHandler())
        try:
            raw = stack.enter_context(opener.open(request, timeout=min(seconds, CONNECT_SECONDS)))
            response = Response(raw, endpoint, streaming)
            if raw.status >= 300:
                raise classify(raw.status, response.headers, response.read())
            yield response
        except (OSError, http.client.HTTPException, Failure) as error:
            if isinstance(error, TimeoutError) if untimed.is_set() else clock() >= deadline:
                what = "nothing more of the stream" if untimed.is_set() else "no whole reply"
                late = outage(f"{what} within {seconds:.3g} seconds")
                late.late = True
                raise late from None
            if isinstance(error, Failure):
                raise
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise Failure("provider_error", f"{cause.verify_message}; give a private CA with --ca-file") from None
            words = getattr(cause, "strerror", None) or f"{type(cause).__name__}: {cause}"
            raise outage(endpoint.hide(words.encode(errors="replace")).decode()) from None


class _Handler(urllib.request.AbstractHTTPHandler):
    """urllib's handler for both schemes, which also tells us of the socket."""

    def __init__(self, ca_file: Path | None, connected: Callable[[socket.socket], None]) -> None:
        super().__init__()
        self._ca_file, self._connected = ca_file, connected

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(self._connection(http.client.HTTPConnection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(self._connection(http.client.HTTPSConnection, context=context(self._ca_file)), request)

    def unknown_open(self, request: urllib.request.Request) -> None:
        raise Failure("provider_error", "the harness's own proxy must be given as http://HOST:PORT")

    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def _connection(self, kind: type[http.client.HTTPConnection], **more: Any) -> Callable[..., Any]:
        def make(host: str, **options: Any) -> http.client.HTTPConnection:
            connection = kind(host, **options, **more)

            def connect() -> None:
                kind.connect(connection)
                self._connected(connection.sock)

            vars(connection)["connect"] = connect
            return connection

        return make


@cache
def context(ca_file: Path | None) -> ssl.SSLContext:
    made = ssl.create_default_context()
    try:
        if ca_file:
            made.load_verify_locations(cadata=tls.certificates(ca_file))
    except ssl.SSLError:
        raise InputError(ca_file, "holds a damaged certificate; export it again as PEM") from None
    return made
