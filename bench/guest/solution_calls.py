"""Calls a function of solution.py in the candidate's sandbox, for `evalplus`, and hands a long result over in pieces.

Nothing here is a security control: whatever this returns, the candidate's function could have returned too.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PIECE = 5_000  # items; some published results have more values than one message may

_result: Any = ()


def call(function: str, form: str, *args: object) -> tuple[Any, int]:
    """The result; or an empty one of its type, and the number of pieces to fetch."""
    global _result
    result = getattr(import_module("solution"), function)(*args)
    if form == "set":
        result = set(result)
    elif form == "presence" and not isinstance(result, bool):
        result = result is not None
    if type(result) not in (list, tuple) or len(result) <= PIECE:
        return result, 0
    _result = result
    return result[:0], -(-len(result) // PIECE)


def piece(number: int) -> Any:
    return piece_of(_result, number)


def digest(number: int) -> bytes | None:
    return digest_of(piece(number))


def piece_of(result: Any, number: int) -> Any:
    return result[number * PIECE : (number + 1) * PIECE]


def digest_of(value: Any) -> bytes | None:
    from hashlib import sha256

    try:
        return sha256(ascii(value).encode()).digest()
    except ValueError:  # a number with too many digits to spell out
        return None
