"""Plain data beyond Python's literals: dates, numbers and ranges as fields, and subclasses as their base values."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_BITS = 1 << 14  # of a Fraction's or a range's numbers: building one divides them, in quadratic time

# Each copies through the base type's own method, which a subclass cannot redefine. An OrderedDict has its own order.
BASES: dict[type, Callable[[Any], Any]] = {
    list: list.copy,
    dict: lambda value: dict(value.items() if hasattr(type(value), "move_to_end") else dict.items(value)),
    set: lambda value: set(set.__iter__(value)),
    frozenset: lambda value: frozenset(frozenset.__iter__(value)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    int: int.__int__,
    float: float.__float__,
    complex: lambda value: complex(value.real, value.imag),
}
_MODULES = {
    "Decimal": "decimal",
    "Fraction": "fractions",
    **dict.fromkeys(("date", "time", "datetime", "timedelta", "timezone"), "datetime"),
}


def base_value(value: object) -> Any:
    """A Counter as a dict, a named tuple as a tuple, and so on. None for a value with no plain base."""
    for base in type(value).__mro__:
        if base in BASES:
            return BASES[base](value)
    return None


def take_apart(value: Any) -> tuple[Any, ...] | None:
    """The name and the fields of a value of one of these types. None for any other, their subclasses included."""
    kind = type(value)
    if kind is range:
        return ("range", value.start, value.stop, value.step)
    if kind is slice:
        return ("slice", value.start, value.stop, value.step)
    if kind is bytearray:
        return ("bytearray", bytes(value))
    name = kind.__name__
    if name not in _MODULES or kind is not getattr(sys.modules.get(_MODULES[name]), name, None):
        return None
    if name == "Decimal":
        return (name, str(value))
    if name == "Fraction":
        return (name, value.numerator, value.denominator)
    if name == "timedelta":
        return (name, value.days, value.seconds, value.microseconds)
    if name == "timezone":
        return (name, *value.__getinitargs__())
    day = () if name == "time" else (value.year, value.month, value.day)
    if name == "date":
        return (name, *day)
    return (name, _zone(value), value.fold, *day, value.hour, value.minute, value.second, value.microsecond)


def put_together(name: object, *fields: Any) -> Any:
    """The reverse. The fields are hostile, so their exact types are checked before a constructor sees them."""
    if type(name) is not str or len(fields) > 9:
        raise ValueError("no such kind of value")
    kinds = [type(field) for field in fields]
    # A stand-in can have any name, but its type is not `type`.
    shape = " ".join(kind.__name__ if type(kind) is type else "?" for kind in kinds)
    if name == "slice":
        return slice(*fields)
    if name == "bytearray" and shape == "bytes":
        return bytearray(*fields)
    if any(type(field) is int and field.bit_length() > MAX_BITS for field in fields):
        raise ValueError(f"a number of more than {MAX_BITS} bits")
    if name == "range" and shape == "int int int":
        return range(*fields)
    if name == "Decimal" and shape == "str":
        from decimal import Decimal

        return Decimal(*fields)
    if name == "Fraction" and shape == "int int":
        from fractions import Fraction

        return Fraction(*fields)
    import datetime

    if name == "timezone" and shape in ("timedelta", "timedelta str"):
        return datetime.timezone(*fields)
    if name in ("date", "timedelta") and shape == "int int int":
        return getattr(datetime, name)(*fields)
    numbers = " int" * (5 if name == "time" else 8)
    if name in ("time", "datetime") and shape in ("NoneType" + numbers, "timezone" + numbers):
        return getattr(datetime, name)(*fields[2:], tzinfo=fields[0], fold=fields[1])
    raise ValueError("no such kind of value")


def _zone(moment: Any) -> Any:
    """A time zone with rules of its own is code, so it crosses as the offset that it gives at this moment."""
    import datetime

    if type(moment.tzinfo) is datetime.timezone:
        return moment.tzinfo
    offset = moment.utcoffset()
    return None if offset is None else datetime.timezone(offset)
