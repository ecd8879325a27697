import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
from dataclasses import replace
from unittest import mock

from bench import agents, formats, run
from bench.core.candidate import Ending
from bench.core.errors import Fault, InputError
from bench.core.verdict import Verdict
from bench.results import Run, integrity
from bench.results.journal import lock_folder
from tests.run.fixtures import SOLVE, RunCase, command, lines
from tests.support import ROOT, environment, needs, write

KILLS = int(os.environ.get("BENCH_TEST_KILLS", 12))


def whole_lines(path):
    return [line for line in path.read_bytes().splitlines(True) if line.endswith(b"\n")] if path.exists() else []


def kill_and_resume(source, out):
    """In a process of its own, which has no threads and so can fork. Each child is a run that SIGKILLs itself.

    It does so just before a random one of its writes to the run's folder, or up to 10 ms later.
    """
    tasks, dice, kept = formats.load([str(source)]), random.Random(7), []
    options = run.RunOptions(out=out, resume=True, jobs=2, repeat=3)
    kills = 0
    while kills < KILLS:
        fuse, seconds = dice.randrange(55), dice.choice([0, dice.random() / 100])
        if (child := os.fork()) == 0:
            _die_in(options.out, fuse, seconds)
            run.execute(tasks, [agents.command(SOLVE)], options)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL), status
        kills += status == signal.SIGKILL
        now = whole_lines(options.out / "journal.jsonl")
        assert now[: len(kept)] == kept, "a finished trial was lost"
        kept = now
        if (options.out / "seal.json").exists():
            options, kept = replace(options, out=out.with_name(f"{out.name}-{kills}")), []


def _die_in(folder, writes, seconds):
    """Counting writes, and not time from the start, puts the kills among the trials on a slow machine too."""
    fuse = itertools.count(writes, -1)

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(event, args):
        writing = event in ("os.rename", "os.mkdir", "os.remove") or (event == "open" and args[2] & os.O_WRONLY)
        if writing and str(args[0]).startswith(str(folder)) and next(fuse) == 0:
            signal.setitimer(signal.ITIMER_REAL, seconds) if seconds else die()

    signal.signal(signal.SIGALRM, die)
    sys.addaudithook(watch)


class Counted:
    """An agent that solves the task, once its first `faults` starts have failed."""

    def __init__(self, faults=0):
        self.starts, self._faults = [], faults
        self.spec = replace(agents.command(SOLVE), act=self._act)

    def _act(self, trial):
        self.starts.append(trial.task.id)
        if len(self.starts) <= self._faults:
            raise Fault("provider_error", "down")
        return agents.command(SOLVE).act(trial)


class CrashTest(RunCase):
    def test_after_many_kills_nothing_is_lost_or_doubled_and_integrity_passes(self):
        script = "import sys, pathlib, tests.run.test_resume as t; t.kill_and_resume(*map(pathlib.Path, sys.argv[1:3]))"
        keep_home = f"import os, tests.support; os.environ['BENCH_HOME'] = {os.environ['BENCH_HOME']!r}; "
        argv = [sys.executable, "-c", keep_home + script, self.source, self.out]
        done = subprocess.run(argv, env=environment(), cwd=ROOT, capture_output=True, text=True, timeout=900)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertTrue(whole_lines(self.out / "journal.jsonl"), "the kills came before any work")
        for folder in self.tmp.glob("out*"):
            finished = self.execute(SOLVE, out=folder, resume=True, repeat=3)
            recorded = [each.key for each in finished.records("journal.jsonl") if each.reason != "interrupted"]
            self.assertCountEqual(recorded, finished.planned)
            self.assertEqual((finished.summary["passed"], integrity.check(folder)), (6, []))

    @needs("unshare", "mount")
    def test_a_full_disk_stops_the_run_and_loses_no_finished_trial(self):
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
            self.skipTest("mounting a small disk needs root")
        script = f"""
            mkdir disk && mount -t tmpfs -o size=80k small disk || exit
            "$0" -m bench run tasks --command '{SOLVE}' --repeat 4 --jobs 2 --out disk/run
            echo status $? && cp disk/run/journal.jsonl kept && mount -o remount,size=9m disk &&
            "$0" -m bench run --resume --out disk/run && cp -r disk/run out"""
        argv = ["unshare", "--mount", "sh", "-c", script, sys.executable]
        done = subprocess.run(argv, env=environment(), cwd=self.tmp, capture_output=True, text=True, timeout=600)
        self.assertEqual((done.returncode, "status 2" in done.stdout), (0, True), done.stderr)
        self.assertRegex(done.stderr, "No space left.*--resume")
        kept = whole_lines(self.tmp / "kept")
        self.assertTrue(kept)
        self.assertEqual(whole_lines(self.out / "journal.jsonl")[: len(kept)], kept)
        self.assertEqual((Run.open(self.out).summary["passed"], integrity.check(self.out)), (8, []))

    def test_half_a_record_is_dropped_and_only_its_trial_runs_again(self):
        self.execute(SOLVE)
        first, second = whole_lines(self.out / "journal.jsonl")
        write(self.out, {"journal.jsonl": first + second[:99], "results.jsonl": b""})
        (self.out / "seal.json").unlink()
        agent = Counted()
        finished = self.execute(agent.spec, resume=True)
        self.assertEqual((len(agent.starts), finished.summary["passed"], integrity.check(self.out)), (1, 2, []))

    def test_a_finished_agents_work_is_only_graded_unless_it_or_its_note_was_edited(self):
        edits = {
            "nothing": (lambda data: data, 0),
            "private/progress.jsonl": (lambda data: data.replace(b'"seconds":', b'"seconds":1'), 1),
            "candidates/*/candidate.json": (lambda data: data + b" ", 1),
        }
        for number, (pattern, (edit, reruns)) in enumerate(edits.items()):
            agent, options = Counted(), {"tasks": self.tasks()[:1], "out": self.tmp / str(number)}
            with mock.patch("bench.trial.Trial.grade", side_effect=KeyboardInterrupt):
                self.assertRaises(KeyboardInterrupt, self.execute, agent.spec, **options)
            for path in options["out"].glob(pattern):
                path.write_bytes(edit(path.read_bytes()))
            done = self.execute(agent.spec, resume=True, **options)
            self.assertEqual((len(agent.starts) - 1, done.summary["passed"], done.summary["retried"]), (reruns, 1, 0))
            self.assertEqual(integrity.check(done.folder), [])

    def test_two_writers_cannot_share_a_run(self):
        with lock_folder(self.out), self.assertRaisesRegex(InputError, "another process"):
            self.execute(SOLVE, resume=True)


