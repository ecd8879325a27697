"""Plain data as bytes, and messages of it over a socket.

The decoder reads straight from the candidate. It builds only the types named here, runs no code of the sender's
choosing, and answers anything else with `WireError`. A value is a tag byte and then its content:

    N T F        None, True, False
    i f c        an int of 64 bits, a float, a complex: fixed sizes, big-endian
    I s b        a larger int, a str, bytes: a length, then that many bytes
    l t e z d    a list, tuple, set, frozenset, dict (keys and values in turn): a count, then that many values
    v            a date, Decimal or the like (see `values`): a count, then its name and its fields
    o            an object that stays on its side: a count, then fields that only the caller's hooks understand
"""

from __future__ import annotations

import struct

from . import values

TYPE_CHECKING = False  # importing typing would cost more than starting a sandbox
if TYPE_CHECKING:
    import socket
    from typing import Any, Callable, Optional

    Refer = Callable[[Any], Optional[tuple[Any, ...]]]
    Resolve = Callable[..., Any]

MAX_BYTES = 32 << 20  # in one message
MAX_VALUES = 2_000_000
MAX_DEPTH = 200
MAX_COLLISIONS = 64  # keys with one hash in a set or dict, which takes quadratic time to build from them

_COUNT = struct.Struct(">I")
_HEAD = struct.Struct(">cI")
_INT = struct.Struct(">cq")
_FLOAT = struct.Struct(">cd")
_COMPLEX = struct.Struct(">cdd")
_SEQUENCES: dict[type, bytes] = {list: b"l", set: b"e", frozenset: b"z"}
_STRINGS = {b"s", b"b", b"I"}
_CONTAINERS = {b"l", b"t", b"e", b"z", b"d", b"v", b"o"}
_MALFORMED = (struct.error, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_CONSTANTS = {b"N": None, b"T": True, b"F": False}


class WireError(Exception):
    """Bytes that are no message, or a value that is too large or too deep for one."""


class NotPlain(TypeError):
    """A value of a type that has no encoding."""


def encode(value: object, refer: Refer | None = None) -> bytes:
    """`refer` is offered each list, dict, set and object. It gives fields to send in its place, or None."""
    out = bytearray()
    room = MAX_VALUES

    def put(value: Any, depth: int) -> None:
        nonlocal out
        kind = type(value)
        if kind is tuple:
            put_all(b"t", value, depth)
        elif kind is str:
            put_bytes(b"s", value.encode("utf-8", "surrogatepass"))
        elif kind is int:
            if -(1 << 63) <= value < 1 << 63:
                out += _INT.pack(b"i", value)
            else:
                put_bytes(b"I", value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))
        elif value is None or kind is bool:
            out += b"N" if value is None else b"T" if value else b"F"
        elif kind is float:
            out += _FLOAT.pack(b"f", value)
        elif kind is complex:
            out += _COMPLEX.pack(b"c", value.real, value.imag)
        elif kind is bytes:
            put_bytes(b"b", value)
        elif refer and kind is not frozenset and (fields := refer(value)) is not None:
            put_all(b"o", fields, depth)
        elif kind in _SEQUENCES:
            put_all(_SEQUENCES[kind], value, depth)
        elif kind is dict:
            put_all(b"d", [part for pair in value.items() for part in pair], depth)
        elif (fields := values.take_apart(value)) is not None:
            put_all(b"v", fields, depth)
        elif (base := values.base_value(value)) is not None:
            put(base, depth)
        else:
            raise NotPlain(f"an object of type {kind.__name__} is not plain data")

    def put_bytes(tag: bytes, data: bytes) -> None:
        nonlocal out
        if len(out) + len(data) > MAX_BYTES:
            raise _excess(room, 0)
        out += _HEAD.pack(tag, len(data))
        out += data

    def put_all(tag: bytes, items: Any, depth: int) -> None:
        nonlocal out, room
        room -= len(items)
        if room < 0 or depth >= MAX_DEPTH:
            raise _excess(room, depth)
        out += _HEAD.pack(tag, len(items))
        for item in items:
            put(item, depth + 1)

    try:
        put(value, 0)
    except RecursionError:
        raise WireError("nested too deeply, or cyclic") from None
    if len(out) > MAX_BYTES:
        raise _excess()
    return bytes(out)


