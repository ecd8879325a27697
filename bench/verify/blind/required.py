"""The files and the functions of a check's required tests, whose names each runner spells in its own way."""

import ast
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from bench.core.candidate import Change
from bench.core.task import Shared, Task
from bench.verify import parsers
from bench.verify.blind import rewrite
from bench.verify.blind.scopes import Function
from bench.verify.submission import Submission
from bench.workspace import policy, trees
from bench.workspace.workspace import Workspace

MAX_FILES = 500
MAX_BYTES = 2 << 20  # of one

_NUMBER = re.compile(r"_\d+(?=_|$)")


@dataclass(frozen=True)
class Source:
    text: bytes
    public: bytes  # the same file as an agent gets it
    is_support: bool  # tests import it, or it is their conftest.py


def sources(check: Shared, submission: Submission, names: Collection[str]) -> dict[str, Source]:
    """The evaluation lane's Python files, and the protected ones that these tests are named after or rely on."""
    task, parser = submission.task, parsers.of(check)
    lane = [] if task.evaluation_at else [entry.path for entry in trees.entries(task.evaluation)]
    lane = [path for path in (*lane, *task.evaluation_copies) if path.endswith(".py")]
    pairs = {pair for name in names for pair in _pairs(_words(name)[0])}
    given: list[str] = []
    public: dict[str, bytes] = {}

    def read_public(workspace: Workspace) -> None:
        given.extend(sorted(posixpath.relpath(path, workspace.workdir) for path in workspace.given_files(_is_python)))
        named = [path for path in given if _is_named(path, pairs) and _is_protected(path, task)]
        for path in list(dict.fromkeys([*lane, *named]))[:MAX_FILES]:
            public[path] = workspace.read(path, MAX_BYTES) or b""

    with submission.open(check.environment, changes=(), prepare=read_public) as workspace:
        if hasattr(parser, "apply_tests"):
            parser.apply_tests(task, workspace)
        texts = {path: workspace.read(path, MAX_BYTES) or b"" for path in public}
        endings = tuple({ending for path, text in texts.items() for ending in _support(path, text)})
        support = [path for path in (*texts, *given) if f"/{path}".endswith(endings)]
        for path in [path for path in support if path not in texts and _is_protected(path, task)][:MAX_FILES]:
            public[path] = texts[path] = workspace.read(path, MAX_BYTES) or b""
    return {path: Source(texts[path], public[path], path in support) for path in texts}


def _support(path: str, text: bytes) -> Iterator[str]:
    """Path suffixes of the files that a test file may get helpers from: its imports and each conftest.py above."""
    module = rewrite.parse(text)
    if module is None or not any(rewrite.tests_of(module)):
        return
    folders = PurePosixPath("/", path).parents
    yield from (str(folder / "conftest.py") for folder in folders)
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            start = folders[min(level, len(folders)) - 1].joinpath(*package.split("."))
            for each in (start, *(start.joinpath(*alias.name.split(".")) for alias in node.names)):
                yield from (f"{each}.py", f"{each}/__init__.py")


def _is_python(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".py")


def _is_protected(path: str, task: Task) -> bool:
    kept, _ = policy.screen(task.policy, [Change(path, "write")], task)
    return not kept


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each word with the one before it."""
    return zip(["", *words], words, strict=False)


def _is_named(path: str, pairs: Collection[tuple[str, str]]) -> bool:
    """Whether a test's name has this module after its folder, or starts with the module."""
    *_, last = _pairs(_words(path.removesuffix("/__init__.py"))[0] or [""])
    return last in pairs or ("", last[1]) in pairs


def _words(name: str) -> tuple[list[str], str]:
    """The path to a test, and its parameters."""
    if django := re.match(r"(\w+) \(([\w.]+?)(?:\.\1)?\)", name):
        name = f"{django[2]}.{django[1]}"
    path, _, parameters = name.partition("[")
    return [word for word in re.findall(r"\w+", path) if word != "py"], parameters


class Names:
    """The required tests. Django's runner names one by the first line of its docstring, if it has one."""

    def __init__(self, names: Collection[str], modules: Collection[ast.Module]) -> None:
        tests = (test for module in modules for test in rewrite.tests_of(module))
        described = [test.name for test in tests if (ast.get_docstring(test) or "").partition("\n")[0].strip() in names]
        self._by_function: dict[str, list[tuple[list[str], str]]] = {}
        for words, parameters in map(_words, (*names, *described)):
            self._by_function.setdefault("".join(words[-1:]), []).append((words, parameters))
        self._expanded = {name[: end.start()] for name in self._by_function for end in _NUMBER.finditer(name)}

    def has_function(self, test: Function) -> bool:
        """`parameterized` and `ddt` make tests of one function, and add a number to its name."""
        return test.name in self._by_function or test.name in self._expanded

    def has_test(self, name: str) -> bool:
        """For the name that the recorder gives. A published name may be cut short at a space in its parameters."""
        words, parameters = _words(name)
        return any(
            all(a == b for a, b in zip(reversed(words), reversed(known), strict=False))
            and (not start or not parameters or f"{parameters} ".startswith(f"{start} "))
            for known, start in self._by_function.get("".join(words[-1:]), ())
        )
