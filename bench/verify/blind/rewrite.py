"""A test file, rewritten so that its required tests report to `guest.recorder`."""

import ast
import copy
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, cast

from bench.verify.blind import sites
from bench.verify.blind.flow import Flow, Function, Reach, called

RECORDER = "<the recorder's path>"  # in a rewritten file, until there is a sandbox

_FILE_NAME = "<a task's tests>"
_FAILS_ON_PURPOSE = re.compile(r"xfail|expected_?failure|flaky|retry|rerun", re.IGNORECASE)
_RAISES = {  # each with the assertion that its second argument makes, if that is a message
    "raises": None,
    "assertRaises": None,
    "assertRaisesRegex": "_blind.finds(_caught.text, MESSAGE)",
    "assertRaisesRegexp": "_blind.finds(_caught.text, MESSAGE)",
    "assertRaisesMessage": "MESSAGE in _caught.text",
}

warnings.filterwarnings("ignore", module=re.escape(_FILE_NAME))  # such as of an invalid escape sequence


def parse(source: bytes) -> ast.Module | None:
    try:
        return ast.parse(source, _FILE_NAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def tests_of(node: ast.Module | ast.ClassDef) -> Iterator[Function]:
    for each in node.body:
        if isinstance(each, ast.ClassDef):
            yield from tests_of(each)
        elif isinstance(each, Function) and each.name.startswith("test") and "fixture" not in _decorators(each):
            yield each


def mentions(module: ast.Module, unwanted: Collection[ast.AST]) -> set[str]:
    """The words of all but these functions, among them any name by which a test is used."""
    found: set[str] = set()
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        pending += [child for child in ast.iter_child_nodes(node) if child not in unwanted]
        if isinstance(node, ast.Name | ast.Attribute | ast.alias | ast.Constant):
            found.update(value for _, value in ast.iter_fields(node) if isinstance(value, str))
    return found


class TestFile:
    """The module is changed in place. `prefix` starts the name of each site."""

    def __init__(self, module: ast.Module, required: list[Function], dropped: Collection[Function], prefix: str):
        self._tests = [test for test in required if not _FAILS_ON_PURPOSE.search(_decorators(test))]
        self._module = module
        for node in (module, *required):
            if ast.get_docstring(node) is not None:
                node.body[0] = ast.copy_location(ast.Pass(), node.body[0])
        _replace(module, lambda node: [] if node in dropped else None)
        flow = Flow(module, self._tests)
        reached = {node for node in flow.parent if isinstance(node, ast.stmt) and flow.reach(node) is not Reach.UNKNOWN}
        _replace(module, lambda node: _simplified(node) if node in reached else None)

        self._flow = flow = Flow(module, self._tests)
        reporting = [node for node in flow.parent if sites.is_site(node) or _is_subtest(node)]
        nodes = [*self._tests, *(node for node in reporting if flow.reach(node) is not Reach.UNKNOWN)]
        self._names = {cast(ast.stmt, node): f"{prefix}s{number}" for number, node in enumerate(nodes)}
        self.sure = {name for node, name in self._names.items() if flow.reach(node) is Reach.SURE}
        found = {name: sites.hideable(node, flow) for node, name in self._names.items() if sites.is_site(node)}
        self.hideable = {name: hidden for name, hidden in found.items() if hidden}

    def sighted(self) -> str:
        """Every site is open. One that could be hidden also reports both of its values."""
        return self._source({}, self.hideable)

    def blinded(self, hidden: Collection[str]) -> str:
        return self._source({name: each for name, each in self.hideable.items() if name in hidden}, {})

    def _source(self, hidden: Mapping[str, sites.Hidden], sighted: Mapping[str, sites.Hidden]) -> str:
        removed = [node for each in hidden.values() for node in ast.walk(each.expected) if node in self._flow.parent]
        instead: dict[ast.AST, Callable[[Any], Any]] = dict.fromkeys(self._flow.spare(removed), _blank)
        for name, each in sighted.items():
            instead[each.observed] = _observer(each.observer, name)

        def rebuilt(node: Any) -> Any:
            if isinstance(node, list):
                parts = [rebuilt(each) for each in node]
                return [each for part in parts for each in (part if isinstance(part, list) else [part])]
            if not isinstance(node, ast.AST):
                return node
            name = self._names.get(cast(ast.stmt, node), "")
            if name in hidden:
                return ast.Expr(_call(hidden[name].observer, name, rebuilt(hidden[name].observed)))
            new: Any = copy.copy(node)
            for field, value in ast.iter_fields(node):
                setattr(new, field, rebuilt(value))
            if name in sighted:
                return [ast.Expr(_call("expect", name, sighted[name].expected)), _opened(new, name)]
            return _opened(new, name) if name else instead[node](new) if node in instead else new

        module = rebuilt(self._module)
        futures = [each for each in module.body if getattr(each, "module", None) == "__future__"]
        loader = ast.parse(f"_blind = __import__('runpy').run_path({RECORDER!r})['Recorder']()").body
        module.body = [*futures, *loader, *(each for each in module.body if each not in futures)]
        return f"#!/usr/bin/env python3\n{ast.unparse(ast.fix_missing_locations(module))}\n"


def _decorators(function: Function) -> str:
    return " ".join(ast.unparse(each.func if isinstance(each, ast.Call) else each) for each in function.decorator_list)


def _replace(module: ast.Module, replacement: Callable[[ast.stmt], list[ast.stmt] | None]) -> None:
    """Puts what the function gives in the place of each statement, the innermost first. None keeps it."""
    blocks = [value for node in ast.walk(module) for _, value in ast.iter_fields(node) if isinstance(value, list)]
    blocks = [block for block in blocks if block and isinstance(block[0], ast.stmt)]
    for block in reversed(blocks):
        parts = [(old, replacement(old)) for old in block]
        block[:] = [
            ast.fix_missing_locations(ast.copy_location(each, old))
            for old, new in parts
            for each in ([old] if new is None else new)
        ] or [ast.copy_location(ast.Pass(), block[0])]


def _simplified(node: ast.stmt) -> list[ast.stmt] | None:
    """One assertion in each statement, and no message, which may quote the expected value."""
    if isinstance(node, ast.Assert):
        is_several = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
        return [ast.Assert(each) for each in (cast(ast.BoolOp, node.test).values if is_several else [node.test])]
    if isinstance(node, ast.With):
        body = node.body
        for item in reversed(node.items):
            body = _block(item, body)
        return body
    if not isinstance(node, ast.Expr) or not isinstance(call := node.value, ast.Call):
        return None
    if any(isinstance(each, ast.Starred) for each in call.args[:3]):
        return None
    if called(call) in _RAISES and len(call.args) > (own := 2 if _RAISES[called(call)] else 1):
        if isinstance(call.args[own], ast.Constant) or "match" in [each.arg for each in call.keywords]:
            return None
        action = ast.Expr(ast.Call(call.args[own], call.args[own + 1 :], call.keywords))
        return _block(ast.withitem(ast.Call(call.func, call.args[:own], [])), [action])
    if count := sites.operands(called(call)):
        call.args, call.keywords = call.args[:count], [each for each in call.keywords if each.arg != "msg"]
    return None


def _block(item: ast.withitem, body: list[ast.stmt]) -> list[ast.stmt]:
    """A `raises` block comes to take any exception, and is followed by assertions on the one that it took."""
    call = item.context_expr
    if isinstance(call, ast.Call) and called(call) == "subTest":
        call.args, call.keywords = [], []
    if not isinstance(call, ast.Call) or called(call) not in _RAISES:
        return [ast.With([item], body)]
    given = {each.arg: each.value for each in call.keywords if each.arg != "msg"}
    form, message = _RAISES[called(call)], call.args[1:2]
    if "match" in given:
        form, message = "_blind.finds(_caught.text_and_notes, MESSAGE)", [given.pop("match")]
    if given or len(call.args) != 1 + bool(_RAISES[called(call)]) or isinstance(call.args[0], ast.Starred):
        return [ast.With([item], body)]
    checks = [_filled("assert _blind.is_a(_caught.error, CLASS)", CLASS=call.args[0])]
    checks += [_filled(f"assert {form}", MESSAGE=each) for each in message]
    if isinstance(call.func, ast.Attribute) and call.func.attr != "raises":
        call.func.attr = "assertRaises"
    call.args, call.keywords = [ast.Name("BaseException", ast.Load())], []
    catch = ast.withitem(_call("catch"), ast.Name("_caught", ast.Store()))
    return [ast.With([item, catch], body), *checks]


def _filled(statement: str, **parts: ast.expr) -> ast.stmt:
    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    return cast(ast.stmt, Filler().visit(ast.parse(statement).body[0]))


def _is_subtest(node: ast.AST) -> bool:
    return isinstance(node, ast.With) and called(node.items[0].context_expr) == "subTest"


def _opened(node: ast.stmt, name: str) -> ast.stmt:
    """A site, a subtest or a test that reports whether it held."""
    if isinstance(node, Function):
        case = [ast.Name(each.arg, ast.Load()) for each in node.args.args[:1] if each.arg == "self"]
        node.body = [ast.With([ast.withitem(_call("test", name, ast.Constant(node.name), *case))], node.body)]
    elif isinstance(node, ast.With):
        node.items.append(ast.withitem(_call("subtest", name)))
    elif isinstance(node, ast.Expr):
        call = cast(ast.Call, node.value)
        call.func = _call("call", name, call.func)
    elif isinstance(node, ast.Assert):
        test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
        if isinstance(test, ast.Compare):
            test.left = _call("operand", name, test.left)
            test.comparators = [_call("operand", name, each) for each in test.comparators]
        return ast.Expr(_call("held", name, node.test))
    return node


def _call(method: str, site: str = "", *arguments: ast.expr) -> ast.Call:
    first = [ast.Constant(site)] if site else []
    return ast.Call(ast.Attribute(ast.Name("_blind", ast.Load()), method, ast.Load()), [*first, *arguments], [])


def _observer(method: str, site: str) -> Callable[[ast.expr], ast.expr]:
    return lambda node: _call(method, site, node)


def _blank(node: ast.expr) -> ast.expr:
    return ast.Constant(None)
