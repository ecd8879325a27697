import json
import shlex
from unittest import mock

from bench.results import page
from tests.results.browser import BrowserCase
from tests.results.fixtures import HIDDEN, make_run, record, sample_records
from tests.run.fixtures import command
from tests.support import TempCase

MARKUP = (
    '</script><script>window.ran = 1</script><!--<script><img src=x onerror="window.ran = 1">'
    "</pre><b id=planted>&amp; {data} {script} ${1}</b><iframe src=javascript:alert(1)>"
)


class PageSizeTest(TempCase):
    def test_a_long_transcript_keeps_its_start_and_end_within_its_share_of_the_page(self):
        run = make_run(self.tmp / "run", [record("t1")], said="start " + "x" * 100_000 + " end")
        shown = page.details(run, next(run.records()), 2000, private=False)
        self.assertLess(len(json.dumps(shown)), 4 * 2000)
        self.assertRegex(shown["steps"][0]["entries"][-1]["text"], r"^start x+\n.*left out.*\nx+ end$")


class BrowserTest(BrowserCase):
    def test_broken_tasks_and_retries_are_shown_beside_the_score(self):
        broken = record("t2", reason="check_failed", calibration="reference_failed")
        self.show([record("t1", reason="provider_error", usage={"requests": 1, "cost_usd": 2}), record("t1"), broken])
        self.assertRegex(" ".join(self.texts("#notes p")), "reference fails here too on 1 task.*: t2 Retried: 1")
        self.assertRegex(
            self.texts(".score")[0], r"\$2.00100.0% without the tasks whose reference fails · 1 retried50.0%"
        )

    def test_each_filter_narrows_the_grid(self):
        self.show(sample_records())
        everything = ["t1✓✓", "t2✓✕", "t3✓✕"]
        self.assertEqual(self.texts("#grid tbody tr"), everything)
        cases = [
            ("search", "T2", ["t2✓✕"]),
            ("outcome", "failed", ["t2✕", "t3✕"]),
            ("reason", "check_failed", ["t3✕"]),
            ("agent", "reference", ["t1✓", "t2✓", "t3✓"]),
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
        self.click('[title="Previous trial"]')
        self.assertIn("so it is on the private page", self.texts("#trial")[0])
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
        self.assertEqual((len(self.texts(".mark")), self.texts("#grid .more")), (200, ["5 more tasks"]))
        self.click("#grid .more")
        self.assertEqual(len(self.texts(".mark")), 205)

    def test_a_partial_grade_looks_different_from_a_fail(self):
        self.show([record("t", "half", reason="judge_partial", score=0.5), record("t", "none", reason="judge_failed")])
        looks = "[...document.querySelectorAll('.mark')].map(mark => [mark.textContent, getComputedStyle(mark).color])"
        half, none = self.browser.evaluate(looks)
        self.assertEqual(set(half) & set(none), set())
        self.assertEqual(["50.0% with partial credit" in each for each in self.texts(".score")[:2]], [True, False])

    def test_a_failed_trial_shows_its_grade_and_the_command_for_its_private_details(self):
        facts = {"item_1_kept": True, "item_2_kept": False}
        run = make_run(self.tmp / "run", [record("t1", reason="judge_partial", score=0.5, facts=facts, judge={})])
        moved = run.folder.rename(self.tmp / "it's é")
        command("report", moved, "--out", self.tmp / "report.html")
        for folder in (moved, self.tmp):
            self.browser.open(folder / "report.html")
            self.click(".mark")
            self.assertIn("partial · score 0.5 · 1 of 2 checklist items kept · missed item 2", self.texts("#trial dd"))
            [shown] = self.texts("#trial .private pre")
            self.assertEqual(shlex.split(shown), ["python", "-m", "bench", "report", str(moved), "--private"])
        command(*shlex.split(shown)[3:])
        self.browser.open(moved / "private/report.html")
        self.click(".mark")
        self.assertIn(f"expected {HIDDEN}", self.texts("#trial pre"))

    def test_a_run_that_was_edited_says_so_on_the_page(self):
        self.show([record("t1", reason="check_failed")])
        self.assertEqual(self.texts(".tampered"), [])
        results = self.page.with_name("results.jsonl")
        results.write_text(results.read_text().replace('"failed"', '"passed"').replace("check_failed", "passed"))
        command("report", self.page.parent)
        self.browser.open(self.page)
        self.assertRegex(self.texts(".tampered")[0], "do not trust its scores.*results.jsonl:1")
        self.assertIn("do not trust", command("report", self.page.parent, "--format", "markdown")[1])

    def test_numbers_are_rounded_as_in_the_terminal(self):
        self.show([record("t1")])
        shares = [passed / total for total in (16, 80, 400, 2000) for passed in range(total + 1)]
        self.assertEqual(self.browser.evaluate(f"{shares}.map(percent)"), [f"{share:.1%}" for share in shares])
        self.assertEqual(self.browser.evaluate("dollars(1 / 32)"), f"${1 / 32:.4f}")

    def test_failures_are_grouped_by_reason_and_each_group_leads_to_its_trials(self):
        self.show([*sample_records(), record("t4", reason="tests_failed")])
        rows = ["2tests_failed a test faileda ×2 · t2, t4", "1check_failed the checker said noa · t3"]
        self.assertEqual(self.texts(".causes li"), rows)
        self.click(".causes a")
        self.assertEqual(self.texts("#grid tbody th"), ["t2", "t4"])
