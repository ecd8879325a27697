"""Starts a split checker, in its own sandbox and in the hidden lane."""

from __future__ import annotations

import os
import sys

from . import advice, candidate
from .harness import harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn, Sequence


def main(args: Sequence[str]) -> int:
    name, *imports = args
    path = os.path.abspath(name)
    sys.modules["candidate"] = candidate
    sys.dont_write_bytecode = True
    sys.stdout = sys.stderr  # which keeps no line back, so a check that is stopped loses none
    if imports or _is_named_as_tests(name) or os.path.isdir(path):
        from . import unit

        return unit.main(path, imports)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        harness().fail("task_error", f"hidden/{name} cannot be read: {error.strerror}")
    first = source.removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0]
    if not name.endswith(".py") and not (first.startswith(b"#!") and b"python" in first):
        _execute(path, first)
    harness()
    sys.path.insert(0, os.path.dirname(path))
    return _run(path, source)


def _is_named_as_tests(name: str) -> bool:
    """Run as a program, such a file would define its tests, run none, and pass."""
    name = os.path.basename(name)
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))


def _execute(path: str, first: bytes) -> NoReturn:
    """Reads the #! line itself, so that a script works without its executable bit."""
    if first.startswith(b"\x7fELF"):
        argv = [path]
    else:
        argv = [*(os.fsdecode(first[2:]).strip().split(None, 1) if first.startswith(b"#!") else ["sh"]), path]
    client = harness()  # closed by a successful exec
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        client.fail("task_error", f"The checker cannot be started: {argv[0]}: {error.strerror}")


def _run(path: str, source: bytes) -> int:
    """As `python check.py` would."""
    try:
        code = compile(source, path, "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError) as error:
        harness().fail("task_error", f"The checker is not valid Python: {error}")
    module = sys.modules["__main__"] = type(sys)("__main__")
    module.__file__ = path
    sys.argv = [path]
    try:
        exec(code, vars(module))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return 1 if stop.code else 0  # not the number itself: sys.exit(256) would be a pass
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        # The interpreter's own printer, because importing traceback would double the cost of a failed check.
        error = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        sys.__excepthook__(type(error), error, error.__traceback__)
        sys.stderr.write(advice.about(error))
        advice.note_missing_module(error)
        return 1
    return 0
