"""Serving HTTP to a sandbox. The client is hostile, so all that it sends is bounded and read strictly."""

import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from io import BufferedReader
from typing import Protocol

from bench.core.sockets import CHUNK, hang_up

MAX_CONNECTIONS = 64  # for one listener; later ones wait their turn
MAX_HEAD_BYTES = 64 << 10

_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_REQUEST_LINE = re.compile(rf"({_TOKEN}) ([!-~]+) HTTP/1\.[01]")
_HEADER = re.compile(rf"({_TOKEN}):([\t -~\x80-\xff]*)")

Deny = Callable[[str, str, str], None]  # takes the control, the target and the detail, as Trace.deny does


class Attachable(Protocol):
    """As much of a sandbox as this part knows."""

    env: dict[str, str]
    enforced: frozenset[str]

    def listen(self, port: int = 0) -> socket.socket: ...

    def put(self, name: str, data: bytes, mode: int = 0o644) -> str: ...


class Malformed(Exception):
    """What came is not HTTP that we take. The message says why."""


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    fields: list[tuple[str, str]]

    def header(self, name: str) -> str:
        """Its values, joined; empty if it is absent. `name` is in lower case."""
        return ", ".join(value for field, value in self.fields if field.lower() == name)


def read_head(reader: BufferedReader) -> tuple[str, list[tuple[str, str]]]:
    """The first line of a message, and its header fields."""
    lines: list[str] = []
    room = MAX_HEAD_BYTES
    while (line := reader.readline(room)) not in (b"\r\n", b"\n"):
        room -= len(line)
        if not line and not lines:
            raise ConnectionAbortedError("closed before it sent anything")
        if not line.endswith(b"\n") or room <= 0:
            raise Malformed("the head is cut off or too long")
        lines.append(line.removesuffix(b"\n").removesuffix(b"\r").decode("latin-1"))
    matches = [_HEADER.fullmatch(line) for line in lines[1:]]
    if not lines or not all(matches):
        raise Malformed("a header is malformed")
    return lines[0], [(match[1], match[2].strip(" \t")) for match in matches if match]


def read_request(reader: BufferedReader) -> Request:
    first, fields = read_head(reader)
    if not (match := _REQUEST_LINE.fullmatch(first)):
        raise Malformed("not an HTTP/1 request")
    request = Request(match[1], match[2], fields)
    length, coding = request.header("content-length"), request.header("transfer-encoding").lower()
    if (length and coding) or coding not in ("", "chunked") or not re.fullmatch("[0-9]{0,15}", length):
        raise Malformed("the length of the body is unclear")
    return request


def read_body(request: Request, reader: BufferedReader) -> Iterator[bytes]:
    """The body in pieces, without the framing of chunks."""
    if not request.header("transfer-encoding"):
        yield from _pieces(reader, int(request.header("content-length") or 0))
        return
    while match := re.fullmatch(rb"([0-9A-Fa-f]{1,12})(;.*)?\r\n", reader.readline(200)):
        size = int(match[1], 16)
        yield from _pieces(reader, size)
        if reader.read(2) != b"\r\n":
            break
        if not size:
            return
    raise Malformed("a chunk of the body is malformed")


def _pieces(reader: BufferedReader, size: int) -> Iterator[bytes]:
    while size:
        if not (piece := reader.read1(min(size, CHUNK))):
            raise ConnectionAbortedError("the body is cut off")
        size -= len(piece)
        yield piece


def head(first: str, fields: list[tuple[str, str]]) -> bytes:
    """One message is all that a connection carries, so no second request can ride behind a checked one."""
    lines = [first, *(f"{name}: {value}" for name, value in fields), "Connection: close", "", ""]
    return "\r\n".join(lines).encode("latin-1")


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def respond(client: socket.socket, status: int, body: bytes, fields: list[tuple[str, str]]) -> None:
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    client.sendall(head(f"HTTP/1.1 {status} {phrase}", [*fields, ("Content-Length", str(len(body)))]) + body)


class ConnectionGroup:
    """Connections that end together: when an agent stops, nothing goes on in its name."""

    def __init__(self) -> None:
        self.ended = threading.Event()
        self._open: set[socket.socket] = set()
        self._lock = threading.Lock()

    @contextmanager
    def holding(self, connection: socket.socket) -> Iterator[None]:
        with self._lock:
            self._open.add(connection)
            if self.ended.is_set():
                hang_up(connection)
        try:
            yield
        finally:
            with self._lock:
                self._open.discard(connection)

    def end(self) -> None:
        with self._lock:
            self.ended.set()
            for connection in self._open:
                hang_up(connection)


@contextmanager
def serving(listener: socket.socket, handle: Callable[[socket.socket, ConnectionGroup], None]) -> Iterator[int]:
    """Handle each connection in a thread of its own, until the block ends. Gives the port."""
    connections, slots = ConnectionGroup(), threading.Semaphore(MAX_CONNECTIONS)
    workers: set[threading.Thread] = set()

    def work(client: socket.socket) -> None:
        try:
            with client, connections.holding(client), suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                handle(client, connections)
                _linger(client)
        finally:
            workers.discard(threading.current_thread())
            slots.release()

    def accept() -> None:
        with suppress(OSError):
            while slots.acquire() and not connections.ended.is_set():
                worker = threading.Thread(target=work, args=(listener.accept()[0],), daemon=True)
                workers.add(worker)
                worker.start()

    port = listener.getsockname()[1]
    acceptor = threading.Thread(target=accept, daemon=True)
    acceptor.start()
    try:
        yield port
    finally:
        connections.end()
        hang_up(listener)
        slots.release()
        acceptor.join()
        for worker in list(workers):
            worker.join(0.5)  # for its last denial or count; one that waits on a name server ends by itself later


def _linger(client: socket.socket) -> None:
    """Closing with bytes unread would reset the connection, and the client would lose our refusal."""
    client.shutdown(socket.SHUT_WR)
    client.settimeout(2)
    for _ in range(1024):
        if not client.recv(CHUNK):
            return
