"""What the operator may say about the tasks to load."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from bench.core.task import Variables


@dataclass(frozen=True)
class SourceOptions:
    task: tuple[str, ...] = ()  # globs of ids; none: all
    exclude: tuple[str, ...] = ()
    limit: int | None = None
    image: str | None = None  # in place of each task's own
    timeout: float | None = None  # in place of each task's agent_seconds
    clones: Path | None = None  # a folder of git repositories, for tasks that only name theirs
    image_map: tuple[tuple[str, str], ...] = ()  # (a name that tasks use, the stored image that stands for it)
    bundle: Path | None = None  # where to look for images, besides the store
    services: tuple[str, ...] = ()  # globs of the ids whose agent's servers stay alive for grading
    env: Variables = field(default=(), repr=False)  # the host's variables that a task may ask for
    allow_paths: tuple[Path, ...] = ()  # outside a task's project, and yet it may read them

    def clone(self, repo: str) -> Path | None:
        """The one in `clones` of OWNER/NAME, of a path or of an address: OWNER__NAME, OWNER/NAME or NAME."""
        parts = repo.rstrip("/").removesuffix(".git").split("/")
        if not self.clones or parts[-1] in ("", ".", ".."):
            return None
        whole = ("__".join(parts), "/".join(parts)) if {"", ".", ".."}.isdisjoint(parts) else ()
        places = (self.clones / f"{name}{end}" for name in (*whole, parts[-1]) for end in ("", ".git"))
        return next((place.resolve() for place in places if os.path.isdir(place)), None)

    def mapped(self, image: str) -> str:
        """The image to use where a task names this one."""
        return self.image or next((new for old, new in self.image_map if named(image, old)), image)


def named(name: str, glob: str) -> bool:
    """A name with brackets in it matches itself too."""
    return name == glob or fnmatchcase(name, glob)
