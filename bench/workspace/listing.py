"""The order in which changes are shown: the agent's own first, and then one line for each install or flood of files.

This goes by paths, which the agent chooses. So it decides only how changes are listed, never which are graded.
"""

import posixpath
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.core.candidate import Change

MAX_LISTED = 20  # new paths in a dependency or build folder that still get a line each
MAX_LOOSE = 200  # the same for any other folder
MAX_OPENED = 1000  # paths in such a crowd whose content is still shown, after all else
MAX_UNUSUAL = 50  # paths that are taken out of a crowd, for each way of being unlike the rest

_NAMES = re.compile(
    r"node_modules|bower_components|\.yarn|\.pnpm-store|\.npm|\.next|\.nuxt|\.?venv|(?:site|dist)-packages|\.tox|\.nox"
    r"|\.eggs|__pypackages__|vendor|target|_?build|dist|\.gradle|\.m2|\.cargo|\.bundle|\.terraform|Pods"
)
# What installers and build tools leave at the top of a folder, whatever that is called.
_MARKERS = re.compile(r"/(?:pyvenv\.cfg|CACHEDIR\.TAG|CMakeCache\.txt|conda-meta|[^/]+\.dist-info)(?:/|\Z)")


@dataclass(frozen=True)
class FolderSummary:
    """Changes that share one line."""

    path: str  # ends with a slash, and is empty for the top of the workspace
    changes: tuple[Change, ...]
    installed: bool  # else it is only crowded

    @property
    def opened(self) -> bool:
        """A small crowd may well be the agent's own work, such as a new project."""
        return not self.installed and len(self.changes) <= MAX_OPENED

    @property
    def name(self) -> str:
        return self.path or "./"

    @property
    def contents(self) -> str:
        what = "a dependency or build folder" if self.installed else "a crowded folder"
        return f"{what}: {len(self.changes):,} new paths, {sum(change.size for change in self.changes):,} bytes"

    @property
    def line(self) -> str:
        return f"+ {self.name} ({self.contents})".replace("\n", "\\n")


@dataclass(frozen=True)
class Arrangement:
    groups: tuple[Sequence[Change], ...]  # the agent's own changes; each group gets its own share of a budget
    folders: Sequence[FolderSummary]

    @property
    def own(self) -> list[Change]:
        return [change for group in self.groups for change in group]

    @property
    def crowds(self) -> list[Change]:
        return [change for folder in self.folders if folder.opened for change in folder.changes]


def arrange(changes: Sequence[Change]) -> Arrangement:
    """Edits, new files, and other changes to what was there. A path that was there is never summarised."""
    rest, installs = split_installs(changes)
    added, crowds = split_crowds([change for change in rest if change.new])
    edits, mass_edits = split_crowds([change for change in rest if not change.new and change.kind == "write"])
    others, mass_others = split_crowds([change for change in rest if not change.new and change.kind != "write"])
    masses = [[change for folder in folders for change in folder.changes] for folders in (mass_edits, mass_others)]
    folders = sorted([*installs, *crowds], key=lambda folder: -len(folder.changes))
    return Arrangement((edits, added, others, *masses), folders)


def line(change: Change) -> str:
    """+ for new, - for deleted and ~ for changed, and then the path."""
    sign = "-" if change.kind == "delete" else "+" if change.new else "~"
    executable = " (executable)" if change.mode & stat.S_IXUSR else ""
    ends = {"link": f" -> {change.target}", "directory": "/", "mode": f" (mode {change.mode:o})", "write": executable}
    return f"{sign} {change.path}{ends.get(change.kind, '')}".replace("\n", "\\n")


def split_installs(changes: Sequence[Change]) -> tuple[list[Change], list[FolderSummary]]:
    """Takes out the new paths of each outermost dependency or build folder that has many."""
    found = (_MARKERS.search(change.path) for change in changes if change.new)
    marked = {match.string[: match.start() + 1] for match in found if match} - {"/"}
    # A folder in which files were edited is the project's own, whatever was put into it.
    marked.difference_update(folder for change in changes if not change.new for folder, _ in _folders(change))
    inside = defaultdict(list)
    for change in changes:
        if change.new:
            tops = (folder for folder, name in _folders(change) if folder in marked or _NAMES.fullmatch(name))
            inside[next(tops, "")].append(change)
    folders = [FolderSummary(path, tuple(new), True) for path, new in inside.items() if path and len(new) > MAX_LISTED]
    return without(changes, folders), folders


def split_crowds(changes: Sequence[Change]) -> tuple[list[Change], list[FolderSummary]]:
    """Takes out the paths of each innermost folder that has very many, but for the few that are unlike the rest."""
    levels: defaultdict[int, defaultdict[str, list[Change]]] = defaultdict(lambda: defaultdict(list))
    for change in changes:
        home = _home(change)
        levels[home.count("/")][home].append(change)
    folders = []
    for depth in range(max(levels, default=0), -1, -1):
        for path, inside in levels.pop(depth, defaultdict(list)).items():
            if len(inside) > MAX_LOOSE:
                unusual = _unusual(path, inside)
                crowd = sorted((change for change in inside if change not in unusual), key=lambda each: each.path)
                folders.append(FolderSummary(path, tuple(crowd), False))
                inside = list(unusual)
            if path not in ("", "/"):
                levels[depth - 1][path[: path.rfind("/", 0, -1) + 1]] += inside
    return without(changes, folders), folders


def _unusual(folder: str, changes: Sequence[Change]) -> set[Change]:
    """Those with the rarest suffixes, and those under the rarest names in the folder, numbers aside."""
    suffixes = [posixpath.splitext(change.path)[1] for change in changes]
    names = [re.sub(r"\d+", "", change.path[len(folder) :].partition("/")[0]) for change in changes]
    found: set[Change] = set()
    for kinds in (suffixes, names):
        counts = Counter(kinds)
        ranked = sorted(counts[kind] for kind in kinds)
        found.update(change for change, kind in zip(changes, kinds, strict=True) if counts[kind] < ranked[MAX_UNUSUAL])
    return found


def _home(change: Change) -> str:
    return f"{change.path}/" if change.kind == "directory" else change.path[: change.path.rfind("/") + 1]


def _folders(change: Change) -> Iterator[tuple[str, str]]:
    """The path and the name of each folder that holds the change, outermost first."""
    path = ""
    for name in _home(change).split("/")[:-1]:
        path += f"{name}/"
        yield path, name


def without(changes: Sequence[Change], folders: Sequence[FolderSummary]) -> list[Change]:
    taken = {change.path for folder in folders for change in folder.changes}
    return [change for change in changes if change.path not in taken]