class RetryTest(RunCase):
    def test_a_retry_supersedes_an_error_and_both_stay_in_the_journal(self):
        agent = Counted(faults=1)
        self.execute(agent.spec, jobs=1)
        finished = self.execute(agent.spec, resume=True)
        self.assertEqual(agent.starts, ["t1", "t2", "t1"])
        self.assertEqual([each["outcome"] for each in lines(self.out / "results.jsonl")], ["passed", "passed"])
        self.assertEqual([each["outcome"] for each in lines(self.out / "journal.jsonl")], ["error", "passed", "passed"])
        self.assertEqual((finished.summary["errors"], integrity.check(self.out)), (0, []))

    def test_where_the_candidate_was_captured_only_grading_is_retried(self):
        agent = Counted()
        with mock.patch("bench.verify.graders.verify", return_value=Verdict.of("judge_error", "judged", "no verdict")):
            self.assertEqual(self.execute(agent.spec).summary["errors"], 2)
        finished = self.execute(agent.spec, resume=True)
        self.assertEqual((len(agent.starts), finished.summary["passed"], integrity.check(self.out)), (2, 2, []))

    def test_work_that_an_outage_broke_off_is_done_again(self):
        self.execute(replace(agents.command(SOLVE), act=lambda trial: Ending("provider_error")))
        self.assertEqual(self.execute(SOLVE, resume=True).summary["passed"], 2)

    def test_the_folder_alone_is_enough_to_resume_from_anywhere(self):
        with mock.patch("bench.verify.graders.verify", side_effect=OSError("flaky")), contextlib.chdir(self.tmp):
            status, printed = command("run", "tasks", "--command", SOLVE, "--out", "out")
        self.assertEqual(status, 2)
        self.assertIn("run --resume --out out", printed)
        self.assertEqual(command("run", "--resume", "--out", self.out)[0], 0)
        self.assertEqual(Run.open(self.out).summary["agents"]["command"]["passed"], 2)
        self.assertEqual(command("run", "--resume", "--out", self.out, "--repeat", "1", "--scratch-gb", "50")[0], 0)


class RefusalTest(RunCase):
    def test_a_change_or_a_forgery_is_refused_by_name_and_the_run_is_left_alone(self):
        mount = write(self.tmp / "plugin", {"prompt.md": "be brief"})
        (spec,) = agents.load_agents(agents.AgentOptions(commands=["true"], mounts=[f"{mount}:/opt/plugin"]))
        self.execute(spec)
        (self.out / "seal.json").unlink()
        forge = lambda data: data.replace(b'"failed"', b'"passed"')  # noqa: E731
        edits = {
            "the task t2 differs": (self.source / "t2/hidden/check.py", lambda data: b"pass"),
            "the agent command differs: its files": (mount / "prompt.md", lambda data: b"be long"),
            r"journal.jsonl:1: the record of t\d .* forged": (self.out / "journal.jsonl", forge),
            r"results.jsonl:1: the record of t\d .* forged": (self.out / "results.jsonl", forge),
        }
        for message, (path, edit) in edits.items():
            data = path.read_bytes()
            path.write_bytes(edit(data))
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                self.execute(spec, resume=True)
            self.assertEqual(path.read_bytes(), edit(data))
            path.write_bytes(data)
        self.assertRaisesRegex(InputError, "its configuration", self.execute, "false", resume=True)
        self.assertRaisesRegex(InputError, "another --repeat", self.execute, spec, resume=True, repeat=2)
        self.assertRaisesRegex(InputError, "already holds a run", self.execute, spec)

    def test_arguments_from_an_edited_run_json_are_never_run(self):
        command("run", self.source, "--command", "echo honest", "--limit", "1", "--out", self.out)
        path = self.out / "run.json"
        path.write_bytes(path.read_bytes().replace(b"echo honest", b"echo planted"))
        self.assertRegex(str(command("run", "--resume", "--out", self.out)), r"^\(2, .*run.json: was edited, or made")
