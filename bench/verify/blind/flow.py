"""What a test file's text says of its runs: which code is sure to run, and where the value of a name is written."""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from bench.verify.blind.scopes import Function, Scopes, Variable

Method = TypeVar("Method", bound=Callable[..., Any])

_names = str.split
_PURE_MODULES = _names("collections datetime decimal fractions itertools json math pathlib re string textwrap uuid")
_PURE_BUILTINS = _names(
    "abs bool bytearray bytes chr complex dict enumerate float frozenset int len list max min ord range repr reversed "
    "round set sorted str sum tuple zip"
)
_IMPURE_BUILTINS = _names("eval getattr globals hash id input iter locals next object open super vars")
_IMPURE_NAMES = _names(  # in those modules; a Counter equals others that have more keys
    "absolute Counter cwd exists glob home is_dir is_file iterdir load now open read_bytes read_text resolve rglob "
    "stat today utcnow uuid1 uuid4"
)
_MUTABLE = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp, ast.Call)


class Reach(IntEnum):
    """How code is reached from a required test."""

    UNKNOWN = 0  # or where a failed assertion may be caught
    MAYBE = 1  # the candidate may decide whether, or how often
    SURE = 2


class Kind(IntEnum):
    """What a value is made of."""

    LITERAL = 0  # constants and the standard library
    CONSTRUCTED = 1  # those, and the project's own names
    COMPUTED = 2  # anything else


def _memoised(in_a_cycle: object) -> Callable[[Method], Method]:
    """Caches a method by its node. A call that depends on its own result gets `in_a_cycle`."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def memoised(self: "Flow", node: object) -> object:
            if (method, node) not in self._memo:
                self._memo[method, node] = in_a_cycle
                self._memo[method, node] = method(self, node)
            return self._memo[method, node]

        return cast(Method, memoised)

    return decorate


def called(node: ast.AST | None) -> str:
    """The last name of what a call calls."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


