import os
import shutil
from unittest import mock

from bench import agents, run
from bench.core.errors import InputError
from bench.results import Run, integrity
from tests.run.fixtures import HIDDEN, SOLVE, RunCase, command, shared_bytes
from tests.support import write


class RegradeTest(RunCase):
    def regrade(self, tasks=None):
        return run.regrade(Run.open(self.out), tasks or self.tasks(), run.RunOptions(out=self.tmp / "again"))

    def test_todays_checker_grades_the_stored_work_into_a_run_that_names_its_parent(self):
        command("run", self.source, "--command", SOLVE, "--out", self.out)
        before = shared_bytes(self.out)
        write(self.source, {"t2/hidden/check.py": "raise SystemExit(1)"})
        with mock.patch("bench.trial.Trial.produce", side_effect=AssertionError("an agent ran")):
            status, printed = command("regrade", self.out, "--out", self.tmp / "again", "--no-calibration")
        self.assertEqual(status, 1)
        self.assertRegex(printed, r"1 outcome changed.*\n.*\nt2 +command +1 +passed +failed")
        parent, again = Run.open(self.out), Run.open(self.tmp / "again")
        self.assertEqual(again.manifest["parent"]["id"], parent.id)
        old, new = ({each.task: each.digests for each in one.records()} for one in (parent, again))
        self.assertEqual(old["t1"], new["t1"])
        self.assertEqual({name for name in old["t2"] if old["t2"][name] != new["t2"][name]}, {"task", "verifier"})
        self.assertEqual((integrity.check(again.folder), shared_bytes(self.out)), ([], before))

    def test_what_was_private_stays_private(self):
        leaky = agents.AgentOptions(commands=['echo "$TOKEN"; touch "$TOKEN"'], env=["TOKEN=a-long-secret"])
        self.execute(agents.reference(), *agents.load_agents(leaky), tasks=self.tasks()[:1])
        again = self.regrade(self.tasks()[:1])
        self.assertEqual(again.summary["passed"], 1)
        self.assertNotRegex(shared_bytes(again.folder), f"{HIDDEN}|a-long-secret".encode())

    def test_a_reviewer_can_regrade_a_copy_without_the_key_or_private(self):
        self.execute(agents.reference(), SOLVE, tasks=self.tasks()[:1])
        shutil.rmtree(self.out / "private")
        with mock.patch.dict(os.environ, BENCH_HOME=str(self.tmp / "home")):
            again = self.regrade(self.tasks()[:1])
            self.assertEqual(integrity.check(again.folder), [])
        reasons = {each.agent: each.reason for each in again.records()}
        self.assertEqual(reasons, {"reference": "not_regradable", "command": "passed"})
        self.assertFalse(again.manifest["parent"]["authenticated"])

    def test_an_edited_candidate_or_a_changed_workspace_is_refused(self):
        finished = self.execute(SOLVE)
        write(self.source, {"t1/public/new.txt": "x"})
        self.assertRaisesRegex(InputError, "t1: its public files", self.regrade)
        write(self.out, {f"{next(finished.records()).candidate}/candidate.json": "{}"})
        self.assertRaisesRegex(InputError, "the candidate of t.* was edited", self.regrade)
        self.assertFalse((self.tmp / "again").exists())
