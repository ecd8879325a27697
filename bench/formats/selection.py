"""Choosing among tasks as they are read, and applying the operator's overrides to the chosen ones."""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path, PurePosixPath

from bench.core.errors import InputError, suggest
from bench.core.options import SourceOptions, matches
from bench.core.task import WORKSPACE, Check, Environment, Policy, Script, Shared, Task

MAX_KEPT = 4 << 30  # bytes of chosen tasks and of ids, so that a small gzip file cannot fill the memory
MAX_SUGGESTIONS = 10_000  # ids among which a mistyped glob is looked for


@dataclass(frozen=True)
class Selection:
    tasks: list[Task]
    excluded: list[str]  # the ids that --exclude removed, which a report must name
    left_out: list[str] = field(default_factory=list)  # the same for a source's parts in other languages


class Selector:
    """Is offered every task of the sources, in order. Of one that is not chosen it keeps 20 bytes, and its origins."""

    def __init__(self, options: SourceOptions, only: Container[str] | None = None) -> None:
        self.options, self._only = options, only
        self.chosen: dict[str, Task] = {}
        self.left_out: list[str] = []
        self._excluded: list[str] = []
        self._origins: dict[Path, int] = {}  # of every task, numbered in order
        self._seen = _SeenIds()
        self._suggestions: list[str] = []
        self._matched: set[str] = set()  # the globs that have matched an id
        self._kept = 0

    def offer(self, task: Task, origins: tuple[Path, ...]) -> bool:
        """Whether the task has been added to `chosen`. One that two sources lead to counts once."""
        for origin in origins:
            self._origins.setdefault(origin, len(self._origins))
        if self._is_repeat(task, origins[0]):
            if first := self.chosen.get(task.id):
                self.chosen[task.id] = replace(first, origins=tuple(dict.fromkeys(first.origins + origins)))
            return False
        if len(self._suggestions) < MAX_SUGGESTIONS:
            self._suggestions.append(task.id[:200])
        self._count(_SeenIds.RECORD_BYTES, origins[0])
        options = self.options
        hits = {glob for glob in (*options.task, *options.exclude, *options.services) if matches(task.id, glob)}
        self._matched |= hits
        if options.task and hits.isdisjoint(options.task):
            return False
        if not hits.isdisjoint(options.exclude):
            self._count(_size(task.id), origins[0])
            self._excluded.append(task.id)
            return False
        if len(self.chosen) == options.limit or (self._only is not None and task.id not in self._only):
            return False
        self._count(_size(task), origins[0])
        self.chosen[task.id] = replace(task, origins=tuple(dict.fromkeys(origins)))
        return True

    def finish(self) -> Selection:
        """A glob that matches nothing is a typo, and would change the score unnoticed."""
        options = self.options
        for flag, globs in (("--task", options.task), ("--exclude", options.exclude), ("--services", options.services)):
            for glob in globs:
                if glob not in self._matched:
                    raise InputError(f"{flag} {glob}", f"matches no task; {suggest(glob, self._suggestions)}")
        if self._excluded and not self.chosen:
            raise InputError("--exclude", "leaves no task; exclude fewer")
        beside = frozenset(self._origins)
        tasks = [replace(_overridden(task, options), beside=beside) for task in self.chosen.values()]
        return Selection(tasks, self._excluded, list(dict.fromkeys(self.left_out)))

    def _is_repeat(self, task: Task, origin: Path) -> bool:
        """Two different tasks with one id would share their results."""
        content = hash(replace(task, origins=()))
        earlier = self._seen.add(task.id, content, self._origins[origin])
        if earlier and earlier[0] != content:
            other = list(self._origins)[earlier[1]]
            also = "twice" if other == origin else f"here and in {other}"
            raise InputError(origin, f"the id {task.id!r} is used {also}; rename one of the tasks")
        return earlier is not None

    def _count(self, size: int, origin: Path) -> None:
        self._kept += size
        if self._kept > MAX_KEPT:
            raise InputError(origin, f"the tasks take over {MAX_KEPT >> 20} MiB; choose fewer, with --task or --limit")


class _SeenIds:
    """From an id's digest to two numbers, packed into bytes. A dict would take ten times the memory."""

    RECORD_BYTES = 20
    _NUMBERS = struct.Struct("=qI")

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, id: str, content: int, origin: int) -> tuple[int, ...] | None:
        """Returns the earlier numbers instead, if the id has been added before."""
        digest = hashlib.sha256(id.encode(errors="surrogatepass")).digest()
        key, bucket = digest[:8], self._buckets[int.from_bytes(digest[8:10]) % 4096]
        at = bucket.find(key)
        if at >= 0:
            return self._NUMBERS.unpack_from(bucket, at + len(key))
        bucket += key + self._NUMBERS.pack(content, origin)
        return None


def _size(value: object) -> int:
    """Roughly the bytes that a task, or a part of one, takes in memory."""
    if isinstance(value, str | bytes):
        return 50 + len(value)
    if is_dataclass(value):
        value = tuple(vars(value).values())
    return 50 + sum(map(_size, value)) if isinstance(value, tuple) else 8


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
