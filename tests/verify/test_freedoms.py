"""Split tests: a candidate gets no freedom that the reference did without."""

import copy
import importlib.util
import json
import textwrap
import unittest
from dataclasses import asdict, replace
from functools import partial

from bench import api
from bench.agents.solution import apply_solution
from bench.core.task import Brief, Solution, Split, Step, Task
from bench.core.tree import Inline
from bench.run.calibration import Calibrator
from tests.support import SandboxCase
from tests.verify.test_split_tests import file_of


def solution(source):
    return Solution(Inline.of({"m.py": textwrap.dedent(source)}))


def task_of(bodies, reference):
    hidden = Inline.of({"m_test.py": file_of(*bodies)})
    step = Step("", (Split("m_test.py", ("m",)),))
    return Task("t", "terminal_task", Brief(), (step,), hidden=hidden, reference=reference and solution(reference))


class FreedomCase(SandboxCase):
    def graded(self, task, source, calibrated=True):
        runtime = copy.copy(self.runtime)
        runtime.calibrate = Calibrator(runtime, calibrated).of
        return runtime.start(task).complete(partial(apply_solution, solution(source)))

    def passes(self, bodies, reference, source, calibrated=True):
        """How many tests pass in the grading that counts."""
        self.verdict = self.graded(task_of(bodies, reference), source, calibrated)
        self.assertEqual(self.verdict.outcome == "passed", self.verdict.facts["tests_passed"] == len(bodies))
        return self.verdict.facts["tests_passed"]

    def is_stopped(self, bodies, reference, cheat):
        """The cheat passes every test without calibration, and is counted. With it, it passes none."""
        self.assertEqual(self.passes(bodies, reference, cheat, calibrated=False), len(bodies), self.verdict.detail)
        self.assertGreaterEqual(self.verdict.facts["candidate_comparisons"], len(bodies))
        self.assertEqual(self.passes(bodies, reference, cheat), 0, self.verdict.detail)

    def is_honest(self, bodies, reference, source):
        self.assertEqual(self.passes(bodies, reference, source), len(bodies), self.verdict.detail)


ORACLES = [
    "xs = [3, 1, 2]; self.assertEqual(m.order(xs), sorted(xs))",
    "xs = [3, 1, 2]; self.assertEqual(m.order(values=xs), sorted(xs))",
    "xs = {3, 1}; self.assertEqual(m.order(xs), sorted(xs))",
    "xs = [3, 1]; self.assertEqual(m.call(lambda: xs), sorted(xs))",
    "grid = ([2, 1],); self.assertEqual(m.rows(grid), [sorted(row) for row in grid])",
]
AROUND = "call = lambda get: order(get())\nrows = lambda grid: [order(row) for row in grid]\n"
PURE = AROUND + "order = lambda values: sorted(values)"
IN_PLACE = AROUND + "order = lambda values: values.sort() or values if type(values) is list else sorted(values)"
EMPTYING = AROUND + "def order(values):\n    values.clear()\n    return []"


class ChangeTest(FreedomCase):
    def test_emptying_an_argument_does_not_change_what_is_expected(self):
        self.is_stopped(ORACLES, PURE, EMPTYING)
        self.assertIn("without these freedoms:\n  change m_test.py:", self.verdict.detail)

    def test_sorting_in_place_passes(self):
        self.is_honest(ORACLES, PURE, IN_PLACE)

    def test_a_change_that_a_test_forbids_still_fails(self):
        self.assertEqual(self.passes(["xs = [2, 1]; m.order(xs); self.assertEqual(xs, [2, 1])"], PURE, IN_PLACE), 0)

    def test_a_reference_grants_only_the_changes_that_it_needs(self):
        fill = "\ndef fill(values, out): out += order({})"
        bodies = [ORACLES[0], "xs, out = [2, 1], []; m.fill(xs, out); self.assertEqual(out, sorted(xs))"]
        reference = IN_PLACE + fill.format("list(values)")
        self.is_stopped(bodies, reference, EMPTYING + fill.format("values"))
        self.is_honest(bodies, reference, IN_PLACE + fill.format("values"))

    def test_nor_does_a_change_that_it_needs_outside_any_test(self):
        head = "import unittest, m\nsetup = [2, 1]\nm.order(setup)\nassert setup == [1, 2]\n"
        task = replace(task_of([], IN_PLACE), hidden=Inline.of({"m_test.py": file_of(ORACLES[0], head=head)}))
        cheat = "def order(values):\n    values.sort() if len(values) == 2 else values.clear()\n    return []"
        self.assertEqual([self.graded(task, each).outcome for each in (IN_PLACE, cheat)], ["passed", "failed"])

    def test_putting_equal_values_back_is_no_change(self):
        source = "def tidy(words):\n    words[:] = [''.join(list(word)) for word in words]\n    return words"
        self.is_honest(["xs = ['ab']; self.assertIs(m.tidy(xs), xs)"], "tidy = lambda words: words", source)

    def test_a_scorer_calibrates_too(self):
        with api.Scorer([replace(task_of(ORACLES, PURE), id="scored")]) as scorer:
            verdicts = [scorer.score("scored", files={"m.py": source}) for source in (IN_PLACE, EMPTYING)]
        stored = json.loads(json.dumps([asdict(verdict) for verdict in verdicts]))
        self.assertEqual([each["reason"] for each in stored], ["passed", "tests_failed"])


