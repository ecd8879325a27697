"""Links, history, scrolling and the keyboard, in a real browser."""

from unittest import mock

from tests.results.browser import BrowserCase
from tests.results.fixtures import make_run, record, sample_records
from tests.support import eventually

PHONE = (390, 800)
TAB, ENTER, ESCAPE = ("Tab", 9), ("Enter", 13), ("Escape", 27)
# Whether the middle of an element is on the screen, with nothing over it.
IS_SEEN = """(node => {
  const box = node.getBoundingClientRect();
  const top = document.elementFromPoint(box.left + box.width / 2, box.top + Math.min(box.height, 20) / 2);
  return node.contains(top);
})"""


class NavigationTest(BrowserCase):
    def show_many(self, tasks, agents, **more):
        """Later agents score higher."""
        records = [
            record(f"task-{task}", f"agent-{agent}", reason="passed" if task < agent else "check_failed")
            for task in range(tasks)
            for agent in range(agents)
        ]
        with mock.patch("os.fsync"):
            self.show(records, **more)

    def state(self):
        return self.browser.evaluate(
            """({search: byId("search").value, outcome: byId("outcome").value, count: byId("count").textContent,
                 trial: byId("trial").hidden ? null : byId("trial-task").textContent,
                 place: [Math.round(scrollY), byId("grid").scrollTop]})"""
        )

    def travel(self, direction):
        before = self.browser.evaluate("location.hash")
        self.browser.evaluate(f"history.{direction}()")
        self.assertTrue(eventually(lambda: self.browser.evaluate("location.hash") != before))
        return self.state()

    def focused(self):
        return self.browser.evaluate("document.activeElement.ariaLabel")

    def test_a_link_names_its_trial_whatever_the_order_of_the_records(self):
        records = [record("a b&c=é/1", "x#y", attempt) for attempt in (1, 2)] + sample_records()
        self.show(records)
        self.click('.mark[aria-label*="x#y · attempt 2"]')
        link = self.browser.evaluate("location.hash")
        resumed = make_run(self.tmp / "resumed", [record("new"), *sample_records(), *records[1::-1]])
        self.browser.open(resumed.folder / "report.html", fragment=link)
        self.assertEqual(self.texts("#trial-task, #trial-about"), ["a b&c=é/1", "x#y · attempt 2"])
        self.browser.open(self.page, fragment="#task=gone&agent=a&attempt=1")
        self.assertEqual((self.state()["trial"], len(self.texts("#absent:not([hidden])"))), (None, 1))

    def test_back_forward_and_reload_keep_the_filters_and_the_place(self):
        self.show_many(230, 1)
        self.choose("search", "task")
        self.choose("outcome", "failed")
        self.click("#grid .more")
        self.browser.evaluate("scrollTo(0, 300); byId('mark-220').scrollIntoView({block: 'center'})")
        listed = self.state()
        self.assertTrue(all(listed["place"]))
        self.click("#mark-220")
        opened = self.state()
        self.assertEqual((opened["trial"], opened["search"]), ("task-220", "task"))
        self.assertEqual(self.travel("back"), listed)
        self.assertEqual(self.travel("forward"), opened)
        self.browser.reload()
        self.assertEqual(self.state(), opened)
        self.assertEqual(self.travel("back"), listed)

    def test_names_stay_in_view_and_agents_are_in_the_order_of_their_scores(self):
        self.show_many(40, 6, size=PHONE)
        order = [f"agent-{number}" for number in range(5, -1, -1)]
        self.assertEqual((self.texts("#grid thead th")[1:], self.texts(".score b")), (order, order))
        self.browser.evaluate("scrollTo(0, 1e6); byId('grid').scrollTo(1e6, 1e6)")
        self.assertTrue(self.browser.evaluate("byId('grid').scrollLeft > 0 && byId('grid').scrollTop > 0"))
        for name in ("#grid thead th:last-child", "#grid tbody tr:last-child th"):
            self.assertTrue(self.browser.evaluate(f"{IS_SEEN}(document.querySelector({name!r}))"), name)
        self.assertEqual(self.browser.evaluate("document.documentElement.scrollWidth"), PHONE[0])

    def test_focus_stays_on_next_trial_and_goes_back_to_the_square(self):
        self.show([record("t1"), record("t2"), record("t3", reason="check_failed")])
        self.click(".mark")
        self.browser.evaluate("byId('next').focus()")
        for task in ("t2", "t3", "t3"):
            self.browser.press(*ENTER)
            self.assertEqual((self.state()["trial"], self.focused()), (task, "Next trial"))
        self.browser.press(*ESCAPE)
        self.assertEqual(self.focused(), "t3 · a · attempt 1 · failed · check failed")

    def test_nothing_hidden_takes_the_focus(self):
        self.show_many(4, 6)
        for size in (PHONE, (900, 800), (1200, 800)):
            for fragment in ("", "#task=task-1&agent=agent-1&attempt=1"):
                self.browser.open(self.page, size=size, fragment=fragment)
                for key in [TAB] * 45:
                    self.browser.press(*key)
                    check = f"document.activeElement === document.body || {IS_SEEN}(document.activeElement)"
                    self.assertTrue(self.browser.evaluate(check), (size, fragment, self.focused()))
