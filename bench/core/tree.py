"""Descriptions of file trees. Nothing is read until `workspace.trees` is asked to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folder:
    """A folder on the host, or a single file, which then stands alone in the tree under its own name."""

    path: Path
    exclude: tuple[str, ...] = ()  # globs of relative paths


@dataclass(frozen=True)
class Inline:
    """Files held in memory, as (relative path, content). One that starts with `#!` is executable."""

    files: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def of(cls, files: Mapping[str, bytes | str]) -> Inline:
        return cls(tuple((path, data.encode() if isinstance(data, str) else data) for path, data in files.items()))


@dataclass(frozen=True)
class Commit:
    """The files of one commit in a repository of the operator's."""

    repo: Path
    commit: str


@dataclass(frozen=True)
class Stack:
    """Trees written over each other in order, as (relative folder or "", tree)."""

    parts: tuple[tuple[str, Tree], ...]


Tree = Folder | Inline | Commit | Stack

EMPTY: Tree = Inline()
