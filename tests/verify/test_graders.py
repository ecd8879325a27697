"""Verdicts under load, and under a host that kills things. All of it runs on one core."""

import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from bench.core import machine
from bench.core.candidate import Candidate, Work
from bench.core.task import Brief, Limits, Script, Split, Step, Task
from bench.core.tree import Inline
from bench.core.verdict import Verdict
from bench.runtime import Runtime
from bench.sandbox.launcher import leftovers
from tests.support import SandboxCase, eventually, host_or_skip, slow

SPIN = "while :; do :; done"
# Uses this many hundredths of a second of CPU time, by the kernel's count.
COMPUTE = "while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ < /proc/$$/stat; [ $((u + s)) -lt {} ]; do :; done"


def scripted(line, **limits):
    return Task("t", "terminal_task", Brief(limits=Limits(**limits)), (Step("", (Script(("sh", "-c", line)),)),))


def split(checker):
    hidden = Inline.of({"check.py": f"import candidate, os\n{checker}"})
    return Task("t", "terminal_task", Brief(), (Step("", (Split("check.py"),)),), hidden=hidden)


class OneCoreCase(SandboxCase):
    @classmethod
    def setUpClass(cls):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
        cls.addClassCleanup(os.sched_setaffinity, 0, cores)
        cls.host = cls.enterClassContext(host_or_skip())
        cls.runtime = Runtime(cls.host)

    def verdict(self, task, agent="true"):
        verdict = self.trial(task, agent)[1]
        return verdict.reason, "graded_again" in verdict.facts


class LoadTest(OneCoreCase):
    def hog(self, count):
        for _ in range(count):
            process = self.enterContext(subprocess.Popen(["timeout", "60", "sh", "-c", SPIN], start_new_session=True))
            self.addCleanup(process.terminate)

    def test_no_more_checks_run_at_once_than_there_are_cores(self):
        running, most = [], []

        def verify(*_):
            running.append(None)
            most.append(len(running))
            time.sleep(0.02)
            running.pop()
            return Verdict.of("passed", "script")

        with mock.patch("bench.verify.graders.verify", verify), ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: self.grade(scripted("true"), Candidate((Work(),))), range(4)))
        self.assertEqual(most, [1] * 4)

    @slow
    def test_a_check_that_other_programs_starved_is_graded_again_and_gets_its_time(self):
        self.hog(3)
        self.assertEqual(self.verdict(scripted(COMPUTE.format(20), verify_seconds=0.5)), ("passed", True))

    def test_a_check_that_hangs_is_graded_once(self):
        for line, seconds in (("sleep 60", 0.2), (SPIN, 0.6)):
            with self.subTest(line):
                # Another program may take the core for a moment, and then a second grading is right.
                verdicts = (self.verdict(scripted(line, verify_seconds=seconds)) for _ in range(3))
                graded_once = ("verify_timeout", False) in verdicts
                if not graded_once and machine.is_busy():
                    self.skipTest("this machine is busy")
                self.assertTrue(graded_once)

    @slow
    def test_agents_that_share_a_core_each_get_their_time(self):
        task = scripted("true", agent_seconds=0.6)
        with ThreadPoolExecutor(6) as pool:
            candidates = list(pool.map(lambda _: self.trial(task, COMPUTE.format(15))[0], range(6)))
        self.assertEqual({each.steps[0].ending.reason for each in candidates}, {"finished"})

    @slow
    def test_an_agent_that_other_programs_starved_has_not_failed(self):
        self.hog(5)
        self.assertEqual(self.verdict(scripted("false", agent_seconds=0.6), SPIN), ("host_error", False))


class KillTest(OneCoreCase):
    def kill_once(self, which=lambda pid, parent: pid):
        """Kill a `sleep 61` in one of our own sandboxes, or its parent."""

        def found():
            for pid in leftovers.descendants(self.host._server.pid):
                try:
                    if Path(f"/proc/{pid}/cmdline").read_bytes() == b"sleep\x0061\x00":
                        return which(pid, int(Path(f"/proc/{pid}/stat").read_text().split()[3]))
                except OSError:
                    continue

        thread = threading.Thread(target=lambda: os.kill(eventually(found), signal.SIGKILL))
        thread.start()
        self.addCleanup(thread.join)

    def test_a_checker_that_is_killed_is_an_error(self):
        self.kill_once()
        self.assertEqual(self.verdict(split("os.execvp('sleep', ['sleep', '61'])")), ("host_error", False))

    def test_a_sandbox_that_is_killed_is_an_error(self):
        for task, agent in ((scripted("exec sleep 61"), "true"), (scripted("false"), "exec sleep 61")):
            self.kill_once(lambda pid, init: init)
            self.assertEqual(self.verdict(task, agent), ("host_error", False))

    def test_what_a_candidate_could_have_killed_is_graded_again(self):
        suicide = "assert candidate.run(['sh', '-c', 'kill -9 $$']).returncode == 0"
        for task in (scripted("kill -9 $$"), split(suicide)):
            self.assertEqual(self.verdict(task), ("check_failed", True))

    def test_a_pass_after_a_kill_must_be_repeated(self):
        reasons = ["check_failed", "passed", "check_failed"]

        def guess(check, submission):
            submission.conditions.killed = True
            return Verdict.of(reasons.pop(), "script")

        with mock.patch("bench.verify.graders.verify", guess):
            self.assertEqual(self.verdict(scripted("true")), ("check_failed", True))

    def test_an_agent_that_is_killed_has_failed_unless_the_host_ran_out_of_memory(self):
        for counts, reason in (([7, 7], "agent_exit"), ([7, 8], "host_error")):
            with mock.patch("bench.core.machine.oom_kills", side_effect=counts):
                self.assertEqual(self.verdict(scripted("false"), "kill -9 $$"), (reason, False))