def decode(data: bytes, resolve: Resolve | None = None) -> Any:
    """`resolve` is given the fields of each object, which are as hostile as the rest."""
    if len(data) > MAX_BYTES:
        raise _excess()
    at = 0
    room = MAX_VALUES

    def take(depth: int) -> Any:
        nonlocal at, room
        start, tag = at, data[at : at + 1]
        if tag == b"i":
            at += _INT.size
            return _INT.unpack_from(data, start)[1]
        if tag in _CONSTANTS:
            at += 1
            return _CONSTANTS[tag]
        if tag == b"f":
            at += _FLOAT.size
            return _FLOAT.unpack_from(data, start)[1]
        if tag == b"c":
            at += _COMPLEX.size
            return complex(*_COMPLEX.unpack_from(data, start)[1:])
        count = _HEAD.unpack_from(data, start)[1]
        at += _HEAD.size
        if count > len(data) - at:
            raise WireError("cut short")
        if tag in _STRINGS:
            at += count
            raw = data[at - count : at]
            if tag == b"s":
                return raw.decode("utf-8", "surrogatepass")
            return raw if tag == b"b" else int.from_bytes(raw, "big", signed=True)
        if tag not in _CONTAINERS:
            raise WireError(f"unknown tag {tag!r}")
        room -= count
        if room < 0 or depth >= MAX_DEPTH:
            raise _excess(room, depth)
        items = []
        for _ in range(count):
            items.append(take(depth + 1))
        if tag == b"t":
            return tuple(items)
        if tag == b"v":
            return values.put_together(*items)
        if tag != b"o":
            return collect(tag, items)
        if resolve is None:
            raise WireError("an object where only plain data may be")
        return resolve(*items)

    try:
        value = take(0)
    except _MALFORMED as error:
        raise WireError(f"malformed ({type(error).__name__}: {str(error)[:200]})") from None
    if at != len(data):
        raise WireError("bytes after the end")
    return value


def collect(tag: bytes, items: list[Any]) -> Any:
    """The list, set, frozenset or dict that a tag names."""
    if tag == b"l":
        return items
    keys = items[::2] if tag == b"d" else items
    if len(keys) > MAX_COLLISIONS:
        hashes = sorted(map(hash, keys))
        if any(map(int.__eq__, hashes, hashes[MAX_COLLISIONS:])):
            raise WireError(f"more than {MAX_COLLISIONS} keys with one hash")
    if tag != b"d":
        return set(keys) if tag == b"e" else frozenset(keys)
    if len(items) % 2:
        raise WireError("a key without a value")
    return dict(zip(keys, items[1::2]))


def send(connection: socket.socket, data: bytes) -> None:
    connection.sendall(_COUNT.pack(len(data)) + data)


def receive(connection: socket.socket) -> bytes:
    """One message, still encoded. Raises EOFError if the other side has gone."""
    (size,) = _COUNT.unpack(_read(connection, _COUNT.size))
    if size > MAX_BYTES:
        raise _excess()
    return _read(connection, size)


def _read(connection: socket.socket, size: int) -> bytes:
    first = connection.recv(min(size, 1 << 18)) if size else b""
    if len(first) == size:
        return first
    data = bytearray(first)
    while len(data) < size:
        chunk = connection.recv(min(size - len(data), 1 << 18))
        if not chunk:
            raise EOFError
        data += chunk
    return bytes(data)


def _excess(room: int = 0, depth: int = 0) -> WireError:
    if room < 0:
        return WireError(f"more than {MAX_VALUES:,} values")
    if depth >= MAX_DEPTH:
        return WireError(f"nested more than {MAX_DEPTH} levels deep, or cyclic")
    return WireError(f"larger than {MAX_BYTES >> 20} MiB")
