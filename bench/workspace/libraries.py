"""What is installed in a folder of the host, listed by name: packages, modules and source files, in archives too."""

from __future__ import annotations

import glob
import math
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from bench.workspace.project import INIT, SOURCES

MAX_BYTES = 16 << 20  # of one file that is compared
# To list every package in full would take seconds of each run. A folder of vendored code starts the count again.
PACKAGE_DEPTH = 2

# Below a folder of the system's, or a part of the harness's Python.
_LIBRARIES = (
    *(f"{prefix}lib/python[23]*" for prefix in ("", "*/", "local/*/", "lib/*/", "share/*/")),
    *("python[23]*", "lib64/python[23]*", "local/lib64/python[23]*", "share/python*"),
    *("node_modules", "lib/node_modules", "local/lib/node_modules", "share/nodejs"),
)
_VENDORED = re.compile(r"vendor|extern|third|bundled|packages|deps")
_ZIPPED = (".egg", ".whl", ".zip", ".pyz", ".pex")
_COMPILED = (".pyc", ".so")
_SOURCE_RELEASE = re.compile(r"-\d[^/]*\.(?:tar\.\w+|tgz)")


class Installed(NamedTuple):
    """A folder or a file. With a `member`, `path` is the zip archive that holds it."""

    path: str
    member: str = ""

    @property
    def parent(self) -> str:
        """The name of the folder or the archive that it is in."""
        return os.path.basename(os.path.dirname(self._whole))

    @property
    def is_source_release(self) -> bool:
        return bool(_SOURCE_RELEASE.search(os.path.basename(self._whole)))

    def read(self, files: Iterable[str]) -> dict[str, bytes]:
        """Those of a module's files that are here, as source or else compiled. A lone file stands for INIT."""
        lone = self._whole.endswith((*SOURCES, *_COMPILED))
        start = self.member or self.path
        if lone:
            choices = {INIT: [start]} if INIT in files else {}
        else:
            choices = {file: [f"{start}/{file}", f"{start}/{file}c"] for file in files}
        found = {}
        if self.member:
            with suppress(Exception), zipfile.ZipFile(self.path) as archive:  # a damaged one raises many kinds
                present = {each.filename for each in archive.infolist() if each.file_size <= MAX_BYTES}
                for file, names in choices.items():
                    if name := next((name for name in names if name in present), None):
                        found[file] = archive.read(name)
            return found
        for file, names in choices.items():
            if name := next(filter(os.path.isfile, names), None):
                with suppress(OSError), open(name, "rb") as opened:
                    found[file] = opened.read(MAX_BYTES)
        return found

    @property
    def _whole(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path


class Listing:
    """Every run makes one, and few find anything in it. So names are only kept, and looked at when one is asked for."""

    def __init__(self, tops: Iterable[str], depth: float) -> None:
        self._folders: dict[str, str] = {}  # the names in each, between slashes
        self._archives: dict[str, str] = {}  # the paths in each, a line each
        self._found: dict[str, list[Installed]] = {}
        for top in tops:
            folder, name = os.path.split(top)
            self._add(folder, [name])
            self._walk(top, depth)

    @classmethod
    def of_system(cls, folders: Iterable[str]) -> Listing:
        """Only where libraries are kept, since these folders are large."""
        patterns = [f"{glob.escape(folder)}/{each}" for folder in folders for each in _LIBRARIES]
        return cls({os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)}, PACKAGE_DEPTH)

    @classmethod
    def of_folder(cls, folder: str) -> Listing:
        """All of it, at any depth."""
        return cls([os.path.realpath(folder)], math.inf)

    def named(self, name: str) -> list[Installed]:
        if name not in self._found:
            self._found[name] = list(dict.fromkeys(self._search(name)))
        return self._found[name]

    def _search(self, name: str) -> Iterator[Installed]:
        start = name.partition("_")[0]  # a release may have a hyphen there
        file = rf"{re.escape(name)}(?:\.py|(?:\.[\w-]+)*\.(?:pyc|so))?"
        release = "[-_.]".join(map(re.escape, name.split("_"))) + _SOURCE_RELEASE.pattern
        for folder, names in self._folders.items():
            if f"/{start}" in names:
                for found in re.findall(rf"/({file}|{release})(?=/)", names):
                    yield Installed(f"{folder}/{found}")
        for archive, members in self._archives.items():
            if name in members:
                for found in re.findall(rf"(?m)^((?:.*/)?{file})(?:/|$)", members):
                    yield Installed(archive, found)

    def _walk(self, top: str, depth: float) -> None:
        pending = [(top, depth)]
        while pending:
            folder, left = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
                inner = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
            except OSError:
                continue
            names = [entry.name for entry in entries]
            self._add(folder, _orphans(folder, names) if folder.endswith("/__pycache__") else names)
            if left < depth or INIT in names:
                left -= 1
            for name in inner:
                levels = depth if _VENDORED.search(name) else left
                if levels and _is_searched(folder, name):
                    pending.append((f"{folder}/{name}", levels))

    def _add(self, folder: str, names: list[str]) -> None:
        self._folders[folder] = self._folders.get(folder, "/") + "/".join(names) + "/"
        for path in [f"{folder}/{name}" for name in names if name.endswith(_ZIPPED)]:
            if os.path.isfile(path):
                with suppress(Exception), zipfile.ZipFile(path) as archive:
                    self._archives[path] = "\n".join(archive.namelist())


def _is_searched(folder: str, name: str) -> bool:
    if name == "__pycache__":
        return folder.endswith("-packages")
    return name not in (".git", "typeshed") and not name.endswith("-info")


def _orphans(cache: str, compiled: list[str]) -> list[str]:
    """The compiled modules whose source has been deleted."""
    return [name for name in compiled if not os.path.exists(f"{cache}/../{name.partition('.')[0]}.py")]
