"""The reference as a control: whether the agent is wrong, or the task is broken here."""

import json
import os
import time
from dataclasses import replace
from unittest import mock

from bench import agents
from bench.results import Run
from bench.run.calibration import Calibrator
from tests.run.fixtures import HIDDEN, SOLVE, RunCase, command, shared_bytes
from tests.support import write
from tests.verify.test_freedoms import EMPTYING, ORACLES, PURE, task_of


class CalibrationTest(RunCase):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, BENCH_HOME=str(self.tmp / "home")))
        self.runs = self.enterContext(mock.patch.object(Calibrator, "_run", autospec=True, side_effect=Calibrator._run))

    def seen(self, done):
        return {record.task: (record.reason, record.calibration) for record in done.records()}

    def test_a_task_whose_reference_fails_keeps_its_outcome_and_is_named_everywhere(self):
        write(self.source, {"t2/hidden/solve.sh": f"echo {HIDDEN}"})
        line = f"grep -q 'Task 1' && {SOLVE}; true"
        status, printed = command("run", self.source, "--command", line, "--repeat", 2, "--out", self.out)
        done = Run.open(self.out)
        self.assertEqual(self.seen(done), {"t1": ("passed", None), "t2": ("check_failed", "reference_failed")})
        self.assertEqual((status, done.summary["reference_failed"], self.runs.call_count), (1, ["t2"], 1))
        self.assertRegex(printed, r"of sound tasks.*\n.* 50.0% .* 100.0%(?s:.*)reference fails here too on 1 task: t2")
        self.assertIn("fails here too: `t2`", command("report", self.out, "--format", "markdown")[1])
        self.assertNotIn(HIDDEN.encode(), shared_bytes(self.out))

    def test_a_pass_is_cached_until_the_task_changes_and_a_failure_is_not(self):
        write(self.source, {"t2/hidden/solve.sh": "true"})
        self.execute(agents.reference(), agents.noop())
        self.assertEqual(self.runs.call_count, 0)
        done = self.execute(agents.noop(), out=self.tmp / "second")
        self.assertEqual((self.seen(done)["t1"], self.runs.call_count), (("check_failed", "reference_passed"), 1))
        write(self.source, {"t1/hidden/check.py": "assert False"})
        self.assertEqual(self.execute(agents.noop(), out=self.tmp / "third").summary["reference_failed"], ["t1", "t2"])

    def test_a_pass_is_held_to_the_reference_and_then_to_its_cached_calibration(self):
        tasks = [replace(task_of(ORACLES[:1], PURE), id="t1")]
        cheat = agents.command(f"cat > m.py <<END\n{EMPTYING}\nEND")
        for out in ("first", "second"):
            done = self.execute(cheat, tasks=tasks, out=self.tmp / out)
            self.assertEqual((self.seen(done), self.runs.call_count), ({"t1": ("tests_failed", "reference_passed")}, 1))
        done = self.execute(cheat, tasks=tasks, no_calibration=True)
        self.assertEqual(self.seen(done), {"t1": ("passed", "not_calibrated")})

    def test_the_trial_that_waits_for_a_calibration_is_not_charged_its_time(self):
        clock = mock.Mock(monotonic=lambda: time.monotonic() + 1e6 * self.runs.call_count)
        with mock.patch("bench.trial.time", clock), mock.patch("bench.run.recorder.time", clock):
            cheat = agents.command(f"cat > m.py <<END\n{EMPTYING}\nEND")
            (record,) = self.execute(cheat, tasks=[task_of(ORACLES[:1], PURE)]).records()
        self.assertEqual((self.runs.call_count, record.seconds // 1e6), (1, 0))

    def test_it_needs_a_reference_and_no_network_and_can_be_switched_off(self):
        first, second = self.tasks()
        tasks = [replace(first, reference=None), replace(second, brief=replace(second.brief, hosts=("a.test",)))]
        for options in ({"tasks": tasks}, {"no_calibration": True, "out": self.tmp / "off"}):
            done = self.execute(agents.noop(), **options)
            self.assertEqual(set(self.seen(done).values()), {("check_failed", "not_calibrated")})
        self.runs.assert_not_called()

    def test_the_agents_timeout_is_not_the_references(self):
        write(self.source, {"t1/hidden/solve.sh": f"sleep 0.1; {SOLVE}"})
        command("run", self.source, "--agent=noop", "--limit=1", "--timeout=0.05", "--out", self.out)
        self.assertEqual(self.seen(Run.open(self.out))["t1"][1], "reference_passed")

    def test_a_reference_may_use_what_the_agent_was_given(self):
        write(self.source, {"t1/hidden/solve.sh": f'test "$TOOL" && {SOLVE}'})
        (agent,) = agents.load_agents(agents.AgentOptions(commands=["true"], env=["TOOL=1"]))
        self.assertEqual(self.execute(agent, tasks=self.tasks()[:1]).summary["reference_failed"], [])

    def test_a_check_that_cannot_start_is_the_tasks_error_unless_the_agent_caused_that(self):
        def toml(line, parser="exit"):
            return f'family = "terminal_task"\n[verify]\ncommand = {line.split()}\nparser = "{parser}"'

        files = {"t1/task.toml": toml("no-such-runner"), "t2/task.toml": toml("./made")}
        files |= {"t2/hidden/solve.sh": "cp /bin/true made"}
        files |= {"t3/task.toml": toml("python3 -m no_such_runner", "junit"), "t3/instruction.md": "Go."}
        write(self.source, files | {"t3/hidden/solve.sh": "true"})
        reasons = {task: seen[0] for task, seen in self.seen(self.execute(agents.noop())).items()}
        self.assertEqual(reasons, {"t1": "task_error", "t2": "check_failed", "t3": "task_error"})

    def test_a_replay_file_that_covers_only_some_tasks_gets_a_notice(self):
        write(self.tmp, {"some.jsonl": json.dumps({"instance_id": "t1", "model_patch": ""})})
        printed = command("run", self.source, "--agent", f"replay:{self.tmp}/some.jsonl", "--dry-run")[1]
        self.assertIn("some.jsonl has nothing for 1 of 2 tasks", printed)
