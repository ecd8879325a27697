"""Reads a task's unit tests for what cannot cross between two sandboxes."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from bench.core.task import Shared, Split, Task
from bench.core.tree import Inline, Stack, Tree
from bench.workspace import trees

MAX_BYTES = 1 << 20  # of a test file that is read for hints

# By the name that an expression has once its imports are resolved.
STATE = {
    "patches": r"(unittest\.)?mock\.patch|(monkeypatch|mocker)\.(set|del|patch)|sys\.modules|importlib\.reload",
    "seeds a random generator": r"(numpy\.)?random\.(seed|setstate)",
    "sets the clock": r"freezegun|time_machine|time\.tzset",
    "uses the environment or the working directory": r"os\.(environ|putenv|chdir)|(contextlib|monkeypatch)\.chdir",
    "captures output, logs or warnings": r"contextlib\.redirect_std|sys\.std(in|out|err)|cap(sys|fd|log)\b"
    r"|self\.assert(Logs|NoLogs|Warns)|pytest\.(warns|deprecated_call)|warnings\.catch_warnings",
    "runs things concurrently": r"threading\.|concurrent\.futures\.|asyncio\.|unittest\.IsolatedAsyncioTestCase",
    "uses files or programs": r"tempfile\.|tmp_path|tmpdir|subprocess\.",
}
_CONDITIONAL_SKIP = r"unittest\.(skipIf|skipUnless|SkipTest)|self\.skipTest|pytest\.(skip|importorskip|mark\.skipif)"
_TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test|conftest)\.py")


def hints(task: Task) -> list[str]:
    """Warnings for the author of a task whose unit tests are verified split."""
    found: list[str] = []
    for check in task.checks:
        if isinstance(check, Split) and check.imports:
            for path, tree in _modules(task.hidden).items():
                if path == check.checker or (_within(path, check.checker) and _TEST_FILE.fullmatch(path)):
                    found += _warnings(f"hidden/{path}", tree, check.imports)
    return list(dict.fromkeys(found))


def as_split(task: Task) -> tuple[Task, str] | None:
    """A shared task as it would be if verified split, and advice to give if that one validates."""
    match task.checks:
        case [Shared(parser="unittest" | "pytest", environment=None) as check] if len(task.steps) == 1:
            files = Stack((("", task.brief.public), ("", task.evaluation)))
        case _:
            return None
    if task.brief.environment.image != "host":  # the tests would lose the image's packages
        return None
    modules = _modules(files)
    tests = {path: tree for path, tree in modules.items() if _TEST_FILE.fullmatch(path)}
    tops = {PurePosixPath(path.removeprefix("src/")).parts[0].removesuffix(".py") for path in modules.keys() - tests}
    folders = {path.partition("/")[0] for path in tests}
    imported = {name.partition(".")[0] for tree in tests.values() for name in _aliases(tree).values()}
    imports = tuple(sorted((imported & tops) - folders - sys.stdlib_module_names))
    if not imports or any(next(_state(tree, imports), None) for tree in tests.values()):
        return None
    checker = folders.pop() if len(folders) == 1 else "."
    kept = [entry for entry in trees.entries(files) if entry.kind == "file"]
    moved = {e.path: e.read() for e in kept if e.path in tests or (checker != "." and _within(e.path, checker))}
    hidden = Stack((("", task.hidden), ("", Inline.of(moved))))
    steps = (replace(task.steps[0], checks=(Split(checker, imports),)),)
    listed = ", ".join(f'"{name}"' for name in imports)
    advice = (
        f"its {check.parser} tests also work split, out of the candidate's reach: put them in hidden/, "
        f'and under [verify] give only checker = "{checker}" and imports = [{listed}]'
    )
    return replace(task, steps=steps, hidden=hidden), advice


def _warnings(path: str, tree: ast.Module, imports: tuple[str, ...]) -> Iterator[str]:
    said = set()
    for line, doing, name in sorted(_state(tree, imports)):
        if doing not in said:
            said.add(doing)
            yield f"{path}:{line}: {doing} ({name}), which does not reach the candidate's code in its own sandbox"
    for line, name in sorted(_names(tree)):
        if re.match(_CONDITIONAL_SKIP, name):
            yield f"{path}:{line}: can skip tests ({name}); make sure that the candidate cannot meet the condition"
            break


def _state(tree: ast.Module, imports: tuple[str, ...]) -> Iterator[tuple[int, str, str]]:
    """Each line that touches the state of its process, with what it does and by which name."""
    for line, name in _names(tree):
        yield from ((line, doing, name) for doing, pattern in STATE.items() if re.match(pattern, name))
    aliases, packages = _aliases(tree), {name.partition(".")[0] for name in imports}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            name = _dotted(node, aliases)
            if name.partition(".")[0] in packages | sys.stdlib_module_names and _root(node) in aliases:
                yield node.lineno, "patches", name


def _names(tree: ast.Module) -> Iterator[tuple[int, str]]:
    aliases = _aliases(tree)
    return ((n.lineno, _dotted(n, aliases)) for n in ast.walk(tree) if isinstance(n, ast.Attribute | ast.Name))


def _dotted(node: ast.expr, aliases: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value, aliases)}.{node.attr}"
    return aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""


def _root(node: ast.expr) -> str:
    return _dotted(node, {}).partition(".")[0]


def _aliases(tree: ast.Module) -> dict[str, str]:
    """What each imported name stands for."""
    aliases = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                aliases[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            aliases |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return aliases


def _modules(tree: Tree) -> dict[str, ast.Module]:
    """The Python files of a tree. One that does not parse is empty here: running it gives the better message."""
    modules = {}
    for entry in trees.entries(tree):
        if entry.kind == "file" and entry.path.endswith(".py"):
            try:
                modules[entry.path] = ast.parse(entry.read() if entry.size <= MAX_BYTES else b"")
            except (SyntaxError, ValueError, RecursionError):
                modules[entry.path] = ast.Module([], [])
    return modules


def _within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)
