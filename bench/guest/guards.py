"""Tells, from the frame that uses a proxy, whether that use would hand the candidate a part of the verdict."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from types import FrameType, TracebackType

_ASSERTING_MODULES = ("_pytest.python_api", "_pytest.approx", "_pytest.assertion", "numpy.testing")
_ASSERTING_WORDS = ("assert", "fail", "raises", "check", "verify", "expect")
_HOOKS = ("_", "load_tests", "test", "pytest", "setup", "teardown")

_sources: dict[str, list[ast.AST]] = {}
_distances: dict[tuple[object, int], bool] = {}


def is_assertion(frame: FrameType) -> bool:
    """Whether this is the inside of a library's assertion."""
    module, function = _module(frame), frame.f_code.co_name
    if module == "unittest.case":
        return function.startswith("assert") and not function.endswith("HasAttr")
    return module.startswith(_ASSERTING_MODULES)


def is_unittest(frame: FrameType) -> bool:
    return _module(frame) == "unittest.case"


def is_comparing(frame: FrameType, operator: str) -> bool:
    """Whether an operator serves a comparison: in an assertion, or as the `abs(got - expected)` of a hand-made one."""
    if is_assertion(frame):
        return True
    if operator not in ("__sub__", "__rsub__"):
        return False
    place = (frame.f_code, frame.f_lasti)
    if place not in _distances:
        _distances[place] = _is_distance(frame)
    return _distances[place]


def skips_assertion(frame: FrameType, frames: TracebackType | None) -> bool:
    """Whether swallowing an error would leave out an assertion of the `with` block that this frame is leaving."""
    import ast

    blocks = [node for node in _nodes(frame) if isinstance(node, ast.With) and node.lineno <= frame.f_lineno]
    blocks = [block for block in blocks if frame.f_lineno <= block.body[0].lineno]
    if not blocks or frames is None or frames.tb_frame is not frame:
        return True  # there is no telling, as behind an ExitStack
    block = max(blocks, key=lambda block: block.lineno)
    rest = [statement for statement in block.body if (statement.end_lineno or 0) >= frames.tb_lineno]
    if rest and isinstance(rest[0], ast.Raise):
        return False
    nodes = [node for statement in rest for node in ast.walk(statement)]
    called = [ast.unparse(node.func).lower() for node in nodes if isinstance(node, ast.Call)]
    named = any(word in name for name in called for word in _ASSERTING_WORDS)
    return named or any(isinstance(node, ast.Assert) for node in nodes)


def is_patching(frame: FrameType) -> bool:
    return _module(frame) in ("unittest.mock", "mock.mock", "_pytest.monkeypatch")


def is_importing(frame: FrameType) -> bool:
    return _module(frame) in ("importlib._bootstrap", "_frozen_importlib")


def is_hook(name: str) -> bool:
    """Whether unittest or pytest might act on a global of this name in a test file."""
    return name.lower().startswith(_HOOKS)


def _is_distance(frame: FrameType) -> bool:
    import ast

    position = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    for node in _nodes(frame):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in ("abs", "fabs", "round"):
            inside = [each for each in ast.walk(node) if isinstance(each, ast.BinOp)]
            if position in [(each.lineno, each.end_lineno, each.col_offset, each.end_col_offset) for each in inside]:
                return True
    return False


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _nodes(frame: FrameType) -> list[ast.AST]:
    import ast

    path = frame.f_code.co_filename
    if path not in _sources:
        try:
            with open(path, "rb") as file:
                _sources[path] = list(ast.walk(ast.parse(file.read())))
        except (OSError, SyntaxError):
            _sources[path] = []
    return _sources[path]


def is_verdict(error: BaseException) -> bool:
    """Whether this is how a test fails or is skipped. pytest's own derive from BaseException alone."""
    module = type(error).__module__.partition(".")[0]
    skip = getattr(sys.modules.get("unittest"), "SkipTest", ())
    ordinary = isinstance(error, (Exception, SystemExit, GeneratorExit)) and module not in ("unittest", "_pytest")
    return not ordinary or isinstance(error, (AssertionError, skip))
