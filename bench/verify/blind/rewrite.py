"""A test file, rewritten so that its required tests report to `guest.recorder`."""

import ast
import copy
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, cast

from bench.core.task import Shared
from bench.verify.blind import sites
from bench.verify.blind.flow import Flow, Kind, Reach, called
from bench.verify.blind.scopes import Function

RECORDER = "<the recorder's path>"  # in a rewritten file, until there is a sandbox

_Edits = dict[ast.AST, Callable[[Any], Any]]  # what is to be made of each of these nodes

# All the files share one recorder, which knows the test that is under way.
_LOADER = f"""
_blind = __import__('runpy').run_path({RECORDER!r})['Recorder']()
_blind = __import__('sys').__dict__.setdefault('_blind', _blind)
"""
_FILE_NAME = "<a task's tests>"
_FIXTURE = re.compile(r"fixture\b")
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


def tests_of(node: ast.AST) -> Iterator[Function]:
    for each in ast.iter_child_nodes(node):
        if isinstance(each, ast.ClassDef | ast.If | ast.Try | ast.With):
            yield from tests_of(each)
        elif isinstance(each, Function) and each.name.startswith("test") and not _FIXTURE.search(_decorators(each)):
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

    def __init__(
        self, module: ast.Module, required: list[Function], dropped: Collection[Function], prefix: str, check: Shared
    ) -> None:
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
        subtests = [node for node in flow.parent if _is_subtest(node) and flow.reach(node) is not Reach.UNKNOWN]
        assertions = [node for node in flow.parent if sites.is_site(node) or sites.is_block(node)]
        nodes = [*self._tests, *subtests, *assertions]
        self._names = {cast(ast.stmt, node): f"{prefix}s{number}" for number, node in enumerate(nodes)}
        self._is_selected_by_id = any("[" in word or word.startswith("-k") for word in check.command)
        self.tests = {self._names[test] for test in self._tests}
        # Unless the task names a test's cases, a candidate may have others than the reference.
        self.varying = {self._names[test] for test in self._tests if not check.must_pass and self._has_own_cases(test)}
        self.sure = {name for node, name in self._names.items() if flow.reach(node) is Reach.SURE}
        found = {name: sites.hideable(node, flow) for node, name in self._names.items() if sites.is_site(node)}
        self.hideable = {name: hidden for name, hidden in found.items() if hidden}

    def sighted(self) -> str:
        """Every site is open. One that could be hidden also reports both of its values."""
        observers: _Edits = {each.observed: _observer(each.observer, name) for name, each in self.hideable.items()}
        return self._source((), observers, sighted=True)

    def blinded(self, hidden: Collection[str]) -> str:
        dead = self._dead_values(hidden)
        instead: _Edits = dict.fromkeys(dead, _blank)
        tables = {} if self._is_selected_by_id else self._tables()  # a command that names cases needs their ids
        for mark, rows in tables.items():
            is_blanked = any(node in dead for row in rows for node in ast.walk(row))
            if is_blanked or any(self._flow.kind(row) is not Kind.LITERAL for row in rows):
                instead[mark] = _numbered
        return self._source(hidden, instead, sighted=False)

    def removed_values(self, hidden: Collection[str]) -> dict[str, list[object]]:
        """For each hidden site, the constants of its expected value that the blinded file no longer has there."""
        blanked = {node for each in self._dead_values(hidden) for node in ast.walk(each)}

        def constants(expected: ast.AST) -> Iterator[object]:
            for node in ast.walk(expected):
                if isinstance(node, ast.Constant):
                    yield node.value
                elif isinstance(node, ast.Name):
                    for origin in self._flow.origins(node):
                        if origin in blanked:
                            yield from constants(origin)

        return {name: list(constants(each.expected)) for name, each in self.hideable.items() if name in hidden}

    def _has_own_cases(self, test: Function) -> bool:
        tables = self._flow.tables(test)
        return any(not rows and self._flow.kind(mark.args[1]) is not Kind.LITERAL for mark, rows in tables)

    def _tables(self) -> dict[ast.Call, list[ast.expr]]:
        return {mark: rows for test in self._tests for mark, rows in self._flow.tables(test) if rows}

    def _dead_values(self, hidden: Collection[str]) -> set[ast.expr]:
        expected = [each.expected for name, each in self.hideable.items() if name in hidden]
        removed = [node for each in expected for node in ast.walk(each) if node in self._flow.parent]
        if self._is_selected_by_id:
            cells = {node for rows in self._tables().values() for row in rows for node in ast.walk(row)}
            return self._flow.dead_values(removed) - cells
        ids = [each.value for mark in self._tables() for each in mark.keywords if each.arg == "ids"]
        return self._flow.dead_values(removed, ids)

    def _source(self, hidden: Collection[str], instead: _Edits, sighted: bool) -> str:
        def rebuilt(node: Any) -> Any:
            if isinstance(node, list):
                parts = [rebuilt(each) for each in node]
                return [each for part in parts for each in (part if isinstance(part, list) else [part])]
            if not isinstance(node, ast.AST):
                return node
            name = self._names.get(cast(ast.stmt, node), "")
            if name in hidden:
                site = self.hideable[name]
                return ast.Expr(_call(site.observer, name, _probed(rebuilt(site.observed), name)))
            new: Any = copy.copy(node)
            for field, value in ast.iter_fields(node):
                setattr(new, field, rebuilt(value))
            if not name:
                return instead[node](new) if node in instead else new
            new = _opened(new, name, self._flow.reach(node) is Reach.UNKNOWN, name in self.varying)
            if sighted and name in self.hideable:
                return [ast.Expr(_call("expect", name, self.hideable[name].expected)), new]
            return new

        module = rebuilt(self._module)
        futures = [each for each in module.body if getattr(each, "module", None) == "__future__"]
        loader = ast.parse(_LOADER).body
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
    own = 2 if _RAISES.get(called(call)) else 1  # the arguments before the function, in `raises(Error, function, ...)`
    if called(call) in _RAISES and len(call.args) > own:
        if isinstance(call.args[own], ast.Constant) or "match" in [each.arg for each in call.keywords]:
            return None
        action = ast.Expr(ast.Call(call.args[own], call.args[own + 1 :], call.keywords))
        return _block(ast.withitem(ast.Call(call.func, call.args[:own], [])), [action])
    if count := sites.operands(called(call)):
        call.args, call.keywords = call.args[:count], [each for each in call.keywords if each.arg != "msg"]
    return None


