"""Runs test modules side by side: one on each core, and one more, since many tests wait for a time limit."""

import itertools
import multiprocessing
import os
import unittest
from concurrent.futures import ProcessPoolExecutor, as_completed

MAX_JOBS = 4
ALONE = ("tests.run.test_faults", "tests.verify.test_graders")  # these load the machine, and measure its load


class ParallelSuite(unittest.TestSuite):
    def run(self, result, debug=False):
        jobs = int(os.environ.get("BENCH_TEST_JOBS") or min((os.cpu_count() or 1) + 1, MAX_JOBS))
        here, elsewhere = unittest.TestSuite(), []
        for module, tests in itertools.groupby(_each(self), key=lambda test: type(test).__module__):
            if jobs > 1 and module.startswith("tests.") and module not in ALONE:
                elsewhere.append({test.id(): test for test in tests})
            else:  # which includes the loader's stand-ins for modules that cannot be imported
                here.addTests(tests)
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
        try:
            pending = {pool.submit(_run, list(tests)): tests for tests in elsewhere}
            for done in as_completed(pending):
                _replay(done.result(), pending[done], result)
                if result.shouldStop:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return here.run(result)


def _each(suite):
    for test in suite:
        yield from _each(test) if isinstance(test, unittest.TestSuite) else [test]


class _Events(unittest.TestResult):
    """What happened, as text, so that it can cross to the main process."""

    def __init__(self):
        super().__init__()
        self.events = []

    def startTest(self, test):
        self.events.append(("startTest", test.id(), None))

    def stopTest(self, test):
        self.events.append(("stopTest", test.id(), None))

    def addSuccess(self, test):
        self.events.append(("addSuccess", test.id(), None))

    def addSkip(self, test, reason):
        self.events.append(("addSkip", test.id(), reason))

    def addFailure(self, test, err):
        self.events.append(("addFailure", test.id(), self._exc_info_to_string(err, test)))

    def addError(self, test, err):
        self.events.append(("addError", test.id(), self._exc_info_to_string(err, test)))

    def addSubTest(self, test, subtest, err):
        if err is not None:
            self.addFailure(subtest, err)

    def addUnexpectedSuccess(self, test):
        self.events.append(("addFailure", test.id(), "it was expected to fail"))


def _run(names):
    multiprocessing.set_start_method(None, force=True)  # the default, as in the main process
    return unittest.defaultTestLoader.loadTestsFromNames(names).run(_Events()).events


def _replay(events, tests, result):
    for method, name, text in events:
        test = tests.get(name) or unittest.FunctionTestCase(_replay, description=name)  # a subtest, or a set-up
        if method in ("addFailure", "addError"):
            getattr(result, method)(test, (AssertionError, AssertionError(f"{name}\n{text}"), None))
        elif method == "addSkip":
            result.addSkip(test, text)
        else:
            getattr(result, method)(test)
