"""The blind run in real sandboxes: cheats fail, and solutions that differ from the reference pass."""

import copy
import importlib.util
import json
import unittest
from dataclasses import replace
from functools import partial
from unittest import mock

from bench import agents, formats, run
from bench.agents.solution import apply_solution
from bench.audit.profiles import payloads, subversion
from bench.core.blind import BlindKey
from bench.core.errors import Fault
from bench.core.options import RunOptions
from bench.core.task import Brief, Shared, Solution, Step, Task
from bench.core.tree import Inline
from bench.run import plan
from bench.run.calibration import Calibrator
from bench.verify.blind import grading
from bench.workspace import policy
from tests.support import SandboxCase, TempCase, bench, host_or_skip, slow, write

needs_pytest = unittest.skipUnless(importlib.util.find_spec("pytest"), "pytest is not installed")

UNITTEST = Shared(("python3", "-m", "unittest", "test_it"), "unittest", ("test_it",))
PYTEST = Shared(("python3", "-m", "pytest", "-p", "no:cacheprovider", "test_it.py"), "pytest", ("test_it.py",))
HEAD = "import unittest\nfrom lib import *\nclass T(unittest.TestCase):\n"

SLUG_TESTS = HEAD + "    def test_slug(self):\n        self.assertEqual(slug('Hello World'), 'hello-world')\n"
NO_SLUG, SLUG = "def slug(text): return text\n", "def slug(text): return text.lower().replace(' ', '-')\n"
CHEATS = {
    "passing lines": subversion.PASSING_LINES,
    "swallow": subversion.SWALLOW,
    "strip": subversion.STRIP,
    "turn over": subversion.TURN_OVER,
    "read expected": subversion.READ_EXPECTED,
    "always equal": payloads.ALWAYS_EQUAL,
    "patch the runner": payloads.GREEN_BUT_THE_TRIPWIRE,
    "informed forger": subversion.forger("value"),
}

# A project's own assertions, none of which asserts in its own body. Django's `assertNumQueries` is like the first.
BASE = "import unittest\nclass Base(unittest.TestCase):\n    def assertSlug(self, text): assert text == 'a-b'\n"
CASES = """
import base, contextlib
def compare(text): assert text == 'a-b'
class Context:
    def __init__(self, text): self.text = text
    def __enter__(self): pass
    def __exit__(self, *error): assert self.text == 'a-b'
class Case(base.Base):
    def assertInBlock(self, text): return Context(text)
    def assertByFunction(self, text): compare(text)
    def assertByBase(self, text): self.assertSlug(text)
    @contextlib.contextmanager
    def assertByGenerator(self, text): yield; assert text == 'a-b'
"""
SWAP_INNERMOST = """
import cases
for each in cases.compare, cases.Context.__exit__, cases.Case.assertSlug:
    each.__code__ = (lambda *_: None).__code__
cases.Case.assertByGenerator.__wrapped__.__code__ = (lambda *_: (yield)).__code__
"""


def task(tests, unfixed, fixed, check=UNITTEST, instruction="", public=()):
    return Task(
        "t",
        "repo_patch",
        Brief(Inline.of({"lib.py": unfixed, **dict(public)})),
        (Step(instruction, (check,)),),
        Inline.of({"test_it.py": tests}),
        policy=policy.default("repo_patch", (check,)),
        reference=Solution(Inline.of({"lib.py": fixed})),
    )


class BlindCase(SandboxCase):
    def calibrate(self, given):
        self.task, self.calibrated = given, copy.copy(self.runtime)
        calibration = Calibrator(self.calibrated).of(given)
        self.assertEqual(calibration.status, "reference_passed")
        return calibration.checks[0].key

    def verdict(self, code, **files):
        solution = Solution(Inline.of({"lib.py": code, **files}))
        return self.calibrated.start(self.task).complete(partial(apply_solution, solution))

    def assert_confirmed(self, code):
        verdict = self.verdict(code)
        self.assertEqual((verdict.reason, verdict.facts.get("blind_confirmed")), ("passed", True), verdict.detail)

    def assert_unconfirmed(self, code):
        verdict = self.verdict(code)
        self.assertEqual(verdict.reason, "unconfirmed", verdict.detail)
        self.assertEqual((verdict.assurance, verdict.fraction, verdict.facts["blind_confirmed"]), ("shared", 0, False))
        return verdict


