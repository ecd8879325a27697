"""What is known of a script's sandbox before it is made: its tools, its scripts, and where a path will lead in it."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from bench.core.candidate import Change
from bench.verify.tools import Tools
from bench.workspace import links
from bench.workspace.blobs import Blobs
from bench.workspace.rules import Rule

MAX_BYTES = 16 << 20  # of a file that is looked into


class Verifier:
    def __init__(
        self, tools: Tools, changes: Sequence[Change], blobs: Blobs, private: Sequence[str], scripts: Callable[[], str]
    ) -> None:
        """`private` are the paths that no change may point into. `scripts` gives the text of what the check runs."""
        self.tools, self.image, self._blobs = tools, tools.image, blobs
        self._changes = {change.path: change for change in changes if change.kind not in ("mode", "time")}
        self._private, self._scripts = set(private), scripts
        self.guards: list[Rule] = []  # for the folders that harmless changes name

    @cached_property
    def scripts(self) -> str:
        return self._scripts()

    def runs(self, command: str) -> bool:
        """Whether a script of the check holds this regular expression."""
        return re.search(command, self.scripts) is not None

    def read(self, change: Change | None) -> bytes | None:
        if change is None or change.kind != "write" or change.size > MAX_BYTES:
            return None
        return self._blobs.read(change.digest)

    def written(self, path: str) -> bytes | None:
        return self.read(self._changes.get(path))

    def rewritten(self, change: Change, content: bytes) -> Change:
        return replace(change, digest=self._blobs.hold(content), size=len(content), same_as="")

    def lookups(self, path: str) -> list[str]:
        """Each path that is looked up to resolve this one in the pristine image. The last is where it leads.

        Empty if it loops, or leads to the check's private files.
        """
        visited = []

        def target(relative: str) -> str | None:
            visited.append(f"/{relative}")
            source, kind = self.image.find(visited[-1]) or ("", 0)
            return os.readlink(source) if kind == stat.S_IFLNK else None

        end = links.resolve(path, target, rooted=True)
        return [*visited, f"/{end}"] if end and self._private.isdisjoint(visited) else []

    def resolve(self, path: str) -> str | None:
        """Where an absolute path leads, if no link that the candidate made or removed has a say in that."""
        steps = self.lookups(path) if path.startswith("/") and ".." not in path.split("/") else []
        for step in steps:
            if step in self._changes and (self._changes[step].kind == "link" or self.image.kind(step) == stat.S_IFLNK):
                return None
        return steps[-1] if steps else None

    def resolve_folders(self, paths: Iterable[str]) -> list[str]:
        """Those that resolve with no file on the way, which Python would take for a zip archive."""
        ends = [self.resolve(path) for path in paths if not any(map(self._is_file, self.lookups(path)))]
        return [end for end in ends if end]

    def is_changed(self, path: str) -> bool:
        return path in self._changes

    def _is_file(self, path: str) -> bool:
        return self.image.kind(path) == stat.S_IFREG or (path in self._changes and self._changes[path].kind == "write")


def plain_lines(data: bytes | None) -> list[str] | None:
    """The lines that are not blank or comments. None if any two readers might disagree on where a line ends."""
    try:
        lines = None if data is None else data.decode().replace("\r\n", "\n").split("\n")
    except UnicodeDecodeError:
        return None
    if lines is None or not all(line.isprintable() for line in lines):
        return None
    return [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
