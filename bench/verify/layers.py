"""What an image holds, looked up in its layers before any sandbox is made from them."""

import fnmatch
import glob
import os
import posixpath
import stat
from collections.abc import Sequence

from bench.workspace import links

MAX_TEXT_BYTES = 1 << 20


class Layers:
    """Folders of the harness's own, topmost first, looked into without following a link."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._seen: dict[str, tuple[str | None, Sequence[str]]] = {"": (None, folders)}

    def find(self, path: str) -> tuple[str, int] | None:
        """Where the path is on the host, and its kind."""
        found, _ = self._look(path)
        if found is None:
            return None
        kind = stat.S_IFMT(os.lstat(found).st_mode)
        return None if kind == stat.S_IFCHR else (found, kind)  # a whiteout

    def kind(self, path: str) -> int:
        """A file type of `stat`, or 0 if nothing is there."""
        found = self.find(path)
        return found[1] if found else 0

    def read(self, path: str, limit: int) -> bytes:
        """The start of a regular file, and nothing of anything else."""
        source, kind = self.find(path) or ("", 0)
        if kind != stat.S_IFREG:
            return b""
        with open(source, "rb") as file:
            return file.read(limit)

    def text(self, path: str) -> str:
        return self.read(path, MAX_TEXT_BYTES).decode(errors="replace")

    def glob(self, pattern: str) -> set[str]:
        paths = {""}
        for part in pattern.strip("/").split("/"):
            listings = ((path, os.listdir(folder)) for path in paths for folder in self._look(path)[1])
            paths = {f"{path}/{name}" for path, names in listings for name in fnmatch.filter(names, part)}
        return set(filter(self.find, paths))

    def names(self, *folders: str) -> set[str]:
        return {posixpath.basename(path) for folder in folders for path in self.glob(glob.escape(folder) + "/*")}

    def _look(self, path: str) -> tuple[str | None, Sequence[str]]:
        """A loop, since an agent's path may be deeper than the stack."""
        at, shown = "", self._seen[""]
        for name in path.split("/")[1:]:
            if not shown[1]:
                return None, ()
            at = f"{at}/{name}"
            if at not in self._seen:
                self._seen[at] = links.descend(shown[1], name)
            shown = self._seen[at]
        return shown
