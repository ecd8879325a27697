import unittest

from bench.verify import parsers
from bench.verify.parsers import printed

# A log, the names of the tests that pass, fail and are skipped in it, and a log that ends too soon.
SAMPLES = {
    "go": (
        "=== RUN   TestA\nnoise--- PASS: TestA (0.00s)\n    --- FAIL: TestB/x_(y) (0.01s)\n--- SKIP: TestC (0.00s)\n",
        ("TestA", "TestB/x_(y)", "TestC"),
        "=== RUN   TestA\n--- PASS: TestA (0.00s)\n=== RUN   TestB\nok  \tk\t0.1s\n",
    ),
    "cargo": (
        "test src/lib.rs - add (line 4) ... ok\ntest m::b - should panic ... FAILED\ntest m::c ... ignored, slow\n",
        ("src/lib.rs - add", "m::b", "m::c"),
        "running 1 test\ntest a ... ok\ntest result: ok.\nrunning 2 tests\ntest b ... ok\n",
    ),
    "tap": (
        "    ok 1 - a \\# 1 # time=3ms\nnot ok 1\n  ---\n  error: |-\n    ok 2 - d\n  ...\n"
        "not ok 2 c # TODO soon\n1..2\n",
        ("a # 1", "1", "c"),
        "1..2\nok 1 a\n",
    ),
    "jest": ("  \x1b[32m✓\x1b[39m a 2 (3 ms)\n  ✕ b\n  ○ skipped c\n", ("a 2", "b", "c"), "  ✓ a\n"),
    "vitest": (" ✓ f > a 2 31ms\n × f > b\n ↓ f > c\n ✓ g (2 tests)\n", ("f > a 2", "f > b", "f > c"), " ✓ f > a\n"),
    "googletest": (
        "1: x[       OK ] T.a (0 ms)\n[  FAILED  ] I/P.b/1, where GetParam() = 2 (0 ms)\n[  SKIPPED ] T.c (0 ms)\n"
        "[  FAILED  ] 1 test, listed below:\n",
        ("T.a", "I/P.b/1", "T.c"),
        "[==========] Running 2 tests from 1 test suite.\n[       OK ] T.a (0 ms)\n",
    ),
    "minitest": (
        "T#test_a = noise\n0.00 s = .\nT#test_b = 0.00 s = E\nT#test_c = 0.00 s = S\n",
        ("T#test_a", "T#test_b", "T#test_c"),
        "T#test_a = 0.00 s = .\n",
    ),
}


class PrintedTest(unittest.TestCase):
    def test_each_runners_log_gives_the_names_that_its_user_wrote(self):
        self.assertEqual(SAMPLES.keys(), printed.RUNNERS.keys())
        for parser, (log, names, _) in SAMPLES.items():
            with self.subTest(parser):
                self.assertIn(parser, parsers.GENERAL)
                expected = dict(zip(names, ("passed", "failed", "skipped"), strict=True))
                self.assertEqual(printed.parse(parser, log.replace("\n", "\r\n")).tests, expected)

    def test_a_runner_that_ends_too_soon_passes_nothing(self):
        for parser, (_, _, log) in SAMPLES.items():
            with self.subTest(parser):
                report = printed.parse(parser, log)
                self.assertEqual(report.tests, {})
                self.assertIn("the runner stopped", report.problem)
        self.assertIn("gave up", printed.parse("tap", "ok 1\nBail out! no database\n1..1\n").problem)

    def test_a_later_line_does_not_undo_a_failure_or_a_skip(self):
        log = "not ok 1 a\nok 2 b # skip\nok 3 a\nok 4 b\n1..4\n"
        self.assertEqual(printed.parse("tap", log).tests, {"a": "failed", "b": "skipped"})

    def test_a_log_without_names_says_which_flag_gives_them(self):
        self.assertIn("go test -v", printed.parse("go", "ok  \tk\t0.1s\n").problem)
