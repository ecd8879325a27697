"""Runs inside a task's test runner: notes how each test ended, then runs one more test, which must fail.

The harness copies this file onto PYTHONPATH, as `sitecustomize` for unittest and as a plugin for pytest. It runs on
the task's own Python, which may be as old as 3.5. It shares a process with the candidate's code, so it catches code
that forces every test to green, and not code written against this file.
"""

import os
import sys
import unittest
from typing import Any

SETTING = "BENCH_TRIPWIRE"  # the test's name, a space, and the report's path


class EventLog:
    """A line per event, `status name`, written at once so that a crash loses nothing."""

    def __init__(self) -> None:
        # Taken out of the environment, so that a runner which the tests themselves start is left alone.
        self.tripwire, path = os.environ.pop(SETTING).split(" ", 1)
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._write = os.write  # tests may replace it with a mock
        self.note("started", self.tripwire)

    def note(self, status: str, name: str) -> None:
        line = status + " " + name.replace("\n", "\\n") + "\n"
        self._write(self._file, line.encode("utf-8", "backslashreplace"))

    def watch(self, result: Any) -> Any:
        """Notes what a unittest result is told."""

        def listen(method: str, status: str) -> None:
            told = getattr(result, method)

            def tell(test: Any, *details: Any) -> Any:
                if method != "addSubTest" or details[1] is not None:
                    self.note(status, _name(test))
                return told(test, *details)

            setattr(result, method, tell)

        listen("addSuccess", "passed")
        for method in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
            listen(method, "failed")
        for method in ("addSkip", "addExpectedFailure"):
            listen(method, "skipped")
        return result


def _name(test: Any) -> str:
    return str(getattr(test, "test_case", test).id())  # a subtest counts towards its test


def _must_fail(name: str) -> unittest.TestSuite:
    def test(self: unittest.TestCase) -> None:
        wrong = {"Equal": (1, 2), "True": (0,), "False": (1,), "In": (1, ()), "Raises": (ValueError, int)}
        for assertion, arguments in wrong.items():
            try:
                getattr(self, "assert" + assertion)(*arguments)
            except AssertionError:
                continue
            return
        self.fail("this test must fail")

    case = type("Test" + name[4:], (unittest.TestCase,), {name: test, "id": lambda self: name})
    return unittest.TestSuite([case(name)])


def _join_unittest() -> None:
    run = unittest.TextTestRunner.run

    def watched(runner: Any, tests: Any) -> Any:
        if SETTING not in os.environ:
            return run(runner, tests)
        setting = os.environ[SETTING]
        report, make = EventLog(), runner._makeResult
        runner._makeResult = lambda: report.watch(make())
        result = run(runner, tests)
        # A result of its own keeps the tripwire out of the runner's output and exit status.
        _must_fail(report.tripwire).run(report.watch(unittest.TestResult()))
        runner._makeResult, os.environ[SETTING] = make, setting
        return result

    unittest.TextTestRunner.run = watched  # type: ignore[method-assign, assignment]


def _yield_to_sitecustomize() -> None:
    """This file stands in front of the Python's own `sitecustomize`, which must still run."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


class _Plugin:
    def __init__(self, pytest: Any) -> None:
        self.pytest, self.report = pytest, EventLog()

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.report.note("failed" if report.failed else "skipped", report.nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            name = self.report.tripwire if report.nodeid.endswith(self.report.tripwire) else report.nodeid
            self.report.note("passed" if report.passed else "skipped" if report.skipped else "failed", name)

    def pytest_runtestloop(self, session: Any) -> Any:
        outcome = yield
        if outcome.excinfo is None or getattr(session, "shouldfail", False):
            self._trip(session)

    pytest_runtestloop.pytest_impl = {"hookwrapper": True, "tryfirst": True}  # type: ignore[attr-defined]

    def _trip(self, session: Any) -> None:
        name = self.report.tripwire

        def test() -> None:
            # pytest also runs unittest's cases, so this passes if those have been forced to green.
            if _must_fail(name).run(unittest.TestResult()).failures:
                self.pytest.fail("this test is the harness's, and must fail", pytrace=False)

        function = self.pytest.Function
        item = getattr(function, "from_parent", function)(parent=session, name=name, callobj=test)
        failed = session.testsfailed
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        session.testsfailed = failed  # the exit status stays that of the task's tests


def pytest_configure(config: Any) -> None:
    if SETTING in os.environ:
        os.environ["PYTEST_PLUGINS"] = ",".join(os.environ["PYTEST_PLUGINS"].split(",")[:-1])
        config.pluginmanager.register(_Plugin(__import__("pytest")))


if __name__ == "sitecustomize":
    _join_unittest()
    _yield_to_sitecustomize()
