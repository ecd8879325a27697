import json
import random
import tarfile
import unittest

from bench import formats
from bench.core.task import Shared
from bench.formats.swebench import languages, logs
from bench.formats.swebench import parser as swebench
from bench.sandbox import Result
from bench.verify import shared
from tests.support import data

SAMPLES = {
    "pytest": (
        "PASSED a.py::cut[x y]\nPASSED   [100%]\nSKIPPED [2] a.py:3: why\nPASSED a.py::b\nFAILED a.py::b - boom",
        {"a.py::cut[x": "PASSED", "[100%]": "PASSED", "a.py::b": "FAILED"},
    ),
    "options": ("PASSED t[/tmp/x/y.dcm]\nERROR t[//h/p]", {"t[/y.dcm]": "PASSED", "t[//h/p]": "ERROR"}),
    "v2": ("\x1b[32mPASSED\x1b[0m t[a b]\nFAILED u - a b\nv XFAIL", {"t[a b]": "PASSED", "u": "FAILED", "v": "XFAIL"}),
    "v2_cut": ("PASSED t[a b]\nFAILED [ 5%] u - a\nv XFAIL", {"t[a": "PASSED", "u": "FAILED", "v": "XFAIL"}),
    "matplotlib": ("PASSED t[MouseButton.RIGHT]", {"t[3]": "PASSED"}),
    "seaborn": ("t PASSED [ 5%]\nPASSED u\nFAILED v - x\nXFAIL w", {"t": "PASSED", "u": "PASSED", "v": "FAILED"}),
    "sympy": (
        "test_a ok\ntest_b E\ntest_c f\n___ x.py:test_b ___",
        {"test_a": "PASSED", "test_b": "ERROR", "x.py:test_b": "FAILED"},
    ),
    "django": (
        "a (m.C) ... noise\nok\nb (m.C)\nA docstring. ... skipped 'x'\nc (m.C) ... FAIL\nFAIL: c (m.C)\nERROR:",
        {"a (m.C)": "PASSED", "A docstring.": "SKIPPED", "c (m.C)": "FAILED", "c": "FAILED"},
    ),
}

# Each log passes the first test of the pair, and fails the second.
OTHER_LANGUAGES = {
    "ant": ("  [junit] [PASS] a(k.T)\n  [junit] [ERR] b(k.T)", "a(k.T)", "b(k.T)"),
    "cargo": ("test m::a ... ok\ntest m::b ... FAILED\ntest m::c - should panic ... ok", "m::a", "m::b"),
    "cucumber": ("f:2  Scenario: a .. (0.1s)\nf:5  Scenario: b .F- (0.1s)", "f:2  Scenario: a", "f:5  Scenario: b"),
    "doctest": (
        '+ run\n<doctest><TestCase name="t"><SubCase name="a"><Expression success="true"/></SubCase>'
        '<SubCase name="b"><SubCase name="b"><Expression success="false"/></SubCase></SubCase></TestCase></doctest>',
        "t > a",
        "t > b",
    ),
    "googletest": ("3: [       OK ] T.a (0 ms)\n3: [  FAILED  ] T.b (1 ms)\n3: [  FAILED  ] T.c", "T.a", "T.b"),
    "gotest": ("    --- PASS: T/a_(x) (0.00s)\n--- FAIL: T (0.10s)", "T/a_(x)", "T"),
    "gradle_custom": ("k.T > a\nwarning\nPASSED\nk.T > b FAILED\n> Task :test FAILED", "k.T > a", "k.T > b"),
    "jest": ("  ✓ a (x) (3 ms)\n  ✕ b ", "a (x)", "b"),
    "jest_json": ("[PASSED] s > a\n[FAILED] s > b\n[PENDING] c", "s > a", "s > b"),
    "jq": ("PASS: tests/a\nFAIL: b\n# PASS:  1", "tests/a", "b"),
    "karma": (
        "  ✔ early\nStarting browser X\n  s\n    ✔ a\n  next\n    ✖ b\nSUMMARY:\n✔ 1 test completed",
        "s > a",
        "s > b",
    ),
    "maven": ("+ mvn -Dtest=T#a\n+ mvn -Dtest=T#b -B\n[INFO] BUILD SUCCESS\n[INFO] BUILD FAILURE", "T#a", "T#b"),
    "micropython_test": ("pass  a.py\nFAIL  b.py\n2 tests performed", "a.py", "b.py"),
    "minitest": ("T#test_: a.  = 0.00 s = .\nT#test_: b.  = 0.00 s = E", "T#test_: a", "T#test_: b"),
    "phpunit": ("Round (K\\Round)\n ✔ A\n ✘ B\n   │ why (x)", "Round > A", "Round > B"),
    "redis": ("[ok]: a in b (3 ms)\n[err]: c in d in tests/x.tcl", "a in b", "c in d"),
    "rspec_transformed_json": ("a - x - passed\nb - failed\nc - pending", "a - x", "b"),
    "ruby_unit": ("  test: a: x:\t.: (0.1)\n  test_b:\t\tF", "a: x", "test_b"),
    "tap": ("ok 1 - a\nnot ok 2 b # why", "- a", "b # why"),
    "vitest": (" ✓ f > a 12ms\n × f > b 2", "f > a", "f > b"),
}


