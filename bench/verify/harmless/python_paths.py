"""A .pth file that only adds to where Python looks, as `pip install -e` writes. No code of the candidate's is in it.

What it names is searched after the standard library, and is held to the same rules as site-packages.
"""

import ast
import glob
import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from bench.core.candidate import Change
from bench.verify import guest_source
from bench.verify.harmless.verifier import MAX_BYTES, Verifier, plain_lines
from bench.verify.tools import SITE
from bench.workspace import globs
from bench.workspace.rules import Rule
from bench.workspace.rules.system import PATH_FILES

MAX_PATHS = 1000  # that all such files name together
MAX_LINE = 1 << 16

# Lines of code that only add a folder, with that folder. The wheels of Boost, Eigen and Pinocchio need the first.
_EQUIVALENTS = {"import cmeel_pth": "cmeel.prefix/lib/{python}/site-packages"}
_FINDER = re.compile(r"import (__editable___\w+_finder); ?\1\.install\(\)")
_TABLE = re.compile(rf"^(MAPPING|NAMESPACES)\b[^=\n]*= *(\{{.{{0,{MAX_LINE}}}\}})$", re.MULTILINE)
_TOP = re.compile(r"(\w+)(\.pyc?|(?:\..*)?\.so|(?:-.*)?\.(?:dist|egg)-info)?", re.IGNORECASE | re.DOTALL)
_LOADED = re.compile(r".*\.(pyc?|so)|[^/]*-info(/.*)?", re.IGNORECASE | re.DOTALL)


def find(changes: Sequence[Change], verifier: Verifier) -> Iterator[Change]:
    path_files = _PathFiles(verifier)
    for change in changes:
        site = SITE.match(change.path)
        if not site or "/" in site[2] or not site[2].endswith((".pth", ".egg-link")) or change.kind == "time":
            continue
        is_watched = verifier.tools.is_searched(site[1]) or globs.covers(PATH_FILES, change.path, any_case=True)
        if is_watched and (harmless := path_files.harmless(change, site[1])):
            yield harmless
    if path_files.folders:
        what = "would shadow or hook the verifier through a .pth file"
        verifier.guards.append(Rule(what, ("/",), when=path_files.subverts))


class _PathFiles:
    def __init__(self, verifier: Verifier) -> None:
        self.folders: set[str] = set()
        self._verifier, self._tools, self._image = verifier, verifier.tools, verifier.image
        self._guarded: set[str] = set()
        self._paths_left = MAX_PATHS

    def harmless(self, change: Change, site: str) -> Change | None:
        """The change, or one with the same effect that runs none of its code."""
        if not self._may_replace(change.path):
            return None
        if change.kind == "delete":
            return change
        self._guarded |= (self._tools.modules | self._tools.owned(site)) - self._tools.standard
        data = self._verifier.read(change)
        lines = plain_lines(data)
        if data is None or lines is None:
            return None
        if len(lines) == 1 and (finder := _FINDER.fullmatch(lines[0])):
            code = self._finder(self._verifier.written(f"{site}/{finder[1]}.py") or b"")
            return self._verifier.rewritten(change, code) if code else None
        if len(lines) == 1 and lines[0] in _EQUIVALENTS:
            lines = [_EQUIVALENTS[lines[0]].format(python=site.split("/")[-2])]
            data = f"{lines[0]}\n".encode()
            change = self._verifier.rewritten(change, data)
        named = lines[:1] if change.path.endswith(".egg-link") else lines  # its second line is a part of the first
        if _is_code(data) or not self._spend(len(named)):
            return None
        found = self._verifier.resolve_folders(posixpath.join(site, line) for line in named)
        if len(found) < len(named) or any(map(self._holds_a_hook, found)):
            return None
        self.folders.update(found)
        return change

    def subverts(self, change: Change) -> bool:
        if change.kind not in ("write", "link"):
            return False
        path = change.path
        names = (path[at + 1 :] for at, letter in enumerate(path) if letter == "/" and path[:at] in self.folders)
        for name in names:
            is_loaded = change.kind == "link" or _LOADED.fullmatch(name)
            if (is_loaded and self._is_guarded(name.partition("/")[0])) or self._tools.adds_plugin(name, change):
                return True
        return False

    def _may_replace(self, path: str) -> bool:
        """What the verifier installed stays, and so does code of the image's. A host's files cannot be looked into."""
        if self._tools.own.find(path) or not self._image.names(""):
            return False
        kind = self._image.kind(path)
        return not kind or (kind == stat.S_IFREG and not _is_code(self._image.read(path, MAX_BYTES)))

    def _spend(self, paths: int) -> bool:
        self._paths_left -= paths
        return self._paths_left >= 0

    def _is_guarded(self, name: str) -> bool:
        top = _TOP.fullmatch(name)
        return top is not None and top[1].lower() in self._guarded

    def _holds_a_hook(self, folder: str) -> bool:
        """Whether the image has something there that no change would be allowed to put there."""
        for name in self._image.names(folder):
            path = f"{folder}/{name}"
            is_folder = self._image.kind(path) == stat.S_IFDIR
            if name.lower().endswith("-info"):
                points = self._verifier.lookups(f"{path}/entry_points.txt")[-1:]
                if points != [f"{path}/entry_points.txt"] or "pytest11" in self._image.text(points[0]):
                    return True
            if self._is_guarded(name) and (not is_folder or self._image.glob(f"{glob.escape(path)}/__init__.*")):
                return True
        return False

    def _finder(self, source: bytes) -> bytes | None:
        """setuptools' finder is code that the agent could edit. So its two tables are given to a finder of our own."""
        tables: dict[str, Any] = {}
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            tables = {name: ast.literal_eval(text) for name, text in _TABLE.findall(source.decode())[:2]}
        modules, namespaces = tables.get("MAPPING"), tables.get("NAMESPACES")
        if not isinstance(modules, dict) or not isinstance(namespaces, dict):
            return None
        if not all(isinstance(paths, list) for paths in namespaces.values()):
            return None
        names = [*modules, *namespaces]
        paths = [*modules.values(), *(path for each in namespaces.values() for path in each)]
        if not all(isinstance(each, str) and each.isprintable() for each in names + paths):
            return None
        if not self._spend(len(paths)) or not all(map(self._verifier.resolve, paths)):
            return None
        # A flat project's table may well name a folder such as `packaging`, and its other packages still work.
        allowed = {name for name in names if name.partition(".")[0].lower() not in self._guarded}
        given = [{name: table[name] for name in table if name in allowed} for table in (modules, namespaces)]
        code = guest_source("editable").decode() + f"install(*{given!a})"
        return f"import sys; exec({code!a}, {{}})\n".encode()


def _is_code(data: bytes) -> bool:
    """Python runs a line that starts like this. Its versions differ in what starts a line."""
    return re.search(rb"import[ \t]", data) is not None
