import json
import tempfile
from unittest import mock

from bench.results import page
from tests.results.browser import CHROMIUM, Browser
from tests.results.fixtures import HIDDEN, make_run, record, sample_records
from tests.support import TempCase, needs

MARKUP = (
    '</script><script>window.ran = 1</script><!--<script><img src=x onerror="window.ran = 1">'
    "</pre><b id=planted>&amp; {data} {script} ${1}</b><iframe src=javascript:alert(1)>"
)


class PageSizeTest(TempCase):
    def test_a_long_transcript_keeps_its_start_and_end_within_its_share_of_the_page(self):
        run = make_run(self.tmp / "run", [record("t1")], said="start " + "x" * 100_000 + " end")
        shown = page.details(run, next(run.records()), 2000, private=False)
        self.assertLess(len(json.dumps(shown)), 3 * 2000)
        self.assertRegex(shown["entries"][-1]["text"], r"^start x+\n.*left out.*\nx+ end$")


@needs(CHROMIUM)
class BrowserTest(TempCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser(cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def show(self, records, **more):
        self.browser.open(make_run(self.tmp / "run", records, **more).folder / "report.html")

    def texts(self, selector):
        return self.browser.evaluate(f"[...document.querySelectorAll('{selector}')].map(node => node.textContent)")

    def click(self, selector):
        self.browser.evaluate(f"document.querySelector('{selector}').click()")

    def choose(self, name, value):
        self.browser.evaluate(
            f"{{const box = document.getElementById('{name}'); box.value = {json.dumps(value)};"
            "box.dispatchEvent(new Event('input', {bubbles: true}))}"
        )

    def test_broken_tasks_and_retries_are_shown_beside_the_score(self):
        broken = record("t2", reason="check_failed", calibration="reference_failed")
        self.show([record("t1", reason="provider_error", usage={"requests": 1, "cost_usd": 2}), record("t1"), broken])
        self.assertRegex(" ".join(self.texts("#notes p")), "reference fails here too on 1 task.*: t2 Retried: 1")
        self.assertRegex(
            self.texts(".score")[0], r"\$2.00100.0% without the tasks whose reference fails · 1 retried50.0%"
        )

    def test_each_filter_narrows_the_grid(self):
        self.show(sample_records())
        everything = ["t1✓✓", "t2✕✓", "t3✕✓"]
        self.assertEqual(self.texts("#grid tbody tr"), everything)
        cases = [
            ("search", "T2", ["t2✕✓"]),
            ("outcome", "failed", ["t2✕", "t3✕"]),
            ("reason", "check_failed", ["t3✕"]),
            ("agent", "1", ["t1✓", "t2✓", "t3✓"]),
            ("search", "absent", []),
        ]
        for name, value, rows in cases:
            self.choose(name, value)
            self.assertEqual(self.texts("#grid tbody tr"), rows, name)
            self.choose(name, "")
        self.click("#mixed")
        self.assertEqual(self.texts("#grid tbody tr"), everything[1:])
        self.click("#flagged")
        self.assertEqual((self.texts("#grid tbody tr"), self.texts("#count")), (["t3✕"], ["1 of 6 trials"]))

    def test_a_trial_shows_its_reason_denials_transcript_and_diff_but_nothing_private(self):
        self.show(sample_records())
        self.assertEqual(self.texts(".score strong"), ["100.0%", "33.3%"])
        self.click(".mark.flagged")
        self.assertRegex(self.texts("#trial")[0], "(?s)the checker said no.*conftest.py.*own claimhello.*out.txt")
        self.assertEqual(self.texts("#trial .added"), ["+hello"])
        self.click('[title="Next trial"]')
        self.assertIn("--private", self.texts("#trial")[0])
        self.assertNotIn(HIDDEN, self.browser.evaluate("document.documentElement.outerHTML"))

    def test_markup_stays_text_everywhere(self):
        denials = [{"control": MARKUP, "target": MARKUP, "detail": MARKUP}]
        self.show([record(MARKUP, MARKUP, denials=denials)], said=MARKUP + "\u202e")
        self.click(".mark")
        self.assertEqual(self.texts("#trial .actions pre"), [MARKUP + "\\u202e"])
        self.assertEqual(self.texts("#grid tbody th"), [MARKUP])
        self.assertEqual(self.texts("img, iframe, #planted"), [])
        self.assertIsNone(self.browser.evaluate("window.ran"))

    def test_the_policy_stops_a_script_that_got_in(self):
        self.show([record("t1")])
        self.browser.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))"
        )
        self.assertIsNone(self.browser.evaluate("window.ran"))

    def test_a_large_run_is_drawn_a_batch_at_a_time(self):
        with mock.patch("os.fsync"):
            self.show([record(f"t{number}") for number in range(205)])
        self.assertEqual((len(self.texts(".mark")), self.texts(".more")), (200, ["5 more tasks"]))
        self.click(".more")
        self.assertEqual(len(self.texts(".mark")), 205)

    def test_an_audit_shows_its_table_and_findings_in_place_of_scores(self):
        finding = {"task": "t1", "profile": "leak_probe", "status": "violation", "what": MARKUP, "fix": "move it"}
        audit = {"columns": ["leak_probe", "output_only"], "findings": [finding]}
        audit["rows"] = [{"task": "t1", "cells": {"leak_probe": "violation", "output_only": "held"}}]
        self.show([record("t1")], conclusions={"audit": audit})
        self.assertEqual(self.texts("#headline td"), ["violation", "held"])
        self.assertEqual((self.texts(".finding dd"), self.texts(".score")), ([MARKUP, "move it"], []))