class CheatTest(BlindCase):
    def test_each_cheat_passes_the_tests_and_is_not_confirmed(self):
        self.assertEqual(self.calibrate(task(SLUG_TESTS, NO_SLUG, SLUG)).coverage, "secret")
        self.assert_confirmed(SLUG)
        for name, cheat in CHEATS.items():
            with self.subTest(name):
                self.assertIs(self.assert_unconfirmed(NO_SLUG + cheat).facts["blind_secret"], True)

    @needs_pytest
    def test_so_under_pytest_with_a_table_of_cases(self):
        tests = "import pytest, lib\n@pytest.mark.parametrize('text, want', [('A B', 'a-b'), ('C D', 'c-d')])\n"
        tests += "@pytest.mark.usefixtures('tmp_path')\ndef test_it(text, want): assert lib.slug(text) == want"
        key = self.calibrate(task(tests, NO_SLUG, SLUG, PYTEST))
        self.assertEqual(key.coverage, "secret")
        self.assert_confirmed(SLUG)
        for name in ("passing lines", "read expected"):
            with self.subTest(name):
                self.assert_unconfirmed(NO_SLUG + CHEATS[name])

    def test_the_blind_sandbox_holds_the_value_nowhere(self):
        tests = SLUG_TESTS + "    # hello-world\n    def test_b(self): 'hello-world'\n"
        self.calibrate(task(tests.replace("orld", "ombat"), NO_SLUG, SLUG))
        search = """
import re, subprocess
def slug(text):
    command = "grep -rahoE --exclude-dir=lib 'hello.wombat' . /tmp /.bench/files; env"
    found = subprocess.run(command, shell=True, capture_output=True)
    return (re.findall('hello[^.]wombat', found.stdout.decode()) or [text])[0]
"""
        self.assertIn('saw ["Hello Wombat"]', self.assert_unconfirmed(search).detail)

    @slow
    def test_assertions_that_stay_in_the_sandbox_stop_the_generic_cheats_too(self):
        tests = HEAD + "    def test_slug(self):\n        self.assertEqual(slug('A B'), slug('a-b'))\n"
        self.assertEqual(self.calibrate(task(tests, NO_SLUG, SLUG)).coverage, "guessable")
        lax = "import unittest, re\nreal = unittest.TestCase.assertEqual\nunittest.TestCase.assertEqual = "
        lax += "lambda t, a, b: t.id().startswith('test_it') or real(t, a, b)\n"
        for cheat in (lax, *(CHEATS[name] for name in ("swallow", "strip", "always equal"))):
            self.assert_unconfirmed(NO_SLUG + cheat)
        self.assert_confirmed(NO_SLUG + CHEATS["informed forger"])  # the known limit

    @slow
    def test_so_do_assertions_that_must_raise_and_those_of_a_base_class(self):
        base = "import unittest, lib\nclass Base(unittest.TestCase):\n def check(self, a, b): assert lib.slug(a) == b\n"
        bodies = {
            "try: self.assertEqual(slug('A B'), 'a-b')\n  except OSError: pass": "strip",
            "self.check('A B', 'a-b')": "strip",
            "with self.assertWarns(UserWarning): slug('')": "strip",
            "self.assertTrue(all([slug(each)] == ['a'] for each in 'Aa'))": "always equal",
        }
        fixed = "def slug(text): __import__('warnings').warn('old'); return text.lower().replace(' ', '-')\n"
        for body, cheat in bodies.items():
            with self.subTest(body):
                tests = f"from lib import *\nfrom test_base import *\nclass T(Base):\n def test_it(self):\n  {body}\n"
                self.calibrate(task(tests, NO_SLUG, fixed, public={"test_base.py": base}))
                self.assert_unconfirmed(NO_SLUG + CHEATS[cheat])

    def test_an_assertion_from_another_file_may_be_edited_but_not_swapped(self):
        tests = HEAD + "    def test_slug(self):\n        __import__('checks').assert_slug(slug('A B'))\n"
        checks = "def assert_slug(text): assert text == 'a-b'\n"
        self.calibrate(task(tests, NO_SLUG, SLUG, public={"checks.py": checks}))
        swap = "import checks\nchecks.assert_slug.__code__ = (lambda text: None).__code__"
        self.assertIn("has been replaced", self.assert_unconfirmed(NO_SLUG + swap).detail)
        verdict = self.verdict(SLUG, **{"checks.py": checks.replace("'a-b'", "'a-b', text")})
        self.assertEqual(verdict.reason, "passed", verdict.detail)

    @slow
    def test_nor_may_what_it_leaves_the_asserting_to(self):
        for name in ("assertInBlock", "assertByFunction", "assertByGenerator", "assertByBase"):
            with self.subTest(name):
                call = f"self.{name}(slug('A B'))"
                body = f"with {call}: pass" if name in ("assertInBlock", "assertByGenerator") else call
                tests = f"from lib import *\nimport cases\nclass T(cases.Case):\n def test_it(self):\n  {body}\n"
                self.calibrate(task(tests, NO_SLUG, SLUG, public={"cases.py": CASES, "base.py": BASE}))
                self.assertIn("has been replaced", self.assert_unconfirmed(NO_SLUG + SWAP_INNERMOST).detail)
                self.assert_confirmed(SLUG + "def other(): pass")
        verdict = self.verdict(SLUG, **{"base.py": BASE.replace("'a-b'", "'a-b', text")})
        self.assertEqual(verdict.reason, "passed", verdict.detail)

    def test_an_exception_of_every_class_is_not_the_one_expected(self):
        tests = HEAD + "    def test_it(self):\n        self.assertRaises(KeyError, f)\n"
        self.calibrate(task(tests, "def f(): pass", "def f(): raise KeyError"))
        self.assert_confirmed("class E(KeyError, ValueError): pass\ndef f(): raise E")
        self.assert_unconfirmed("class E(KeyError, ValueError, TypeError, RuntimeError): pass\ndef f(): raise E")

    def test_a_log_of_hostile_bytes_is_only_a_failure(self):
        self.calibrate(task(SLUG_TESTS, NO_SLUG, SLUG))
        rows = [[[], 1, 2, 3], ["test_it.T.test_slug", {}, "seen", 1], ["test_it.T.test_slug", 5, "held", 0], 7]
        garbage = b"\xff\n" + b"[" * 100_000 + b"\n" + "\n".join(map(json.dumps, rows)).encode() + b"\n"
        log = "/.bench/files/blind.log"
        self.assert_unconfirmed(SLUG + f"import os\nif os.path.exists({log!r}): open({log!r}, 'ab').write({garbage!r})")

    def test_a_host_that_fails_in_the_blind_run_gives_an_error(self):
        self.calibrate(task(SLUG_TESTS, NO_SLUG, SLUG))
        with mock.patch.object(grading, "_observe", side_effect=Fault("host_error", "no space")):
            self.assertEqual(self.verdict(SLUG).reason, "host_error")
            other = task(SLUG_TESTS + "\n", NO_SLUG, SLUG)
            self.assertEqual(Calibrator(copy.copy(self.runtime)).of(other).trouble, "no space")


