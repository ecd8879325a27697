"""Carrying bytes between sockets, and ending that from another thread."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

CHUNK = 64 << 10

Read = Callable[[int], bytes]


def hang_up(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    """Wake whoever waits on it. Closing would not, and TLS's own shutdown is not safe from another thread."""
    with suppress(OSError):
        socket.socket.shutdown(connection, how)


def copy_stream(read: Read, sink: socket.socket) -> None:
    """Pass on all that comes, at once, and then its end."""
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := read(CHUNK):
            sink.sendall(data)
    hang_up(sink, socket.SHUT_WR)


def splice(near: socket.socket, far: socket.socket, read: Read | None = None) -> None:
    """Both ways, until both have ended. `read` stands in for `near.recv` where a buffer has read ahead."""
    back = threading.Thread(target=copy_stream, args=(far.recv, near), daemon=True)
    back.start()
    copy_stream(read or near.recv, far)
    back.join()
