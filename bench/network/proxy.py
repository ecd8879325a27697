"""One connection to the egress proxy: a plain HTTP request, or a CONNECT that carries TLS."""

import base64
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from urllib.parse import SplitResult, unquote, urlsplit

from bench.core.sockets import copy_stream, splice
from bench.network import hosts, tls
from bench.network.serving import (
    ConnectionGroup,
    Deny,
    Malformed,
    Request,
    chunk,
    head,
    read_body,
    read_head,
    read_request,
    respond,
)

CONNECT_SECONDS = 30
_PER_HOP = {"connection", "proxy-connection", "keep-alive", "proxy-authorization", "upgrade", "te", "expect", "host"}
_TEXT = [("Content-Type", "text/plain")]

Route = Callable[[str, int], list[str]]  # gives the addresses of a host and port, or raises ConnectionDenied


class ConnectionDenied(Exception):
    pass


def handle(route: Route, deny: Deny, client: socket.socket, connections: ConnectionGroup) -> None:
    target = "a malformed request"
    with client.makefile("rb") as reader:
        try:
            request = read_request(reader)
            target = request.target
            host, port, path = _destination(request)
            target = hosts.join(host, port)
            via = _upstream("http" if path else "https", host, port)
            try:
                server = _dial(route, host, port, via)
                if via and not path:
                    _open_tunnel(server, target, via)
            except OSError as error:
                return respond(client, 502, f"bench: {target}: {error.strerror or error}\n".encode(), _TEXT)
        except (ConnectionDenied, Malformed) as refusal:
            deny("egress", target, str(refusal))
            return respond(client, 403, f"bench: {target}: {refusal}\n".encode(), _TEXT)
        with server, connections.holding(server):
            try:
                if path:
                    _pass_request(request, _addressed(request, host, port, path, via), reader, client, server)
                else:
                    _tunnel(host, reader, client, server)
            except (ConnectionDenied, Malformed) as refusal:
                deny("egress", target, str(refusal))


def forward(addresses: list[str], port: int, client: socket.socket, connections: ConnectionGroup) -> None:
    with _connect(addresses, port) as server, connections.holding(server):
        splice(client, server)


def _destination(request: Request) -> tuple[str, int, str]:
    """The host, the port, and the path, which is empty for a tunnel."""
    with suppress(ValueError):
        if request.method == "CONNECT":
            host, port = hosts.split(request.target)
            return host, port or 443, ""
        if match := re.fullmatch("(?i:http)://([^/?#]+)([^#]*)", request.target):
            host, port = hosts.split(match[1])
            return host, port or 80, "/" + match[2].removeprefix("/")
    raise Malformed("only CONNECT and http:// addresses are proxied")


def _upstream(scheme: str, host: str, port: int) -> SplitResult | None:
    """The operator's own proxy for this host, if the harness's environment names one."""
    from urllib.request import getproxies, proxy_bypass

    url = getproxies().get(scheme)
    if not url or hosts.is_loopback(host) or proxy_bypass(hosts.join(host, port)):
        return None
    return urlsplit(url if "://" in url else f"http://{url}")


def _dial(route: Route, host: str, port: int, via: SplitResult | None) -> socket.socket:
    if via is None:
        return _connect(route(host, port), port)
    with suppress(socket.gaierror):  # behind a proxy, outside names often resolve only there
        route(host, port)
    with suppress(ValueError):
        if via.scheme == "http" and via.hostname:
            return _connect([via.hostname], via.port or 80)
    raise OSError("the harness's own proxy must be given as http://HOST:PORT")


def _connect(addresses: list[str], port: int) -> socket.socket:
    failure = OSError("no address")
    for address in addresses:
        try:
            server = socket.create_connection((address, port), CONNECT_SECONDS)
        except OSError as error:
            failure = error
        else:
            server.settimeout(None)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return server
    raise failure


def _credentials(via: SplitResult | None) -> list[tuple[str, str]]:
    if not via or not via.username:
        return []
    pair = f"{unquote(via.username)}:{unquote(via.password or '')}"
    return [("Proxy-Authorization", "Basic " + base64.b64encode(pair.encode()).decode())]


def _open_tunnel(server: socket.socket, target: str, via: SplitResult) -> None:
    status = "nothing"
    server.settimeout(CONNECT_SECONDS)
    with suppress(OSError, Malformed), server.makefile("rb") as reader:  # in TLS the client speaks first
        fields = "".join(f"{name}: {value}\r\n" for name, value in [("Host", target), *_credentials(via)])
        server.sendall(f"CONNECT {target} HTTP/1.1\r\n{fields}\r\n".encode())
        status = read_head(reader)[0][9:12]
    server.settimeout(None)
    if not status.startswith("2"):
        server.close()
        raise OSError(f"the harness's own proxy answered {status}")


def _tunnel(host: str, reader: BufferedReader, client: socket.socket, server: socket.socket) -> None:
    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
    if not hosts.address(host):
        # One address often serves many sites, and the name in the hello picks among them.
        hello, names = tls.read_hello(reader)
        if names != [host]:
            raise ConnectionDenied(f"the TLS server name is {' and '.join(map(repr, names)) or 'missing'}")
        server.sendall(hello)
    splice(client, server, reader.read1)


def _addressed(request: Request, host: str, port: int, path: str, via: SplitResult | None) -> bytes:
    """The request's head, with the host that was checked in place of whichever the client claimed."""
    if via and request.method.upper() == "TRACE":
        raise ConnectionDenied("TRACE would echo the credentials for the harness's own proxy")
    authority = hosts.join(host, port).removesuffix(":80")
    fields = [("Host", authority), *(field for field in request.fields if field[0].lower() not in _PER_HOP)]
    target = f"http://{authority}{path}" if via else path
    return head(f"{request.method} {target} HTTP/1.1", fields + _credentials(via))


def _pass_request(
    request: Request, start: bytes, reader: BufferedReader, client: socket.socket, server: socket.socket
) -> None:
    server.sendall(start)
    if request.header("expect"):
        client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunked = bool(request.header("transfer-encoding"))
    for piece in read_body(request, reader):
        server.sendall(chunk(piece) if chunked else piece)
    server.sendall(chunk(b"") if chunked else b"")
    with server.makefile("rb") as answer:
        try:
            reply = read_head(answer)
            while reply[0][9:10] == "1":  # an interim reply, with a status of 1xx
                reply = read_head(answer)
        except (Malformed, OSError):
            return respond(client, 502, b"bench: the server did not answer in HTTP\n", _TEXT)
        client.sendall(head(reply[0], [field for field in reply[1] if field[0].lower() not in _PER_HOP]))
        copy_stream(answer.read1, client)
