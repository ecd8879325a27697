import json
from dataclasses import replace

from bench import run
from bench.core.errors import InputError
from bench.core.task import Item, Judged, Step
from bench.results import integrity
from tests.run.fixtures import RunCase, shared_bytes
from tests.run.test_resume import Counted

PROSE = "as the rubric puts it"


class Says:
    def __init__(self, grade):
        self.config = {"grade": grade}

    def check(self, host):
        pass

    def ask(self, prompt, host):
        return json.dumps({"grade": self.config["grade"], "missing": [], "note": PROSE})


class JudgedRunTest(RunCase):
    def tasks(self):
        steps = (Step("Write done to out.txt.", (Judged((Item("Writes the file", must=True),)),)),)
        return [replace(super().tasks()[0], family="behavioural", steps=steps)]

    def test_a_judge_that_only_failed_can_be_replaced_but_not_one_whose_verdict_stands(self):
        agent = Counted()
        self.assertEqual(self.execute(agent.spec, judge=Says("nonsense")).summary["errors"], 1)
        self.assertEqual(self.execute(agent.spec, judge=Says("fail"), resume=True).summary["failed"], 1)
        with self.assertRaisesRegex(InputError, "t1 .* had another judge"):
            self.execute(agent.spec, judge=Says("pass"), resume=True)
        self.assertEqual((agent.starts, integrity.check(self.out)), (["t1"], []))

    def test_an_ungraded_run_is_graded_later_and_the_judges_prose_stays_private(self):
        parent = self.execute(Counted().spec)
        again = run.regrade(parent, self.tasks(), run.RunOptions(out=self.tmp / "again"), Says("partial"))
        (before,), (after,) = parent.records(), again.records()
        self.assertEqual((before.outcome, after.reason, after.score), ("ungraded", "judge_partial", 0.5))
        self.assertIn(PROSE, again.detail(after))
        self.assertNotIn(PROSE.encode(), shared_bytes(again.folder))