def reason(log, must_pass, must_not_break=(), status=0, dialect="pytest"):
    report = swebench.parse(dialect, log, must_pass, must_not_break)
    check = Shared((), "swebench", tuple(must_pass), tuple(must_not_break))
    return shared.verdict_of(check, Result(status, b"", b"", None), report).reason


class LogTest(unittest.TestCase):
    def test_each_dialect_keeps_upstreams_quirks(self):
        self.assertEqual(SAMPLES.keys(), logs.DIALECTS.keys())
        for dialect, (log, expected) in SAMPLES.items():
            with self.subTest(dialect):
                self.assertEqual(logs.parse(dialect, log), expected)

    def test_each_of_multilinguals_dialects_keeps_upstreams_names(self):
        self.assertEqual(OTHER_LANGUAGES.keys(), languages.READERS.keys())
        for dialect, (log, good, bad) in OTHER_LANGUAGES.items():
            with self.subTest(dialect):
                report = swebench.parse(dialect, log.replace("\n", "\r\n"), [good], [])
                self.assertEqual(report.tests, {good: "passed", bad: "failed"})
                for end in range(len(log)):
                    self.assertNotEqual(swebench.parse(dialect, log[:end], [good], []).tests.get(bad), "passed")

    def test_only_minitests_own_point_is_a_pass(self):
        for ending, expected in {"S": "tests_missing", "F": "tests_failed", ".": "passed"}.items():
            log = f"T#test_a.  = Printed.\n0.00 s = {ending}"
            self.assertEqual(reason(log, ["T#test_a"], dialect="minitest"), expected)

    def test_a_long_heading_cannot_fill_the_memory(self):
        log = "a" * (1 << 20) + " (b)\n" + " ✔ c\n" * 100
        self.assertIn("over 64 MB", swebench.parse("phpunit", log, [], []).problem)

    def test_no_log_raises_or_passes_a_test_that_it_does_not_name(self):
        rng = random.Random(4)
        pieces = [piece for log, _ in SAMPLES.values() for piece in log.split(" ")] + [" ", " ... ", "\n", "\r"] * 9
        for dialect in list(SAMPLES) * 50:
            log = "".join(rng.choices(pieces, k=30))
            self.assertEqual(reason(log, ["absent"], dialect=dialect), "tests_missing")

    def test_a_test_that_never_ran_is_no_pass(self):
        for line in ("XFAIL b - reason: [NOTRUN] ", "XFAIL b\n  reason: [NOTRUN] ", "ERROR: b", "PASSED b[1]", ""):
            with self.subTest(line):
                self.assertEqual(reason(f"PASSED a\n{line}", ["a", "b"]), "tests_missing")

    def test_an_expected_failure_counts_only_beside_a_real_pass(self):
        self.assertEqual(reason("PASSED a\nXFAIL b", ["a", "b"]), "passed")
        self.assertEqual(reason("PASSED a\nXFAIL b", ["b"], ["a"]), "tests_missing")

    def test_an_id_cut_at_a_space_stands_for_tests_that_agree(self):
        self.assertEqual(reason("PASSED t[a b]\nPASSED t[a c]", ["t[a"], dialect="v2"), "passed")
        self.assertEqual(reason("PASSED t[a b]\nFAILED t[a c]", ["t[a"], dialect="v2"), "tests_missing")

    def test_a_log_that_hides_the_runners_failure_is_no_pass(self):
        self.assertEqual(reason("FAILED a\nPASSED a", ["a"], status=1), "tests_failed")

    def test_real_logs_get_their_recorded_verdicts(self):
        folder = data("swe-bench")
        checks = {task.id: task.checks[0] for task in formats.load([str(folder / "lite_test.jsonl.gz")])}
        resolved = json.loads((folder / "swe-agent-gpt4/report.json").read_bytes())["resolved"]
        agrees = {}
        with tarfile.open(folder / "swe-agent-gpt4/eval_logs.tar.xz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                id = member.name.rpartition("/")[2].partition(".")[0]
                log = archive.extractfile(member).read().decode().rpartition(">>>>> Applied Patch (pred)")[2]
                check = checks[id]
                found = reason(log, check.must_pass, check.must_not_break, dialect=check.parser.partition("-")[2])
                agrees[id] = (found == "passed") == (id in resolved)
        self.assertEqual(len(agrees), 283)
        self.assertEqual([id for id, same in agrees.items() if not same], [])
