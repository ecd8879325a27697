"""The path policy's rule sets, as data: `project` for the workspace and `system` for the root."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bench.core.candidate import Change


@dataclass(frozen=True)
class Rule:
    """Changes that do not go on to grading. Patterns are `workspace.globs`, in any letter case."""

    what: str  # for the denial: "a test"
    patterns: tuple[str, ...]
    but: tuple[str, ...] = ()  # exceptions to the patterns
    # "new" and "existing" say whether the path was there before. "link" and "file" are about the very path, not
    # about what lies below it.
    only: Literal["new", "existing", "link", "file"] | None = None
    when: Callable[[Change], bool] | None = None  # a further condition
    silent: bool = False  # honest work leaves such changes too, so dropping one is no denial
    unless_harmless: bool = False  # it goes by the path alone, and gives way to a closer look


def top(names: str) -> tuple[str, ...]:
    return tuple(names.split())


def anywhere(names: str) -> tuple[str, ...]:
    return tuple(f"**/{name}" for name in names.split())