class Flow(Scopes):
    def __init__(self, module: ast.Module, tests: Collection[Function]) -> None:
        super().__init__(module)
        self._tests = tests
        self._memo: dict[object, object] = {}
        self._table_reads: set[ast.AST] = set()  # names that are read only to be taken apart into rows
        self._pinned: set[ast.AST] = set()  # values that are read, but not through a name of their own

    # Control flow

    @_memoised(Reach.UNKNOWN)
    def reach(self, node: ast.AST) -> Reach:
        reach = Reach.SURE
        for child, parent in self._climb(node):
            if isinstance(parent, Function) and child in parent.body:
                has_left = any(line <= getattr(node, "lineno", 0) for line in self._exits(parent))
                return min(reach, self._reach_of(parent), Reach.MAYBE if has_left else Reach.SURE)
            is_in_loop = isinstance(self.parent.get(parent), ast.For | ast.AsyncFor)
            if isinstance(parent, ast.Lambda) or (_may_catch(parent, is_in_loop) and child in parent.body):
                return Reach.UNKNOWN
            if not self._always_runs(child, parent):
                reach = Reach.MAYBE
        return reach

    def _always_runs(self, child: ast.AST, parent: ast.AST) -> bool:
        if isinstance(parent, ast.For):
            return child is parent.iter or self._rows(parent.iter) is not None
        if isinstance(parent, ast.If):
            return child is parent.test or self.kind(parent.test) is Kind.LITERAL
        if isinstance(parent, ast.Try):
            return not parent.handlers
        branches = ast.While | ast.AsyncFor | ast.IfExp | ast.BoolOp | ast.Match | ast.TryStar
        return not isinstance(parent, branches | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp)

    @_memoised(())
    def _exits(self, function: Function) -> list[int]:
        """The lines after which the rest of a function, or of a loop in it, may be left out."""
        exits = []
        for node in ast.walk(function):
            is_jump = isinstance(node, ast.Break | ast.Continue) or called(node) in ("skip", "skipTest")
            if (is_jump or isinstance(node, ast.Return)) and self._scope(node) is function:
                loops = [each for _, each in self._climb(node) if isinstance(each, ast.For | ast.While)]
                exits.append(min(each.lineno for each in loops) if loops else cast(ast.stmt, node).lineno + 1)
        return exits

    def _reach_of(self, function: Function) -> Reach:
        calls = self._calls(function)
        if calls is None or not (calls or function in self._tests):
            return Reach.UNKNOWN
        # Code outside any function runs outside any test.
        reaches = [Reach.UNKNOWN if self._scope(call) is self._module else self.reach(call) for call in calls]
        return min(reaches, default=Reach.SURE)

    @_memoised(None)
    def _calls(self, function: Function) -> list[ast.Call] | None:
        """None if it may be called in a way that the file does not show."""
        scope = self._scope(function)
        uses: list[ast.expr] = [*self._reads[scope, function.name]]
        if isinstance(scope, ast.ClassDef):
            uses += self._attributes[function.name]
        decorators = {ast.unparse(each) for each in function.decorator_list} - {"staticmethod", "classmethod"}
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
        if function not in self._tests and (decorators or yields):
            return None
        for use in uses:
            is_own = not isinstance(use, ast.Attribute) or ast.unparse(use.value) in ("self", "cls", "super()")
            if not is_own or getattr(self.parent[use], "func", None) is not use:
                return None
        return [cast(ast.Call, self.parent[use]) for use in uses]

    # Data flow

    @_memoised(Kind.COMPUTED)
    def kind(self, node: ast.AST) -> Kind:
        if isinstance(node, ast.Name):
            return self._kind_of(self._variable(node))
        if isinstance(node, ast.Lambda | ast.Await | ast.Yield | ast.YieldFrom | ast.NamedExpr):
            return Kind.COMPUTED
        kind = max(map(self.kind, ast.iter_child_nodes(node)), default=Kind.LITERAL)
        if isinstance(node, ast.Attribute | ast.Subscript):
            is_part = self.kind(node.value) is Kind.CONSTRUCTED and not self._is_imported(node.value)
            if is_part or getattr(node, "attr", "") in _IMPURE_NAMES:
                return Kind.COMPUTED
        return kind

    def _is_imported(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return self._is_imported(node.value)
        return isinstance(node, ast.Name) and not self.origins(node)

    @_memoised(Kind.COMPUTED)
    def _kind_of(self, variable: Variable) -> Kind:
        name, binders = variable[1], self._binders.get(variable)
        if name in self._global_or_nonlocal or (not binders and name in _IMPURE_BUILTINS):
            return Kind.COMPUTED
        if not binders:  # a built-in, or from `import *`
            return Kind.LITERAL if name in _PURE_BUILTINS else Kind.CONSTRUCTED
        kind = max(map(self._kind_bound, binders))
        if self._escapes(variable) and any(self._is_mutable_data(each) for each in self._origins_of(variable)):
            return Kind.COMPUTED
        return kind

    def _kind_bound(self, binder: ast.AST) -> Kind:
        if isinstance(binder, ast.ClassDef):
            return Kind.CONSTRUCTED
        if isinstance(binder, ast.alias):
            statement = self.parent[binder]
            if getattr(statement, "level", 0):
                return Kind.CONSTRUCTED
            top = (getattr(statement, "module", None) or binder.name).partition(".")[0]
            if top in _PURE_MODULES and binder.name not in _IMPURE_NAMES:
                return Kind.LITERAL
            return Kind.COMPUTED if top in sys.stdlib_module_names else Kind.CONSTRUCTED
        origins = self._origins_bound(binder)
        if origins is None or not (isinstance(binder, ast.arg) or self._is_unconditional(binder)):
            return Kind.COMPUTED
        return max(map(self.kind, origins), default=Kind.LITERAL)

    def _is_unconditional(self, binder: ast.AST) -> bool:
        if any(isinstance(parent, ast.comprehension) for _, parent in self._climb(binder)):
            return True
        return self.reach(binder) is Reach.SURE

    @_memoised(True)
    def _is_mutable_data(self, node: ast.AST) -> bool:
        """The project's own objects do not count, since calibration sees whether they depend on the fix."""
        if isinstance(node, ast.Name):
            return any(map(self._is_mutable_data, self.origins(node)))
        if isinstance(node, ast.Call) and self.kind(node) is Kind.CONSTRUCTED:
            return False
        return isinstance(node, _MUTABLE) or any(map(self._is_mutable_data, ast.iter_child_nodes(node)))

    def escapes(self, name: ast.Name) -> bool:
        """Whether other code gets hold of the value, and so could change it."""
        return self._escapes(self._variable(name))

    @_memoised(True)
    def _escapes(self, variable: Variable) -> bool:
        return any(map(self._leads_out, self._reads[variable]))

    def _leads_out(self, read: ast.AST) -> bool:
        for child, parent in self._climb(read):
            if isinstance(parent, ast.Compare | ast.FormattedValue | ast.Assert | ast.If):
                return False
            if isinstance(parent, ast.Call) and called(parent) not in (*_PURE_BUILTINS, "approx"):
                if parameters := [each for each, arguments in self._parameters.items() if child in arguments]:
                    return any(self._escapes((self._scope(each), each.arg)) for each in parameters)
                return not called(parent).startswith("assert")
            is_changed = not isinstance(getattr(parent, "ctx", ast.Load()), ast.Load)
            if is_changed or isinstance(parent, ast.Attribute | ast.stmt | ast.Lambda):
                return True
        return True

    @cached_property
    def _parameters(self) -> dict[ast.arg, list[ast.AST]]:
        """The arguments that each parameter of the file's own functions is given."""
        found = {node: self._arguments(node) or [] for node in self.parent if isinstance(node, ast.arg)}
        return {
            node: [*values, *(self.parent[each] for each in values if isinstance(self.parent[each], ast.keyword))]
            for node, values in found.items()
        }

    def origins(self, name: ast.Name) -> list[ast.expr]:
        """The expressions that the file gives to this name."""
        return self._origins_of(self._variable(name))

    def _origins_of(self, variable: Variable) -> list[ast.expr]:
        return [each for binder in self._binders.get(variable, ()) for each in self._origins_bound(binder) or ()]

    @_memoised(None)
    def _origins_bound(self, binder: ast.AST) -> list[ast.expr] | None:
        if isinstance(binder, ast.arg):
            return self._parametrized(binder) or self._arguments(binder)
        if not isinstance(binder, ast.Name | ast.Tuple | ast.List):
            return None
        parent = self.parent[binder]
        if isinstance(parent, ast.Tuple | ast.List):
            rows = self._origins_bound(parent)
            return rows and self._column(rows, parent.elts.index(binder), len(parent.elts))
        if isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value:
            return [parent.value]
        if isinstance(parent, ast.For | ast.comprehension):
            return self._rows(parent.iter) or [self._pin(parent.iter)]
        return None

    def _pin(self, node: ast.expr) -> ast.expr:
        self._pinned.add(node)
        return node

    def _column(self, rows: list[ast.expr], number: int, width: int) -> list[ast.expr]:
        column = []
        for row in rows:
            cells = _elements(row)
            column.append(cells[number] if len(cells) == width else self._pin(row))
        return column

    @_memoised(None)
    def _rows(self, table: ast.expr) -> list[ast.expr] | None:
        """What a loop goes through, if the file says so."""
        if isinstance(table, ast.Name):
            variable = self._variable(table)
            binders = self._binders.get(variable, [])
            if len(binders) != 1 or not isinstance(self.parent[binders[0]], ast.Assign | ast.AnnAssign):
                return None
            if table.id in self._global_or_nonlocal or not all(map(self._is_table, self._reads[variable])):
                return None
            self._table_reads.add(table)
            origins = self.origins(table)
            return self._rows(origins[0]) if origins else None
        if isinstance(table, ast.Dict) and all(table.keys):
            return [self._pin(cast(ast.expr, key)) for key in table.keys]
        if not isinstance(table, ast.Call):
            return _elements(table) or None
        if called(table) == "items" and isinstance(table.func, ast.Attribute):
            keys = self._rows(table.func.value) or []
            owners = [self.parent.get(key) for key in keys[:1]]
            if owners and isinstance(owners[0], ast.Dict):
                return [ast.Tuple(list(pair)) for pair in zip(keys, owners[0].values, strict=True)]
        if called(table) in ("zip", "enumerate"):
            columns = [self._rows(each) or [] for each in table.args]
            if not all(columns):
                return None
            numbers = [[ast.Constant(0)] * len(columns[0])] if called(table) == "enumerate" else []
            return [ast.Tuple(list(row)) for row in zip(*numbers, *columns, strict=False)]
        return [self._pin(table)] if called(table) == "range" and self.kind(table) is Kind.LITERAL else None

    def _is_table(self, read: ast.AST) -> bool:
        parent = self.parent[read]
        is_looped = isinstance(parent, ast.For | ast.comprehension) or getattr(parent, "attr", "") == "items"
        return is_looped or called(parent) in ("parametrize", "zip", "enumerate")

    def tables(self, function: ast.AST) -> Iterator[tuple[ast.Call, list[ast.expr] | None]]:
        """Each `parametrize` mark of a function and of its class, with its rows if the file has them."""
        for owner in (function, self.parent.get(function)):
            for mark in getattr(owner, "decorator_list", ()):
                if called(mark) == "parametrize" and len(mark.args) == 2:
                    yield mark, self._rows(mark.args[1])

    def _parametrized(self, parameter: ast.arg) -> list[ast.expr] | None:
        for mark, rows in self.tables(self._scope(parameter)):
            spelled = [each.value for each in ast.walk(mark.args[0]) if isinstance(each, ast.Constant)]
            names = " ".join(map(str, spelled)).replace(",", " ").split()
            if parameter.arg in names and rows and "indirect" not in [each.arg for each in mark.keywords]:
                if len(names) == 1 and isinstance(mark.args[0], ast.Constant):
                    return [cast(ast.Call, row).args[0] if called(row) == "param" else row for row in rows]
                return self._column(rows, names.index(parameter.arg), len(names))
        return None

    def _arguments(self, parameter: ast.arg) -> list[ast.expr] | None:
        function = self._scope(parameter)
        if not isinstance(function, Function) or function in self._tests:
            return None
        signature = function.args
        positional = [each for each in (*signature.posonlyargs, *signature.args) if each.arg not in ("self", "cls")]
        defaults = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
        defaults |= {a: b for a, b in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if b}
        found = []
        for call in self._calls(function) or ():
            given = {each.arg: each.value for each in call.keywords}
            given |= {each.arg: value for each, value in zip(positional, call.args, strict=False)}
            value = given.get(parameter.arg, defaults.get(parameter))
            if value is None or None in given or any(isinstance(each, ast.Starred) for each in call.args):
                return None
            found.append(value)
        return found or None

    def dead_values(self, removed: Collection[ast.AST], unread: Collection[ast.AST] = ()) -> set[ast.expr]:
        """The values that feed nothing but these parts of the file, directly or through each other.

        What the `unread` parts use does not count as needed.
        """
        readers: dict[ast.AST, list[ast.Name]] = defaultdict(list)
        for variable in list(self._binders):
            for origin in self._origins_of(variable):
                readers[origin] += self._reads[variable]
        gone = {node for part in removed for node in ast.walk(part)}
        ignored = {node for part in unread for node in ast.walk(part)} | self._table_reads
        dead: set[ast.expr] = set()

        def is_needed(node: ast.AST) -> bool:
            reads = [each for each in readers.get(node, ()) if each not in gone and each not in ignored]
            return bool(reads) or node in self._pinned

        while True:
            names = [node for node in gone if isinstance(node, ast.Name)]
            fed = {origin for name in names for origin in self.origins(name) if origin in self.parent} - gone
            found = {each for each in fed if not any(is_needed(node) for node, _ in self._climb(each))}
            if not found:
                return dead
            dead |= found
            gone.update(node for each in found for node in ast.walk(each))


def _elements(node: ast.expr) -> list[ast.expr]:
    elements = node.elts if isinstance(node, ast.List | ast.Tuple) else []
    if isinstance(node, ast.Call) and called(node) == "param":
        elements = node.args
    return [] if any(isinstance(each, ast.Starred) for each in elements) else elements


def _may_catch(node: ast.AST, is_in_loop: bool) -> bool:
    if isinstance(node, ast.With):
        names = [called(item.context_expr).lower() for item in node.items]
        is_given = any(isinstance(item.context_expr, ast.Name) for item in node.items)  # such as an attempt to retry
        return any("raise" in name or "suppress" in name for name in names) or (is_given and is_in_loop)
    return isinstance(node, ast.Try | ast.TryStar) and bool(node.handlers)