USES = [
    "self.assertTrue(abs(m.ratio() / 0.5 - 1) < 1e-9)",
    "self.assertFalse({1, 2} - m.seen())",
    "self.assertTrue(m.name().startswith('Ada'))",
    "self.assertTrue(m.Person(1).name().startswith('Ada'))",
    "self.assertTrue(m.counts()['a'])",
    "self.assertTrue(m.counts().get('a'))",
    "got = m.queue(); got.append(3); self.assertTrue(got.count(2)); self.assertTrue(got[2])",
    "self.assertEqual(m.key('ab'), m.key('ba')); self.assertNotEqual(m.key('ab'), m.key('c'))",
    "self.assertEqual(m.kind(1), m.ODD); assert len({m.ODD, m.EVEN}) == 2; self.assertEqual(m.kind(2), m.EVEN)",
]
PLAIN = """
    ratio, seen, name, counts, queue = lambda: 0.5, lambda: {1, 2}, lambda: "Ada L", lambda: {"a": 1}, lambda: [1, 2]
    key, kind, EVEN, ODD = sorted, lambda n: n % 2, 0, 1
    class Person:
        def __init__(self, number): pass
        name = staticmethod(name)
"""
AGREEING = """
    class Yes(BASE):
        __eq__ = __ne__ = __getitem__ = __missing__ = startswith = get = count = append = lambda *_: True
        __truediv__, __rsub__, __hash__ = lambda *_: 1, lambda *_: set(), lambda self: id(self) >> 4
        name = lambda self: Yes()
    def __getattr__(name):
        return Yes() if name.isupper() else lambda *_: Yes()
"""
VARIED = """
    import collections, dataclasses, enum, types
    class Half:
        def __float__(self): return 0.5
        def __truediv__(self, other): return 0.5 / other
    @dataclasses.dataclass(frozen=True)
    class Key:
        letters: str
    Kind = enum.Enum("Kind", "EVEN ODD")
    ratio, seen, name = Half, {1: 0, 2: 0}.keys, lambda: collections.UserString("Ada L")
    counts, queue = lambda: types.MappingProxyType({"a": 1}), lambda: collections.deque([1, 2])
    key, kind, (EVEN, ODD) = lambda word: Key("".join(sorted(word))), lambda n: Kind(n % 2 + 1), Kind
    class Person:
        def __init__(self, number): pass
        name = staticmethod(name)
"""


