"""Pipes and sockets that a forked child of the harness closes at once.

A training loop forks workers while other threads run trials. A copy of one of these would keep its other end from ever
seeing the end of the data, so a command would wait for input, or a fork server outlive its harness.
"""

import os
import socket
import threading
import weakref

lock = threading.RLock()  # no fork happens while it is held
_pipes: set[int] = set()
_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def pipe() -> tuple[int, int]:
    """Close both ends with `close`."""
    with lock:
        ends = os.pipe()
        _pipes.update(ends)
    return ends


def close(fd: int) -> None:
    with lock:
        _pipes.remove(fd)
        os.close(fd)


def socketpair() -> tuple[socket.socket, socket.socket]:
    with lock:
        ends = socket.socketpair()
        _sockets.update(ends)
    return ends


def _close_in_child() -> None:
    for fd in list(_pipes):
        close(fd)
    for each in list(_sockets):
        each.close()
    lock.release()


os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_close_in_child)
