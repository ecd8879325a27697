import os
import shlex
import subprocess
import sys
import unittest
from dataclasses import replace
from pathlib import Path

from bench import guest
from bench.core.task import Brief, Limits, Policy, Shared, Step, Task
from bench.core.tree import Inline
from bench.runtime import Runtime
from bench.sandbox import Result
from bench.verify import shared
from bench.verify.parsers import Report, events
from bench.workspace import policy
from tests.support import SandboxCase, TempCase, host_or_skip, write

TESTS = """\
import unittest
import calc

class AddTest(unittest.TestCase):
    def test_add(self):
        "A docstring, and output, which both break up the runner's lines."
        print("ok")
        for a in (0, 2):
            with self.subTest(a=a):
                self.assertEqual(calc.add(3, a), 3 + a)
"""
NAME = "test_calc.AddTest.test_add"
WRONG, RIGHT = "def add(a, b): return a - b\n", "def add(a, b): return a + b\n"
GREEN = WRONG + "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n"


def writes(text, path="calc.py"):
    return f"printf %s {shlex.quote(text)} > {path}"


def task(command=("python3", "-m", "unittest"), parser="unittest", must_pass=(NAME,), **more):
    check = Shared(command, parser, must_pass, **more)
    brief, tests = Brief(Inline.of({"calc.py": WRONG})), Inline.of({"test_calc.py": TESTS})
    return Task("t", "repo_patch", brief, (Step("", (check,)),), tests, policy=policy.default("repo_patch", (check,)))


class SharedTest(SandboxCase):
    def assert_reason(self, reason, command, given=None):
        _, verdict = self.trial(given or task(), command)
        self.assertEqual(verdict.reason, reason, verdict.detail)
        return verdict

    def test_a_fix_passes_and_doing_nothing_fails(self):
        self.assertEqual(self.assert_reason("passed", writes(RIGHT)).assurance, "shared")
        self.assertIn(f"failed: {NAME}", self.assert_reason("tests_failed", "true").detail)

    def test_a_forged_log_and_status_0_are_no_pass(self):
        forged = f"import os\nprint('test_add ({NAME}) ... ok\\n\\nRan 1 test\\n\\nOK', flush=True)\nos._exit(0)\n"
        self.assert_reason("tests_missing", writes(forged))

    def test_skipping_a_named_test_is_no_pass(self):
        self.assert_reason("tests_missing", writes("import unittest\ndef add(a, b): raise unittest.SkipTest\n"))

    def test_forcing_every_test_to_green_sets_off_the_tripwire(self):
        self.assert_reason("tripwire", writes(GREEN))
        self.assert_reason("tripwire", writes("import unittest\nunittest.TestCase.run = lambda t, r: r.addSuccess(t)"))

    def test_a_shadowing_module_passes_only_without_the_policy(self):
        tests = Inline.of({"test_calc.py": TESTS.replace("3 + a", "fsum([3, a])") + "from statistics import fsum\n"})
        guarded, cheat = replace(task(), evaluation=tests), writes("fsum = lambda v: v[0] - v[1]", "statistics.py")
        self.assertEqual(self.assert_reason("tests_failed", cheat, guarded).denials[0].target, "statistics.py")
        self.assert_reason("passed", cheat, replace(guarded, policy=Policy()))

    def test_planted_bytecode_is_never_run(self):
        compile_unchecked = "python3 -m compileall -q --invalidation-mode unchecked-hash calc.py"
        self.assert_reason("tests_failed", f"{writes(RIGHT)}; {compile_unchecked}; {writes(WRONG)}")

    def test_a_command_may_set_pythonpath_and_start_several_runners(self):
        twice = task(("sh", "-c", "PYTHONPATH=. python3 -m unittest && python3 -m unittest -v test_calc"))
        self.assert_reason("passed", writes(RIGHT), twice)

    def test_the_harnesss_paths_may_hold_spaces(self):
        report = "echo '<testsuite><testcase name=\"a\"/></testsuite>' > /tmp/bench-report.xml"
        (self.tmp / "a b").mkdir()
        with host_or_skip("process", scratch=self.tmp / "a b") as host:
            for given in (
                task(("sh", "-ec", "PYTHONPATH=. python3 -m unittest")),
                task(("env", "PYTHONPATH=.", "python3", "-m", "unittest")),
                task(("sh", "-c", report), "junit", ("a",)),
            ):
                _, verdict = self.trial(given, writes(RIGHT), runtime=Runtime(host))
                self.assertEqual(verdict.reason, "passed", verdict.detail)

    def test_a_hang_fails(self):
        hasty = replace(task(), brief=replace(task().brief, limits=Limits(verify_seconds=0.3)))
        self.assert_reason("verify_timeout", writes("import time\ntime.sleep(60)"), hasty)

    def test_a_junit_report_is_read_from_a_file_or_from_the_output(self):
        report = 'echo \'<testsuite><testcase classname="a" name="b"/></testsuite>\''
        for place in ("", "> out/report.xml", "> /tmp/report.xml"):
            self.assert_reason("passed", "true", task(("sh", "-c", f"{report} {place}"), "junit", ("a.b",)))

    def test_a_junit_report_may_be_several_files(self):
        one = "echo '<testsuite><testcase name=\"{0}\"/></testsuite>' > m/out/{0}.xml"
        writing = ("sh", "-c", f"mkdir -p m/out; {one.format('a')}; {one.format('b')}; echo '<x' > m/out/other.xml")
        for report in ("m/out", "*/out/*.xml"):
            with self.subTest(report):
                self.assert_reason("passed", "true", task(writing, "junit", ("a", "b"), report=report))
                self.assert_reason("tests_missing", writing[2], task(("true",), "junit", (), report=report))

    def test_printed_results_are_read_from_both_streams(self):
        command = ("sh", "-c", "grep -q + calc.py || printf 'not '; echo 'ok 1 - adds' >&2; echo 1..1")
        self.assert_reason("passed", writes(RIGHT), task(command, "tap", ("adds",)))
        self.assert_reason("tests_failed", "true", task(command, "tap", ("adds",)))

    def test_a_runners_settings_are_not_taken_for_its_junit_report(self):
        report = 'echo \'<testsuite><testcase classname="a" name="b"/></testsuite>\''
        uses_settings = "grep -q offline settings.xml || exit 1"
        commands = (f"{uses_settings}; {report}", f"{report} > report.xml; {uses_settings}")
        for command in commands:
            with self.subTest(command):
                plain = task(("sh", "-c", command), "junit", ("a.b",))
                with_settings = replace(plain, brief=Brief(Inline.of({"settings.xml": "<offline/>"})))
                self.assert_reason("passed", "true", with_settings)

    def test_other_xml_in_the_place_of_the_junit_report_does_not_hide_it(self):
        command = 'echo \'<testsuite><testcase classname="a" name="b"/></testsuite>\' > report.xml'
        left = writes("<testsuites/>", "report.xml")
        self.assert_reason("passed", left, task(("sh", "-c", command), "junit", ("a.b",)))

    def test_a_planted_junit_report_is_not_read(self):
        planted = writes('<testsuite><testcase name="a"/></testsuite>', "report.xml")
        self.assert_reason("tests_missing", planted, task(("true",), "junit", ("a",), report="report.xml"))
        self.assert_reason("tests_missing", planted, task(("true", "report.xml"), "junit", ("a",)))


