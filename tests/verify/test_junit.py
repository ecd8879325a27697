import random
import unittest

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
