"""Links that would show a check the evaluation lane as the candidate's work, so that it compares a file with itself.

They are looked for in the sandbox's own tree, once everything is in place and before anything runs. Each name is read
as a link or not, and none is followed.
"""

import errno
import os
import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from bench.core.candidate import Change
from bench.core.errors import Fault, is_ours
from bench.core.task import Task
from bench.core.trace import Denial
from bench.sandbox import FILES
from bench.workspace import links, trees
from bench.workspace.factory import CANDIDATE
from bench.workspace.nofollow import below
from bench.workspace.workspace import Workspace

MAX_LOOKUPS = 4_000_000  # of names, for all the links of one sandbox

_PROCESSES = ("/proc", "/dev/fd")  # where these lead depends on who asks
_OUTPUTS = ("/dev/stdout", "/dev/stderr")  # a usual place for a log, and never a folder
_NO_LINK = (errno.EINVAL, errno.ENOENT, errno.ENOTDIR)
_LEADS_TO_LANE = "a link into the verifier's files"
_IN_THE_WAY = "a link in place of a folder of the verifier's files"


def drop(
    workspace: Workspace, task: Task, changes: Sequence[Change], private: Sequence[str], within: Sequence[str] | None
) -> list[Denial]:
    """Remove those that the candidate made, or redirected by changing something on their way.

    `private` names more folders that are the verifier's. If `within` is given, no link may lead out of those paths.
    """
    if not any(change.new or change.kind in ("link", "directory", "delete") for change in changes):
        return []
    given = workspace.given_links()
    if not given and not any(change.kind == "link" for change in changes):
        return []
    search = _Search(workspace, task, changes, private, within)
    denials = []
    for path, why in search.strays(given).items():
        workspace.remove(path)
        denials.append(Denial("policy", below(path, workspace.workdir) or path, why))
    return denials + [Denial("policy", path, _IN_THE_WAY) for path in search.overwritten()]


def aimed_at(lanes: Collection[str], changes: Sequence[Change]) -> list[Denial]:
    """A snapshot has no link that leads out of it. Most such links are honest; these name a lane of its checker."""
    above, denials = _folders_above(lanes), []
    for change in changes:
        if change.kind == "link" and not change.path.startswith("/"):
            end = posixpath.normpath(posixpath.join(CANDIDATE, posixpath.dirname(change.path), change.target))
            if end in above or any(below(end, lane) is not None for lane in lanes):
                denials.append(Denial("policy", change.path, _LEADS_TO_LANE))
    return denials


@dataclass
class _Resolution:
    """Where a link leads, and by which way. All paths are absolute, as commands see them, and have no link in them."""

    visited: set[str] = field(default_factory=set)
    ends: set[str] = field(default_factory=set)
    blocked: bool = False  # it came to something of the verifier's, or could not be worked out


class _BlockedError(Exception):
    pass


