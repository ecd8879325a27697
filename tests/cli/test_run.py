import os
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from bench.cli.sources import earlier_tasks
from bench.results import Run
from tests.run.fixtures import HIDDEN, SOLVE, RunCase, command, lines, shared_bytes
from tests.support import bench, needs_loopback, slow, write

PROJECT = Path(__file__).parents[2]


class RunCommandTest(RunCase):
    def run_command(self, *flags):
        return bench("run", str(self.source), "--out", str(self.out), *flags)

    def test_with_no_agent_it_says_that_the_reference_ran_and_writes_under_runs(self):
        done = bench("run", "tasks", cwd=self.tmp)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"reference +2/2 +100.0%")
        self.assertIn("No agent was named", done.stdout)
        self.assertEqual(len(list(self.tmp.glob("runs/*/summary.json"))), 1)

    def test_a_failure_is_status_1_and_excluded_tasks_are_named(self):
        done = self.run_command("--agent", "noop", "--exclude", "t2", "--env", "A=first", "--env=B=second", "-v")
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("1 excluded task: t2", done.stdout)
        self.assertIn(HIDDEN, done.stdout)
        self.assertNotRegex(shared_bytes(self.out), b"=first|=second")

    def test_a_dry_run_of_a_resume_refuses_what_the_resume_would(self):
        command("run", self.source, "--out", self.out, "--command", SOLVE)
        self.assertIn("0 trials would run", command("run", "--resume", "--dry-run", "--out", self.out)[1])
        (self.source / "t1/instruction.md").write_text("Something else.")
        self.assertIn("t1 differs", command("run", "--resume", "--dry-run", "--out", self.out)[1])
        (self.source / "t1/instruction.md").write_text("Task 1: write done to out.txt.\n")
        next(self.out.glob("traces/*")).write_text("{}")
        self.assertEqual(command("run", "--resume", "--dry-run", "--out", self.out)[0], 2)

    @needs_loopback
    def test_a_run_with_services_is_reopened_as_one(self):
        self.run_command("--command", SOLVE, "--task", "t1", "--services", "t1")
        tasks = earlier_tasks(Run.open(self.out), ["t1"], Namespace(bundle=None, flags={}))
        self.assertEqual(tasks[0].services, ())

    def test_tasks_that_were_not_chosen_are_hidden_too(self):
        suite = "**Fixture:** `app`\n```prompt\nGo.\n```\n## Must do\n- THE-RUBRIC\n"
        top = write(self.tmp / "top", {"suites/one.md": suite, "suites/two.md": suite, "app/a": "", "open": "IN-SIGHT"})
        look = ["--mount", f"{top}:/mnt/top", "--command", "cat /mnt/top/open /mnt/top/suites/* | tr A-Z a-z"]
        command("run", top / "suites", "--task", "one", "--out", self.out, *look)
        self.assertIn(b"in-sight", shared_bytes(self.out))
        self.assertNotIn(b"the-rubric", shared_bytes(self.out))

    def test_an_error_is_status_2_and_is_explained(self):
        (self.source / "t2/hidden/solve.sh").unlink()
        done = self.run_command()
        self.assertEqual(done.returncode, 2)
        self.assertIn("the task has no reference", done.stdout)

    def test_an_agent_that_crashes_is_quoted_once_without_its_secrets_or_the_checks(self):
        done = self.run_command("--command", 'echo early >&2; echo "no $KEY" >&2; exit 3', "--env", "KEY=long-secret")
        self.assertEqual(done.stdout.count("| The agent failed: exit status 3 (no [secret])"), 1, done.stdout)
        self.assertNotRegex(done.stdout, f"early|{HIDDEN}")

    def test_a_reference_that_crashes_is_quoted_only_on_request(self):
        (self.source / "t2/hidden/solve.sh").write_text("echo the-answer >&2; exit 3")
        self.assertNotIn("the-answer", self.run_command().stdout)
        self.assertIn("exit status 3 (the-answer)", bench("run", "tasks", "-v", cwd=self.tmp).stdout)

    def test_resuming_a_mistyped_folder_starts_nothing(self):
        done = bench("run", "--resume", "--out", str(self.out))
        self.assertEqual((done.returncode, self.out.exists()), (2, False))
        self.assertIn("holds no run to resume", done.stderr)

    @slow
    def test_a_path_near_a_run_is_answered_with_the_run(self):
        self.run_command("--limit", "1")
        bench("report", str(self.out), "--format", "bundle")
        for name in ("report", "integrity"):
            for path in (self.out / "report.html", self.out / "traces", self.out.parent):
                self.assertIn(f"did you mean {self.out}?", bench(name, str(path)).stderr)
        self.assertIn("unpack it", bench("integrity", f"{self.out}.tar.gz").stderr)
        self.assertIn("no such folder", bench("report", str(self.tmp / "absent")).stderr)

    def test_a_dry_run_lists_the_trials_and_writes_nothing(self):
        done = self.run_command("--command", SOLVE, "--repeat", "2", "--dry-run")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"t2 +command +2\n\n4 trials would run")
        self.assertFalse(self.out.exists())

    def test_a_bad_flag_gets_one_line_and_status_2(self):
        for flags in (["--jobs", "0"], ["--mount", str(self.tmp / "absent"), "--command", "true"]):
            done = self.run_command(*flags)
            self.assertEqual((done.returncode, done.stderr.count("\n")), (2, 1), done.stderr)
            self.assertIn(flags[0], done.stderr)

    def test_ctrl_c_keeps_finished_trials_and_records_no_unfinished_one(self):
        command = f"if grep -q 'Task 2'; then sleep 600; fi; {SOLVE}"
        argv = [sys.executable, "-m", "bench", "run", self.source, "--out", self.out, "--command", command]
        scratch = self.tmp / "scratch"
        with subprocess.Popen(
            [*argv, "--jobs", "2", "--scratch", scratch],
            cwd=PROJECT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            self.addCleanup(process.kill)
            next(line for line in process.stdout if "passed" in line)
            os.killpg(process.pid, signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        self.assertEqual(process.returncode, 130)
        self.assertIn("1 of 2 trials", errors)
        self.assertNotIn("Traceback", errors)
        self.assertEqual([record["task"] for record in lines(self.out / "results.jsonl")], ["t1"])
        self.assertEqual(list(scratch.iterdir()), [])