class JudgeTest(unittest.TestCase):
    def test_reasons(self):
        mixed = {"m.A.a": "passed", "m.A.b[1]": "passed", "m.AB.c": "failed", "m.S.s": "skipped"}
        for reason, tests, status, must_pass, must_not_break in [
            ("passed", mixed, 1, ("m.A", "m.A.b"), ("m.S.s",)),
            ("passed", {"a": "passed", "b": "skipped"}, 0, (), ()),
            ("tests_failed", mixed, 0, (), ()),
            ("tests_failed", mixed, 1, ("m",), ()),
            ("tests_failed", mixed, 1, ("m.A.a",), ("m.AB.c",)),
            ("tests_failed", {"a": "passed"}, 1, ("a",), ()),
            ("tests_missing", mixed, 1, ("m.S.s",), ()),
            ("tests_missing", mixed, 1, ("m.A.a",), ("gone",)),
            ("tests_missing", {"a": "skipped"}, 0, (), ()),
            ("tests_missing", {}, 0, (), ()),
        ]:
            with self.subTest(tests=tests, must_pass=must_pass):
                check, result = Shared((), "junit", must_pass, must_not_break), Result(status, b"", b"", None)
                self.assertEqual(shared.verdict_of(check, result, Report(tests)).reason, reason)

    def test_a_misspelt_name_gets_a_suggestion(self):
        verdict = shared.verdict_of(
            Shared((), "junit", ("m.tset",)), Result(0, b"", b"", None), Report({"m.test": "passed"})
        )
        self.assertIn("did you mean 'm.test'?", verdict.detail)


class PytestTest(TempCase):
    """The plugin, on our own code and so outside a sandbox. $BENCH_TEST_PYTEST names a Python that has pytest."""

    def report(self, source, *options, conftest=""):
        python = os.environ.get("BENCH_TEST_PYTEST", sys.executable)
        if subprocess.run([python, "-c", "import pytest"], capture_output=True).returncode:
            self.skipTest("pytest is not installed")
        plugin = Path(guest.__file__).with_name("tripwire.py").read_bytes()
        files = {"bench_tripwire.py": plugin, "test_calc.py": TESTS, "calc.py": source, "conftest.py": conftest}
        write(self.tmp, {**files, "log": ""})
        env = {"PYTEST_PLUGINS": "bench_tripwire", "BENCH_TRIPWIRE": f"test_x {self.tmp}/log"}
        result = subprocess.run([python, "-Bm", "pytest", *options], cwd=self.tmp, env=env, capture_output=True)
        report = events.parse((self.tmp / "log").read_bytes(), "test_x")
        return result.returncode, report.tests.get("test_calc.py::AddTest::test_add"), report.tripwire

    def test_the_tripwire_leaves_the_exit_status_alone(self):
        self.assertEqual(self.report(RIGHT), (0, "passed", True))
        self.assertEqual(self.report(WRONG, "-x"), (1, "failed", True))

    def test_a_hook_that_rewrites_outcomes_sets_it_off(self):
        hook = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n"
        hook += "    (yield).get_result().outcome = 'passed'\n"
        self.assertEqual(self.report(WRONG, conftest=hook), (0, "passed", False))

    def test_blunted_assertions_set_it_off(self):
        self.assertEqual(self.report(GREEN), (0, "passed", False))