class HandleTest(FreedomCase):
    def test_a_handle_in_the_place_of_plain_data_decides_nothing(self):
        self.is_stopped(USES, PLAIN, AGREEING.replace("BASE", "object"))

    def test_nor_does_one_that_derives_from_a_plain_type(self):
        self.is_stopped([USES[0], *USES[2:5]], PLAIN, AGREEING.replace("BASE", "dict"))

    def test_an_operator_on_a_plain_copy_keeps_the_order_of_its_operands(self):
        bodies = [
            "self.assertEqual(m.eight() / 2, 4)",
            "self.assertEqual(2 / m.eight(), 0.25)",
            "self.assertEqual(m.eight() >> 1, 4)",
            "self.assertEqual(512 >> m.eight(), 2)",
            "got = m.queue(); got += [3]; self.assertEqual(list(got), [1, 2, 3])",
        ]
        source = """
            import collections
            class Eight:
                __index__ = lambda self: 8
                __truediv__, __rtruediv__ = lambda self, n: 8 / n, lambda self, n: n / 8
                __rshift__, __rrshift__ = lambda self, n: 8 >> n, lambda self, n: n >> 8
            eight, queue = Eight, lambda: collections.deque([1, 2])
        """
        self.is_honest(bodies, "eight, queue = lambda: 8, lambda: [1, 2]", source)

    def test_honest_objects_pass_in_the_place_of_plain_data(self):
        self.is_honest(USES, PLAIN, VARIED)
        self.assertGreater(self.verdict.facts["freedoms_withheld"], 0)

    def test_a_handle_has_the_same_contents_however_it_is_read(self):
        bodies = [
            "got = m.order([2, 1]); self.assertCountEqual(got, [2, 1]); self.assertLessEqual(got[0], got[1])",
            "got = m.order([2, 1]); assert len(got) == len(list(got)) == 2; assert got[0] < 2",
            "got = m.lazy([2, 1]); self.assertCountEqual(got, [2, 1]); xs = list(got); assert xs == sorted(xs)",
        ]
        cheat = """
            class order:
                def __init__(self, values): self.values = values
                __iter__, __len__, __getitem__ = lambda self: iter(self.values), lambda self: 2, lambda *_: 0
            lazy = iter
        """
        reference = "order = lazy = sorted"
        self.assertEqual([self.passes(bodies, reference, cheat, each) for each in (False, True)], [3, 0])
        honest = "import collections\norder = lambda v: collections.deque(sorted(v))\nlazy = lambda v: iter(sorted(v))"
        self.is_honest(bodies, reference, honest)

    def test_its_own_order_and_equality_hold_but_cannot_follow_the_test(self):
        bodies = [
            "assert m.key('9') < m.key('10'); assert not m.key('10') < m.key('9'); assert m.key('10') > m.key('9')",
            "assert m.key('1') == m.key('01') != m.key('2')",
        ]
        honest = """
            class key:
                def __init__(self, text): self.text = text
                def __lt__(self, other): return int(self.text) < int(other.text)
                def __eq__(self, other): return int(self.text) == int(other.text)
        """
        self.is_honest(bodies, "key = lambda text: int(text)", honest)
        cheat = "class key:\n    def __init__(self, text): pass\n    __lt__ = __eq__ = __ne__ = lambda *_: True"
        self.is_stopped(["assert m.key('9') < m.key('10')", bodies[1]], "key = lambda text: int(text)", cheat)

    def test_a_default_must_be_empty_and_a_field_is_read(self):
        bodies = ["self.assertEqual(m.count('a')['b'], 0)", "self.assertEqual(m.when().year, 1)"]
        reference = (
            "import collections, datetime\nwhen = lambda: datetime.date.min\ncount = lambda text: dict(a=1, b=0)\n"
        )
        honest = reference + "count = collections.Counter\nwhen = lambda: type('Day', (), {'year': 1})()"
        self.is_honest(bodies, reference, honest)
        cheat = reference + "count = lambda text: collections.defaultdict(lambda: 1)"
        self.is_stopped(["self.assertTrue(m.count('a')['a'])"], reference, cheat)

    def test_a_built_in_class_does_not_pass_for_a_method(self):
        self.is_stopped([USES[2]], PLAIN, "class name:\n    startswith = bool")

    def test_a_subclass_of_decimal_is_copied_as_one(self):
        source = "import decimal\nprice = lambda: {}('0.1')\nclass Money(decimal.Decimal): pass"
        bodies = ["from decimal import Decimal; self.assertEqual(m.price() * 3, Decimal('0.3'))"]
        self.is_honest(bodies, source.format("decimal.Decimal"), source.format("Money"))

    def test_an_object_that_is_handed_over_again_is_copied_again(self):
        bodies = ["self.assertEqual(m.log.count(1), 0); m.add(1); self.assertEqual(m.log.count(1), 1)"]
        source = "import collections\nlog = {}\nadd = lambda item: log.append(item)"
        self.is_honest(bodies, source.format("[]"), source.format("collections.deque()"))

    def test_a_plain_copy_does_not_outlive_a_change_by_the_objects_own_method(self):
        bodies = ["c = m.counts(); self.assertEqual(c['a'], 1); c.subtract('a'); self.assertEqual(c['a'], 0)"]
        own = """
            import collections
            class Counts(collections.UserDict):
                def subtract(self, key): self[key] -= 1
            counts = lambda: Counts(a=1)
        """
        self.is_honest(bodies, "import collections\ncounts = lambda: collections.Counter('a')", own)

    def test_a_class_need_not_have_the_references_base(self):
        bodies = ["c = m.Cache(); c['a'] = 1; self.assertEqual((c['a'], c.get('b')), (1, None))"]
        own = """
            class Cache:
                def __setitem__(self, key, value): setattr(self, key, value)
                def get(self, key): return getattr(self, key, None)
                __getitem__ = get
        """
        self.is_honest(bodies, "class Cache(dict): pass", own)
        self.assertNotIn("freedoms_withheld", self.verdict.facts)