def _block(item: ast.withitem, body: list[ast.stmt]) -> list[ast.stmt]:
    """Rewrites a `raises` block to catch any exception, with assertions on that exception after it."""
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


def _opened(node: ast.stmt, name: str, may_be_caught: bool, is_varying: bool) -> ast.stmt:
    """A site, a subtest or a test that reports whether it held. One whose failure may be caught raises instead."""
    if isinstance(node, Function):
        case = [ast.Name(each.arg, ast.Load()) for each in node.args.args[:1] if each.arg == "self"]
        start = _call("any_case" if is_varying else "test", name, ast.Constant(node.name), *case)
        node.body = [ast.With([ast.withitem(start)], node.body)]
    elif isinstance(node, ast.Assert):
        return ast.Expr(_call("require" if may_be_caught else "held", name, _probed(node.test, name)))
    elif isinstance(node, ast.Expr):
        call = cast(ast.Call, _probed(node.value, name))
        call.func = _call("watch" if may_be_caught else "call", name, call.func)
    elif _is_subtest(node):
        cast(ast.With, node).items.append(ast.withitem(_call("subtest", name)))
    else:
        call = cast(ast.Call, cast(ast.With, node).items[0].context_expr)
        call.func = _call("watch", name, call.func)
    return node


def _probed(expression: ast.expr, name: str) -> ast.expr:
    """The operands of each comparison in it are shown to the recorder."""
    for node in [node for node in ast.walk(expression) if isinstance(node, ast.Compare)]:
        node.left = _call("operand", name, node.left)
        node.comparators = [_call("operand", name, each) for each in node.comparators]
    return expression


def _numbered(mark: ast.Call) -> ast.Call:
    """pytest would name each case after its values, which may be blank or the candidate's own. Now it counts them."""
    ids = ast.keyword("ids", ast.parse("lambda value: 'case'", mode="eval").body)
    return ast.Call(mark.func, mark.args, [*(each for each in mark.keywords if each.arg != "ids"), ids])


def _call(method: str, site: str = "", *arguments: ast.expr) -> ast.Call:
    first = [ast.Constant(site)] if site else []
    return ast.Call(ast.Attribute(ast.Name("_blind", ast.Load()), method, ast.Load()), [*first, *arguments], [])


def _observer(method: str, site: str) -> Callable[[ast.expr], ast.expr]:
    return lambda node: _call(method, site, node)


def _blank(node: ast.expr) -> ast.expr:
    return ast.Constant(None)
