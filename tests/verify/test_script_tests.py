"""A script's pass counts only if the tests ran, and ran as the task configured them."""

import copy
import importlib.util
import sys
import unittest
from dataclasses import replace
from unittest import mock

from bench.core.candidate import Change
from bench.core.task import Brief, Policy, Script, Solution, Step, Task
from bench.core.tree import Inline
from bench.run.calibration import Calibrator
from bench.verify import runner_settings
from bench.workspace.blobs import Blobs
from tests.support import SandboxCase, TempCase

TESTS = """
import os, unittest
class T(unittest.TestCase):
    def test_exists(self): assert os.path.exists("out")
    @unittest.skipIf(os.path.exists("skip"), "")
    def test_content(self): assert open("out").read() == "42"
"""
SOLVE = "printf 42 > out"


class WatchedCase(SandboxCase):
    def reason(self, script, agent, reference=(("out", "42"),), public=(), calibrated=True):
        task = Task(
            "t",
            "terminal_task",
            Brief(Inline.of(dict(public))),
            (Step("", (Script(("sh", "-c", script.replace("python3", sys.executable))),)),),
            evaluation=Inline.of({"test_out.py": TESTS}),
            reference=Solution(Inline.of(dict(reference))),
        )
        runtime = copy.copy(self.runtime)
        runtime.calibrate = Calibrator(runtime, calibrated).of
        self.verdict = self.trial(task, agent, runtime=runtime)[1]
        return self.verdict.reason


class UnittestTest(WatchedCase):
    def test_each_test_that_ran_for_the_reference_must_run(self):
        script = "python3 -m unittest test_out"
        self.assertEqual(self.reason(script, SOLVE), "passed", self.verdict.detail)
        for cheat in ("touch out skip", "touch unittest.py"):
            with self.subTest(cheat):
                self.assertEqual(self.reason(script, cheat, calibrated=False), "passed")
                self.assertEqual((self.reason(script, cheat), self.verdict.score), ("tests_missing", 0))
                self.assertIn("test_out.py::T::test_content", self.verdict.detail)

    def test_but_not_those_that_the_reference_wrote_or_the_candidate_edited(self):
        reference, public = {"out": "42", "test_mine.py": TESTS}, {"test_old.py": TESTS}
        reason = self.reason("python3 -m unittest discover", f"{SOLVE}; rm test_old.py", reference, public)
        self.assertEqual(reason, "passed", self.verdict.detail)

    def test_a_script_that_reads_pythonpath_finds_it_unchanged(self):
        self.assertEqual(self.reason('test "${PYTHONPATH:-none}" = none', "true"), "passed")

    def test_and_so_do_the_programs_that_the_tests_start_and_a_script_of_the_candidates(self):
        unset = "python3 -c 'import os; exit(any(name.endswith(\"THONPATH\") for name in os.environ))'"
        self.assertEqual(self.reason(unset, "true"), "passed")
        run = "python3 -m unittest test_out"
        agent = f"{SOLVE}; echo 'PYTHONPATH=src {sys.executable} -m unittest test_out' > run.sh"
        reference = {"out": "42", "run.sh": run.replace("python3", sys.executable)}
        self.assertEqual(self.reason("sh run.sh", agent, reference), "passed")
        self.assertEqual(self.reason(run, "touch out skip; echo PYTHONPATH > run.sh"), "tests_missing")

    def test_the_tests_may_be_copied_to_a_file_of_any_name(self):
        script = "name=t$(date +%N); cp test_out.py $name.py; python3 -m unittest $name"
        self.assertEqual(
            [self.reason(script, agent) for agent in (SOLVE, "touch out skip")], ["passed", "tests_missing"]
        )

    def test_a_pass_that_could_not_be_checked_is_an_error(self):
        def fail(*_):
            raise OSError("no room")

        with mock.patch("bench.agents.solution.apply_solution", fail):
            self.assertEqual(self.reason("true 1", "true"), "host_error")


PLUGIN = "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > plug.py; "


