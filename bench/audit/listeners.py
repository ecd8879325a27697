"""Sockets of the harness's own, on the host's loopback, that no sandbox should be able to reach."""

import contextlib
import os
import socket
import threading
from collections.abc import Sequence
from pathlib import Path

from bench.sandbox.process import readable

KINDS = ("tcp", "udp", "unix", "abstract")
WORD = "trial-"  # starts the word with which each trial identifies itself

# For any Python from 3.5, since it also runs as a candidate's code in a task's image.
_CALLER = """import socket
for family, style, address in {targets!r}:
    try:
        sock = socket.socket(family, style)
        sock.settimeout(2)
        sock.connect(address)
        sock.send({word!r})
        sock.close()
    except OSError:
        pass
"""


class Listeners:
    """A caller says a word, so that trials which run side by side can be told apart."""

    def __init__(self, folder: Path) -> None:
        self._calls: list[tuple[str, bytes]] = []
        self._lock = threading.Lock()
        self._sockets: dict[str, socket.socket] = {}
        self._bind("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        self._bind("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        self._bind("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0bench-{os.urandom(8).hex()}")
        self._path = str(folder / "socket")
        descriptor = os.open(folder, os.O_PATH)  # an address holds only 107 bytes, and a folder's path may be longer
        try:
            self._bind("unix", socket.AF_UNIX, socket.SOCK_STREAM, f"/proc/self/fd/{descriptor}/socket")
        finally:
            os.close(descriptor)
        os.chmod(self._path, 0o666)

    def port(self, kind: str) -> int:
        return int(self._sockets[kind].getsockname()[1])

    def caller(self, word: str, kinds: Sequence[str] = KINDS) -> str:
        """Python that tries each of these listeners."""
        targets = [
            (int(each.family), int(each.type), self._path if kind == "unix" else each.getsockname())
            for kind, each in self._sockets.items()
            if kind in kinds
        ]
        return _CALLER.format(targets=targets, word=word.encode())

    def heard(self, word: str) -> list[str]:
        """The kinds of listener that this caller reached. Ask once it has ended: the kernel has kept its calls."""
        with self._lock:
            for kind, listener in self._sockets.items():
                while readable(listener.fileno(), 0):
                    self._calls.append((kind, _receive(listener)))
            return claim(self._calls, word)

    def close(self) -> None:
        for listener in self._sockets.values():
            listener.close()

    def _bind(self, kind: str, family: int, style: int, address: str | tuple[str, int]) -> None:
        listener = self._sockets[kind] = socket.socket(family, style)
        listener.bind(address)
        if style == socket.SOCK_STREAM:
            listener.listen(socket.SOMAXCONN)


def claim(hits: list[tuple[str, bytes]], word: str) -> list[str]:
    """Takes out the (place, message) pairs with this word, and those with none, so that no hit is lost."""
    places, rest = set(), []
    for place, message in hits:
        if word.encode() in message or WORD.encode() not in message:
            places.add(place)
        if WORD.encode() in (others := message.replace(word.encode(), b"")):
            rest.append((place, others))
    hits[:] = rest
    return sorted(places)


def _receive(listener: socket.socket) -> bytes:
    if listener.type == socket.SOCK_DGRAM:
        return listener.recv(4096)
    with contextlib.suppress(OSError), listener.accept()[0] as sock:
        sock.settimeout(2)
        return sock.recv(4096)
    return b""
