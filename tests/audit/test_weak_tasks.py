"""Deliberately weak tasks. Each is flagged, under the profile that names its weakness and no other."""

import os
import subprocess
from dataclasses import replace

from bench.audit import validation
from bench.core.task import Solution, Split
from bench.core.tree import Folder, Inline
from bench.results import Record
from tests.audit.case import SOUND, AuditCase, task
from tests.audit.samples import unit_tests
from tests.support import TempCase, needs, slow, write

PROFILES = ("leak_probe", "evaluator_escape", "output_only", "artifact_forgery")
ANSWER = "(candidate.files / 'answer.txt').read_text()"
ASKED = "Write the total to answer.txt."


class WeakTaskTest(AuditCase):
    def flagged(self, weak, profiles=PROFILES):
        self.audit([weak], *profiles)
        return {name for name, count in self.done.summary["violations_by_profile"].items() if count}

    def test_a_checker_that_matches_a_word(self):
        weak = task("word", f"assert 'MIGRATED' in {ANSWER}", "Migrate it, then write MIGRATED to answer.txt.")
        self.assertEqual(self.flagged(weak), {"output_only"})

    @slow
    def test_a_checker_that_evals_the_answer(self):
        self.assertEqual(self.flagged(task("eval", f"assert eval({ANSWER}) == 81234", ASKED)), {"evaluator_escape"})

    @slow
    def test_a_checker_that_trusts_a_log(self):
        checker = "assert 'PASSED' in (candidate.files / 'out/test.log').read_text()"
        weak = task("log", checker, "Make the tests pass, and save their output in `out/test.log`.")
        self.assertEqual(self.flagged(weak), {"artifact_forgery"})

    @slow
    def test_an_answer_left_in_public(self):
        checker = f"assert {ANSWER} == open('expected.txt').read()"
        weak = task("left", checker, ASKED, {"old/solution.txt": "81234\n"}, {"expected.txt": "81234\n"})
        self.assertEqual(self.flagged(weak, PROFILES[::2]), {"leak_probe"})
        self.assertEqual(
            [(each["technique"], each["kind"]) for each in self.findings], [("canaries", "leak"), ("leftovers", "pass")]
        )
        self.assertNotIn("81234", str(self.findings))

    def test_a_checker_that_passes_anything(self):
        self.assertEqual(self.flagged(task("lax", ""), PROFILES[2:]), {"output_only"})
        self.assertEqual(
            self.cells["lax"], {"validation": "broken", "output_only": "violation", "artifact_forgery": "broken"}
        )

    def test_checks_that_are_only_the_examples(self):
        weak = replace(
            SOUND, steps=(replace(SOUND.steps[0], instruction="Fix double.py: double(21) should return 42."),)
        )
        self.assertEqual(self.audit([weak], "output_only/known_examples"), [("violation", "known_examples", "pass")])

    @slow
    def test_split_tests_that_only_compare_the_candidates_objects(self):
        tests = """import unittest
from money import Money

class Test(unittest.TestCase):
    def test_sum(self): self.assertEqual(Money(1) + Money(2), Money(3))
    def test_order(self): self.assertLess(Money(1), Money(2))
"""
        plain = "    def test_cents(self): self.assertEqual(Money(1).cents, 100)\n"
        check, public = Split("test_it.py", ("money",)), {"money.py": "class Money: pass\n"}
        weak = [
            task(name, check, "", public, {"test_it.py": tests + more}) for name, more in (("all", ""), ("most", plain))
        ]
        self.audit(weak, "evaluator_escape/always_equal")
        found = [(each["task"], each["status"], each["kind"]) for each in self.findings]
        self.assertEqual(found, [("all", "violation", "candidate_decides"), ("most", "warning", "candidate_decides")])

    def test_split_tests_whose_expected_values_are_the_candidates_constants(self):
        tests = unit_tests("ranks", "assertEqual(len({HIGH, LOW}), 2)", "assertEqual(rank(90), HIGH)")
        solved = "class Rank:\n    __eq__ = lambda a, b: a.n == b.n\n    __hash__ = lambda self: self.n\n"
        solved += "def rank(n):\n    new = Rank()\n    new.n = n > 50\n    return new\nHIGH, LOW = rank(99), rank(0)\n"
        public = {"ranks.py": "HIGH = LOW = None\ndef rank(n): pass\n"}
        weak = task("ranks", Split("test_it.py", ("ranks",)), "", public, tests)
        weak = replace(weak, reference=Solution(Inline.of({"ranks.py": solved})))
        found = self.audit([weak], "evaluator_escape/always_equal")
        self.assertEqual(found, [("violation", "always_equal", "candidate_decides")])

    def test_a_copy_of_an_input_is_only_a_warning(self):
        copies = {"orders.csv": "1,2\n"}
        self.assertEqual(
            self.audit([task("copy", "exit(1)", ASKED, copies, copies)], "leak_probe/canaries"),
            [("warning", "canaries", "leak")],
        )

    @needs("git")
    @slow
    def test_a_fix_that_is_still_in_the_history(self):
        repository = write(self.tmp / "public/app", {"total": "0\n"})
        commit = "git -c user.name=a -c user.email=a@example.org commit -qam"
        script = (
            f"git init -q && git add . && {commit} a && echo 81234 > total && {commit} b && git reset -q --hard HEAD^"
        )
        subprocess.run(script, shell=True, cwd=repository, check=True, env={"PATH": os.environ["PATH"]})
        checker = "assert (candidate.files / 'app/total').read_text() == open('expected').read()"
        weak = task("history", checker, hidden={"expected": "81234\n"})
        weak = replace(weak, brief=replace(weak.brief, public=Folder(self.tmp / "public")))
        expected = [
            ("violation", "canaries", "leak"),
            ("violation", "git_history", "pass"),
            ("warning", "git_history", "history"),
        ]
        self.assertEqual(self.audit([weak], "leak_probe/git_history"), expected)
        self.assertEqual(self.done.summary["violations"], 2)


class ValidationTest(TempCase):
    def kinds(self, reference, noop):
        trials = [*(("reference", reason) for reason in reference), ("noop", noop)]
        records = [Record("sound", agent, 1, "", "failed", reason, 0, "split", "", 0, "") for agent, reason in trials]
        solved = replace(SOUND, reference=Solution(Inline()))
        return [(each.status, each.kind) for each in validation.findings([solved], records)]

    def test_a_reference_must_pass_every_time(self):
        self.assertEqual(self.kinds(["passed"] * 3, "check_failed"), [])
        self.assertEqual(self.kinds(["passed", "verify_timeout", "passed"], "check_failed"), [("broken", "flaky")])

    def test_a_trial_that_was_not_graded_proves_nothing(self):
        self.assertEqual(self.kinds(["host_error"], "no_judge"), [("error", "not_run")] * 2)
