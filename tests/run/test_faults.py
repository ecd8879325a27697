"""One suite, run calmly and then under every fault at once. The verdicts and the bill must be the same."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
import unittest
from collections import Counter
from contextlib import suppress
from pathlib import Path

from bench.results import Run, integrity
from bench.sandbox.launcher import leftovers
from tests.network.provider import Provider, Raw
from tests.network.provider import Run as Command
from tests.support import ROOT, TempCase, environment, eventually, host_or_skip, needs, write

TASKS = 40
COST = 0.0002  # of one reply
TOML = """family = "terminal_task"
[limits]
disk_mb = 2048
agent_seconds = 5
verify_seconds = 0.5
[verify]
command = ["sh", "-c", "test -s answer.sh && . ./answer.sh"]  # a full disk leaves it empty
parser = "exit"
"""
ANSWERS = {
    "true": "passed",
    "false": "check_failed",
    "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done": "passed",
    "sleep 0.7": "verify_timeout",
    "while :; do :; done": "verify_timeout",
}


class Model:
    """Writes each task's answer in two steps, and keeps the provider's books."""

    def __init__(self, answers):
        self.answers, self.billed, self.finished = answers, 0, Counter()
        self.lock, self.allowed = threading.Lock(), float("inf")

    def __call__(self, request):
        task = int(re.search(r"Task (\d+)", request.text)[1])
        with self.lock:
            if self.billed >= self.allowed:
                return Raw(0)
            self.billed += 1
            self.finished[task] += request.results == 2
        steps = [Command(f"echo '{self.answers[task]}' > draft"), Command("cp draft answer.sh"), "Done."]
        return steps[request.results]


@unittest.skipUnless(os.environ.get("BENCH_TEST_FAULTS"), "FaultTest runs this in a mount namespace of its own")
class Scenario(TempCase):
    """$BENCH_TEST_FAULTS is the seed."""

    def start(self, out, *more):
        flags = "--model", "m", "--base-url", self.provider.url, "--price", "1,10", "--scratch", self.scratch
        argv = sys.executable, "-m", "bench", "run", self.tmp / "tasks", *flags, "--resume", "--out", out, *more
        process = self.enterContext(subprocess.Popen(argv, env=environment(), cwd=self.tmp, stdout=subprocess.DEVNULL))
        self.addCleanup(process.kill)
        return process

    def allow(self, replies):
        """The provider gives this many more replies, and then goes away."""
        self.model.allowed = self.model.billed + replies
        self.assertTrue(eventually(lambda: self.model.billed >= self.model.allowed))

    def test_faults(self):
        dice = random.Random(int(os.environ["BENCH_TEST_FAULTS"]))
        answers = [*ANSWERS, *dice.choices([*ANSWERS][:3], k=TASKS - len(ANSWERS))]
        dice.shuffle(answers)
        for number in range(TASKS):
            files = {"task.toml": TOML, "instruction.md": f"Task {number}"}
            write(self.tmp / f"tasks/{number}", files | {"hidden/solve.sh": "echo true > answer.sh"})
        self.scratch, calm, rough = self.tmp / "scratch", self.tmp / "calm", self.tmp / "rough"
        self.scratch.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "small", self.scratch], check=True)
        self.addCleanup(subprocess.run, ["umount", "--lazy", self.scratch])
        self.provider = self.enterContext(Provider(lambda request: self.model(request)))

        self.model = Model(answers)
        self.start(calm).wait()
        expected = {str(number): ANSWERS[answer] for number, answer in enumerate(answers)}
        self.assertEqual({each.task: each.reason for each in Run.open(calm).records()}, expected)

        self.model = Model(answers)
        hog = self.enterContext(subprocess.Popen(["timeout", "120", "sh", "-c", "while :; do :; done"]))
        self.addCleanup(hog.terminate)
        self.model.allowed = 0
        process = self.start(rough, "--jobs=32")
        self.allow(dice.randrange(70, 85))
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.2)
        process.send_signal(signal.SIGCONT)
        # A reply that is on its way at a SIGKILL is billed unseen, so the kill waits for those that were sent.
        self.assertTrue(eventually(lambda: self.noted(rough) == (self.model.billed, self.model.finished.total())))
        process.kill()
        process.wait()

        process = self.start(rough, "--jobs=32")
        self.allow(dice.randrange(5, 15))
        with suppress(OSError), open(self.scratch / "filler", "wb", 0) as filler:
            while True:
                filler.write(bytes(1 << 16))
        self.model.allowed = float("inf")
        eventually(lambda: b"scratch disk was full" in b"".join(map(Path.read_bytes, rough.glob("private/*.txt"))))
        (self.scratch / "filler").unlink()
        self.assertEqual(process.wait(), 2)
        self.assertEqual(self.start(rough, "--jobs=32").wait(), 1)

        done = Run.open(rough)
        self.assertEqual({each.task: each.reason for each in done.records()}, expected)
        self.assertEqual(max(self.model.finished.values()), 1, "an agent that had finished ran again")
        self.assertAlmostEqual(done.summary["usage"]["cost_usd"], self.model.billed * COST)
        self.assertEqual((done.summary["reference_failed"], integrity.check(rough)), ([], []))
        reasons = {each.reason for each in done.records("journal.jsonl")}
        self.assertLessEqual({"interrupted", "host_error"}, reasons)

    def noted(self, out):
        """How many replies and how many candidates the run has on disk."""
        lines = (out / "private/progress.jsonl").read_bytes().splitlines(True)
        names = Counter(json.loads(line)["name"] for line in lines if line.endswith(b"}\n"))
        return names["usage"], names["candidate"]


class FaultTest(TempCase):
    @needs("unshare", "mount")
    def test_under_load_stops_kills_outages_and_a_full_disk_the_verdicts_and_the_bill_hold(self):
        host_or_skip().close()
        if os.geteuid() or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
            self.skipTest("mounting a small disk needs root")
        argv = "unshare", "--mount", sys.executable, "-m", "unittest", f"{__name__}.Scenario"
        env = {"BENCH_TEST_FAULTS": "1"} | environment()
        done = subprocess.run(argv, env=env, cwd=ROOT, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_a_suspension_costs_neither_an_agent_nor_a_check_its_time(self):
        host_or_skip().close()
        slow = "for n in 1 2 3 4 5 6; do sleep 0.05; done; "
        toml = TOML.replace("agent_seconds = 5", "agent_seconds = 1").replace("0.5", "1")
        # One task's agent is slow, and the other's check.
        for name, work in {"agent": f"{slow}echo true > answer.sh", "check": f"echo '{slow}' > answer.sh"}.items():
            write(self.tmp / "tasks" / name, {"task.toml": toml, "instruction.md": work})
        argv = sys.executable, "-m", "bench", "run", "tasks", "--command", "sh", "--jobs", "2", "--out", "out"
        with subprocess.Popen(argv, env=environment(), cwd=self.tmp, stdout=subprocess.DEVNULL) as process:

            def both_sleep():
                pids = [process.pid, *leftovers.descendants(process.pid)]
                with suppress(OSError):
                    return [Path(f"/proc/{pid}/comm").read_text() for pid in pids].count("sleep\n") == 2 and pids

            pids = eventually(both_sleep)
            leftovers.signal_all(pids, signal.SIGSTOP)
            time.sleep(1.1)
            leftovers.signal_all(pids, signal.SIGCONT)
        seen = {each.task: (each.reason, each.ending, each.facts) for each in Run.open(self.tmp / "out").records()}
        self.assertEqual(seen["agent"][:2], ("passed", "finished"))
        self.assertEqual(seen["check"], ("passed", "finished", {"graded_again": True}))


def load_tests(loader, tests, pattern):
    return loader.loadTestsFromTestCase(FaultTest)
