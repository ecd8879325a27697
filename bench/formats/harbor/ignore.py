"""Files such as .dockerignore and .harborignore, which leave paths out of a folder."""

import glob
from dataclasses import dataclass
from pathlib import Path

from bench.core.text import read_text
from bench.workspace import globs


@dataclass(frozen=True)
class Ignored:
    patterns: tuple[tuple[str, bool], ...] = ()  # each with whether it leaves out, or takes back in

    def covers(self, path: str) -> bool:
        """The last pattern that matches decides."""
        return path != "." and next(
            (out for pattern, out in reversed(self.patterns) if globs.covers((pattern,), path)), False
        )

    def below(self, top: Path, folder: Path) -> tuple[str, ...]:
        """What to exclude from a tree of `folder`, which lies in `top`, to which the patterns are relative."""
        paths = sorted(folder.rglob("*")) if self.patterns else []
        kept = [path for path in paths if not self.covers(str(path.relative_to(top)))]
        needed = {folder, *kept, *(parent for path in kept for parent in path.parents)}
        return tuple(
            glob.escape(str(path.relative_to(folder))) for path in paths if path not in needed and path.parent in needed
        )


def read(path: Path, anchored: bool) -> Ignored:
    """Unless `anchored`, a pattern with no slash inside it matches at any depth, as in .gitignore."""
    patterns = []
    for line in map(str.strip, read_text(path).split("\n") if path.is_file() else ()):
        pattern = line.removeprefix("!").rstrip("/")
        if pattern and not line.startswith("#"):
            start = "" if anchored or "/" in pattern else "**/"
            patterns.append((start + pattern.lstrip("/"), not line.startswith("!")))
    return Ignored(tuple(patterns))
