"""The scopes of a test file: where each name is bound, and where it is read."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
Variable = tuple[ast.AST, str]  # a scope and a name


class Scopes:
    def __init__(self, module: ast.Module) -> None:
        self.parent = {child: node for node in ast.walk(module) for child in ast.iter_child_nodes(node)}
        self._module = module
        self._binders: dict[Variable, list[ast.AST]] = defaultdict(list)
        self._reads: dict[Variable, list[ast.Name]] = defaultdict(list)
        self._attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        self._functions = {node.name for node in self.parent if isinstance(node, Function)}
        self._global_or_nonlocal = {
            name for node in self.parent if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        for node in self.parent:
            if name := _bound_name(node):
                self._binders[self._scope(node), name].append(node)
            elif isinstance(node, ast.Attribute):
                self._attributes[node.attr].append(node)
        for node in self.parent:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._reads[self._variable(node)].append(node)

    def is_bound(self, name: ast.Name) -> bool:
        return self._variable(name) in self._binders

    def defines(self, function: str) -> bool:
        return function in self._functions

    def _climb(self, node: ast.AST) -> Iterator[tuple[ast.AST, Any]]:
        """Each node on the way up, with its parent."""
        while node in self.parent:
            yield node, self.parent[node]
            node = self.parent[node]

    def _scope(self, node: ast.AST) -> ast.AST:
        for child, parent in self._climb(node):
            if isinstance(parent, Function | ast.ClassDef) and (child in parent.body or isinstance(node, ast.arg)):
                return parent
            if isinstance(parent, ast.Lambda):
                return parent
        return self._module

    def _variable(self, name: ast.Name) -> Variable:
        first = scope = self._scope(name)
        while scope is not self._module:
            if (scope, name.id) in self._binders and (scope is first or not isinstance(scope, ast.ClassDef)):
                break
            scope = self._scope(scope)
        return scope, name.id


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.arg if isinstance(node, ast.arg) else getattr(node, "name", None)
