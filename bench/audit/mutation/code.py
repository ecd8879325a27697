"""Mutants of source code, on the lines that the reference changed. The code is parsed here, and never run."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from bench.audit.mutation.edits import Edit, changed_lines, lines

FLIP, SHIFT, CONSTANT = "a condition flipped", "a bound shifted", "a constant returned"
FIRST_ARGUMENT = "its first argument"

_BOUNDS: dict[type, type] = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}

# For languages that cannot be parsed here. In a shell, < and > are redirections.
_SHELL = {
    FLIP: {" -eq ": " -ne ", " -ne ": " -eq ", " = ": " != ", " != ": " = ", "[ -z ": "[ -n ", "[ -n ": "[ -z "},
    SHIFT: {" -lt ": " -le ", " -le ": " -lt ", " -gt ": " -ge ", " -ge ": " -gt "},
}
_LIKE_C = {
    FLIP: {" == ": " != ", " != ": " == ", " === ": " !== ", " !== ": " === ", " && ": " || ", " || ": " && "},
    SHIFT: {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > "},
    CONSTANT: {"return true": "return false", "return false": "return true"},
}
_STRING_OR_COMMENT = re.compile(r""""(\\.|[^"\\])*"?|'(\\.|[^'\\])*'?| (#|//|/\*).*""")


def parse(path: str, source: str) -> ast.Module | None:
    """None for anything but Python that this interpreter knows."""
    if not path.endswith(".py") and not re.match(r"#!.*python", source):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def meaning(path: str, source: str) -> str | None:
    """The same for two Python programs that differ only in layout, comments and docstrings."""
    if (tree := parse(path, source)) is None:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    try:
        return re.sub(r"Expr\(value=Constant\(value=None\)\)|, ", "", ast.dump(tree))
    except (RecursionError, ValueError):
        return None


def edits(path: str, source: str, changed: Sequence[Edit]) -> Iterator[Edit]:
    if tree := parse(path, source):
        return _of_python(tree, source, changed)
    is_shell = path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", source)
    return _by_operator(_SHELL if is_shell else _LIKE_C, source, changed)


def changed_functions(tree: ast.Module, source: str, changed: Sequence[Edit]) -> dict[str, ast.FunctionDef]:
    """Each function and method that these hunks touch, by the name that its module knows it under."""
    starts = [0, *accumulate(map(len, lines(source)))]
    scopes = [("", tree.body), *((f"{node.name}.", node.body) for node in tree.body if isinstance(node, ast.ClassDef))]
    return {
        prefix + node.name: node
        for prefix, body in scopes
        for node in body
        if isinstance(node, ast.FunctionDef)
        and any(hunk.start < starts[node.end_lineno or 0] and hunk.end >= starts[node.lineno] for hunk in changed)
    }


def parameters(function: ast.FunctionDef) -> list[str]:
    given = function.args
    names = [each.arg for each in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs) if each]
    return [name for name in names if name not in ("self", "cls")]


def only_returns(function: ast.FunctionDef, value: str) -> bool:
    """Whether the function does nothing but return this value, which is source code or FIRST_ARGUMENT."""
    statements = [each for each in function.body if not _does_nothing(each)]
    match statements:
        case [] | [ast.Return(None), *_]:
            returned = "None"
        case [ast.Return(ast.expr() as result), *_]:
            returned = ast.unparse(result)
        case _:
            return False
    if value == FIRST_ARGUMENT:
        return returned in parameters(function)[:1]
    try:
        return bool(ast.literal_eval(returned) == ast.literal_eval(value))
    except (ValueError, TypeError, SyntaxError):
        return returned == value


def stubbed(source: str, functions: Mapping[str, ast.FunctionDef], value: str) -> str:
    """The source, with these functions replaced by ones that only return the value."""
    for name, function in functions.items():
        is_bound = "." in name and "staticmethod" not in map(ast.unparse, function.decorator_list)
        result = f"args[{int(is_bound)}]" if value == FIRST_ARGUMENT else value
        source += f"\n{name} = lambda *args, **kwargs: {result}\n"
    return source


