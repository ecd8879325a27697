"""What the function benchmarks have in common: a row's id, the reasons to refuse one, and the shape of its task."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping

from bench.core.task import Brief, Limits, Policy, Solution, Split, Step, Task
from bench.core.tree import Inline
from bench.formats.fields import Fields
from bench.formats.refused import Refused

# How a checker starts that judges by EvalPlus's rules. They lie beside the `candidate` module.
EVALPLUS = "import importlib, candidate\n\nevalplus = importlib.import_module('.evalplus', candidate.__package__)\n"

_PYTHON = ("python", "python3", "py")
# How the ids of HumanEval-X and HumanEvalPack start. Their rows name the language nowhere else.
_LANGUAGES = ("cpp", "go", "java", "javascript", "rust")
# A field with one of these words in its name is taken to bear on the verdict.
_GRADING = re.compile(
    r"(?<![a-z])(test|input|output|expected|assert|assertion|setup|import|lib|requirement|dependencies|checker|oracle"
    r"|atol|rtol|tolerance|timeout|limit)s?(?![a-z])",
    re.IGNORECASE,
)
_ONLY_SHOWN = ("example_test", "doctests")


def is_mbpp(row: Fields) -> bool:
    return "test_list" in row or ("code" in row and "canonical_solution" not in row)


def task_id(row: Fields) -> str:
    """MBPP numbers its rows. They get the names that EvalPlus gives them, so that its samples fit."""
    number = str(row.data.get("task_id")).removesuffix(".0")  # as a data frame may write it
    if is_mbpp(row) and number.isdecimal():
        return f"Mbpp/{number}"
    return row.text("name" if "name" in row and "task_id" not in row else "task_id")


def refuse_unsupported(row: Fields, honoured: Collection[str]) -> None:
    start = task_id(row).partition("/")[0]
    language = row.text("language", "") or (start if start.lower() in _LANGUAGES else "python")
    if language.lower() not in _PYTHON:
        raise Refused(f"its language is {language}, and only Python is graded")
    for key, value in row.data.items():
        if value and _GRADING.search(key) and key not in (*honoured, *_ONLY_SHOWN):
            raise Refused(f"its field {key} could change the verdict, and is not supported")


def parsed(source: str, field: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that were allowed when the rows were written
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Refused(f"its {field} is not Python, and only Python is graded: {error}") from None


def used(*trees: ast.AST) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def entry_point(row: Fields) -> str:
    name = row.text("entry_point")
    if not name.isidentifier():
        raise row.error("entry_point", f"must be the name of a function, not {name!r}")
    return name


def make_task(
    row: Fields,
    function: str,
    instruction: str,
    start: str,
    solved: str | None,
    check: Split,
    hidden: Mapping[str, str],
    limits: Limits,
) -> Task:
    """`start` and `solved` are solution.py, as the agent finds it and as the reference leaves it."""
    return Task(
        id=task_id(row),
        family="terminal_task",
        brief=Brief(Inline.of({"solution.py": start}), limits=limits),
        steps=(Step(instruction, (check,)),),
        hidden=Inline.of(hidden),
        policy=Policy(),
        reference=None if solved is None else Solution(files=Inline.of({"solution.py": solved})),
        title=function,
    )
