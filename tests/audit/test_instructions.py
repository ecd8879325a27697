import unittest

from bench.audit import instructions
from bench.core.task import Brief, Solution, Step, Task
from bench.core.tree import Inline
from bench.workspace import patch


def warnings(instruction, before, after, test, name="calc.py", old_test=""):
    change = patch.between(name.encode(), *(patch.Side(b"100644", text.encode()) for text in (before, after)))
    brief = Brief(Inline.of({name: before, "tests/t": old_test}))
    tests = Inline.of({"tests/t": old_test + test})
    task = Task("t", "repo_patch", brief, (Step(instruction),), tests, reference=Solution(patch=change))
    return {finding.kind: finding.evidence for finding in instructions.findings(task)}


BEFORE = "def add(a, b):\n    total = a - b\n    return total\n"
AFTER = 'def add(a, b):\n    total = int(a) + abs(b)\n    check(total, "too large: %d")\n    return total\n'


class QuotesTest(unittest.TestCase):
    def test_a_line_of_the_fix_or_a_piece_of_one_is_a_quotation(self):
        for text in ("Write total=int(a)+abs(b) there.", "Use `int(a) + abs(b)`."):
            with self.subTest(text):
                self.assertIn("quotes_reference", warnings(text, BEFORE, AFTER, ""))

    def test_the_old_code_a_call_and_what_the_tests_need_are_not(self):
        text = 'In `add(a, b)`, `total = a - b` is wrong. It must do `check(total, "too large: %d")`.'
        self.assertEqual(warnings(text, BEFORE, AFTER, 'called(\'check(total, "too large: %d")\')'), {})


class NamesTest(unittest.TestCase):
    def test_a_new_name_that_the_tests_use_must_be_given(self):
        cases = [
            ("calc.py", "def clamp(x):\n    pass\n", "assert clamp(1)", "clamp"),
            ("calc.py", "def f(a, b, strict=False):\n    pass\n", "f(1, 2, strict=True)", "strict"),
            ("calc.py", "LIMIT = 3\n", "calc.LIMIT", "LIMIT"),
            ("a.js", "class A {\n  helpGroup(name) {\n  }\n}\n", "a.helpGroup('x')", "helpGroup"),
            ("a.js", "exports.clamp = function () {}\n", "calc.clamp(1)", "clamp"),
            ("a.go", "func (r *Mux) Find(path string) string {\n}\n", "r.Find(p)", "Find"),
            ("a.rs", "enum E {\n    MissingValue,\n}\n", "assert_eq!(e, E::MissingValue)", "MissingValue"),
        ]
        for file, added, test, name in cases:
            with self.subTest(added):
                self.assertEqual(warnings("Fix it.", "\n", added, test, file), {"hidden_name": name})
                self.assertEqual(warnings(f"Add `{name}`.", "\n", added, test, file), {})

    def test_a_name_that_both_merely_happen_to_have_needs_no_mention(self):
        added = "def _parse(text, width=1):\n    result = Decimal(text)\n\ndef helper():\n    pass\n"
        test = "def helper(): pass\ndef test_a(width):\n    result = Decimal(width)\n"
        self.assertEqual(warnings("Fix it.", "\n", added, test, old_test="other._parse()\n"), {})
