"""Exit statuses for CI: `--fail-under` and `compare --fail-on-loss`."""

import io
from contextlib import redirect_stdout

from bench.cli import gate
from tests.results.fixtures import make_run, record
from tests.results.test_statistics import records
from tests.run.fixtures import SOLVE, RunCase, command
from tests.support import TempCase, write

HALF = f"grep -q 'Task 1' && {SOLVE}"


class FailUnderTest(RunCase):
    def gated(self, *flags):
        return command("run", self.source, "--out", self.out, *flags)

    def test_only_the_score_decides_and_a_resume_keeps_or_changes_the_bar(self):
        status, printed = self.gated("--command", HALF, "--fail-under", "50%")
        self.assertEqual(status, 0, printed)
        self.assertIn("command: 50% (1/2) meets --fail-under 50%", printed)
        self.assertEqual(command("run", "--resume", "--out", self.out)[0], 0)
        self.assertEqual(command("run", "--resume", "--out", self.out, "--fail-under", "0.51")[0], 1)

    def test_a_baseline_is_exempt(self):
        write(self.tmp, {"a.toml": f'[agents.baseline]\npreset = "noop"\n[agents.new]\ncommand = "{SOLVE}"\n'})
        status, printed = self.gated("--task", "t1", "--agents", self.tmp / "a.toml", "--fail-under", "1")
        self.assertEqual(status, 0, printed)
        self.assertIn("baseline: 0% (0/1) is exempt", printed)

    def test_merge_gates_the_whole_run(self):
        for number in "12":
            command("run", self.source, "--command", HALF, "--shard", f"{number}/2", "--out", self.tmp / number)
        for status, least in enumerate(("0.5", "0.6")):
            argv = ("merge", self.tmp / "1", self.tmp / "2", "--out", self.tmp / least, "--fail-under", least)
            self.assertEqual(command(*argv)[0], status)

    def test_a_gate_that_could_not_work_is_refused_before_the_run(self):
        for text in ("80", "101%", "-0.1", "nan", "0,8", ""):
            self.assertRegex(str(self.gated(f"--fail-under={text}")), r"^\(2, .*is not a score")
        self.assertRegex(str(self.gated("--fail-under", "1", "--slurm")), r"^\(2, .*does not go with --slurm")
        self.assertRegex(str(command("run", "red-team", "--fail-under", "1")), r"^\(2, .*add --judge-model")
        self.assertFalse(self.out.exists())


class StoredRunTest(TempCase):
    def stored(self, name, *parts):
        return make_run(self.tmp / name, [each for part in parts for each in part])

    def test_an_error_stands_and_a_lone_baseline_is_gated(self):
        run = self.stored("a", records([(1, 0)], "baseline"))
        with redirect_stdout(io.StringIO()):
            self.assertEqual([gate.status(run, 0.5, usual) for usual in (1, 2)], [1, 2])

    def test_only_a_loss_beyond_the_interval_fails(self):
        good, near, bad = (self.stored(str(n), records([(1, 1)] * n + [(1, 0)] * (10 - n))).folder for n in (10, 9, 1))
        for pair, status in (((good, bad), 1), ((good, near), 0), ((bad, good), 0)):
            self.assertEqual(command("compare", *pair, "--fail-on-loss")[0], status)
        self.assertEqual(command("compare", good, bad, "--fail-on-loss", "--json")[0], 1)
        self.assertEqual(command("compare", good, bad)[0], 0)

    def test_a_side_with_no_verdict_is_an_error_and_not_a_loss_or_a_tie(self):
        good = self.stored("good", records([(1, 1)])).folder
        for reason in ("provider_error", "no_judge"):
            other = self.stored(reason, [record("t0", "a", 1, reason)]).folder
            for pair in ((good, other), (other, good)):
                self.assertRegex(str(command("compare", *pair, "--fail-on-loss")), r"^\(2, .*1 trial with no verdict")

    def test_each_agent_is_compared_with_its_own_baseline(self):
        passes = {"weak-baseline": 0, "weak": 0, "strong-baseline": 1, "strong": 0}
        run = self.stored("a", *(records([(1, passed)] * 10, label) for label, passed in passes.items()))
        self.assertEqual(command("compare", run.folder, "--fail-on-loss")[0], 1)