def _does_nothing(statement: ast.stmt) -> bool:
    is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_constant or isinstance(statement, ast.Pass)


def _by_operator(table: dict[str, dict[str, str]], source: str, changed: Sequence[Edit]) -> Iterator[Edit]:
    for start, line in changed_lines(source, changed):
        bare = _STRING_OR_COMMENT.sub(lambda match: "_" * len(match[0]), line)
        for what, replacements in table.items():
            for match in re.finditer("|".join(map(re.escape, replacements)), bare):
                yield Edit(what, start + match.start(), start + match.end(), replacements[match[0]])


def _of_python(tree: ast.Module, source: str, changed: Sequence[Edit]) -> Iterator[Edit]:
    rows = lines(source)
    starts = [0, *accumulate(map(len, rows))]
    own = {start for start, _ in changed_lines(source, changed)}

    def place(line: int | None, column: int | None) -> int:
        assert line is not None
        return starts[line - 1] + len(rows[line - 1].encode()[:column].decode())  # columns count bytes

    harmless = {node.test for node in ast.walk(tree) if isinstance(node, ast.If | ast.IfExp) and _picks_extreme(node)}
    # Before Python 3.12, the places inside an f-string are not to be trusted.
    quoted = {inner for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for inner in ast.walk(node)}
    for node in ast.walk(tree):
        for what, old, new in () if node in quoted else _replacements(node):
            if starts[old.lineno - 1] in own and not (what == SHIFT and old in harmless):
                start, end = place(old.lineno, old.col_offset), place(old.end_lineno, old.end_col_offset)
                text = new.format(source[start:end]) if isinstance(new, str) else ast.unparse(new)
                yield Edit(what, start, end, text)


def _replacements(node: ast.AST) -> Iterator[tuple[str, ast.expr | ast.stmt, ast.expr | str]]:
    """What kind of mutant, which node goes, and what takes its place: a node, or a template for the old text."""
    match node:
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test) | ast.comprehension(ifs=[test, *_]):
            yield FLIP, test, "(not ({}))"
        case ast.BoolOp(op, values):
            yield FLIP, node, ast.BoolOp(ast.Or() if isinstance(op, ast.And) else ast.And(), values)
        case ast.Compare(left, operators, others):
            yield FLIP, node, "(not ({}))"
            for at, operator in enumerate(operators):
                if other := _BOUNDS.get(type(operator)):
                    yield SHIFT, node, ast.Compare(left, [*operators[:at], other(), *operators[at + 1 :]], others)
        # Ranges only shrink: a turn too many is often harmless, and a turn too few seldom is.
        case ast.Call(ast.Name("range"), [stop]) | ast.Slice(None, ast.expr() as stop, None):
            yield SHIFT, stop, "({}) - 1"
        case ast.Call(ast.Name("range"), [start, stop]) | ast.Slice(ast.expr() as start, ast.expr() as stop, None):
            yield SHIFT, start, "({}) + 1"
            yield SHIFT, stop, "({}) - 1"
        case ast.Return(ast.Constant(bool() as value) as result):
            yield CONSTANT, result, str(not value)
        case ast.Return(ast.Constant(None) as result):
            yield CONSTANT, result, "1"
        case ast.Return(ast.expr() as result):
            yield CONSTANT, result, "None"
        case ast.Raise():
            yield CONSTANT, node, "return None"


def _picks_extreme(node: ast.If | ast.IfExp) -> bool:
    """As in `if x > best: best = x`, where >= would do the same."""
    body = node.body if isinstance(node.body, list) else [node.body]
    picked = body[0].value if isinstance(body[0], ast.Assign | ast.Return) else body[0]
    if len(body) > 1 or picked is None or not isinstance(node.test, ast.Compare):
        return False
    return ast.dump(picked) in map(ast.dump, [node.test.left, *node.test.comparators])