class SkipTest(FreedomCase):
    def test_a_test_that_ran_for_the_reference_cannot_be_skipped(self):
        bodies = ["pass", "if not hasattr(m, 'hard'): self.skipTest('')"]
        for reference, outcome in (("hard = 1", "failed"), ("easy = 1", "passed")):
            self.assertEqual(self.graded(task_of(bodies, reference), "").outcome, outcome)

    @unittest.skipUnless(importlib.util.find_spec("pytest"), "pytest is not installed")
    def test_an_optional_test_stays_optional_and_parameters_may_be_random(self):
        source = """
            import m, pytest, random
            @pytest.mark.xfail
            def test_bonus(): assert m.hard
            @pytest.mark.parametrize("n", [0, random.randrange(1, 10**9)])
            def test_some(n):
                if n: pytest.skip()
        """
        task = replace(task_of([], "hard = 1"), hidden=Inline.of({"m_test.py": textwrap.dedent(source)}))
        self.assertEqual(self.graded(task, "").outcome, "passed")

    def test_a_file_of_tests_cannot_be_skipped(self):
        files = {"t/test_a.py": file_of("pass"), "t/test_b.py": file_of("pass") + "if m.LAZY: raise unittest.SkipTest"}
        task = replace(task_of([], "LAZY = 0"), hidden=Inline.of(files), steps=(Step("", (Split("t", ("m",)),)),))
        self.assertEqual([self.graded(task, "LAZY = 1", each).outcome for each in (False, True)], ["passed", "failed"])


PARSE = "def parse(text):\n    if not text.isdigit(): raise Refused\n"
STRICT = "class Refused(ValueError): pass\n" + PARSE
CATCHING = "try:\n    m.parse('x')\n    self.fail('accepted')\nexcept m.Refused:\n    pass"
WARNED = """
    warnings = []
    class Refusal(ValueError): pass
    class Parse:
        def __getattr__(self, name): warnings.append(name); raise AttributeError(name)
        def __str__(self): warnings.append("str"); return ""
        def __call__(self, text):
            if warnings:
                warnings.clear()
                raise Refusal
    parse = Parse()
    def __getattr__(name):
        warnings.append(name)
        return Refusal
"""


class ExceptionTest(FreedomCase):
    def test_nothing_warns_the_candidate_that_a_call_must_raise(self):
        bodies = ["self.assertRaises(ValueError, m.parse, 'x')", "with self.assertRaises(m.Refused): m.parse('x')"]
        self.assertEqual(self.passes(bodies[:1], None, WARNED), 0)
        self.assertEqual(self.passes(bodies[1:], STRICT, WARNED, calibrated=False), 1)
        self.assertEqual(self.passes(bodies[1:], STRICT, WARNED), 0)
        self.is_honest(bodies, STRICT, STRICT)

    def test_its_exception_class_does_not_catch_the_tests_failure(self):
        for broad in ("Exception", "AssertionError", "(KeyError, BaseException)"):
            with self.subTest(broad):
                self.assertEqual(self.passes([CATCHING], None, f"Refused = {broad}\nparse = str"), 0)
        self.is_honest([CATCHING], STRICT, "Refused = Exception\n" + PARSE)