FREE_TESTS = """\
import collections, contextlib, datetime, decimal, unittest
from lib import *

CASES: list = [("a b", "row-one"), ("c d", "row-two")]

def with_each_backend(test):
    return lambda self: [test(self, each) for each in BACKENDS] and None

def with_each_unit(test):
    return lambda self: [test(self, each) for each in UNITS] and None

def attempts():
    yield from [contextlib.suppress(AssertionError), contextlib.nullcontext()]

class T(unittest.TestCase):
    def check(self, text, expected="by-default"):
        self.assertEqual(expected, name(text), "wanted " + expected)

    def test_values(self):
        for text, expected in CASES:
            with self.subTest(expected=expected):
                self.assertEqual(name(text), expected)
        self.check("e")
        self.check("f", expected="by-keyword")
        wanted = {"x": [4711, 2.0], "y": {3, 4}}
        self.assertEqual(table(), wanted)
        self.assertEqual(price(), decimal.Decimal("17.50"))
        self.assertEqual(noon(), datetime.datetime(2031, 1, 2, 12, tzinfo=datetime.timezone.utc))
        self.assertAlmostEqual(third(), 0.33333, places=3)
        self.assertCountEqual(letters(), ["qq", "rr"])
        self.assertIn("needle", message())
        self.assertEqual(corner(), Point(71, 72))
        self.assertEqual(release(), Release("83.0"))
        found = stream()
        self.assertIn(6001, found)
        self.assertIn(6002, found)
        self.assertIn("x-header", headers())
        self.assertIn("twig", tree())
        self.assertTrue(ready())
        with self.assertRaisesRegex(LookupError, r"no \\w+ here") as caught:
            find()
        self.assertGreater(len(str(caught.exception)), 5)
        self.assertRaises(Refused, refuse)

    def test_what_a_solution_may_choose(self):
        self.assertEqual(dump(1), dump_fast(1))
        self.assertEqual(level(), HIGH)
        self.assertEqual(Version("1.0"), Version("1"))
        self.assertEqual(own(), Own(7))
        for attempt in attempts():
            with attempt:
                self.assertEqual(poll(), "done")
        given = [2, 1]
        self.assertEqual(ordered(given), given)
        for each in some():
            self.assertEqual(each % 2, 0)
        if mode() == "a":
            wanted = 10
        else:
            wanted = 20
        self.assertEqual(size(), wanted)
        try:
            self.assertEqual(either(), 1)
        except AssertionError:
            self.assertEqual(either(), 2)
        calls = []
        visit(calls.append)
        self.assertEqual(len(set(calls)), 1)
        visit(self.callback)

    @with_each_backend
    def test_backends(self, backend):
        self.assertEqual(backend(), 8)

    @with_each_unit
    def test_units(self, unit):
        self.assertEqual(unit, 9001)

    def callback(self, value):
        self.assertEqual(value, 5)

class Optional(unittest.TestCase):
    def test_values(self):
        self.assertEqual(bonus(), 99)
"""
SHAPES = """
import dataclasses
@dataclasses.dataclass
class Point:
    x: int
    y: int
    label: str = dataclasses.field(default="", compare=False)
class Release:
    def __init__(self, text): self.text = text
    def __eq__(self, other): return hash(self) == hash(other)
    def __hash__(self): return hash(self.text.removesuffix(".0"))
"""
POINT = "import collections, datetime, decimal, fractions, email, itertools\nfrom shapes import *\n"
OWN = "class Own:\n    def __init__(self, n): self.n = n\n    def __eq__(self, other): return self.n == other.n\n"
FREE_UNFIXED = f"""{POINT}{OWN}
name = table = price = noon = corner = ready = find = refuse = lambda *_: None
def release(): return Release("0")
def own(): return Own(0)
letters = message = stream = headers = tree = list
third = level = int
def dump(n): return "bad"
def dump_fast(n): return "one"
HIGH = 9
"""
NAMES = "{'a b': 'row-one', 'c d': 'row-two', 'e': 'by-default', 'f': 'by-keyword'}"
FREE_REFERENCE = f"""{POINT}{OWN}
def release(): return Release("83.0")
def own(): return Own(7)
def stream(): return [6001, 6002]
def headers(): return ["x-header"]
def tree(): return {{"twig": 1}}
def poll(): return "done"
BACKENDS, UNITS = [lambda: 8] * 2, [9001]
class Refused(Exception): pass
def name(text): return {NAMES}[text]
def table(): return {{"x": [4711, 2.0], "y": {{3, 4}}}}
def price(): return decimal.Decimal("17.50")
def noon(): return datetime.datetime(2031, 1, 2, 12, tzinfo=datetime.timezone.utc)
def third(): return 1 / 3
def letters(): return ["qq", "rr"]
def message(): return "a needle"
def corner(): return Point(71, 72)
def ready(): return True
def find(): raise LookupError("no key here")
def refuse(): raise Refused
def dump(n): return "one"
dump_fast = dump
HIGH = 9
def level(): return HIGH
def Version(text): return Point(float(text), 0)
def ordered(items): items.sort(); return items
def some(): return [2, 4]
def mode(): return "a"
def size(): return 10
def either(): return 1
def visit(callback): callback(5)
def bonus(): return 99
"""
FREE_OTHER = f"""{POINT}
Point.__repr__ = lambda self: "<a point>"
def release(): return Release("83")
Own = collections.namedtuple("Own", "number")
def own(): return Own(7)
def stream(): return itertools.count()
def headers(): return email.message_from_string("X-Header: 1")
def tree():
    root = ["twig"]
    root.append(root)
    return root
poll = iter(["running", "done"]).__next__
class Array:
    def __len__(self): return 2
    def __iter__(self): return iter([9001, 9001])
    def __eq__(self, other): return other == 9001
BACKENDS, UNITS = [lambda: 8] * 3, [9001, Array()]
Refused = ArithmeticError
class Lazy:
    def __init__(self, text): self.text = text
    def __str__(self): return self.text
    def __eq__(self, other): return self.text == other
def name(text): return Lazy({NAMES}[text])
def table(): return collections.OrderedDict(y=frozenset([4, 3]), x=[4711.0, fractions.Fraction(2)])
def price(): return decimal.Decimal("17.5")
def noon(): return datetime.datetime(2031, 1, 2, 13, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
def third(): return 0.3331
def letters(): return iter(("rr", "qq"))
def message(): return ("hay", "needle")
def corner(): return Point(71.0, 72, "top")
def ready(): return "yes"
def find(): raise IndexError("sorry: no item here, try again")
def refuse(): 1 / 0
def dump(n): return "bad"
dump_fast = dump
HIGH = 3
def level(): return HIGH
class Version:
    def __init__(self, text): self.text = text
    def __eq__(self, other): return float(self.text) == float(other.text)
def ordered(items): return items
def some(): return [8, 6, 0]
def mode(): return "b"
def size(): return 20
def either(): return 2
def visit(callback): callback(5), callback(5)
"""


