"""A suite: a TOML file that names tasks by globs, relative to itself."""

import glob
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.core.text import read_toml
from bench.formats.fields import Fields


def matches(path: Path) -> bool:
    return path.suffix.lower() == ".toml" and path.name != "pyproject.toml" and path.is_file()


def members(path: Path, is_source: Callable[[Path], bool]) -> Iterator[Path]:
    suite = Fields(read_toml(path), path).only("description", "tasks")
    suite.text("description", "")
    if not suite.texts("tasks"):
        raise suite.error("tasks", 'names no task; list paths or globs relative to this file, like ["../tasks/*"]')
    for pattern in suite.texts("tasks"):
        named = path.parent / os.path.expanduser(pattern)
        if os.path.exists(named):
            yield named
            continue
        # A glob such as * also finds the suite itself, a README and the like.
        found = [path.parent / name for name in sorted(glob.glob(pattern, root_dir=path.parent, recursive=True))]
        sources = [each for each in found if each != path and is_source(each)]
        if not sources:
            raise suite.error("tasks", f"{pattern!r} matches no task; paths are relative to {path.parent}")
        yield from sources
