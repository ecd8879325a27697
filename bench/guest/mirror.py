"""What both ends of a worker's socket know about objects that stay on their side (Python 3.8 or later)."""

from __future__ import annotations

import sys

from . import values, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "divmod", "pow")
_BITWISE = ("lshift", "rshift", "and", "or", "xor")
OPERATORS = frozenset(f"__{side}{name}__" for name in _ARITHMETIC + _BITWISE for side in ("", "r", "i"))
# A stand-in has each of these only if the candidate's class has, so that Python's own fallbacks still apply.
SPECIALS = OPERATORS.union(
    ("__call__", "__enter__", "__exit__", "__iter__", "__next__", "__reversed__", "__len__", "__contains__"),
    ("__getitem__", "__setitem__", "__delitem__", "__missing__", "__neg__", "__pos__", "__abs__", "__invert__"),
    ("__int__", "__float__", "__complex__", "__index__", "__round__", "__floor__", "__ceil__", "__trunc__"),
    ("__bytes__", "__fspath__"),
)
MUTABLE = (list, dict, set)

# Exceptions of these modules cross by name. Not unittest's or pytest's, some of which end a test without failing it.
_EXCEPTIONS = frozenset().union(
    ("builtins", "argparse", "binascii", "concurrent.futures._base", "configparser", "_csv", "dataclasses", "decimal"),
    ("graphlib", "io", "ipaddress", "json.decoder", "queue", "_queue", "re", "sqlite3", "statistics", "struct"),
    ("subprocess", "zlib"),
)
_OTHERS = {
    "builtins": ("object", "bool", "range", "NotImplemented", *(base.__name__ for base in values.BASES)),
    "datetime": ("date", "time", "datetime", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
}


class Table:
    """Objects by number, and numbers by object. The candidate's count up from 1, the checker's down from -1."""

    def __init__(self, step: int) -> None:
        self.objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._step = step
        self._last = 0

    def number(self, value: object) -> int | None:
        return self._numbers.get(id(value))

    def add(self, value: object) -> int:
        self._last += self._step
        self.put(self._last, value)
        return self._last

    def put(self, number: int, value: Any) -> Any:
        self.objects[number] = value
        self._numbers[id(value)] = number
        return value

    def remove(self, number: int) -> None:
        del self._numbers[id(self.objects.pop(number))]

    def is_unused(self, number: int) -> bool:
        return sys.getrefcount(self.objects[number]) <= 2  # this table's, and the argument


def name_of(value: object) -> tuple[str, str] | None:
    """The module and name of one of the few things that are the same on both sides."""
    if value is NotImplemented:
        return "builtins", "NotImplemented"
    if isinstance(value, type) and named(value.__module__, value.__name__) is value:
        return value.__module__, value.__name__
    return None


def named(module: str, name: str) -> Any:
    if name in _OTHERS.get(module, ()):
        return getattr(__import__(module), name)
    if module in _EXCEPTIONS:
        __import__(module)
        found = vars(sys.modules[module]).get(name)
        if isinstance(found, type) and issubclass(found, BaseException):
            return found
    return None


def is_catchable(value: object) -> bool:
    """Whether this is an exception class, or a tuple with one."""
    if issubclass(type(value), tuple):
        return any(map(is_catchable, tuple.__iter__(value)))  # type: ignore[arg-type]
    return issubclass(type(value), type) and issubclass(value, BaseException)  # type: ignore[arg-type]


def base_of(kind: type) -> Any:
    """The plain type that a class derives from, or None."""
    for base in kind.__mro__:
        if base in values.BASES:
            return base
    return None


def contents(container: Any) -> tuple[Any, ...]:
    """What a list, dict or set holds; of a dict, keys and values in turn."""
    plain = values.base_value(container)
    return tuple([part for pair in plain.items() for part in pair] if type(plain) is dict else plain)


def refill(container: Any, items: tuple[Any, ...]) -> Any:
    """The reverse, in place. A stand-in's own methods would ask the other side, so it gets its base's."""
    base = base_of(type(container))
    methods = type(container) if type(type(container)) is type and hasattr(container, "move_to_end") else base
    filling = wire.collect({list: b"l", dict: b"d", set: b"e"}[base], list(items))
    methods.clear(container)
    (methods.extend if base is list else methods.update)(container, filling)
    return container


def make_error(kind: Any, args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    """An exception as the other side had it. Only built-in code runs: a class's own __init__ takes other arguments."""
    base = next(base for base in kind.__mro__ if name_of(base) and base.__module__ == "builtins")
    error: BaseException = base.__new__(kind, *args)
    try:
        base.__init__(error, *args)
    except TypeError:
        BaseException.__init__(error, *args)
    for name, value in attributes.items():
        inherited = next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), None)
        if not str.startswith(name, "__") and not callable(inherited) and not isinstance(inherited, property):
            BaseException.__setattr__(error, name, value)
    return error
