"""Runs as `sitecustomize` in each Python that a script check starts, and notes the tests that pytest or unittest runs.

It imports nothing new, and takes itself out of PYTHONPATH, so that the tests and what they start run as without it. It
runs on the task's own Python, of any version, and so has its types in comments.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

FOLDER = os.path.dirname(__file__)

# Tests may replace these with mocks.
_open, _write, _close, _putenv = os.open, os.write, os.close, os.putenv


def _note(path, name):
    # type: (str, str) -> None
    line = os.path.basename(path) + "::" + name + "\n"
    try:
        log = _open(FOLDER + "/tests-run", os.O_WRONLY | os.O_APPEND)
    except OSError:  # which must not fail the test
        return
    _write(log, line.encode("utf-8", "replace"))
    _close(log)


def _watch_pytest(name, value):
    # type: (Any, Any) -> None
    """pytest keeps the test under way in a variable: "path::name[parameters] (stage)"."""
    _putenv(name, value)
    if name == b"PYTEST_CURRENT_TEST" and value.endswith(b" (call)"):
        path, _, test = value[: -len(" (call)")].decode("utf-8", "replace").partition("::")
        _note(path, test.partition("[")[0])


class _WatchUnittest:
    """An import hook that finds nothing. unittest imports its `suite` just after it has defined TestCase."""

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        case = getattr(sys.modules.get("unittest.case"), "TestCase", None)  # type: Any
        if name != "unittest.suite" or case is None:
            return
        clean_up = case.doCleanups  # called for each test that is not skipped, and on the stack of none

        def noted(test):
            # type: (Any) -> Any
            module = sys.modules.get(type(test).__module__)
            _note(getattr(module, "__file__", None) or "", type(test).__name__ + "::" + test._testMethodName)
            return clean_up(test)

        case.doCleanups = noted


if __name__ == "sitecustomize":
    os.putenv = _watch_pytest
    _before = ":".join(each for each in os.environ.pop("PYTHONPATH").split(":") if each != FOLDER)
    if _before:
        os.environ["PYTHONPATH"] = _before
    if sys.version_info[0] > 2:
        sys.meta_path.insert(0, _WatchUnittest())
    # This file stands in front of the Python's own `sitecustomize`, which must still run.
    sys.path[:] = [each for each in sys.path if each != FOLDER]
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, _this)
