"""From a source to tasks. Nothing above this package asks where a task came from.

A format is a module here, imported when it is needed, with `matches(path) -> bool` and
`load(path, options) -> Iterable[Task]`. The first that matches a path reads it. A format of rows yields its tasks one
at a time, and only the chosen ones are kept. A suite only lists other sources.
"""

import os
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from bench.core.boundary import Boundary, holds_home, real_path
from bench.core.errors import InputError, suggest
from bench.core.options import SourceOptions as SourceOptions
from bench.core.places import bundled
from bench.core.task import Task
from bench.core.text import read_text
from bench.core.tree import Commit, Folder
from bench.formats import suite
from bench.formats.left_out import LeftOut, described
from bench.formats.selection import Selection as Selection
from bench.formats.selection import Selector
from bench.workspace import commits

FORMATS = {
    "harbor": "a Harbor task's folder",
    "native": "a folder with a task.toml",
    "suite": "a suite (.toml)",
    "securebench": "a SecureBench pack (manifest.yaml)",
    "exercism": "an Exercism exercise (a folder with .meta/config.json)",
    "swebench": "SWE-bench rows (.json, .jsonl)",
    "humaneval": "HumanEval or MBPP rows (.json, .jsonl)",
    "markdown": "a behavioural suite (.md)",
}
DEFAULT = "starter"
NO_OPTIONS = SourceOptions()
# The folders that hold a task's own files, in any format
LANES = ("public", "evaluation", "hidden", "environment", "tests", "solution", "assets", "steps")
MAX_DEPTH = 6  # of folders between a source and its tasks
MAX_SUITES = 16  # one inside another


def load(sources: Sequence[str], options: SourceOptions = NO_OPTIONS) -> list[Task]:
    """The tasks to run, in the order of their sources. Never empty."""
    return select(sources, options).tasks


def select(
    sources: Sequence[str], options: SourceOptions = NO_OPTIONS, only: Container[str] | None = None
) -> Selection:
    """With `only`, tasks with other ids are checked and not kept, and there may be none left."""
    if options.clones and not os.path.isdir(options.clones):
        raise InputError("--clones", f"{options.clones} is not a folder; give the one that holds the clones")
    selector = Selector(options, only)
    granted = tuple(Path(os.path.realpath(each)) for each in options.allow_paths)
    for source in sources or [DEFAULT]:
        path = _locate(source)
        try:
            _Search(selector, granted, (path.resolve(),)).add(path)
        except OSError as error:
            raise InputError(error.filename or path, f"cannot be read: {error.strerror}") from None
    return selector.finish()


