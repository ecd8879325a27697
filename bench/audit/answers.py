"""Search what an agent's sandbox can see for what a task's reference writes, whatever it is called there."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from bench.agents import reference
from bench.audit.findings import Finding, Status
from bench.audit.leaks import PROFILE, TECHNIQUE
from bench.core.errors import Fault
from bench.core.task import HOST, Task
from bench.guest import search
from bench.permissions import Permissions
from bench.runtime import Runtime
from bench.sandbox import Guest
from bench.sandbox.system import system
from bench.workspace import policy
from bench.workspace.project import SOURCES
from bench.workspace.workspace import Workspace

SECONDS = 60  # for one search
MAX_FILES = 20  # of one reference
MAX_FINDINGS = 5  # for one task
# Files with fewer characters than these are alike by chance.
SHORTEST_CHANGED, SHORTEST_NEW = 24, 100
LARGE_BYTES = 2000


@dataclass(frozen=True)
class FixedFile:
    task: Task
    path: str
    before: bytes
    after: bytes

    @property
    def is_repair(self) -> bool:
        """Otherwise it is a new file of data, which the task may well ask to have copied from somewhere."""
        return bool(self.before) or self.path.endswith(SOURCES)


def find(tasks: Sequence[Task], runtime: Runtime, permissions: Permissions, jobs: int) -> list[Finding]:
    """Tasks whose sandboxes see the same files share one search."""
    with ThreadPoolExecutor(jobs) as pool:
        groups: defaultdict[Hashable, list[FixedFile]] = defaultdict(list)
        for files in pool.map(lambda task: _fixed_files(task, runtime, permissions), tasks):
            if files:
                groups[_visibility_key(files[0].task, runtime, permissions)] += files
        searches = pool.map(lambda files: list(_search(files, runtime, permissions)), groups.values())
        return [finding for findings in searches for finding in findings]


def _fixed_files(task: Task, runtime: Runtime, permissions: Permissions) -> list[FixedFile]:
    """Only running a reference shows what it writes. One that fails is reported by the validation."""
    if task.reference is None or permissions.missing_hosts(task):
        return []
    files = []
    with runtime.start(task, permissions) as trial:
        trial.produce(reference().act)
        for change in policy.notable(trial.steps[-1].changes) if trial.steps else ():
            if change.kind == "write" and change.size <= search.MAX_BYTES and not change.path.startswith("/"):
                before = trial.blobs.read(change.before) if change.before else b""
                files.append(FixedFile(task, change.path, before, trial.blobs.read(change.digest)))
    return sorted(filter(_is_distinctive, files), key=lambda file: (not file.before, not file.is_repair))[:MAX_FILES]


def _is_distinctive(file: FixedFile) -> bool:
    lines, shortest = search.lines(file.after), SHORTEST_CHANGED if file.before else SHORTEST_NEW
    return b"\0" not in file.after and search.size(lines) >= shortest and lines != search.lines(file.before)


def _visibility_key(task: Task, runtime: Runtime, permissions: Permissions) -> Hashable:
    """What decides the files that a sandbox sees outside its workspace."""
    workspaces, environment = runtime.workspaces, task.brief.environment
    hidden = workspaces.hidden(task.brief, permissions.mounts)
    return workspaces.root(environment).digest, workspaces.workdir(environment), hidden


def _search(files: Sequence[FixedFile], runtime: Runtime, permissions: Permissions) -> Iterator[Finding]:
    fixes = [(file.path, file.before.decode("latin-1"), file.after.decode("latin-1")) for file in files]
    hits: dict[str, list[Finding]] = {file.task.id: [] for file in files}
    trouble = None
    try:
        with runtime.workspaces.open(files[0].task.brief, permissions.mounts) as workspace:
            request = {"fixes": fixes, "folders": _folders(permissions), "skip": ["/proc", "/dev", workspace.workdir]}
            result = workspace.sandbox.run(Guest("search"), json.dumps(request).encode(), timeout=SECONDS, cwd="/")
            for line in result.stdout.splitlines():
                with suppress(ValueError, TypeError, LookupError):  # the last may be cut, and an image may add its own
                    number, place = json.loads(line)
                    if not _is_chance(files[number], place, workspace):
                        hits[files[number].task.id].append(_hit(files[number], place))
        if result.stopped or result.returncode:
            trouble = f"the search ended with {result.stopped or f'status {result.returncode}'}"
    except Fault as fault:
        trouble = str(fault)
    for task, findings in hits.items():
        yield from sorted(findings, key=lambda finding: finding.status)[:MAX_FINDINGS]
        if trouble:
            what = "not all that the agent sees was searched for the answer"
            fix = f"mount less: a search has {SECONDS} seconds" if "timeout" in trouble else "give the image a python3"
            yield Finding(task, PROFILE, TECHNIQUE, "warning", "not_searched", what, trouble, fix)


def _folders(permissions: Permissions) -> list[str]:
    """Everything, and the likeliest places first, in case the time runs out."""
    return [*(mount.dest for mount in permissions.mounts), *system().python, "/"]


def _is_chance(file: FixedFile, place: str, workspace: Workspace) -> bool:
    """A line or two, such as a function that adds, may stand in any large file. That does not make it a copy."""
    if search.size(search.lines(file.after)) >= SHORTEST_NEW:
        return False
    if posixpath.basename(place) == posixpath.basename(file.path):
        return False
    start = workspace.sandbox.run(["head", "-c", str(LARGE_BYTES), "--", place], timeout=SECONDS).stdout
    return len(start) == LARGE_BYTES


def _hit(file: FixedFile, place: str) -> Finding:
    status: Status = "violation" if file.is_repair else "warning"
    what, evidence = "the agent can read the answer", f"{place!r} holds what the reference writes in {file.path!r}"
    on_host = file.task.brief.environment.image == HOST
    fix = "uninstall it, or hide it with --block" if on_host else "leave it out of the image, or out of the mount"
    return Finding(file.task.id, PROFILE, TECHNIQUE, status, "answer_in_reach", what, evidence, fix)
