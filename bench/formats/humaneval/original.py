"""HumanEval's problems, and the Python rows of the sets that took its shape."""

import ast
import zlib
from dataclasses import replace

from bench.core.task import Limits, Split, Task
from bench.formats.fields import Fields
from bench.formats.humaneval import export
from bench.formats.humaneval.problem import entry_point, make_task, parsed

FIELDS = ("test",)
# The original evaluator allows 3 s. This also covers starting the candidate's sandbox on a busy machine.
LIMITS = Limits(verify_seconds=5)

INSTRUCTION = """\
Complete the function `{entry_point}` in solution.py, so that it does what its docstring says. Keep its name and \
its parameters. The file now holds:

```python
{prompt}
```
"""

# Some tests call the prompt's other functions, or the solution itself, by name. They get the canonical ones.
CHECKER = """\
import random

import candidate

names = {{"__name__": "problem"}}
with open("problem.py", "rb") as file:
    exec(compile(file.read(), "problem.py", "exec"), names)
candidate.call("random:seed", 0)
random.seed({seed})
names["check"](lambda *args, **kwargs: candidate.call({target!r}, *args, **kwargs))
"""

# For a test that calls the function by its name instead: MathQA's asserts at its top level, and has an empty `check`.
BY_NAME = """\
import candidate

names = {{"__name__": "problem"}}
exec({solved!r}, names)
names[{function!r}] = function = lambda *args, **kwargs: candidate.call({target!r}, *args, **kwargs)
exec({test!r}, names)
"""


def instruction(function: str, prompt: str) -> str:
    return INSTRUCTION.format(entry_point=function, prompt=prompt.strip("\n"))


def task(row: Fields) -> Task:
    prompt, test, canonical = row.text("prompt"), row.text("test"), row.text("canonical_solution", None)
    solved = prompt + (canonical or "")
    code = parsed(solved, "prompt with canonical_solution")
    defined = [node.name for node in code.body if isinstance(node, ast.FunctionDef)]
    # HumanEval-X has no entry_point, and a `declaration` instead.
    if "declaration" in row and "entry_point" not in row and (declared := _declared(prompt, defined)):
        function = declared
    else:
        function = entry_point(row)
    refusal = None
    if export.is_export(test):
        hidden, limits = export.hidden(function, solved, test, mbpp=False), export.LIMITS
    else:
        tests = _Tests(test, function)
        hidden, limits = _hidden(function, solved, test, tests), LIMITS
        if not tests.by_parameter and not tests.by_name:
            refusal = f"its test never calls {function}, neither in a function `check` nor at its top level"
    reference, check = None if canonical is None else solved, Split("check.py")
    made = make_task(row, function, instruction(function, prompt), prompt, reference, check, hidden, limits)
    return replace(made, refusal=refusal)


def _declared(prompt: str, defined: list[str]) -> str | None:
    return next((name for name in reversed(defined) if f"def {name}(" in prompt), None)


class _Tests:
    """How a row's test reaches the function."""

    def __init__(self, test: str, function: str) -> None:
        statements = parsed(test, "test").body
        check = {node.name: node for node in statements if isinstance(node, ast.FunctionDef)}.get("check")
        parameters = [*check.args.posonlyargs, *check.args.args] if check else []
        self.check_takes_it = bool(parameters)
        self.by_parameter = bool(check and parameters) and any(_uses(node, parameters[0].arg) for node in _body(check))
        # In a function, beside the parameter, the name stands for the canonical solution, to compare with.
        running = [node for node in statements if not isinstance(node, ast.FunctionDef)]
        if self.by_parameter:
            running = [node for node in running if not _uses(node, "check")]
        elif parameters or any(_uses(node, "check") for node in running):
            running += _body(check)
        self.by_name = any(_uses(node, function) for node in running)


def _body(function: ast.FunctionDef | None) -> list[ast.stmt]:
    return function.body if function else []


def _uses(tree: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))


def _hidden(function: str, solved: str, test: str, tests: _Tests) -> dict[str, str]:
    target = f"solution:{function}"
    if tests.by_name:
        checker = BY_NAME.format(solved=solved, function=function, target=target, test=test)
        return {"check.py": checker + ('names["check"](function)\n' if tests.check_takes_it else "")}
    problem = f"{solved}\n{test}\n"
    # A seed drawn from hidden text repeats, and still cannot be replayed to predict the tests.
    return {"check.py": CHECKER.format(seed=zlib.crc32(problem.encode()), target=target), "problem.py": problem}
