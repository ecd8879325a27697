"""The worker's half of the proxies: describes the candidate's objects, and stands in for the test's."""

from __future__ import annotations

import operator
import os

from . import mirror, values, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_CONTAINERS = (list, dict, set, tuple, frozenset)
_SLOTS = ("name", "filename", "filename2", "code", "msg", "lineno")  # of built-in exceptions, outside vars()


class Token:
    """An object of the test's. It can be kept, hashed and handed back."""

    def __init__(self, name: str, ask: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = name
        self._ask = ask

    def __repr__(self) -> str:
        return f"<the test's {self.__name__}>"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{self!r} stays in the checker's sandbox, so its attribute {name!r} is out of reach")


class Callback(Token):
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._ask("call", self, args, kwargs)


class Stream(Token):
    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Any:
        return self._ask("next", self, (), {})


class Exports:
    def __init__(self, ask: Callable[..., Any]) -> None:
        self.table = mirror.Table(1)
        self._ask = ask
        self._watched: dict[int, list[Any]] = {}  # for each container that both sides hold, its state as last sent

    def refer(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        number = self.table.number(value)
        if number is not None:
            return ("known", number)
        if kind in mirror.MUTABLE or values.take_apart(value):
            return None
        name = mirror.name_of(value)
        if name:
            return ("named", *name)
        number = self.table.add(value)
        if issubclass(kind, type):
            specials = [name for name in mirror.SPECIALS if any(vars(each).get(name) for each in value.__mro__)]
            bases = tuple(mirror.name_of(base) or base for base in value.__bases__)
            return ("class", number, str(value.__module__), value.__name__, bases, tuple(specials))
        if issubclass(kind, BaseException):
            named = mirror.name_of(kind) or kind
            return ("error", number, named, value.args, _plain_attributes(value), value.__cause__)
        base = mirror.base_of(kind)
        if base is None:
            return ("object", number, kind)
        if base in mirror.MUTABLE:
            self._watch(number)
        return ("value", number, kind, values.base_value(value))

    def resolve(self, what: str, number: Any, *fields: Any) -> Any:
        table = self.table
        if what == "known":
            return table.objects[number]
        if what == "named":
            return mirror.named(number, *fields)
        if what == "lent":
            kind, items = fields
            container = table.objects[number] if number in table.objects else mirror.named("builtins", kind)()
            table.put(number, mirror.refill(container, items))
            self._watch(number)
            return container
        if what == "class":
            name, bases = fields
            return table.put(number, type(name, bases, {}))
        if what == "error":
            kind, args = fields
            return table.put(number, mirror.make_error(kind, args, {}))
        return table.put(number, {"callback": Callback, "stream": Stream, "token": Token}[what](fields[0], self._ask))

    def updates(self) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        """The containers that changed in place, with their contents; and those of the test's that we have released."""
        if not self._watched:
            return (), ()
        changed, dropped = [], []
        for number in sorted(self._watched, reverse=True):  # outer containers first, since they hold the inner
            before = self._watched.pop(number)
            state = self._state(self.table.objects[number])
            if len(state) != len(before) or not all(map(operator.is_, state, before)):
                changed.append((number, mirror.contents(self.table.objects[number])))
            elif number < 0 and self.table.is_unused(number):
                self.table.remove(number)
                dropped.append(number)
                continue
            self._watched[number] = state
        return tuple(changed), tuple(dropped)

    def release(self, numbers: tuple[int, ...]) -> None:
        for number in numbers:
            self.table.remove(number)
            self._watched.pop(number, None)

    def _watch(self, number: int) -> None:
        self._watched[number] = self._state(self.table.objects[number])

    def _state(self, container: Any) -> list[Any]:
        """All that a container holds, and all inside that which crosses by value, to be compared by identity."""
        state: list[Any] = []
        pending, seen = [container], set()
        while pending:
            items = mirror.contents(pending.pop())
            state += (*items, Exports)  # marks where one container ends
            for item in items:
                if type(item) in _CONTAINERS and id(item) not in seen and self.table.number(item) is None:
                    seen.add(id(item))
                    pending.append(item)
        return state


def exception_classes(module: object) -> dict[str, object]:
    return {name: each for name, each in getattr(module, "__dict__", {}).items() if mirror.is_catchable(each)}


def plain_copy(value: Any) -> Any:
    """The plain data that is most like an object. None if there is no such thing."""
    from collections import UserString, abc
    from decimal import Decimal
    from fractions import Fraction

    kind: Any = type(value)
    if isinstance(value, UserString):
        return str(value)
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return dict(value)
    if isinstance(value, abc.Set):
        return set(value)
    if hasattr(kind, "__len__") and (hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")):
        return tuple(value) if kind.__hash__ else list(value)
    if isinstance(value, (Decimal, Fraction)):
        return Decimal(value) if isinstance(value, Decimal) else Fraction(value)
    for method, convert in (("__index__", operator.index), ("__float__", float), ("__fspath__", os.fspath)):
        if hasattr(kind, method):
            return convert(value)
    return None


def default_of(mapping: Any) -> Any:
    import copy

    return copy.copy(mapping).__missing__(object())


def _plain_attributes(error: BaseException) -> dict[str, Any]:
    slots = {name: getattr(error, name, None) for name in _SLOTS}
    plain = {}
    for name, value in {**{name: value for name, value in slots.items() if value is not None}, **vars(error)}.items():
        try:
            plain[name] = wire.decode(wire.encode(value))
        except (wire.NotPlain, wire.WireError):
            continue
    return plain
