"""Keeps keys and --env values, which an agent may print or save, out of the part of a run that is shared."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

from bench.results import files

SHORTEST = 8  # a value such as "1" or "true" is no secret, and hiding it everywhere would garble a trace
MARK = "[secret]"

T = TypeVar("T")


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        secrets = {value for value in values if len(value) >= SHORTEST}
        # A tool's arguments are JSON within a text.
        spelled = {json.dumps(value, ensure_ascii=each)[1:-1] for value in secrets for each in (True, False)}
        self._values = sorted(secrets | spelled, key=len, reverse=True)

    @classmethod
    def of(cls, *holders: object) -> Secrets:
        """Those of these agents and judges."""
        return cls(secret for holder in holders for secret in getattr(holder, "secrets", ()))

    def hide(self, value: T) -> T:
        """JSON data, with each secret replaced by MARK."""
        return cast(T, self._hide(value)) if self._values else value

    def in_files(self, folder: Path) -> bool:
        return bool(self._values) and any(self._in_file(entry.path) for entry in files.walk(folder) if entry.is_file())

    def _hide(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._hide(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._hide(item) for item in value]
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, MARK)
        return value

    def _in_file(self, path: str) -> bool:
        needles = [value.encode(errors="surrogateescape") for value in self._values]
        needles += [files.encode(value)[1:-2] for value in self._values]  # as a candidate's index spells them
        overlap, window = max(map(len, needles)), b""
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                window = window[-overlap:] + chunk
                if any(needle in window for needle in needles):
                    return True
        return False
