"""The checker's socket to the harness, which alone can start anything in the candidate's sandbox."""

from __future__ import annotations

import _thread
import os
import socket

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

SOCKET_FD = 3  # the descriptor that a checker, or a worker, is started with


class Error(Exception):
    """The candidate raised, died, or gave something other than plain data."""

    __module__ = "candidate"

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind  # the name of the exception that the candidate raised, if it raised one


class Harness:
    def __init__(self) -> None:
        os.set_inheritable(SOCKET_FD, False)
        self._socket = socket.socket(fileno=SOCKET_FD)
        self._lock = _thread.RLock()

    def ask(self, *request: object) -> Any:
        """Has a method of `verify.split.Session` run."""
        with self._lock:
            wire.send(self._socket, wire.encode(request))
            problem, value = wire.decode(wire.receive(self._socket))
        if problem:
            raise Error(problem)
        return value

    def worker(self) -> socket.socket:
        """A socket to a new worker. What is said on it does not pass through the harness."""
        with self._lock:
            self.ask("worker")
            _, (descriptor,), _, _ = socket.recv_fds(self._socket, 1, 1)
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def fail(self, reason: str, detail: str) -> NoReturn:
        """Ends the check. It is no exception, so that no `except` in a checker can turn it into a pass."""
        self.ask("fail", reason, detail)
        os._exit(1)


_harness: Harness | None = None


def harness() -> Harness:
    global _harness
    if _harness is None:
        _harness = Harness()
    return _harness