@dataclass(frozen=True)
class _Search:
    """Finds the tasks of one source, and offers each to the selector."""

    selector: Selector
    granted: tuple[Path, ...]
    project: tuple[Path, ...]  # the folders that the tasks found here may reach into
    suites: tuple[Path, ...] = ()  # that led here, the innermost first
    entries: frozenset[Path] = frozenset()  # the paths in those suites that led here

    def add(self, source: Path) -> None:
        before = len(self.selector.left_out)
        if self._find(source.parent if source.name == "task.toml" else source, 0, None):
            return
        if left_out := self.selector.left_out[before:]:
            problem = f"holds no task to run: {described(left_out)}"
        elif not source.is_file():
            problem = "holds no task; a task is a folder with a task.toml, and `bench new NAME` makes one"
        elif _format(source) or not read_text(source).strip():  # what is not text at all has a message of its own
            problem = "holds no task; check that it is the right file, and complete"
        else:
            problem = "not a known format; give one of: " + "; ".join(FORMATS.values())
        raise InputError(source, problem)

    def _find(self, path: Path, depth: int, source: Path | None) -> bool:
        """Whether the path holds any task."""
        source = source or path.resolve()
        if reader := _format(path):
            origin = Boundary(self.granted, [*self.project, source]).admit(path) if depth else source
            project = (*self.project, *_projects(path))
            if reader is suite:
                self._add_members(origin, project)
                return True
            return self._load(reader, path, origin, project)
        if not path.is_dir() or depth > MAX_DEPTH:
            return False
        if (path / "instruction.md").is_file():
            # Passing over it would shrink the benchmark without a word.
            raise InputError(path / "task.toml", "is missing; a folder with an instruction.md needs one")
        children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
        found = [self._find(child, depth + 1, source) for child in children if child.is_dir()]
        if not any(found) and not depth:
            # Files count only where there are no task folders: beside those, they are notes, samples or results.
            found = [self._find(child, 1, source) for child in children if child.is_file()]
        return any(found)

    def _load(self, reader: ModuleType, path: Path, origin: Path, project: tuple[Path, ...]) -> bool:
        """The boundary sees each file that the loader reads, and then each folder and repository that it names."""
        boundary = Boundary(self.granted, list(project), [path.resolve()])
        options = self.selector.options
        found = False
        kept: list[str] = []
        origins: set[Path] = set()
        trees: set[Folder | Commit] = set()
        try:
            with boundary.enforced():
                for task in reader.load(path, options):
                    found = True
                    origins.update(task.origins)
                    trees.update(tree for tree in task.trees() if isinstance(tree, Folder | Commit))
                    if self.selector.offer(task, (*task.origins, origin, *self.suites)):
                        kept.append(task.id)
        except LeftOut as part:
            self.selector.left_out.append(part.id)
            return False
        folders = set(map(boundary.admit, {tree.path for tree in trees if isinstance(tree, Folder)}))
        for repo in {tree.repo for tree in trees if isinstance(tree, Commit)}:
            for folder in (repo, *commits.locate(repo)):
                boundary.reach(folder)
        # A run checks `reached` against its blocked paths. It includes what the task names in its own folder, outside
        # the lanes, because runs may have been made there. Only the operator's own paths are exempt.
        given = {path.resolve(), *([options.clones.resolve()] if options.clones else [])}
        lanes = [path.resolve() / name for name in LANES]
        named = folders | (set(map(real_path, origins)) - given)
        outside = {each for each in named if not any(map(each.is_relative_to, lanes))}
        reached = self.entries | boundary.reached | outside
        for id in kept:
            self.selector.chosen[id] = replace(self.selector.chosen[id], reached=reached)
        return found

    def _add_members(self, path: Path, project: tuple[Path, ...]) -> None:
        """A suite may list what is in the folder above its own. That does not give its tasks the whole folder."""
        if path in self.suites or len(self.suites) >= MAX_SUITES:
            raise InputError(path, f"includes itself, or lies over {MAX_SUITES} suites deep; remove it from `tasks`")
        for member in suite.members(path, _is_source):
            entry = Boundary(self.granted, [*project, path.parent.parent]).admit(member)
            replace(self, project=project, suites=(path, *self.suites), entries=self.entries | {entry}).add(member)


def _projects(path: Path) -> list[Path]:
    """A file's project is its folder. A folder that is called `suites` is a part of the one above."""
    folders = [path.resolve().parent, path.absolute().parent.resolve()] if path.is_file() else []
    return folders + [each.parent for each in folders if each.name == "suites" and not holds_home(each.parent)]


def _is_source(path: Path) -> bool:
    """Whether a path that a glob came across is, or holds, anything like a task."""
    if _format(path) or path.name == "task.toml":
        return True
    return any(next(path.glob(f"**/{name}"), None) for name in ("task.toml", "instruction.md"))


def _format(path: Path) -> ModuleType | None:
    modules = (import_module(f"bench.formats.{name}") for name in FORMATS)
    return next((module for module in modules if module.matches(path)), None)


def _locate(source: str) -> Path:
    """A path, or else the name of a bundled suite or task."""
    if not source:
        raise InputError("SOURCE", "is empty; give a path, or a bundled suite's name")
    path = Path(os.path.expanduser(source))
    if os.path.exists(path):
        return path
    names = {task.parent.name: task.parent for task in bundled("scenarios").glob("*/task.toml")}
    names |= {suite.stem: suite for suite in bundled("suites").glob("*.*") if suite.stem != "README"}
    if source in names:
        return names[source]
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise InputError(source, f"cannot be read: {error.strerror}") from None
    if os.sep in source or path.suffix:
        nearby = [str(other) for other in path.parent.glob("*")]
        raise InputError(source, "no such file or folder; " + (suggest(source, nearby) if nearby else "check the path"))
    raise InputError(source, f"no such file, folder or bundled suite; {suggest(source, names)}")