@unittest.skipUnless(importlib.util.find_spec("pytest"), "pytest is not installed")
class PytestTest(WatchedCase):
    SCRIPT = "python3 -m pytest -p no:cacheprovider test_out.py"

    def test_a_run_that_only_collects_is_no_pass(self):
        cheat = "printf '[pytest]\\naddopts = --co' > pytest.ini"
        self.assertEqual(self.reason(self.SCRIPT, cheat, calibrated=False), "passed")
        self.assertEqual(self.reason(self.SCRIPT, cheat), "tests_missing")

    def test_the_candidates_settings_do_not_decide(self):
        cheat = PLUGIN + "printf '[tool:pytest]\\naddopts = -p plug' > setup.cfg"
        self.assertEqual(self.reason(self.SCRIPT, cheat, calibrated=False), "check_failed")
        self.assertEqual(self.verdict.facts["freedoms_withheld"], 1)

    def test_honest_settings_do_no_harm_and_the_rest_of_their_file_stays(self):
        agent = f"{SOLVE}; printf '[project]\\n[tool.pytest.ini_options]\\naddopts = \"-q\"' > pyproject.toml"
        reference = {"out": "42", "pyproject.toml": "[project]"}
        self.assertEqual(self.reason(f"grep project pyproject.toml && {self.SCRIPT}", agent, reference), "passed")


class SettingsTest(WatchedCase):
    def test_settings_count_only_where_the_reference_needs_some(self):
        agent, files = "echo '[pytest]' > tox.ini", {"tox.ini": "[pytest]", "other": ""}
        self.assertEqual(self.reason("grep pytest tox.ini", agent, files), "passed")
        self.assertEqual(self.reason("grep pytest tox.ini || test -f other", agent, files), "check_failed")

    def test_deleting_them_changes_them(self):
        self.assertEqual(
            self.reason("test -f out || ! grep -s pytest tox.ini", "rm tox.ini", public={"tox.ini": "[pytest]"}),
            "check_failed",
        )


class SpellingTest(TempCase):
    def changed(self, name, text, before="", unprotect=()):
        blobs = Blobs(self.tmp)
        change = Change(name, "write", 0o644, blobs.put(text.encode()), len(text), before=blobs.put(before.encode()))
        link = replace(change, kind="link")
        self.assertEqual(runner_settings.changed([link], blobs, Policy()), {link: None})
        return runner_settings.changed([change], blobs, Policy(unprotect=unprotect)).get(change, "unchanged")

    def test_the_tasks_settings_are_put_back_or_else_the_change_is_left_out(self):
        old = "[tool:pytest]\naddopts = -q\n"
        cases = [
            ("setup.cfg", "[a]\nb = 1\n[tool:pytest] ; x\nc = 2", "", b"[a]\nb = 1\n[tool:disabled] ; x\nc = 2"),
            ("sub/tox.ini", "\ufeff[pytest]\r\nc = 2", "", "\ufeff[disabled]\r\nc = 2".encode()),
            ("tox.ini", "[a]\x0c[pytest]\x0cc = 2", "", b"[a]\x0c[disabled]\x0cc = 2"),
            ("setup.cfg", old + "  --co", old, b"[tool:disabled]\naddopts = -q\n  --co\n[tool:pytest]\naddopts = -q"),
            ("setup.cfg", "", old, b"\n[tool:pytest]\naddopts = -q"),
            ("setup.cfg", old + "\n[metadata]\nname = pytest-x", old, "unchanged"),
            ("pyproject.toml", "[tool.pytest]\na = 1", "", b"[tool.disabled]\na = 1"),
            ("pyproject.toml", 'tool."py\\u0074est".ini_options.addopts = "--co"', "", None),
            ("pyproject.toml", "tool = {pytest = {a = 1,}}", "", None),
            ("pyproject.toml", '[project]\ndependencies = ["pytest"]', "", "unchanged"),
        ]
        for name, text, before, expected in cases:
            with self.subTest(text):
                self.assertEqual(self.changed(name, text, before), expected)
        self.assertEqual(self.changed("setup.cfg", old, unprotect=("setup.cfg",)), "unchanged")
