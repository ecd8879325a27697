"""An option is declared once, as a field of a dataclass. Its flag, its checks and its stored form come from that."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from bench.core.errors import InputError, suggest

_WANTED = {str: "text in quotes", bool: "true or false", Path: "a path", tuple: "a pair"}
SECRET_FLAGS = ("env", "judge-env", "header", "judge-header")  # no value of these is written anywhere


def split_secret(text: str) -> tuple[str, str | None]:
    """The name and the value in NAME=VALUE, in a header's NAME: VALUE, or in NAME alone."""
    name, *value = re.split("=|: *", text, maxsplit=1)
    return name, value[0] if value else None


@dataclass(frozen=True)
class Option:
    flag: str  # without its dashes
    kind: type  # of one value: str, int, float, bool, Path, or tuple for a pair
    metavar: str
    help: str
    default: Any = None  # () makes it a list, whose flag repeats
    choices: Sequence[str] = ()
    least: int = 1  # for an int; a float must be above 0
    below: float = math.inf
    optional_limit: bool = False  # in the API, math.inf lifts it. A flag is stored as JSON, which has no infinity.
    parse: Callable[[str, str], Any] | None = None  # from the flag's text and its name, to a pair

    def field(self) -> Any:
        return field(default=self.default, repr=self.flag not in SECRET_FLAGS, metadata={"option": self})

    def check(self, value: Any, where: str) -> Any:
        """The value, with paths as Path. Raises InputError."""
        if self.default != ():
            return None if value is None and self.default is None else self._check_one(value, where)
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Collection):
            raise InputError(where, f"must be a list, not {type(value).__name__}")
        checked = tuple(self._check_one(each, where) for each in value)
        return checked if self.kind is Path else value

    def from_flag(self, given: Any) -> Any:
        where = f"--{self.flag}"

        def convert(value: Any) -> Any:
            if self.parse:
                return self.parse(value, where)
            return os.path.expanduser(value) if self.kind is Path else value

        value = tuple(map(convert, given)) if self.default == () else convert(given)
        return replace(self, optional_limit=False).check(value, where)

    def _check_one(self, value: Any, where: str) -> Any:
        if self.kind is Path and isinstance(value, str | os.PathLike):
            return Path(value)
        if self.kind is int:
            wanted = f"{self.least} or more, not {value}" if type(value) is int else "a whole number"
            right = type(value) is int and value >= self.least
        elif self.kind is float:
            bound = f" and below {self.below:,.0f}" if self.below < math.inf else ""
            wanted = f"a number above 0{bound}, not {value!r:.40}"
            right = isinstance(value, int | float) and not isinstance(value, bool)
            right = right and (0 < value < self.below or (self.optional_limit and value == math.inf))
        elif self.kind is tuple:
            wanted, right = _WANTED[tuple], isinstance(value, tuple | list) and len(value) == 2
        else:
            wanted, right = _WANTED[self.kind], isinstance(value, self.kind) and "\0" not in str(value)
        if not right:
            raise InputError(where, f"must be {wanted}")
        if self.choices and value not in self.choices:
            raise InputError(where, f"{value!r} is unknown; {suggest(value, self.choices)}")
        return value


def option(*arguments: Any, **more: Any) -> Any:
    return Option(*arguments, **more).field()


@dataclass(frozen=True)
class Options:
    """The base of each dataclass of options. Its values are checked when it is made."""

    def __post_init__(self) -> None:
        for name, each in self.declared().items():
            object.__setattr__(self, name, each.check(getattr(self, name), name))
        for name, kind in self._nested().items():
            if not isinstance(getattr(self, name), kind):
                raise InputError(name, f"must be {kind.__name__}(...), not {type(getattr(self, name)).__name__}")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls) if each.metadata}

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Self:
        """From the flags of an `Invocation`."""
        given = {name: each for name, each in cls.declared().items() if flags.get(each.flag) is not None}
        values = {name: each.from_flag(flags[each.flag]) for name, each in given.items()}
        return cls(**values, **{name: kind.of(flags) for name, kind in cls._nested().items()})

    @classmethod
    def _nested(cls) -> dict[str, type[Options]]:
        factories: dict[str, Any] = {each.name: each.default_factory for each in fields(cls)}
        return {name: kind for name, kind in factories.items() if Options in getattr(kind, "__mro__", ())}


@dataclass(frozen=True)
class Invocation:
    """A command line as data, which is how it is stored and changed."""

    command: str
    operands: Sequence[str] = ()
    flags: Mapping[str, Any] = field(default_factory=dict)  # only those that were given; each value is JSON

    def without(self, *names: str) -> Invocation:
        return replace(self, flags={name: value for name, value in self.flags.items() if name not in names})

    def plus(self, flags: Mapping[str, Any]) -> Invocation:
        """As if these had been typed last: they add to a list, and replace any other value."""
        merged = dict(self.flags)
        for name, value in flags.items():
            merged[name] = [*merged.get(name, ()), *value] if isinstance(value, list) else value
        return replace(self, flags=merged)

    def redacted(self) -> Invocation:
        """With each variable reduced to its name."""
        secret = {name: self.flags[name] for name in SECRET_FLAGS if name in self.flags}
        names = {name: [split_secret(each)[0] for each in values] for name, values in secret.items()}
        return replace(self, flags={**self.flags, **names})

    def words(self) -> list[str]:
        words = []
        for name, given in self.flags.items():
            for value in given if isinstance(given, list) else [given]:
                if value is True:
                    words.append(f"--{name}")
                elif str(value).startswith("-"):
                    words.append(f"--{name}={value}")
                else:
                    words += [f"--{name}", str(value)]
        if any(operand.startswith("-") for operand in self.operands):
            return [self.command, *words, "--", *self.operands]
        return [self.command, *self.operands, *words]
