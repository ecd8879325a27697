"""Where the reference gave plain data, a handle may do no more than plain data could.

So if its freedom is withheld, the handle is copied to plain data, before it has seen an operand, and the copy does the
work on this side. A deque then behaves as a list, and an object that agrees to everything as no value at all. What a
copy cannot answer, the candidate is asked in a way that does not show which answer the test wants.
"""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
from collections import deque

from . import mirror, values
from .freedoms import freedoms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

MAX_PEERS = 50  # with one hash, that a handle is compared with to find its label

# These show the handle an operand, or let it judge.
DECIDING = mirror.OPERATORS.union(mirror.COMPARISONS).union(
    ("__contains__", "__getitem__", "__setitem__", "__delitem__", "__missing__")
)
# These could each tell of other contents.
READING = frozenset(("__iter__", "__reversed__", "__len__", "__getitem__"))
# `__radd__` is `__add__` with its operands the other way round.
_REFLECTED = {f"__r{name[2:]}": name for name in mirror.OPERATORS if f"__r{name[2:]}" in mirror.OPERATORS}


class PlainCopies:
    def __init__(self, ask: Callable[..., Any], is_handle: Callable[[object], bool]) -> None:
        self._ask, self._is_handle = ask, is_handle
        # By id. Each entry holds its handle too, so that the id is not used again.
        self._known: dict[int, tuple[object, dict[str, Any]]] = {}
        self._hashes: dict[int, tuple[object, int | None]] = {}
        self._peers: dict[int | None, deque[tuple[object, object]]] = {}  # by hash: handles, with their labels

    def carry_out(self, name: str, handle: Any, args: tuple[Any, ...], kwargs: dict[str, object]) -> Any:
        """An operation on a stand-in: by the candidate if it may, and else on the copy."""
        reads = name in READING and (not args or type(args[0]) is int)
        needs_freedom = _has_contents(type(handle)) if reads else _decides(name, handle, args)
        if needs_freedom and not freedoms.use(f"handle {freedoms.place()}", decides=not reads):
            return self._without_freedom(name, handle, args)
        if name == "__hash__" and freedoms.withheld and self._hash(handle) is not None:
            return self._hash(handle)
        if name in ("__getattr__", "__call__"):  # the candidate's own code may change these
            for each in (handle, *args):
                self.forget(each)
        return self._ask(name, (handle, *args), kwargs)

    def forget(self, handle: object) -> None:
        """It may have changed, and so gets a new copy."""
        self._known.pop(id(handle), None)

    def _without_freedom(self, name: str, handle: Any, args: tuple[Any, ...]) -> Any:
        if name == "__missing__":
            return self._default(handle, *args)
        base = mirror.base_of(type(handle))
        attribute = args[0] if name == "__getattr__" else name
        if base and hasattr(base, attribute):  # it holds its value on this side already
            found = getattr(base, attribute).__get__(handle)
            return found if name == "__getattr__" else found(*args)
        if name == "__getattr__":
            found = self._ask(name, (handle, attribute), {})
            if not callable(found) and not self._is_handle(found):  # a field, which is shown nothing
                return found
        if name in ("__eq__", "__ne__"):
            return (self._label(handle) is self._label(*args)) == (name == "__eq__")
        operands = [values.base_value(handle) if base else self._copy(handle), *map(self._copy, args)]
        if name in mirror.COMPARISONS and type(operands[0]) is not set:
            return self._order(name, handle, *args)
        if name in _REFLECTED:
            name, operands = _REFLECTED[name], operands[::-1]
        return (getattr(operator, name, None) or getattr(builtins, name.strip("_")))(*operands)

    def _once(self, handle: object, what: str, find: Callable[[], Any]) -> Any:
        if what not in self._known.get(id(handle), (None, {}))[1]:
            found = find()
            self._known.setdefault(id(handle), (handle, {}))[1][what] = found
        return self._known[id(handle)][1][what]

    def _copy(self, value: Any) -> Any:
        def find() -> Any:
            copy = self._ask("copy", (value,), {})
            if copy is not None and not self._is_handle(copy):
                return copy
            return _Replay(self._ask("__iter__", (value,), {})) if _defines(type(value), "__iter__") else object()

        return self._once(value, "copy", find) if self._is_handle(value) else value

    def _default(self, handle: Any, key: object) -> Any:
        """Only an empty one, as a Counter has: any other would make every key look present."""
        default = self._once(handle, "default", lambda: self._ask("default", (handle,), {}))
        if self._is_handle(default) or default:
            raise KeyError(key)
        return default

    def _label(self, handle: Any) -> object:
        """Equal handles share one. Then equality is consistent, as between plain values."""

        def find() -> object:
            peers = self._peers.setdefault(self._hash(handle), deque(maxlen=MAX_PEERS))
            for peer, label in list(peers):
                if peer is not handle and self._ask("__eq__", (handle, peer), {}) is True:
                    return label
            peers.appendleft((handle, object()))
            return peers[0][1]

        return self._once(handle, "label", find)

    def _order(self, name: str, left: Any, right: Any) -> bool:
        """The candidate gets the same two questions whichever operator the test has, and whichever way round."""
        first, second = sorted((left, right), key=id)
        rising = self._ask("__lt__", (first, second), {}) is True
        falling = self._ask("__lt__", (second, first), {}) is True
        rank = falling - rising
        return bool(getattr(operator, name)(rank if first is left else -rank, 0))

    def _hash(self, handle: Any) -> int | None:
        """Asked once and for all, so that two handles cannot differ in a set and then be equal."""
        if id(handle) not in self._hashes:
            try:
                found = self._ask("__hash__", (handle,), {})
            except TypeError:
                found = None
            self._hashes[id(handle)] = handle, found if type(found) is int else None
        return self._hashes[id(handle)][1]


class _Replay:
    """An iterator as a list. It is read only as far as the test reads, since it may have no end."""

    def __init__(self, source: Any) -> None:
        self._items: list[Any] = []
        self._source = source

    def __iter__(self) -> Iterator[Any]:
        for index in itertools.count():
            if index == len(self._items):
                try:
                    self._items.append(next(self._source))
                except StopIteration:
                    self._source = iter(())
                    return
            yield self._items[index]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]


def _has_contents(kind: type) -> bool:
    return _defines(kind, "__iter__") or (_defines(kind, "__len__") and _defines(kind, "__getitem__"))


def _defines(kind: type, name: str) -> bool:
    """hasattr would also find what a stand-in class has itself, for enums."""
    return any(name in vars(each) for each in kind.__mro__)


def _decides(name: str, handle: object, args: tuple[Any, ...]) -> bool:
    if name == "__getattr__":
        return args[0] in _plain_attributes()
    return name in DECIDING and not (name == "__eq__" and args[0] is handle)


@functools.cache
def _plain_attributes() -> frozenset[str]:
    from datetime import datetime, timedelta
    from decimal import Decimal
    from fractions import Fraction

    kinds = (*values.BASES, bytearray, range, datetime, timedelta, Decimal, Fraction)
    return frozenset(name for kind in kinds for name in dir(kind) if not name.startswith("_"))
