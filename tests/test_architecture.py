"""The shape of the project: what may import what, and the few places where risky things happen."""

import ast
import configparser
import functools
import sys
import unittest

from tests.support import ROOT

# A part imports only from rows below its own.
ROWS = [
    {"__main__"},
    {"cli"},
    {"api"},
    {"scorer"},
    {"tools", "episode"},
    {"audit"},
    {"run"},
    {"agents"},
    {"runtime"},
    {"trial"},
    {"results", "permissions"},
    {"formats"},
    {"verify"},
    {"images"},
    {"workspace"},
    {"sandbox", "network"},
    {"core"},
    {"guest", "__init__"},
]
ROW = {part: number for number, row in enumerate(ROWS) for part in row}


@functools.cache
def parsed(path):
    """Only the imports."""
    return [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Import | ast.ImportFrom)]


def sources(*folders):
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*.py")):
            yield path.relative_to(ROOT), parsed(path)


def imports(path, tree):
    for node in tree:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = path.parts[: -node.level] if node.level else ()
            module = ".".join([*parents, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def part(words):
    name = words[1].removesuffix(".py")
    return "__init__" if name == "__version__" else name


class ArchitectureTest(unittest.TestCase):
    def test_a_part_imports_only_from_rows_below_its_own(self):
        wrong = []
        for path, tree in sources("bench"):
            own = part(path.parts)
            for name in imports(path, tree):
                if name.startswith("bench.") and (other := part(name.split("."))) != own and ROW[other] <= ROW[own]:
                    wrong.append(f"{path} imports {name}")
        self.assertEqual(wrong, [])

    def test_nothing_outside_the_standard_library_is_imported(self):
        allowed = {*sys.stdlib_module_names, "bench", "scripts", "tests"}
        found = [
            f"{path} imports {name}"
            for path, tree in sources("bench", "scripts", "tests")
            for name in imports(path, tree)
            if name.split(".")[0] not in allowed
        ]
        self.assertEqual(found, [])

    def test_the_package_declares_no_dependency(self):
        setup = configparser.ConfigParser()
        setup.read_string((ROOT / "setup.cfg").read_text("utf-8"))
        self.assertFalse(setup.has_option("options", "install_requires"))

    def test_one_module_makes_the_system_calls_and_none_unpickles(self):
        users = {
            (name.split(".")[0], str(path))
            for path, tree in sources("bench")
            for name in imports(path, tree)
            if name.split(".")[0] in ("ctypes", "pickle", "marshal", "shelve")
        }
        self.assertEqual(users, {("ctypes", "bench/sandbox/launcher/linux.py")})

    def test_every_folder_of_tests_is_discovered(self):
        folders = {path.parent for path in (ROOT / "tests").rglob("test_*.py")}
        self.assertEqual([folder for folder in folders if not (folder / "__init__.py").exists()], [])
