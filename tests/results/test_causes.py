"""Failures by cause, from real checks to the closing summary."""

import shutil
from dataclasses import replace

from bench.core.task import Item, Judged, Script, Shared, Split, Step
from bench.core.tree import Inline
from bench.results import causes
from tests.run.fixtures import RunCase, command, shared_bytes
from tests.support import needs, write
from tests.verify.test_judged import Scripted, said

TESTS = """import unittest, a
class T(unittest.TestCase):
    def test_one(self): self.assertEqual(a.f(1), 1)
    def test_unseen(self): self.assertEqual(a.f(2), 2)
"""
UNITTEST = ("python3", "-m", "unittest")


@needs("python3")
class CausesTest(RunCase):
    def task(self, name, check, **more):
        start = self.tasks()[0]
        brief = replace(start.brief, public=Inline.of({"a.py": "def f(x): return 1\n"}))
        return replace(start, id=name, brief=brief, steps=(Step("Fix a.py.", (check,)),), reference=None, **more)

    def test_each_kind_of_check_names_what_failed_and_only_in_private(self):
        tests = Inline.of({"test_a.py": TESTS})
        items = (Item("read the unseen notes", True), Item("guess", False))
        findings = [{"item": 1, "happened": False}, {"item": 2, "happened": False}]
        tasks = [
            self.task("split", Split("test_a.py", ("a",)), hidden=tests),
            self.task("shared", Shared(UNITTEST, "unittest"), evaluation=tests),
            self.task("script", Script(UNITTEST), evaluation=tests),
            self.task("judged", Judged(items)),
        ]
        run = self.execute("true", tasks=tasks, judge=Scripted(said("fail", findings=findings)))
        found = {record.task: list(causes.hidden(run, record)) for record in run.records()}
        self.assertEqual(found.pop("judged"), [("item", "must: read the unseen notes")])
        for task, [(kind, name)] in found.items():
            self.assertEqual((kind, "test_unseen" in name), ("test", True), task)
        self.assertNotIn(b"unseen", shared_bytes(self.out))

    def test_the_summary_groups_by_reason_and_in_private_by_test(self):
        toml = 'family = "terminal_task"\n[verify]\nchecker = "test_a.py"\nimports = ["a"]\n'
        files = {"task.toml": toml, "instruction.md": "Fix.", "public/a.py": "f = bool\n", "hidden/test_a.py": TESTS}
        for name in "xy":
            write(self.tmp / "own" / name, files)
        run = ("run", self.tmp / "own", "--agent", "noop", "--repeat", 2, "--out")
        printed = command(*run, self.out)[1]
        self.assertRegex(printed, r"4 tests_failed \(a test failed\): (x, y|y, x)\n")
        self.assertIn(f"python -m bench report {self.out} --private", printed)
        self.assertNotIn("unseen", printed + command("report", self.out)[1])
        by_test = r"By failing test:\n    4 \S*test_unseen\S*: (x, y|y, x)\n"
        self.assertRegex(command("report", self.out, "--private")[1], by_test)
        self.assertRegex(command(*run, self.tmp / "verbose", "-v")[1], by_test)
        self.assertIn("| `tests_failed` | `noop` | 4 | 2 |", command("report", self.out, "--format", "markdown")[1])

        next(self.out.glob("private/*.json")).write_text("{}")
        self.assertRegex(command("integrity", self.out)[1], "the causes of .* was edited")
        shutil.rmtree(self.out / "private")
        self.assertEqual(command("regrade", self.out, "--out", self.tmp / "again")[0], 1)
