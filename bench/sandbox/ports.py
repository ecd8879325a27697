"""Who listens on which TCP port, read from a sandbox's /proc, and forwarding a port between sandboxes."""

import contextlib
import errno
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from bench.core.errors import Fault
from bench.core.sockets import hang_up, splice
from bench.sandbox import usage

_MAX_CONNECTIONS = 256


def listening(proc: int, init: int) -> list[tuple[int, str]]:
    """Each port that is served in the init's network, with the name that /proc has for the socket."""
    tables = [usage.read(proc, f"{init}/net/{name}").decode() for name in ("tcp", "tcp6")]
    rows = [row.split() for table in tables for row in table.splitlines()[1:]]
    return [(int(row[1].rpartition(":")[2], 16), f"socket:[{row[9]}]") for row in rows if row[3] == "0A"]


def holders(proc: int, pids: Iterable[str], sockets: set[str]) -> list[int]:
    found = set()
    for pid in pids:
        for path in usage.entries(proc, f"{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(path, dir_fd=proc) in sockets:
                    found.add(int(pid))
    return sorted(found)


@contextlib.contextmanager
def turn(port: int) -> Iterator[None]:
    """A turn at one of the host's ports. The lock is a socket's name, so it holds across runs and leaves no file."""
    with socket.socket(socket.AF_UNIX) as lock:
        while True:
            try:
                lock.bind(f"\0bench-port-{port}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                time.sleep(0.02)
        yield


@contextlib.contextmanager
def forwarding(listener: socket.socket, connect: Callable[[], socket.socket]) -> Iterator[None]:
    live: set[socket.socket] = set()
    done = threading.Event()

    def carry(near: socket.socket) -> None:
        with near, contextlib.suppress(OSError, Fault), connect() as far:
            live.add(far)
            if not done.is_set():
                splice(near, far)
            live.discard(far)
        live.discard(near)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                if len(live) >= 2 * _MAX_CONNECTIONS:
                    near.close()
                    continue
                live.add(near)
                threading.Thread(target=carry, args=(near,), daemon=True).start()

    acceptor = threading.Thread(target=accept, daemon=True)
    acceptor.start()
    try:
        yield
    finally:
        done.set()
        hang_up(listener)
        acceptor.join()
        listener.close()
        for connection in live.copy():
            hang_up(connection)
