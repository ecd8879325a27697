"""A small language for saying what JSON may hold. Whatever a shape does not name is refused."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Objection:
    place: str  # such as "input[0].tools[2].type"
    problem: str
    field: str | None = None  # its name, if the objection is only that the field is unknown


Shape = Callable[[Any, str], Iterator[Objection]]  # takes a value and its place


def data(value: Any, place: str) -> Iterator[Objection]:
    """Anything at all: for what a provider only passes on, such as a schema or a tool's arguments."""
    return iter(())


def scalar(value: Any, place: str) -> Iterator[Objection]:
    if isinstance(value, dict | list):
        yield Objection(place, "must be a plain value")


def inline(value: Any, place: str) -> Iterator[Objection]:
    """Media that travels in the request. Given any other URL, the provider would fetch it."""
    if not (isinstance(value, str) and value.startswith("data:")):
        yield Objection(place, "only a data: URL is allowed")


def one_of(*allowed: object) -> Shape:
    def shape(value: Any, place: str) -> Iterator[Objection]:
        if value not in allowed:
            yield Objection(place, f"only {' or '.join(map(str, allowed))} is allowed")

    return shape


def fields(plain: str = "", /, **nested: Shape) -> Shape:
    """An object. `plain` names its fields that hold plain values, between spaces. Null is the same as absent."""
    names = frozenset(plain.split()) - nested.keys()
    known = dict.fromkeys(names, scalar) | nested

    def shape(value: Any, place: str) -> Iterator[Objection]:
        if not isinstance(value, dict):
            yield Objection(place, "must be an object")
            return
        for name, inner in value.items():
            if inner is None or (name in names and isinstance(inner, str)):  # most fields, so the short way
                continue
            here = f"{place}.{name}" if place else name
            yield from known[name](inner, here) if name in known else [Objection(here, "is not allowed", name)]

    return shape


def typed(kinds: Mapping[str, Shape], untyped: str | None = None) -> Shape:
    """An object whose `type` picks the shape of its other fields."""

    def shape(value: Any, place: str) -> Iterator[Objection]:
        if not isinstance(value, dict):
            yield Objection(place, "must be an object")
            return
        kind = untyped if value.get("type") is None else value["type"]
        if isinstance(kind, str) and kind in kinds:
            yield from kinds[kind]({name: inner for name, inner in value.items() if name != "type"}, place)
        else:
            yield Objection(f"{place}.type", f"{str(kind)[:80]} is not allowed")

    return shape


def each(item: Shape) -> Shape:
    def shape(value: Any, place: str) -> Iterator[Objection]:
        if not isinstance(value, list):
            yield Objection(place, "must be a list")
            return
        for index, inner in enumerate(value):
            yield from item(inner, f"{place}[{index}]")

    return shape


def by_name(item: Shape) -> Shape:
    """An object whose fields, whatever their names, all have one shape."""

    def shape(value: Any, place: str) -> Iterator[Objection]:
        names = value if isinstance(value, dict) else ()
        return fields(**dict.fromkeys(names, item))(value, place)

    return shape


def text_or(other: Shape) -> Shape:
    return lambda value, place: iter(()) if isinstance(value, str) else other(value, place)


def word_or(words: Collection[str], other: Shape) -> Shape:
    return lambda value, place: (one_of(*words) if isinstance(value, str) else other)(value, place)


def having(name: str, rest: Shape) -> Shape:
    """An object that must have this field, because the provider's default for it is not allowed."""

    def shape(value: Any, place: str) -> Iterator[Objection]:
        if isinstance(value, dict) and value.get(name) is None:
            yield Objection(f"{place}.{name}", "is required")
        yield from rest(value, place)

    return shape
