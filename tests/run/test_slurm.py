import os
import sys
import unittest
from unittest import mock

from bench.results import Run, integrity
from tests.run.cluster import PROGRAMS, Cluster
from tests.run.fixtures import SOLVE, RunCase, command
from tests.run.test_shards import verdicts
from tests.support import eventually, needs, write

SECRET = "a key's $value"
AGENT = ("--command", f"grep -q 'Task 1' && [ ${{#TOKEN}} = {len(SECRET)} ] && {SOLVE}", "--env", f"TOKEN={SECRET}")


class SubmissionTest(RunCase):
    def test_sbatch_gets_an_array_then_a_merge_after_any_end_and_the_users_options(self):
        write(self.tmp, {"bin/sbatch": f'#!/bin/sh\necho "$BENCH_ENV_1 $*" >> {self.tmp}/calls; echo "41;cluster"\n'})
        (self.tmp / "bin/sbatch").chmod(0o755)
        flags = ["--slurm", "--sbatch=-p gpu", "--sbatch=--time=1:00", "--out", self.out]
        with mock.patch.dict(os.environ, PATH=f"{self.tmp}/bin:{os.environ['PATH']}"):
            self.assertEqual(command("run", self.source, *AGENT, *flags)[0], 0)
            self.assertRegex(str(command("run", self.source, *AGENT, *flags)), r"^\(2, .*--resume")
            self.assertEqual(command("run", "--resume", "--out", self.out, *AGENT[2:])[0], 2)
            with mock.patch.dict(os.environ, TOKEN=SECRET):
                self.assertEqual(command("run", "--resume", "--out", self.out)[0], 0)
        array, merge, again, _ = (self.tmp / "calls").read_text().splitlines()
        self.assertRegex(again, "-p gpu --time=1:00 .*--array=1-2 ")
        self.assertRegex(array, r"^a key's \$value .* -p gpu --time=1:00 .*--array=1-2 ")
        self.assertRegex(merge, r"-p gpu --time=1:00 .*--dependency=afterany:41 ")
        self.assertEqual([path for path in self.out.rglob("*.*") if b"$value" in path.read_bytes()], [])

    def submitted(self, *flags, refusing="nothing"):
        """What was printed, and the options of each job that sbatch took."""
        script = f'#!/bin/sh\ncase "$*" in *{refusing}*) echo no >&2;; *) echo "$*" >> {self.tmp}/calls; echo 41;; esac'
        write(self.tmp, {"bin/sbatch": script, "calls": ""}).joinpath("bin/sbatch").chmod(0o755)
        with mock.patch.dict(os.environ, PATH=f"{self.tmp}/bin:{os.environ['PATH']}"):
            status, printed = command("run", self.source, "--slurm", "--resume", "--out", self.out, *flags)
        self.assertEqual(status, 0, printed)
        return printed, *(self.tmp / "calls").read_text().splitlines()

    def test_shards_can_be_throttled(self):
        self.assertIn(" --array=1-2%1 ", self.submitted("--shards-at-once", "1")[1])
        self.assertNotIn("at-once", (self.out / "private/slurm/shard.sh").read_text())

    def test_shards_ask_for_the_cores_and_memory_of_their_trials_unless_the_user_has_chosen(self):
        expected = {
            "--repeat=1": ["--cpus-per-task=1", "--mem=768M"],
            "--jobs=4": ["--cpus-per-task=4", "--mem=1536M"],
            "--sbatch=-c 8": ["--mem=2560M"],
            "--sbatch=--cpus-per-task=2 --mem-per-cpu=1G": ["--cpus-per-task=2", "--mem-per-cpu=1G"],
        }
        for flag, options in expected.items():
            _, array, merge = self.submitted(flag)
            self.assertEqual([word for word in array.split() if word.startswith(("--cpus", "--mem"))], options)
            self.assertNotIn("--mem=", merge)

    def test_a_cluster_that_refuses_that_request_gets_the_shards_without_it_and_the_user_is_told(self):
        printed, array, _ = self.submitted(refusing="--mem")
        self.assertIn("--array", array)
        self.assertIn("Submitted without --cpus-per-task=1 --mem=768M", printed)

    def test_flags_that_do_not_fit_are_refused_and_a_dry_run_writes_nothing(self):
        for flags in (["--shards=2"], ["--slurm", "--shard=1/2"], ["--slurm", "--shards=3"], ["--shard=0/2"]):
            self.assertEqual(command("run", self.source, "--out", self.out, *flags)[0], 2, flags)
        status, printed = command("run", self.source, "--out", self.out, "--slurm", "--dry-run", *AGENT)
        self.assertEqual((status, self.out.exists()), (0, False))
        self.assertIn('--env TOKEN="$BENCH_ENV_1"', printed)


@needs(*PROGRAMS)
@unittest.skipUnless(os.geteuid() == 0, "Slurm's daemons need root")
class RealSlurmTest(RunCase):
    def test_a_sharded_run_gives_the_verdicts_of_a_local_one_and_can_be_resumed(self):
        flags = [self.source, *AGENT, "--agent", "reference", "--repeat", "2"]
        self.assertEqual(command("run", *flags, "--out", self.tmp / "local")[0], 1)
        local, bench = Run.open(self.tmp / "local"), [sys.executable, "-m", "bench", "run", "--out", self.out]
        self.assertEqual(local.summary["passed"], 6)
        held = ("--shards-at-once", "2", "--sbatch=--hold")
        with Cluster(self.tmp / "slurm") as cluster:
            done = cluster.run(*bench, *flags, "--slurm", "--shards", "3", *held, cwd=self.tmp)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertRegex(cluster.run("scontrol", "show", "job", "1").stdout, r"(?s)Throttle=2.*MemoryNode=768M")
            cluster.run("scancel", "1_2")
            cluster.run("scontrol", "release", "1,2")
            self.assertTrue(eventually(cluster.idle, 300), cluster.logs())
            self.assertIn("slurm/2: is not a run", cluster.logs())
            first = (self.out / "private/slurm/1/journal.jsonl").read_bytes()

            done = cluster.run(*bench, *flags, "--slurm", "--resume", cwd=self.tmp)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertTrue(eventually(cluster.idle, 300), cluster.logs())
            self.assertTrue((self.out / "seal.json").exists(), cluster.logs())
        self.assertEqual((self.out / "private/slurm/1/journal.jsonl").read_bytes(), first)
        self.assertEqual((verdicts(Run.open(self.out)), integrity.check(self.out)), (verdicts(local), []))
