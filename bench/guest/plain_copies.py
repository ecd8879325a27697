"""Where the reference gave plain data, a handle may do no more than plain data could.

So if its freedom is withheld, the handle is copied to plain data once, before it has seen an operand, and the copy does
the work on this side. A deque then behaves as a list, and an object that agrees to everything as no value at all.
"""

from __future__ import annotations

import builtins
import functools
import operator

from . import mirror, values
from .freedoms import freedoms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# These show the handle an operand, or let it judge.
DECIDING = mirror.OPERATORS.union(mirror.COMPARISONS).union(
    ("__contains__", "__getitem__", "__setitem__", "__delitem__", "__missing__")
)
_READING = ("__iter__", "__reversed__", "__len__", "__bool__", "__getitem__")


def needs_freedom(name: str, handle: object, args: tuple[Any, ...]) -> bool:
    if name == "__getattr__":
        return args[0] in _plain_attributes()
    if name == "__getitem__":
        return type(args[0]) is not int
    return name in DECIDING and not (name == "__eq__" and args[0] is handle)


class PlainCopies:
    def __init__(self, ask: Callable[..., Any], is_stand_in: Callable[[object], bool]) -> None:
        self._ask, self._is_stand_in = ask, is_stand_in
        # By id. Each entry holds its handle too, so that the id is not used again.
        self._copies: dict[int, tuple[object, Any]] = {}
        self._hashes: dict[int, tuple[object, int | None]] = {}

    def carry_out(self, name: str, handle: Any, args: tuple[Any, ...], kwargs: dict[str, object]) -> Any:
        """An operation on a stand-in: by the candidate if it may, and else on the copy."""
        if needs_freedom(name, handle, args):
            if not freedoms.use(f"handle {freedoms.place()}"):
                return self._on_copy(name, handle, args)
        elif name in _READING and id(handle) in self._copies and type(self._copy(handle)) is not object:
            return self._on_copy(name, handle, args)
        elif name == "__hash__" and freedoms.withheld and self._hash(handle) is not None:
            return self._hash(handle)
        if name == "__getattr__" or name in DECIDING:  # the test takes it for an object, which may change
            self._copies.pop(id(handle), None)
        return self._ask(name, (handle, *args), kwargs)

    def _on_copy(self, name: str, handle: Any, args: tuple[Any, ...]) -> Any:
        if name == "__missing__":
            raise KeyError(*args)
        base = mirror.base_of(type(handle))
        if base:  # it holds its value on this side already
            attribute = args[0] if name == "__getattr__" else name
            if not hasattr(base, attribute):
                raise AttributeError(f"{base.__name__!r} object has no attribute {attribute!r}")
            found = getattr(base, attribute).__get__(handle)
            return found if name == "__getattr__" else found(*args)
        if name in ("__eq__", "__ne__") and self._hash(handle) != self._hash(args[0]):
            return name == "__ne__"
        operands = [self._copy(each) for each in (handle, *args)]
        if name in mirror.OPERATORS and name.replace("__r", "__") in mirror.OPERATORS:
            name, operands = name.replace("__r", "__"), operands[::-1]
        return (getattr(operator, name, None) or getattr(builtins, name.strip("_")))(*operands)

    def _copy(self, value: Any) -> Any:
        if not self._is_stand_in(value):
            return value
        if id(value) not in self._copies:
            copy = self._ask("copy", (value,), {})
            self._copies[id(value)] = value, object() if copy is None or self._is_stand_in(copy) else copy
        return self._copies[id(value)][1]

    def _hash(self, handle: Any) -> int | None:
        """Asked once, so that two handles cannot differ in a set and then be equal."""
        if id(handle) not in self._hashes:
            try:
                found = self._ask("__hash__", (handle,), {})
            except TypeError:
                found = None
            self._hashes[id(handle)] = handle, found if type(found) is int else None
        return self._hashes[id(handle)][1]


@functools.cache
def _plain_attributes() -> frozenset[str]:
    from datetime import datetime, timedelta
    from decimal import Decimal
    from fractions import Fraction

    kinds = (*values.BASES, bytearray, range, datetime, timedelta, Decimal, Fraction)
    return frozenset(name for kind in kinds for name in dir(kind) if not name.startswith("_"))
