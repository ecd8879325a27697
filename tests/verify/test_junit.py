import random
import shutil
import subprocess
import unittest

from bench.core.task import Shared
from bench.sandbox import Result
from bench.verify import shared
from bench.verify.parsers import junit

REPORT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="s">
  <testcase classname="m.C" name="café"><system-out>\x1b[0m &lt;failure/&gt;</system-out></testcase>
  <testcase classname="m.C" name="bad"><failure message="no"/></testcase>
  <testcase classname="m.C" name="bad"/>
  <testcase classname="m.C" name="broken"><error/></testcase>
  <testsuite name="inner"><testcase name="later"><skipped/></testcase><testcase name="off" status="notrun"/></testsuite>
</testsuite></testsuites>
"""
TESTS = {"m.C.café": "passed", "m.C.bad": "failed", "m.C.broken": "failed", "later": "skipped", "off": "skipped"}


class JUnitTest(unittest.TestCase):
    def test_a_report_reads_the_same_however_it_was_saved(self):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            self.assertEqual(junit.parse(REPORT.replace("\n", "\r\n").encode(encoding)).tests, TESTS)

    def test_several_reports_may_follow_each_other_amid_other_output(self):
        text = f"> npm test\n{REPORT}{REPORT.replace('later', 'more')}done <in 1s>"
        self.assertEqual(junit.parse(text.encode()).tests, TESTS | {"more": "skipped"})

    def test_surefires_reruns_and_raw_characters_are_read(self):
        text = """<testsuite name="k.T"><testcase classname="k.T" name="flaky"><flakyFailure/></testcase>
        <testcase classname="k.T" name="bad"><failure message="\uffff"/><rerunFailure/></testcase></testsuite>"""
        empty = '<?xml version="1.0"?><testsuite name="k.U" tests="0"/>'
        self.assertEqual(junit.parse((text + empty).encode()).tests, {"k.T.flaky": "passed", "k.T.bad": "failed"})

    @unittest.skipUnless(shutil.which("node"), "needs node")
    def test_nodes_tests_are_named_by_their_suites(self):
        script = """const {describe, it} = require("node:test");
        it('says "hi"', () => {}); it("later", {todo: true}, () => { throw Error() });
        describe("A", () => describe("in", () => it("same", () => {})));
        describe("B", () => it("same", () => { throw Error() }));"""
        done = subprocess.run(["node", "--test-reporter=junit", "-e", script], capture_output=True)
        if b'classname="test"' not in done.stdout:
            self.skipTest("this node has no JUnit reporter, or gives its tests other classes")
        report = junit.parse(done.stdout)
        expected = {'says "hi"': "passed", "later": "skipped", "A > in > same": "passed", "B > same": "failed"}
        self.assertEqual(report.tests, expected)
        for name, reason in {"A": "passed", 'test.says "hi"': "passed", "test.same": "tests_failed"}.items():
            verdict = shared.verdict_of(Shared((), "junit", (name,)), Result(1, b"", b"", None), report)
            self.assertEqual(verdict.reason, reason, name)

    def test_entities_are_never_expanded(self):
        report = junit.parse(b'<!DOCTYPE t [<!ENTITY a "x">]><testsuite><testcase name="&a;"/></testsuite>')
        self.assertEqual(report.tests, {})
        self.assertIn("not well-formed", report.problem)

    def test_a_report_that_is_cut_short_shows_no_failed_test_as_passed(self):
        data = REPORT.encode()
        for end in range(len(data)):
            self.assertIn(junit.parse(data[:end]).tests, ({}, TESTS))

    def test_damage_never_raises(self):
        rng = random.Random(3)
        for _ in range(500):
            data = bytearray(REPORT.encode())
            data[rng.randrange(len(data))] = rng.randrange(256)
            report = junit.parse(bytes(data))
            self.assertTrue(report.tests or report.problem)
