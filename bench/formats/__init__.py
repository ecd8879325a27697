"""From a source to tasks. Nothing above this package asks where a task came from.

A format is a module here, imported when it is needed, with `matches(path) -> bool` and
`load(path, options) -> list[Task]`. The first that matches a path reads it. A suite only lists other sources.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path, PurePosixPath
from types import ModuleType

from bench.core.boundary import Boundary, holds_home, real_path
from bench.core.errors import InputError, suggest
from bench.core.options import SourceOptions as SourceOptions
from bench.core.options import matches
from bench.core.places import bundled
from bench.core.task import WORKSPACE, Check, Environment, Policy, Script, Shared, Task
from bench.core.text import read_text
from bench.core.tree import Commit, Folder
from bench.formats import suite
from bench.formats.left_out import LeftOut, described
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
AS_THEY_ARE = SourceOptions()
# In any format's folder
LANES = ("public", "evaluation", "hidden", "environment", "tests", "solution", "assets", "steps")
MAX_DEPTH = 6  # of folders between a source and its tasks
MAX_SUITES = 16  # one inside another


@dataclass(frozen=True)
class Selection:
    tasks: list[Task]
    excluded: list[str]  # the ids that --exclude removed, which a report must own up to
    left_out: list[str] = field(default_factory=list)  # the same for a source's parts in other languages


def load(sources: Sequence[str], options: SourceOptions = AS_THEY_ARE) -> list[Task]:
    """The tasks to run, in the order of their sources. Never empty."""
    return select(sources, options).tasks


def select(sources: Sequence[str], options: SourceOptions = AS_THEY_ARE) -> Selection:
    if options.clones and not os.path.isdir(options.clones):
        raise InputError("--clones", f"{options.clones} is not a folder; give the one that holds the clones")
    left_out: list[str] = []
    tasks = _distinct(task for source in sources or [DEFAULT] for task in read(_locate(source), options, left_out))
    ids = [task.id for task in tasks]
    wanted = _matching("--task", options.task, ids) if options.task else set(ids)
    unwanted = wanted & _matching("--exclude", options.exclude, ids)
    _matching("--services", options.services, ids)
    kept = wanted - unwanted
    if not kept:
        raise InputError("--exclude", "leaves no task; exclude fewer")
    chosen = [task for task in tasks if task.id in kept][: options.limit]
    beside = frozenset(origin for task in tasks for origin in task.origins)
    return Selection(
        [replace(_overridden(task, options), beside=beside) for task in chosen],
        [name for name in ids if name in unwanted],
        list(dict.fromkeys(left_out)),
    )


def read(path: Path, options: SourceOptions, left_out: list[str] | None = None) -> list[Task]:
    """The tasks of a file or folder that the operator named, each with that path among its origins."""
    granted = tuple(Path(os.path.realpath(each)) for each in options.allow_paths)
    try:
        return _Search(options, granted, (path.resolve(),), [] if left_out is None else left_out).tasks(path)
    except OSError as error:
        raise InputError(error.filename or path, f"cannot be read: {error.strerror}") from None


@dataclass(frozen=True)
class _Search:
    options: SourceOptions
    granted: tuple[Path, ...]
    project: tuple[Path, ...]  # the folders that the tasks found here may reach into
    left_out: list[str]  # which grows as the search goes on
    suites: tuple[Path, ...] = ()  # that led here

    def tasks(self, source: Path) -> list[Task]:
        before = len(self.left_out)
        if tasks := self._find(source.parent if source.name == "task.toml" else source, 0, None):
            return tasks
        if self.left_out[before:]:
            problem = f"holds no task to run: {described(self.left_out[before:])}"
        elif not source.is_file():
            problem = "holds no task; a task is a folder with a task.toml, and `bench new NAME` makes one"
        elif not read_text(source).strip() or _format(source):  # what is not text at all has a message of its own
            problem = "holds no task; check that it is the right file, and complete"
        else:
            problem = "not a known format; give one of: " + "; ".join(FORMATS.values())
        raise InputError(source, problem)

    def _find(self, path: Path, depth: int, source: Path | None) -> list[Task]:
        source = source or path.resolve()
        if reader := _format(path):
            origin = Boundary(self.granted, [*self.project, source]).admit(path) if depth else source
            project = (*self.project, *_projects(path))
            tasks = self._members(origin, project) if reader is suite else self._load(reader, path, project)
            return [replace(task, origins=tuple(dict.fromkeys((*task.origins, origin)))) for task in tasks]
        if not path.is_dir() or depth > MAX_DEPTH:
            return []
        if (path / "instruction.md").is_file():
            # Passing over it would shrink the benchmark without a word.
            raise InputError(path / "task.toml", "is missing; a folder with an instruction.md needs one")
        children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
        tasks = [task for child in children if child.is_dir() for task in self._find(child, depth + 1, source)]
        if tasks or depth:
            return tasks
        # Files count only where there are no task folders: beside those, they are notes, samples or results.
        return [task for child in children if child.is_file() for task in self._find(child, 1, source)]

    def _load(self, reader: ModuleType, path: Path, project: tuple[Path, ...]) -> list[Task]:
        """The boundary sees each file that the loader reads, and then each folder and repository that it names."""
        boundary = Boundary(self.granted, list(project), [path.resolve()])
        try:
            with boundary.enforced():
                tasks: list[Task] = reader.load(path, self.options)
        except LeftOut as part:
            self.left_out.append(part.id)
            return []
        trees = [tree for task in tasks for tree in task.trees()]
        folders = set(map(boundary.admit, {tree.path for tree in trees if isinstance(tree, Folder)}))
        for repo in {tree.repo for tree in trees if isinstance(tree, Commit)}:
            for folder in (repo, *commits.locate(repo)):
                boundary.reach(folder)
        # Runs may have been made in the task's own folder. And only the operator's source may excuse a blocked path.
        given = {path.resolve(), *([self.options.clones.resolve()] if self.options.clones else [])}
        origins = set(map(real_path, {origin for task in tasks for origin in task.origins})) - given
        lanes = [path.resolve() / name for name in LANES]
        named = {each for each in folders | origins if not any(map(each.is_relative_to, lanes))}
        reached = frozenset(boundary.reached | named)
        return [replace(task, reached=reached) for task in tasks]

    def _members(self, path: Path, project: tuple[Path, ...]) -> list[Task]:
        """A suite may list what is in the folder above its own. That does not give its tasks the whole folder."""
        if path in self.suites or len(self.suites) >= MAX_SUITES:
            raise InputError(path, f"includes itself, or lies over {MAX_SUITES} suites deep; remove it from `tasks`")
        inner, tasks = replace(self, project=project, suites=(*self.suites, path)), []
        for member in suite.members(path, _is_source):
            entry = Boundary(self.granted, [*project, path.parent.parent]).admit(member)
            tasks += [replace(task, reached=task.reached | {entry}) for task in inner.tasks(member)]
        return tasks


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


def _distinct(tasks: Iterable[Task]) -> list[Task]:
    """A task that two sources lead to counts once. Two tasks with one id would share their results."""
    seen: dict[str, Task] = {}
    for task in tasks:
        first = seen.setdefault(task.id, task)
        if first is task:
            continue
        if replace(first, origins=()) != replace(task, origins=()):
            also = "twice" if first.origins[0] == task.origins[0] else f"here and in {first.origins[0]}"
            raise InputError(task.origins[0], f"the id {task.id!r} is used {also}; rename one of the tasks")
        seen[task.id] = replace(first, origins=tuple(dict.fromkeys(first.origins + task.origins)))
    return list(seen.values())


def _matching(flag: str, globs: Sequence[str], ids: Sequence[str]) -> set[str]:
    """A glob that matches nothing is a typo, and would change the score unnoticed."""
    found: set[str] = set()
    for glob in globs:
        hits = {name for name in ids if matches(name, glob)}
        if not hits:
            raise InputError(f"{flag} {glob}", f"matches no task; {suggest(glob, ids)}")
        found |= hits
    return found


def _overridden(task: Task, options: SourceOptions) -> Task:
    def moved(environment: Environment) -> Environment:
        # A format that reads images has mapped the name already.
        done = any(environment.image == new for _, new in options.image_map) and not options.image
        return environment if done else replace(environment, image=options.mapped(environment.image))

    def placed(check: Check) -> Check:
        if isinstance(check, Shared | Script) and check.environment:
            return replace(check, environment=moved(check.environment))
        return check

    limits = replace(task.brief.limits, agent_seconds=options.timeout or task.brief.limits.agent_seconds)
    serves = task.services is None and any(matches(task.id, glob) for glob in options.services)
    steps = [replace(step, seconds=None) if options.timeout else step for step in task.steps]
    return replace(
        task,
        brief=replace(task.brief, environment=moved(task.brief.environment), limits=limits),
        steps=tuple(replace(step, checks=tuple(map(placed, step.checks))) for step in steps),
        services=() if serves else task.services,
        policy=_unprotected(task, tuple(dict.fromkeys(options.unprotect))),
    )


def _unprotected(task: Task, patterns: tuple[str, ...]) -> Policy:
    """A change in the workspace has a relative path, and the operator may well name it by its whole one."""
    workdir = task.brief.environment.workdir or WORKSPACE
    relative = [str(path.relative_to(workdir)) for path in map(PurePosixPath, patterns) if path.is_relative_to(workdir)]
    return replace(task.policy, unprotect=(*task.policy.unprotect, *patterns, *relative), granted=patterns)
