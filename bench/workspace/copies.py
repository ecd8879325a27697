"""Find the installed copies of a task's project, from which an agent could take the fixed version.

A copy has the name of one of the project's modules, and defines much the same. A name alone would also hide some
stranger's `utils`, and equal content would miss every other version.
"""

import glob
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.core.options import say_nothing
from bench.core.task import Brief, Copy, Solution, Task
from bench.core.tree import Tree
from bench.sandbox import Host
from bench.sandbox.system import system
from bench.workspace import project
from bench.workspace.libraries import Installed, Listing
from bench.workspace.project import INIT, Module

MAX_COMPARED = 50  # files of one package
MANY = 10  # so many definitions in common are no accident, even if each side has more of its own

_DEFINED = re.compile(rb"^(?:[ \t]*(?:async def|def|class) +(\w+)|(\w+) *(?::[^=\n]*)?=)", re.MULTILINE)
_WORD = re.compile(rb"\w+")
_EVERYWHERE = re.compile(rb"__\w+__|main|_?log(ger)?", re.IGNORECASE)
_STATEMENT = re.compile(rb"^[ \t]*+(?![#*/]|import |use )(.{15,}\S)", re.MULTILINE)
_SHARED_PACKAGE = re.compile(rb"extend_path\(|declare_namespace\(")
_ON_THE_PATH = re.compile(r"(site|dist)-packages|.*\.(egg|whl|zip)")

Files = tuple[Tree, ...]  # that a workspace is made of
Pairs = list[tuple[bytes, bytes]]  # of a module's files: its own content, and the installed one


class InstalledCopies:
    """One for a run, shared by its threads. Nothing is listed or read until a sandbox is opened."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._notice: Callable[[str], None] = say_nothing
        self._references: defaultdict[Files, list[Solution | None]] = defaultdict(list)
        self._listings: dict[str | None, Listing] = {}
        self._found: dict[tuple[Files, tuple[str | None, ...]], tuple[str, ...]] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def expect(self, task: Task, notice: Callable[[str], None]) -> None:
        """A sandbox is made from a brief, which has no reference. Only that says which modules are under repair."""
        self._notice = notice
        self._references[_files(task.brief)].append(task.reference)

    def hidden(self, brief: Brief, folders: Sequence[str], on_host: bool) -> tuple[str, ...]:
        """The paths to hide in a sandbox that sees these folders and, if `on_host`, the host's programs."""
        folders = (*self._host.toolchains.folders, *folders)
        searched = (None, *folders) if on_host else folders
        if not searched or "blocked_paths" in self._host.without:
            return ()
        key = _files(brief), searched
        if key not in self._found:
            self._found[key] = tuple(sorted(set(self._search(*key))))
        return self._found[key]

    def _search(self, files: Files, searched: Sequence[str | None]) -> Iterator[str]:
        references = self._references.get(files, [None])
        for module in (module for reference in references for module in project.modules(files, reference)):
            copies = [each for folder in searched for each in self._copies(module, folder)]
            self._tell(module.name, [copy.path for copy in copies], searched)
            yield from (os.path.realpath(path) for copy in copies for path in _paths(copy, module.files))

    def _copies(self, module: Module, folder: str | None) -> Iterator[Installed]:
        for installed in self._listing(folder).named(module.name):
            if not (folder and self._host.blocks(installed.path)) and _gives_away(installed, module):
                yield installed

    def _listing(self, folder: str | None) -> Listing:
        """Of None, that of the host's programs."""
        with self._lock:
            if folder not in self._listings:
                programs = (*system().folders, *system().python)
                self._listings[folder] = Listing.of_folder(folder) if folder else Listing.of_system(programs)
            return self._listings[folder]

    def _tell(self, name: str, paths: Sequence[str], searched: Sequence[str | None]) -> None:
        with self._lock:
            new = sorted(set(paths) - self._told)
            self._told.update(new)
        named = [path for path in new if path in searched]
        for path in named:
            self._notice(f"An agent can read {path}, a copy of {name}: it is itself a --mount.")
        if others := [path for path in new if path not in named]:
            where = others[0] + (f" and {len(others) - 1} more" if others[1:] else "")
            if self._host.isolation == "process":
                self._notice(f"An agent can read the installed {name}, which process isolation cannot hide: {where}")
            else:
                self._notice(f"Hiding the installed {name} from the tasks that repair it: {where}")


