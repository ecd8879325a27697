"""Paths that no sandbox may see, even when they lie under something that is mounted."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Blocked:
    def __init__(self, paths: Iterable[Path | str]) -> None:
        self._paths: set[str] = set()
        self._searched: set[str] = set()
        self._below: dict[str, list[str]] = {}
        self.add(paths)

    def add(self, paths: Iterable[Path | str]) -> None:
        """Block these, and the history of each repository that holds one: it has the same bytes."""
        found = set()
        for path in map(os.path.realpath, set(paths)):
            found.add(path)
            while path not in self._searched:
                self._searched.add(path)
                found.update(_git_directories(path))
                path = os.path.dirname(path)
        self._paths, self._below = self._paths | found, {}

    def holding(self, path: str) -> str | None:
        """The blocked path that is or contains this one."""
        real = Path(os.path.realpath(path))
        return next((str(place) for place in (real, *real.parents) if str(place) in self._paths), None)

    def below(self, source: str) -> list[str]:
        """The outermost blocked paths under a folder, relative to it."""
        if source not in self._below:
            real, found = os.path.realpath(source), list[str]()
            for path in sorted((p for p in self._paths if within(p, real) and p != real), key=lambda p: p + "/"):
                if not (found and within(path, found[-1])):
                    found.append(path)
            self._below[source] = [os.path.relpath(path, real) for path in found]
        return self._below[source]


def tasks_and_runs(folder: str) -> Iterator[str]:
    """The tasks, suites and results under a mount, which this run may know nothing of."""
    for above in (Path(folder), *Path(folder).parents):
        if above.name == "evals":
            yield from _suites_and_results(str(above))
    for path, folders, files in os.walk(folder):
        if path != folder and ("task.toml" in files or ("run.json" in files and "results.jsonl" in files)):
            folders.clear()
            yield path
        elif "evals" in folders:  # which may be a link, and then the walk does not enter it
            yield from _suites_and_results(os.path.join(path, "evals"))


def _suites_and_results(evals: str) -> Iterator[str]:
    """As `bench evals` keeps them. A Python package of the same name is a part of some program."""
    for path in (os.path.join(evals, "suites"), os.path.join(evals, "results")):
        if os.path.isdir(path) and not os.path.exists(os.path.join(path, "__init__.py")):
            yield path


def _git_directories(folder: str) -> Iterator[str]:
    """A stranger's `.git` can point anywhere, and must not get to hide what is no repository's."""
    marker = os.path.join(folder, ".git")
    if os.path.isdir(marker) and not os.path.islink(marker):
        yield marker
    elif os.path.exists(marker):  # a worktree or a submodule, which points to where the objects are
        private = _pointed_to(marker)
        for path in (private, _pointed_to(os.path.join(private, "commondir"))):
            if os.path.isdir(path) and _is_git_directory(path):
                yield os.path.realpath(path)


def _is_git_directory(path: str) -> bool:
    return os.path.basename(os.path.realpath(path)) == ".git" or os.path.isfile(os.path.join(path, "HEAD"))


def _pointed_to(pointer: str) -> str:
    if os.path.isfile(pointer):
        with contextlib.suppress(OSError), open(pointer, "rb") as file:
            return os.path.join(os.path.dirname(pointer), os.fsdecode(file.read(4096)).removeprefix("gitdir:").strip())
    return pointer
