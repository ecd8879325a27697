"""Runs ordinary unittest and pytest tests in the checker's sandbox, with proxies for the modules that they import."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import traceback
import unittest
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from . import advice, proxies, remote
from .freedoms import freedoms
from .harness import harness
from .tally import TestCounts


def main(path: str, imports: Sequence[str]) -> int:
    target = Path(path)
    files = sorted({*target.rglob("test*.py"), *target.rglob("*_test.py")}) if target.is_dir() else [target]
    wants_pytest = any(map(_wants_pytest, files)) or any(Path().rglob("conftest.py"))
    sys.path[:0] = [os.getcwd()]
    sys.path.append(os.environ["BENCH_EVALUATION"])
    freedoms.withheld, freedoms.lanes = harness().ask("withheld"), (os.getcwd(), os.environ["BENCH_EVALUATION"])
    tally = TestCounts()
    if wants_pytest:
        if not importlib.util.find_spec("pytest"):
            harness().fail("task_error", "These tests need pytest; install it for the Python that runs bench.")
        from . import unit_pytest

        _Finder(imports).install()
        unit_pytest.run(files, tally)
    else:
        _Finder(imports).install()
        _run_unittest(files, tally)
    return tally.finish()


class _Finder:
    """Makes `import name` a request to the worker, for these modules and all below them."""

    def __init__(self, names: Sequence[str]) -> None:
        self._packages = {name.partition(".")[0] for name in names}

    def install(self) -> None:
        for name in [name for name in sys.modules if name.partition(".")[0] in self._packages]:
            del sys.modules[name]
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name.partition(".")[0] in self._packages else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        worker = remote.worker()
        handle = worker.ask("import", (spec.name,), {})
        errors = worker.ask("errors", (handle,), {})
        if not proxies.is_handle(handle) or type(errors) is not dict:
            raise ImportError(f"the candidate's {spec.name} is not a module")
        spec.loader_state = handle, errors
        return proxies.Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _wants_pytest(file: Path) -> bool:
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError) as error:
        harness().fail("task_error", f"{file.name} is not valid Python: {error}")
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
            return True
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test") and _is_plain(node):
            mixed_in = [base for other in tree.body if isinstance(other, ast.ClassDef) for base in other.bases]
            if node.name not in map(ast.unparse, mixed_in):
                return True
    imported = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    return "pytest" in imported


def _is_plain(node: ast.ClassDef) -> bool:
    return all(ast.unparse(base) == "object" for base in node.bases)


def _refuse_uncollected(module: ModuleType) -> None:
    """A class of tests that only pytest would collect must not be left out in silence."""
    classes = [each for each in vars(module).values() if issubclass(type(each), type)]
    classes = [each for each in classes if vars(each).get("__module__") == module.__name__]
    cases = [each for each in classes if issubclass(each, unittest.TestCase)]
    for each in classes:
        has_tests = each.__name__.startswith("Test") and any(name.startswith("test") for name in dir(each))
        if has_tests and not any(each in case.__mro__ for case in cases):
            harness().fail("task_error", f"{each.__name__} is no TestCase; add `import pytest` to have it collected.")


def _run_unittest(files: Sequence[Path], tally: TestCounts) -> None:
    suite = unittest.TestSuite()
    for file in files:
        try:
            module = _import(file)
            _refuse_uncollected(module)
            suite.addTest(unittest.defaultTestLoader.loadTestsFromModule(module))
        except unittest.SkipTest:
            tally.skipped_file(file.name)
        except BaseException as error:
            advice.note_missing_module(error)
            tally.broken(f"importing {file.name}", traceback.format_exc() + advice.about(error))
    tests = list(_flattened(suite))
    tally.collected(len(tests))
    try:
        suite.run(_Result(tally, tests))
    except BaseException:  # such as a SystemExit in setUpClass
        tally.broken("the runner", traceback.format_exc())


def _import(file: Path) -> ModuleType:
    """Under its package's name, if it is in one, so that its relative imports work."""
    folder, parts = file.parent, [file.stem]
    while (folder / "__init__.py").is_file() and folder != Path.cwd():
        folder, parts = folder.parent, [folder.name, *parts]
    sys.path.insert(0, str(folder))
    if package := ".".join(parts[:-1]):
        importlib.import_module(package)
    # By path, since two folders may each hold a test_x.py.
    name = ".".join(parts)
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        harness().fail("task_error", f"{file.name} must end in .py, since the task has `imports`.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _flattened(suite: Any) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from _flattened(test) if isinstance(test, unittest.TestSuite) else [test]


class _Result(unittest.TestResult):
    def __init__(self, tally: TestCounts, tests: list[unittest.TestCase]) -> None:
        super().__init__()
        self._tally = tally
        self._tests = tests
        self._outcome: str | None = None
        self._running = False

    def startTest(self, test: unittest.TestCase) -> None:
        self._outcome, self._running = None, True
        self._tally.start(test.id())

    def stopTest(self, test: unittest.TestCase) -> None:
        problems = self._problems()
        self._running = False
        self._tally.end(test.id(), "failed" if problems else self._outcome or "failed", problems)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self._outcome = "passed"

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self._outcome = "xfailed"

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if self._running:
            self._outcome = "skipped"
            return
        # From setUpClass or setUpModule, as "setUpClass (module.Class)"; or from a skip that starts no test.
        method, _, scope = test.id().removesuffix(")").partition(" (")
        for each in self._tests:
            if each is test or (method.startswith("setUp") and each.id().startswith(scope + ".")):
                self._tally.end(each.id(), "skipped", "")

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        if not self._running:
            self._tally.broken(test.id(), self._problems())

    def _problems(self) -> str:
        found, self.failures, self.errors = self.failures + self.errors, [], []
        return "\n".join(f"{test}\n{text}" for test, text in found)
