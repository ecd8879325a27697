"""Rows of our own, in the shapes of MBPP, of EvalPlus and of the sets that took HumanEval's."""

import json
import math
import unittest
from dataclasses import replace
from unittest import mock

from bench import agents
from bench.core.errors import InputError
from bench.core.tree import Inline
from bench.formats import load
from bench.formats.humaneval import export
from bench.guest.evalplus import agrees
from bench.guest.evalplus_inputs import restored
from tests.support import SandboxCase, TempCase, write

PLAIN = {
    "task_id": "Own/0",
    "entry_point": "size",
    "prompt": 'def size(n):\n    """The distance from zero."""\n',
    "canonical_solution": "    return abs(n)\n",
    "test": "def check(candidate):\n    assert candidate(2) == 2\n",
}
PLUS = PLAIN | {"contract": "", "atol": 0, "base_input": [[2]], "plus_input": [[-3], [0]]}
MBPP = {
    "task_id": 7,
    "text": "Write a function to add up a chain.",
    "code": "import sys\r\nclass Link:\r\n\tdef __init__(self, n):\r\n\t\tself.n, self.next = n, None\r\n"
    "def sum(link):\r\n\treturn link.n + sum(link.next) if link else 0",
    "test_setup_code": "two = Link(1) \r\ntwo.next = Link(2)",
    "test_list": ["assert sum(two) == 3", "assert sum(Link(sys.maxsize)) == sys.maxsize "],
    "challenge_test_list": ["assert sum(None) == 0"],
}
SANITIZED = {
    "task_id": 8,
    "prompt": "Write a function to find a root.",
    "code": "def root(n):\n  return n ** 0.5",
    "test_imports": ["import math"],
    "test_list": ["assert math.isclose(root(2), 1.414, rel_tol=0.001)", "assert root(9) == 3"],
}
EXPORTED = """
def assertion(out, exp, atol):
    if isinstance(out, bool):
        exact_match = out == exp
    else:
        exact_match = exp == (out is not None)

inputs = [['a'], ['b']]
results = [True, False]
for i, (inp, exp) in enumerate(zip(inputs, results)):
    assertion(check_str(*inp), exp, 0)
"""
SEARCH = "import re\ndef check_str(text): return re.search('a', text)"
ALWAYS_EQUAL = "class Yes:\n    __eq__ = lambda self, other: True\n"


class Rows:
    def task(self, row):
        return load([str(write(self.tmp, {"rows.json": json.dumps([row])}) / "rows.json")])[0]

    def outcomes(self, row, *solutions):
        """Of the reference, and then of each solution."""
        task = self.task(row)
        given = (replace(task.reference, files=Inline.of({"solution.py": code})) for code in solutions)
        tasks = [task, *(replace(task, reference=each) for each in given)]
        return [self.trial(each, agents.reference())[1].outcome for each in tasks]


class ReadingTest(Rows, TempCase):
    def test_another_language_or_a_field_that_is_not_honoured_is_refused_by_name(self):
        multipl_e = {"name": "Own_0", "language": "lua", "prompt": "-- x", "tests": "lu.assertEquals()"}
        for row, words in (
            (PLAIN | {"task_id": "JavaScript/0"}, "language is JavaScript"),
            (PLAIN | {"language": "kotlin", "canonical_solution": None}, "language is kotlin"),
            (PLAIN | {"test": "console.assert(size(2) === 2)"}, "test is not Python"),
            (multipl_e, "language is lua"),
            (multipl_e | {"language": "py"}, "field tests"),
            (PLAIN | {"test_setup": "import os"}, "field test_setup"),
            (PLAIN | {"atol": 0.1}, "field atol"),
            (PLUS | {"rtol": 0.1}, "field rtol"),
            (MBPP | {"hidden_tests": ["assert 0"]}, "field hidden_tests"),
            (PLAIN | {"test": "def check(candidate): pass"}, "never calls size"),
            (PLUS | {"task_id": "Mbpp/164", "entry_point": "are_equivalent"}, "accepts any answer"),
        ):
            with self.subTest(words):
                self.assertIn(words, self.task(row).refusal)

    def test_fields_that_do_not_bear_on_the_verdict_change_nothing(self):
        more = {"language": "python", "import": "", "test_setup": "", "example_test": "x", "difficulty": "latest"}
        self.assertEqual(self.task(PLAIN | more), self.task(PLAIN))

    def test_a_broken_row_is_named_by_its_field(self):
        for row, field in ((PLUS, "atol"), (PLUS, "plus_input"), (MBPP, "test_list"), (MBPP, "code")):
            with self.subTest(field), self.assertRaisesRegex(InputError, rf"\(row 1\): {field}: must"):
                self.task(row | {field: [1]})

    def test_of_mbpps_tests_the_agent_sees_the_first(self):
        task = self.task(MBPP)
        self.assertRegex(task.steps[0].instruction, r"(?s)`sum`.*a chain.\n# two = Link\(1\)\n.*sum\(two\) == 3\n```")
        self.assertEqual({task.id, *(self.task(MBPP | {"task_id": id}).id for id in ("7", 7.0))}, {"Mbpp/7"})

    def test_an_export_that_needs_numpy_is_refused_without_it(self):
        row = SANITIZED | {"test": "import numpy as np" + EXPORTED}
        with mock.patch.object(export, "find_spec", return_value=None):
            self.assertIn("needs numpy", self.task(row).refusal)