class _Search:
    def __init__(
        self,
        workspace: Workspace,
        task: Task,
        changes: Sequence[Change],
        private: Sequence[str],
        within: Sequence[str] | None,
    ) -> None:
        self._workspace, self._within, self._lookups = workspace, within, 0
        self._text = lru_cache(maxsize=4096)(self._read_link)
        self._workdir = self._resolved(workspace.workdir)
        self._changes = {posixpath.join(self._workdir, change.path): change for change in changes}

        if task.evaluation_at:
            self._lane = {self._resolved(task.evaluation_at)}
        else:
            entries = trees.entries(task.evaluation)
            self._lane = {posixpath.join(self._workdir, entry.path) for entry in entries if entry.kind != "directory"}
        self._copies = {posixpath.normpath(posixpath.join(self._workdir, path)) for path in task.evaluation_copies}
        self._lane |= self._copies
        self._lane_folders = _folders_above(self._lane)
        self._closed = {*self._lane, *_PROCESSES, *map(self._resolved, (FILES, *private))}
        self._closed_folders = _folders_above(self._closed)

    def strays(self, given: Iterable[str]) -> dict[str, str]:
        """Each link to remove, as the task would name it, and why."""
        suspects = {
            path: posixpath.join(self._workspace.workdir, change.path)
            for path, change in self._changes.items()
            if change.kind == "link"
        }
        for name in given:
            inner = below(name, self._workspace.workdir)
            path = posixpath.join(self._workdir, inner) if inner else name
            if path in suspects or not self._is_link(path):
                continue
            way = self._follow(path)
            if self._is_redirected(path, way):
                suspects[path] = name
            elif way.visited & self._lane or way.ends & self._lane_folders:
                # The task's own link to its lane stays, but a folder that holds it shows the lane too.
                self._closed_folders |= _folders_above([path])

        # A link that the lane was written over is gone, and one in the lane's place is the lane's own.
        written = self._lane - self._copies
        present = [path for path in suspects if written.isdisjoint({path, *_folders_above([path])})]
        present = list(filter(self._is_link, present))
        objections = {path: self._objection(path) for path in present}
        found = {path: why for path, why in objections.items() if why}
        if found:  # what leads through a link that is removed would lead elsewhere if the check made a folder there
            gone = set(found)
            found |= {
                path: _LEADS_TO_LANE for path in present if path not in gone and self._follow(path).visited & gone
            }
        return {suspects[path]: why for path, why in found.items()}

    def overwritten(self) -> list[str]:
        """The candidate's links that had to make way for a folder of the lane."""
        folders = _folders_above(self._lane - self._copies)
        return [change.path for path, change in self._changes.items() if change.kind == "link" and path in folders]

    def _objection(self, path: str) -> str | None:
        if path in self._lane_folders:
            return _IN_THE_WAY
        way = self._follow(path)
        if way.blocked or way.ends & self._closed_folders:
            return _LEADS_TO_LANE
        if self._within is not None:
            for end in way.ends:
                if all(below(end, folder) is None for folder in self._within):
                    return "a link out of the artifacts"
        return None

    def _is_redirected(self, link: str, way: _Resolution) -> bool:
        """Whether the candidate had a say in where a link of the task leads."""
        detours = way.visited - _folders_above([link, *way.ends]) - way.ends - self._lane_folders
        for path in way.visited - self._lane_folders - self._closed:
            change = self._changes.get(path)
            if change and (change.kind == "link" or stat.S_ISLNK(change.before_mode)):
                return True
            if change and way.blocked and change.kind in ("mode", "directory") and not change.mode & stat.S_IXUSR:
                return True  # it hides the rest of the way
            # `..` leaves a folder only if there is one.
            if path in detours and (change or path in self._changed_folders) and not self._was_folder(path):
                return True
        return False

    @cached_property
    def _changed_folders(self) -> set[str]:
        return _folders_above(self._changes)

    def _was_folder(self, path: str) -> bool:
        return self._workspace.had_folder(below(path, self._workdir) or path)

    def _follow(self, link: str) -> _Resolution:
        way = _Resolution()

        def target(relative: str) -> str | None:
            path = f"/{relative}"
            way.visited.add(path)
            self._lookups += 1
            if self._lookups > MAX_LOOKUPS:
                raise Fault("apply_failed", f"following the links takes more than {MAX_LOOKUPS} steps")
            if path in self._closed:
                raise _BlockedError
            return None if path in _OUTPUTS else self._text(path)

        try:
            for start in self._readings(link):
                end = links.resolve(start, target, rooted=True)
                if end is None:
                    raise _BlockedError
                way.ends.add(f"/{end}")
        except _BlockedError:
            way.blocked = True
        return way

    def _readings(self, link: str) -> Iterator[str]:
        """The link itself. And since Node cancels `name/..` in a link's text before it looks, what that leaves."""
        yield link
        text = self._text(link) or "."
        if posixpath.normpath(text) != text:
            yield posixpath.normpath(posixpath.join(posixpath.dirname(link), text))

    def _is_link(self, path: str) -> bool:
        """Whether there is a link at this very path. Where that cannot be seen, there may be one."""
        try:
            folders = sorted(_folders_above([path]) - {"/"})  # outermost first
            return not any(map(self._text, folders)) and self._text(path) is not None
        except _BlockedError:
            return True

    def _resolved(self, folder: str) -> str:
        path = self._workspace.sandbox.path(folder)
        with suppress(_BlockedError):
            found = links.resolve(path, lambda relative: self._text(f"/{relative}"), rooted=True)
            if found is not None:
                return f"/{found}"
        return path

    def _read_link(self, path: str) -> str | None:
        """The path must have no link before its last name, or the kernel would follow that on the host."""
        try:
            return os.readlink(path[1:], dir_fd=self._workspace.sandbox.top)
        except OSError as error:
            if is_ours(error):
                raise Fault.of(error, "host_error") from None
            if error.errno in _NO_LINK:
                return None
            raise _BlockedError from None  # root in an image can enter a folder that the harness cannot


def _folders_above(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path != "/" and posixpath.dirname(path) not in found:
            path = posixpath.dirname(path)
            found.add(path)
    return found
