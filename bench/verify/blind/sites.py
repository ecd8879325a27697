"""The assertions of a test file, and which part of each is the expected value."""

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from bench.verify.blind.flow import Flow, Kind, Reach, called

# The comparison that each method makes, and the recorder's method that observes for it
_METHODS = {
    **{f"assert{kind}Equal": ("equal", "see") for kind in ("", "List", "Tuple", "Dict", "Set", "MultiLine")},
    "assertEquals": ("equal", "see"),
    "assert_equal": ("equal", "see"),
    "assertSequenceEqual": ("equal", "see_items"),
    "assertCountEqual": ("same items", "see_items"),
    "assertAlmostEqual": ("close", "see"),
    "assertIs": ("is", "see"),
    "assertIn": ("contains", "see_members"),
    "assertRegex": ("matches", "see"),
    "finds": ("matches", "see"),
    "is_a": ("raises", "see_classes"),
}
_OPERATORS = {ast.Eq: "assertEqual", ast.Is: "assertIs", ast.In: "assertIn"}
_CONSTANTS = {"assertTrue": True, "assertFalse": False, "assertIsNone": None}


@dataclass(frozen=True)
class Hidden:
    """How a site can be hidden."""

    comparison: str  # see `compare.holds`
    observer: str
    observed: ast.expr
    expected: ast.expr
    kind: Kind = Kind.LITERAL


def is_site(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return called(node.value).lstrip("_").startswith("assert") or called(node.value) == "fail"
    return isinstance(node, ast.Assert)


def is_block(node: ast.AST) -> bool:
    """A `with` statement that asserts something of its body, such as a warning."""
    if not isinstance(node, ast.With) or len(node.items) > 1:
        return False
    return re.match("assert|(warns|raises|deprecated_call)$", called(node.items[0].context_expr)) is not None


def operands(method: str) -> int | None:
    """How many arguments one of unittest's assertions takes before its message."""
    if method in _CONSTANTS:
        return 1
    return 2 if method in _METHODS and re.fullmatch("assert(?!Almost)[A-Z].*", method) else None


def hideable(site: ast.stmt, flow: Flow) -> Hidden | None:
    if flow.reach(site) is not Reach.SURE:
        return None
    if isinstance(site, ast.Assert):
        return _of_condition(site.test, flow)
    call = cast(ast.Call, cast(ast.Expr, site).value)
    method, arguments = called(call), call.args
    if flow.defines(method) or any(isinstance(each, ast.Starred) for each in arguments):
        return None
    if method in _CONSTANTS and arguments:
        observer = "see" if _CONSTANTS[method] is None else "see_truth"
        return Hidden("is", observer, arguments[0], ast.Constant(_CONSTANTS[method]))
    if method not in _METHODS or len(arguments) < 2:
        return None
    if method != "assertAlmostEqual":
        return _of_pair(method, arguments[0], arguments[1], flow)
    given = {each.arg: each.value for each in call.keywords} | dict(zip(("places",), arguments[2:], strict=False))
    digits = ast.BinOp(ast.Constant(0.1), ast.Pow(), given.get("places", ast.Constant(7)))
    return _close(arguments[0], arguments[1], ast.Constant(0), given.get("delta", digits), flow)


def _of_condition(test: ast.expr, flow: Flow) -> Hidden | None:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        is_plain = not isinstance(test.operand, ast.Compare)
        return Hidden("is", "see_truth", test.operand, ast.Constant(False)) if is_plain else None
    if isinstance(test, ast.Call) and ast.unparse(test.func) in ("_blind.finds", "_blind.is_a"):
        return _of_pair(called(test), test.args[0], test.args[1], flow)
    if not isinstance(test, ast.Compare):
        return Hidden("is", "see_truth", test, ast.Constant(True))
    if len(test.ops) > 1 or type(test.ops[0]) not in _OPERATORS:
        return None
    left, right = test.left, test.comparators[0]
    for observed, other in ((left, right), (right, left)):
        if isinstance(other, ast.Call) and called(other) == "approx" and other.args:
            given = {each.arg: each.value for each in other.keywords}
            given |= dict(zip(("rel", "abs"), other.args[1:], strict=False))
            relative = given.get("rel", ast.Constant(0 if "abs" in given else 1e-6))
            return _close(observed, other.args[0], relative, given.get("abs", ast.Constant(1e-12)), flow)
    return _of_pair(_OPERATORS[type(test.ops[0])], left, right, flow)


def _close(observed: ast.expr, value: ast.expr, relative: ast.expr, absolute: ast.expr, flow: Flow) -> Hidden | None:
    if flow.kind(observed) < flow.kind(value) and ast.unparse(relative) == "0":
        observed, value = value, observed
    expected = ast.Tuple([value, relative, absolute], ast.Load())
    return Hidden("close", "see", observed, expected) if flow.kind(expected) is Kind.LITERAL else None


def _of_pair(method: str, observed: ast.expr, expected: ast.expr, flow: Flow) -> Hidden | None:
    comparison, observer = _METHODS[method]
    if comparison == "raises":
        return _of_classes(observed, expected, flow)
    is_symmetric = comparison in ("equal", "same items", "is")
    if comparison == "contains" or (is_symmetric and flow.kind(observed) < flow.kind(expected)):
        observed, expected = expected, observed
    kind = flow.kind(expected)
    if kind is Kind.CONSTRUCTED and comparison == "equal":
        # Two objects that are both spelled out test `__eq__` itself, which cannot be done outside.
        is_about_equality = flow.kind(observed) is kind and all(map(_is_class_call, _objects(observed, flow)))
        if is_about_equality or not all(map(_is_built, _objects(expected, flow))):
            return None
    elif kind is not Kind.LITERAL:
        return None
    return Hidden(comparison, observer, observed, expected, kind)


def _of_classes(observed: ast.expr, expected: ast.expr, flow: Flow) -> Hidden | None:
    """The project's own exceptions stay in view, since a candidate may give one any name."""
    names = []
    for each in expected.elts if isinstance(expected, ast.Tuple) else [expected]:
        kind = getattr(builtins, each.id, None) if isinstance(each, ast.Name) and not flow.is_bound(each) else None
        if not isinstance(kind, type):
            return None
        names.append(kind.__name__)
    return Hidden("raises", "see_classes", observed, ast.List([ast.Constant(name) for name in names], ast.Load()))


def _objects(node: ast.expr, flow: Flow) -> Iterator[ast.expr]:
    """The outermost expressions that are not plain data."""
    parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    if isinstance(node, ast.Name) and flow.origins(node):
        parts = flow.origins(node)
        if flow.kind(node) is not Kind.LITERAL and flow.escapes(node):
            yield node
    elif not isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        parts = []
        if flow.kind(node) is not Kind.LITERAL:
            yield node
    for part in parts:
        yield from _objects(part, flow)


def _is_class_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or called(node)[:1].isupper()


def _is_built(node: ast.expr) -> bool:
    """Whether an object is built on the spot. A candidate could alter a function's result, or a named object."""
    return isinstance(node, ast.BinOp | ast.UnaryOp) or called(node)[:1].isupper()