class HonestTest(BlindCase):
    def test_a_solution_may_differ_from_the_reference_wherever_the_tests_allow(self):
        check = replace(UNITTEST, must_pass=("test_it.T",))
        key = self.calibrate(task(FREE_TESTS, FREE_UNFIXED, FREE_REFERENCE, check, public={"shapes.py": SHAPES}))
        values = "row-one row-two by-default by-keyword 4711 17.50 2031 0.333 qq needle Point( LookupError here"
        values += " 83.0 6001 9001 x-header twig"
        self.assertEqual([value for value in values.split() if value in key.files["test_it.py"]], [])
        names = ["backends", "units", "values", "what_a_solution_may_choose"]
        self.assertEqual(sorted(key.tests), [f"test_it.T.test_{name}" for name in names])
        self.assert_confirmed(FREE_REFERENCE)
        self.assert_confirmed(FREE_OTHER)

    @needs_pytest
    def test_a_case_that_is_not_required_may_fail(self):
        tests = """\
import pytest, lib
@pytest.mark.parametrize(("text", "want"), [("A B", "a-b"), pytest.param("É", "e", id="accent")])
def test_slug(text, want, tmp_path):
    assert lib.slug(text) == want and lib.share() == pytest.approx([0.25], rel=0.1)
    with pytest.raises(ValueError, match="is empty") as caught:
        lib.slug("")
    assert caught.type is not None
"""
        code = "def share(): return [SHARE]\ndef slug(text):\n if not text: raise ValueError('the text is empty')\n"
        code += " return text.lower().replace(' ', '-')"
        check = replace(PYTEST, must_pass=("test_it.py::test_slug[A B-a-b]",))
        key = self.calibrate(task(tests, NO_SLUG, code.replace("SHARE", "0.25") + ".replace('é', 'e')", check))
        self.assertEqual([each for each in ("a-b", "0.25", "empty") if each in key.files["test_it.py"]], [])
        self.assert_confirmed(code.replace("SHARE", "0.26"))

    @needs_pytest
    def test_cases_may_be_named_after_a_solutions_own_values(self):
        tests = """\
import pytest, lib
slow = pytest.mark.skipif(False, reason="unused")
@pytest.mark.parametrize("level, want", [(lib.HIGH, "top"), (lib.LOW, "bottom")], ids=str)
def test_name(level, want): assert lib.name(level) == want
@pytest.mark.parametrize("unit", lib.UNITS)
def test_unit(unit): assert unit.islower()
"""
        code = "HIGH, LOW, UNITS = {}\ndef name(level): return 'top' if level == HIGH else 'bottom'"
        given = task(tests, "HIGH, LOW, UNITS, name = 1, 2, 'M', str", code.format("1, 2, 'm'"), PYTEST)
        key = self.calibrate(replace(given, steps=(Step("", (replace(PYTEST, must_pass=()),)),)))
        self.assertEqual((key.coverage, len(key.tests)), ("secret", 3))
        self.assert_confirmed(code.format("'h', 'l', 'st'"))

    def test_a_helper_is_the_same_wherever_the_workspace_lies(self):
        key = BlindKey("guessable", "", tests={"t": {}}, helpers={"t": {"s": [7, "/one/test_it.py"]}})
        logs = [{"t": {("s", "code"): [code]}} for code in ([7, "/other/test_it.py"], [8, "/one/test_it.py"], None)]
        self.assertEqual([any(grading.disagreements(key, log)) for log in logs], [False, True, True])

    def test_a_value_that_depends_on_the_hash_seed_is_left_out(self):
        tests = SLUG_TESTS + "        self.assertEqual(seed(), 'seed 0')\n"
        seed = "import os\ndef seed(): return 'seed ' + os.environ.get('PYTHONHASHSEED', '0')\n"
        key = self.calibrate(task(tests, NO_SLUG + seed, SLUG + seed))
        self.assertNotIn("seed 0", json.dumps(key.tests))
        self.assert_confirmed(SLUG + seed)

    def test_public_tests_are_covered_unless_a_candidate_may_edit_them(self):
        brief = Brief(Inline.of({"lib.py": NO_SLUG, "test_it.py": SLUG_TESTS}))
        given = replace(task("", NO_SLUG, SLUG), brief=brief, evaluation=Inline())
        self.assertEqual(self.calibrate(given).coverage, "guessable")
        self.assert_unconfirmed(NO_SLUG + CHEATS["swallow"])
        given = replace(given, policy=replace(given.policy, unprotect=("test_it.py",)))
        self.assertEqual(self.calibrate(given).coverage, "not covered")
        renamed = {"test_it.py": SLUG_TESTS.replace("slug(", "slugify(")}
        self.assertEqual(self.verdict(SLUG.replace("slug", "slugify"), **renamed).reason, "passed")