def _files(brief: Brief) -> Files:
    return (brief.public, *(step.tree for step in brief.environment.setup if isinstance(step, Copy)))


def _gives_away(installed: Installed, module: Module) -> bool:
    if installed.is_source_release:
        return True
    sources = [file for file in module.files if file.endswith(".py")]
    sources.sort(key=lambda file: (file not in module.fixed, file.count("/"), file))
    pairs = [(module.text(file), data) for file, data in installed.read(sources[:MAX_COMPARED]).items()]
    in_place = _ON_THE_PATH.fullmatch(installed.parent) or installed.parent == module.parent not in ("src", "lib")
    is_a_version = (in_place and _mentions(pairs, module.is_python)) or _resembles(pairs, module.is_python)
    return is_a_version and not _is_as_given(installed, module)


def _mentions(pairs: Pairs, is_python: bool) -> bool:
    """Enough for what stands in the module's own place: a later version may define much more, or import it."""
    wanted = found = 0
    for ours, theirs in pairs:
        own = _definitions(ours, is_python)
        wanted += len(own)
        found += len(own & (_compiled_in(own, theirs) | _definitions(theirs, is_python) | set(_WORD.findall(theirs))))
    return 2 * found >= wanted > 0


def _resembles(pairs: Pairs, is_python: bool) -> bool:
    """Any `json` defines `dumps` and `loads`, so where the names are few, some lines must agree too."""
    names, lines = _Overlap(), _Overlap()
    for ours, theirs in pairs:
        own = _definitions(ours, is_python)
        if b"\0" not in theirs:
            names.add(own, _definitions(theirs, is_python))
            lines.add(_lines(ours), _lines(theirs))
        elif not theirs.startswith(b"\x7fELF"):  # a shared library has all sorts of words in it
            names.add(own, _compiled_in(own, theirs))
    most = 2 * names.shared >= max(names.ours, names.theirs, 1)
    many = names.shared >= MANY and 4 * names.shared >= names.ours
    return many or (most and 6 * lines.shared >= min(lines.ours, lines.theirs))


@dataclass
class _Overlap:
    ours: int = 0
    theirs: int = 0
    shared: int = 0

    def add(self, ours: set[bytes], theirs: set[bytes]) -> None:
        self.ours += len(ours)
        self.theirs += len(theirs)
        self.shared += len(ours & theirs)


def _compiled_in(names: set[bytes], data: bytes) -> set[bytes]:
    """In compiled code, a name runs into the bytes around it."""
    return {name for name in names if name in data} if b"\0" in data else set()


def _lines(text: bytes) -> set[bytes]:
    return set(map(bytes.strip, text.splitlines())) - {b""}


def _definitions(text: bytes, is_python: bool) -> set[bytes]:
    """In any other language, whole lines stand in for them."""
    if not is_python:
        return set(_STATEMENT.findall(text))
    names = {function or variable for function, variable in _DEFINED.findall(text)}
    return {name for name in names if not _EVERYWHERE.fullmatch(name)}


def _is_as_given(installed: Installed, module: Module) -> bool:
    """Whether the workspace has every byte of it anyway."""
    if installed.member:
        return False
    files = {INIT}
    for folder, _, names in os.walk(installed.path):
        if os.path.basename(folder) != "__pycache__":
            files.update(os.path.relpath(f"{folder}/{name}", installed.path) for name in names)
    if not files <= module.given.keys():
        return False
    return installed.read(files) == {file: module.given[file].read() for file in files}


def _paths(installed: Installed, files: set[str]) -> Iterator[str]:
    """All that holds the copy. Of a namespace package, which other projects share, only this project's part."""
    path = installed.path
    if installed.member:
        yield path
    elif not os.path.isdir(path):
        yield path
        folder, name = os.path.split(path)
        if name.endswith(".py"):
            yield from glob.glob(f"{glob.escape(path)}[co]")
            yield f"{folder}/__pycache__"  # whole, since the host may compile the module at any time
    elif (init := installed.read([INIT])) and not _SHARED_PACKAGE.search(init[INIT]):
        yield path
        yield from filter(os.path.islink, (f"{path}/{file}" for file in files))  # as some installers leave them
    else:
        for name in {file.partition("/")[0] for file in files} - {INIT}:
            inner = {file.removeprefix(f"{name}/") for file in files if file.startswith(f"{name}/")}
            yield from _paths(Installed(f"{path}/{name}"), inner)
