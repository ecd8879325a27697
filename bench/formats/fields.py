"""Typed access to a table from someone's file. Each complaint names the file and the field."""

from __future__ import annotations

import json
import math
import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any, TypeVar, overload

from bench.core.errors import InputError, suggest
from bench.core.task import WORKSPACE, Variables

T = TypeVar("T")
Word = TypeVar("Word", bound=str)

_REQUIRED: Any = object()


class Fields:
    """A getter without a default makes its field required. A null counts as absent."""

    def __init__(self, data: object, where: object, name: str = "") -> None:
        self.where = where
        self.name = name
        if not isinstance(data, Mapping):
            found = "but is empty" if data is None else f"not {_show(data)}"
            raise InputError(f"{where}: {name}" if name else where, f"must be a table of fields, {found}")
        self.data: Mapping[str, Any] = data

    def __contains__(self, key: str) -> bool:
        return self.data.get(key) is not None

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.where}: {self._full(key)}", problem)

    def only(self, *known: str) -> Fields:
        """Refuses any other key. Call it first, so that a typo is reported as one, and not as a missing field."""
        for key in self.data:
            if key not in known:
                raise self.error(key, f"unknown key; {suggest(str(key), known)}")
        return self

    def table(self, key: str) -> Fields:
        """Empty where it is absent."""
        return Fields(self.data[key] if key in self else {}, self.where, self._full(key))

    def tables(self, key: str) -> list[Fields]:
        items = self._get(key, [], list, "a list of tables")
        return [Fields(item, self.where, f"{self._full(key)}[{index}]") for index, item in enumerate(items)]

    @overload
    def text(self, key: str) -> str: ...
    @overload
    def text(self, key: str, default: T) -> str | T: ...
    def text(self, key: str, default: Any = _REQUIRED) -> Any:
        text = self._get(key, default, str, "a string")
        self.encodable(key)
        return text

    def encodable(self, *keys: str) -> None:
        """JSON can spell half of a character, which no file can hold. Looks into tables and lists too."""
        for key in keys:
            value = self.data.get(key)
            text = key + (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            if not text.isascii() and re.search("[\ud800-\udfff]", text):
                raise self.error(key, "holds half of a surrogate pair; write the whole character")

    def workdir(self) -> str | None:
        if (text := self.text("workdir", None)) is None:
            return None
        path = "/" + posixpath.normpath(text).lstrip("/")
        if not text.startswith("/") or path == "/" or "\0" in path:
            raise self.error("workdir", f'must be an absolute folder below /, like "{WORKSPACE}"')
        return path

    def texts(self, key: str, default: tuple[str, ...] = ()) -> tuple[str, ...]:
        items = self._get(key, default, list, 'a list of strings, like ["a", "b"]')
        for item in items:
            if not isinstance(item, str):
                raise self.error(key, f"must hold only strings, not {_show(item)}")
        return tuple(items)

    def choice(self, key: str, choices: Collection[Word], default: Word = _REQUIRED) -> Word:
        word = self._get(key, default, str, "one of " + ", ".join(f'"{choice}"' for choice in choices))
        for choice in choices:
            if choice == word:
                return choice
        raise self.error(key, f"unknown value {word!r}; {suggest(word, choices)}")

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self._get(key, default, bool, "true or false"))

    def number(self, key: str, default: float = _REQUIRED) -> float:
        """Finite, and above 0."""
        value: float = self._get(key, default, (int, float), "a number")
        if key in self and not 0 < value < 1e12:
            raise self.error(key, f"must be above 0 and below 10^12, not {_show(value)}")
        return value

    def count(self, key: str, default: int = _REQUIRED) -> int:
        """Whole, and above 0."""
        value = self.number(key, default)
        if value != math.floor(value):
            raise self.error(key, f"must be a whole number, not {value}")
        return int(value)

    def variables(self, key: str) -> Variables:
        """A table of environment variables. Numbers and booleans are spelled as in the file."""
        table = self.table(key)
        pairs = []
        for name, value in table.data.items():
            if not isinstance(value, str | int | float):
                raise table.error(name, f"must be a string, not {_show(value)}")
            if not name or "=" in name or "\0" in f"{name}{value}":
                raise table.error(name, "not a possible environment variable; remove any = or NUL")
            pairs.append((name, str(value).lower() if isinstance(value, bool) else str(value)))
        return tuple(pairs)

    def _full(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def _get(self, key: str, default: Any, kind: type | tuple[type, ...], wanted: str) -> Any:
        if key not in self:
            if default is _REQUIRED:
                raise self.error(key, f"is missing; add it, as {wanted}")
            return default
        value = self.data[key]
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise self.error(key, f"must be {wanted}, not {_show(value)}")
        return value


def _show(value: object) -> str:
    if isinstance(value, Mapping | list):
        return "a list" if isinstance(value, list) else "a table"
    shown = repr(value)
    return shown if len(shown) <= 40 else shown[:37] + "..."