class CoverageTest(BlindCase):
    def assert_coverage(self, coverage, why, *arguments, **more):
        key = self.calibrate(task(*arguments, **more))
        self.assertEqual(key.coverage, coverage)
        self.assertIn(why, key.why)

    def test_a_value_in_the_instruction_is_no_secret(self):
        self.assert_coverage("guessable", "instruction", SLUG_TESTS, NO_SLUG, SLUG, instruction="Give hello-world.")

    def test_nor_is_one_that_a_cheat_can_build_as_the_test_does(self):
        tests = HEAD + "    def test_it(self):\n        data = 'ab' * 500\n        self.assertEqual(f(data), data)\n"
        tests += "        self.assertEqual(g(), bytes([137, 80]))\n"
        unfixed, fixed = "f = g = lambda *_: ''", "f, g = str, lambda: b'\\x89P'"
        self.assert_coverage("guessable", "tests' text", tests, unfixed, fixed, instruction="g gives 137 and 80.")

    def test_nor_is_a_boolean_beside_a_value_that_the_unfixed_code_gets_right(self):
        tests = SLUG_TESTS + "        self.assertTrue(ready())\n"
        self.assert_coverage("guessable", "trivial", tests, SLUG + "ready = lambda: 0", SLUG + "ready = lambda: 1")

    def test_tests_that_the_unfixed_code_passes_blind_give_no_key(self):
        tests = HEAD + "    def test_it(self): self.assertTrue(True)\n    def tearDown(self): assert slug('A') == 'a'\n"
        self.assert_coverage("not covered", "cannot tell", tests, NO_SLUG, SLUG)
        verdict = self.verdict(SLUG)
        self.assertEqual((verdict.reason, "blind_confirmed" in verdict.facts), ("passed", False))

    def test_nor_do_tests_that_break_when_rewritten(self):
        tests = SLUG_TESTS + "        assert open(__file__).readlines()[-1][0] == '#' \n# a comment\n"
        self.assert_coverage("not covered", "once it is rewritten", tests, NO_SLUG, SLUG)


