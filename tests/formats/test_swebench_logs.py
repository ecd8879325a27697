import json
import random
import tarfile
import unittest

from bench import formats
from bench.core.task import Shared
from bench.formats.swebench import logs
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


def reason(log, must_pass, must_not_break=(), status=0, dialect="pytest"):
    report = swebench.parse(dialect, log, must_pass, must_not_break)
    check = Shared((), "swebench", tuple(must_pass), tuple(must_not_break))
    return shared.judge(check, Result(status, b"", b"", None), report).reason


class LogTest(unittest.TestCase):
    def test_each_dialect_keeps_upstreams_quirks(self):
        self.assertEqual(SAMPLES.keys(), logs.DIALECTS.keys())
        for dialect, (log, expected) in SAMPLES.items():
            with self.subTest(dialect):
                self.assertEqual(logs.parse(dialect, log), expected)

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