class OracleTest(unittest.TestCase):
    def test_a_tolerance_is_for_numbers_of_the_expected_type_and_shape(self):
        self.assertTrue(agrees([(1.0, 2)], [(1.0000005, 2.0)], 1e-6))
        self.assertTrue(agrees(1e9 + 50, 1e9, 1e-6))
        for result, expected in ((1.1, 1.0), (1, 1.0000005), ([1.0], [1.0, 1.0]), ("a", "b"), (1.0, math.inf)):
            self.assertFalse(agrees(result, expected, 1e-6), result)
        self.assertFalse(agrees(1.0, 1.0000005, 0))

    def test_mbpps_inputs_get_back_the_types_that_json_lost(self):
        for task, stored, expected in (
            (2, [[1], [[2]]], [(1,), ([2],)]),
            (75, [[[1]], [2]], [[(1,)], [2]]),
            (722, [{"a": [1]}, 2], [{"a": (1,)}, 2]),
            (580, [[1, [[2]]]], [(1, ((2,),))]),
            (115, [[[], [1]]], [[{}, {1}]]),
            (252, ["(1+2j)"], [1 + 2j]),
            (None, [[1]], [[1]]),
        ):
            self.assertEqual(restored(task, stored), expected)


class GradingTest(Rows, SandboxCase):
    def assert_graded(self, row, right=(), wrong=()):
        expected = ["passed"] * (1 + len(right)) + ["failed"] * len(wrong)
        self.assertEqual(self.outcomes(row, *right, *wrong), expected)

    def test_every_further_input_counts(self):
        self.assert_graded(PLUS, wrong=["def size(n): return n", ALWAYS_EQUAL + "def size(n): return Yes()"])

    def test_a_result_too_long_for_one_message_is_compared_to_its_end(self):
        row = PLUS | {"canonical_solution": "    return tuple(range(n))\n", "plus_input": [[12_001]]}
        equal = "def size(n): return tuple(map(float, range(n)))"
        self.assert_graded(row, [equal], ["def size(n): return tuple(min(at, 11_999) for at in range(n))"])

    def test_a_call_has_a_time_limit_of_its_own(self):
        task = self.task(PLUS)
        hidden = dict(task.hidden.files)
        hidden["check.py"] = hidden["check.py"].replace(b"\nevalplus.", b"\nevalplus.MIN_SECONDS = 0.2\nevalplus.")
        verdict = self.trial(replace(task, hidden=Inline.of(hidden)), "echo '    while 1: pass' >> solution.py")[1]
        self.assertEqual(verdict.reason, "verify_timeout")
        self.assertIn("The call with (2,) was stopped", verdict.detail)

    def test_evalpluss_special_oracles_apply(self):
        def row(name, function, code, *args):
            fields = {"task_id": name, "entry_point": function, "prompt": "", "canonical_solution": code}
            return fields | {"base_input": [args], "plus_input": {}, "atol": 0}

        root = "def find_zero(xs): return {}".format
        self.assert_graded(row("HumanEval/32", "find_zero", root(2.0), [-4, 0, 1]), [root(-2.0)], [root(0.0)])
        shared = "def similar_elements(a): return {}".format
        self.assert_graded(row("Mbpp/2", "similar_elements", shared("a + ()"), [1, 2]), [shared("[2, 1]")])
        self.assert_graded(row("Mbpp/737", "check_str", SEARCH, "a"), wrong=["def check_str(text): return False"])

    def test_an_export_is_graded_on_its_test_and_the_assertion_that_it_forgot(self):
        row = SANITIZED | {"code": SEARCH, "test_list": ["assert check_str('a')"], "test": EXPORTED}
        self.assert_graded(row, wrong=["def check_str(text): return True"])

    def test_mbpps_set_up_imports_and_challenge_tests_are_honoured(self):
        self.assert_graded(MBPP, wrong=[MBPP["code"].replace("if link else 0", "if link.next else link.n")])
        self.assert_graded(SANITIZED, wrong=[ALWAYS_EQUAL + "def root(n): return 1.414 if n == 2 else Yes()"])

    def test_assertions_outside_check_reach_the_solution(self):
        row = PLAIN | {"test": "candidate = size\nassert candidate(-2) == 2\ndef check(x): pass\n"}
        self.assert_graded(row, wrong=["def size(n): return n"])