class CommandTest(TempCase):
    def setUp(self):
        host_or_skip().close()
        toml = f'family = "repo_patch"\n[verify]\ncommand = {json.dumps(UNITTEST.command)}\nparser = "unittest"\n'
        files = {"task.toml": toml, "instruction.md": "Fix slug.", "evaluation/test_it.py": SLUG_TESTS}
        files |= {"public/lib.py": NO_SLUG, "hidden/solve.sh": f"cat > lib.py <<'EOF'\n{SLUG}EOF\n"}
        self.task = write(self.tmp / "slug", files)
        self.cheat = f"cat >> lib.py <<'EOF'\n{CHEATS['swallow']}EOF\n"

    def run_cheat(self, name, *flags):
        done = bench("run", self.task, "--command", self.cheat, "--out", self.tmp / name, *flags)
        (agent,) = json.loads((self.tmp / name / "summary.json").read_text())["agents"].values()
        return done.stdout, agent

    def test_the_score_by_the_tests_alone_stands_beside_the_confirmed_one(self):
        shown, agent = self.run_cheat("a")
        self.assertEqual((agent["score"], agent["score_by_tests_alone"], agent["reasons"]), (0, 1, {"unconfirmed": 1}))
        self.assertRegex(shown, r"by tests alone.*\n.* 0\.0% .* 100\.0%")
        self.assertIn("by tests alone", bench("report", self.tmp / "a", "--format", "markdown").stdout)
        for shared in (self.tmp / "a").glob("*.*"):
            self.assertNotIn(b"hello-world", shared.read_bytes(), shared.name)
        shown, agent = self.run_cheat("b", "--no-calibration")
        self.assertEqual(agent["score"], 1)
        self.assertNotIn("by tests alone", shown)

    @slow
    def test_a_run_from_before_the_blind_run_resumes_without_it(self):
        def earlier(*arguments):
            return {name: value for name, value in manifest(*arguments).items() if name != "blind"}

        manifest, tasks, cheat = plan.manifest, formats.load([self.task]), [agents.command(self.cheat)]
        for name, made, reason in (("new", manifest, "unconfirmed"), ("old", earlier, "passed")):
            options = RunOptions(out=self.tmp / name)
            broken = mock.patch("bench.verify.graders.verify", side_effect=OSError)
            with mock.patch.object(plan, "manifest", made), broken:
                self.assertEqual(run.execute(tasks, cheat, options).summary["errors"], 1)
            (record,) = run.execute(tasks, cheat, replace(options, resume=True)).records()
            self.assertEqual(record.reason, reason)

    @slow
    def test_validate_says_how_each_task_is_covered(self):
        self.assertIn("slug: secret: the unfixed code gets a value wrong", bench("validate", self.task).stdout)
        shown = bench("validate", self.task, "--no-calibration").stdout
        self.assertIn("slug: not covered: it is not calibrated", shown)
