"""Requests between the harness, the fork server and each sandbox's init.

A request is one byte that carries descriptors. The first is a new connection, on which the request's
body and every answer travel. So many threads can share one socket with no lock, and hanging up cancels a request.
"""

import errno
import json
import os
import socket
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]

_MAX_DESCRIPTORS = 200
_TRUNCATED = int(socket.MSG_CTRUNC)  # arithmetic on the enum is slow


def request(
    peer: socket.socket, ends: tuple[socket.socket, socket.socket], body: Message, fds: Sequence[int] = ()
) -> socket.socket:
    """`ends` is a new pair of sockets. Returns the one on which the answers come."""
    sock, far_end = ends
    try:
        with far_end:
            socket.send_fds(peer, [b"?"], [far_end.fileno(), *fds])
        send(sock, body)
    except OSError:
        sock.close()
        raise
    return sock


def accept(peer: socket.socket) -> tuple[socket.socket, Message, list[int]]:
    """The next request: its socket, body and descriptors. EOFError when the peer has gone."""
    _, (first, *fds) = _take(peer, 1)
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, first)
    return sock, receive(sock)[0], fds


def send(sock: socket.socket, body: Message, fds: Sequence[int] = ()) -> None:
    text = json.dumps(body).encode()
    data = len(text).to_bytes(4) + text
    sent = socket.send_fds(sock, [data], fds) if fds else 0
    if sent < len(data):
        sock.sendall(data[sent:])


def receive(sock: socket.socket) -> tuple[Message, list[int]]:
    size, fds = _take(sock, 4)
    return json.loads(_take(sock, int.from_bytes(size))[0].decode()), fds


def _take(sock: socket.socket, size: int) -> tuple[bytes, list[int]]:
    # Not socket.recv_fds, which ignores its flags, and so would let these descriptors leak through exec.
    data, fds = b"", list[int]()
    while len(data) < size:
        try:
            more, extra, flags, _ = sock.recvmsg(size - len(data), 4 * _MAX_DESCRIPTORS + 16, socket.MSG_CMSG_CLOEXEC)
        except ConnectionError:
            more, extra, flags = b"", [], 0
        for _, _, payload in extra:
            fds += memoryview(payload).cast("i")
        if not more or flags & _TRUNCATED:
            close_all(fds)
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) if more else EOFError
        data += more
    return data, fds


def describe(error: BaseException) -> str:
    if not isinstance(error, OSError):
        return repr(error)
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)


def close_all(fds: Sequence[int]) -> None:
    for fd in fds:
        os.close(fd)
