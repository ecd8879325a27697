"""MBPP's rows, original or sanitized. Their assertions run as split tests."""

import ast

from bench.core.task import Limits, Split, Task
from bench.formats.fields import Fields
from bench.formats.humaneval import export
from bench.formats.humaneval.problem import make_task, parsed, used
from bench.formats.refused import Refused

FIELDS = ("test_list", "challenge_test_list", "test_setup_code", "test_imports", "test")
LIMITS = Limits(verify_seconds=30)

_INSTRUCTION = """\
Write the function `{function}` in solution.py. The file now holds the task, and one of its tests:

```python
{start}
```
"""

_TESTS = """\
import unittest

names = {{}}
exec({prelude!r}, names)


class Tests(unittest.TestCase):
"""
_TEST = """\
    def test_{number:02}(self):
        exec({test!r}, names)
"""


def instruction(function: str, start: str) -> str:
    return _INSTRUCTION.format(function=function, start=start.strip("\n"))


def task(row: Fields) -> Task:
    """The agent sees one test, for the function's name and parameters. With all of them it could copy their answers."""
    text, code = row.text("prompt" if "prompt" in row and "text" not in row else "text"), row.text("code")
    listed = isinstance(row.data.get("test"), list)
    script = "" if listed else row.text("test", "")
    tests = [test.strip() for test in (*row.texts("test_list"), *(row.texts("test") if listed else ()))]
    if not tests:
        raise row.error("test_list", "is missing or empty; list the assertions there")
    setup = "\n".join([*row.texts("test_imports"), row.text("test_setup_code", "")]).replace("\r\n", "\n").strip()
    row.encodable("test_list", "test", "test_imports", "challenge_test_list")
    reference = parsed(code, "code")
    function = _function(reference, parsed(tests[0], "test_list"))
    shown = "\n".join(filter(None, (text, setup, tests[0])))
    start = "".join(f"# {line}".rstrip() + "\n" for line in shown.splitlines())
    tests += (test.strip() for test in row.texts("challenge_test_list"))
    if export.is_export(script):  # which has the inputs of test_list too
        hidden = export.hidden(function, code, script, mbpp=True)
        check, limits = Split("check.py"), export.LIMITS
    else:
        hidden = {"solution_test.py": _tests(reference, setup, [*tests, script] if script else tests)}
        check, limits = Split("solution_test.py", ("solution",)), LIMITS
    return make_task(row, function, instruction(function, start), start, code, check, hidden, limits)


def _function(reference: ast.Module, test: ast.Module) -> str:
    """The one that the test is about."""
    defined = [node for node in reference.body if used(test).intersection(_defined(node))]
    if not defined:
        raise Refused("its first test uses nothing that its code defines")
    chosen = next((node for node in reversed(defined) if isinstance(node, ast.FunctionDef)), defined[-1])
    return min(used(test).intersection(_defined(chosen)))


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    return used(*node.targets) if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda) else set()


def _tests(reference: ast.Module, setup: str, tests: list[str]) -> str:
    """Functions and classes come from the candidate. A module that only the reference imports is the checker's own."""
    wanted = used(parsed(setup, "test_setup_code"), *(parsed(test, "test_list") for test in tests))
    imports = [
        ast.unparse(node)
        for node in reference.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        and wanted.intersection((alias.asname or alias.name).partition(".")[0] for alias in node.names)
    ]
    own = sorted(wanted.intersection(name for node in reference.body for name in _defined(node)))
    prelude = "\n".join([*imports, f"from solution import {', '.join(own)}", setup])
    methods = (_TEST.format(number=number, test=test) for number, test in enumerate(tests, 1))
    return _TESTS.format(prelude=prelude) + "\n".join(methods)
