"""The project that a task is about: the packages and modules in its workspace, and what its reference makes of them."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bench.core.task import Solution
from bench.core.tree import Tree
from bench.workspace import trees
from bench.workspace.trees import Entry

INIT = "__init__.py"
SOURCES = (".py", ".js", ".cjs", ".mjs", ".ts", ".go", ".rs", ".rb", ".pm", ".php", ".lua", ".java", ".c", ".h", ".sh")
DOCUMENTATION = re.compile(r"(?i)\.(md|rst|txt|adoc)$|^docs?/|(^|/)(authors|changes|changelog|history|news|readme)$")

# What a workspace holds besides its own product. The checks may need an installed copy of these.
_ASIDE = re.compile(
    r"(^|/)(\.[^/]*|tests?|docs|examples|_?vendor(ed)?|third_?party|node_modules|(site|dist)-packages)/"
    r"|(^|/)(setup|conftest|noxfile)\.py$"
)
# Outside a package, these are much the same in every project.
_BOILERPLATE = re.compile(r"(^|/)(__\w+__|_?version)\.py$")
_PATCHED = re.compile(rb'^\+\+\+ "?(?:b/)?([^\t\r\n"]+).*\n(?=@@ )', re.MULTILINE)
_NEW_SIDE = re.compile(rb"^(?:[+ ]|@@ .*? @@ ?)(.*\n)", re.MULTILINE)


@dataclass
class Module:
    """A top-level Python package, or a source file that is in none. That file has the name INIT in here."""

    path: str
    given: dict[str, Entry] = field(default_factory=dict)  # the workspace's files, by their paths in the module
    fixed: dict[str, Entry] = field(default_factory=dict)  # as much of them as the reference shows

    @property
    def is_python(self) -> bool:
        return self.path.endswith((".py", "/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path.rstrip("/")).removesuffix(".py")

    @property
    def parent(self) -> str:
        """The name of the folder that it is in."""
        return posixpath.basename(posixpath.dirname(self.path.rstrip("/")))

    @property
    def files(self) -> set[str]:
        return {*self.given, *self.fixed}

    def text(self, file: str) -> bytes:
        return b"\n".join(side[file].read() for side in (self.given, self.fixed) if file in side)


def modules(workspace: Sequence[Tree], reference: Solution | None) -> list[Module]:
    """Those that the reference changes. All of them if it does not say which, as a script does not."""
    given = [entry for tree in workspace for entry in trees.entries(tree) if entry.kind == "file"]
    fixed = list(_written(reference)) if reference else []
    packages = {entry.path.removesuffix(INIT) for entry in (*given, *fixed) if entry.path.endswith(f"/{INIT}")}
    packages -= {"src/", "lib/"}
    found: dict[str, Module] = {}
    for entries, is_fixed in ((given, False), (fixed, True)):
        for entry in entries:
            path = next((folder for folder in _folders(entry.path) if folder in packages), entry.path)
            if path.endswith((*SOURCES, "/")) and not _BOILERPLATE.search(path):
                module = found.setdefault(path, Module(path))
                side = module.fixed if is_fixed else module.given
                side[entry.path.removeprefix(path) or INIT] = entry
    changed = [module for module in found.values() if module.fixed]
    return changed or [module for module in found.values() if not _ASIDE.search(module.path)]


def _folders(path: str) -> Iterator[str]:
    """Those that hold the path, outermost first, each with a slash at its end."""
    return (path[: slash.end()] for slash in re.finditer("/", path))


def _written(reference: Solution) -> Iterator[Entry]:
    """Of a file that is patched, only the lines in and around the hunks."""
    yield from (entry for entry in trees.entries(reference.files) if entry.kind == "file")
    _, *pieces = _PATCHED.split(reference.patch or b"")
    texts: defaultdict[str, bytes] = defaultdict(bytes)
    for path, hunks in zip(pieces[::2], pieces[1::2], strict=True):
        texts[os.fsdecode(path)] += b"".join(_NEW_SIDE.findall(hunks))
    for name, text in texts.items():
        if "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/")):  # it will be looked up on the host
            yield Entry.of(name, text)
