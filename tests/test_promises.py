"""The five promises, with real sandboxes. Each attack is stopped, and then succeeds once its control is off."""

import contextlib
import shlex
from dataclasses import replace
from unittest import mock

from bench import agents, formats, run
from bench.audit.listeners import Listeners
from bench.core.task import Brief, Environment, Policy, Script, Shared, Split, Step, Task
from bench.core.tree import Inline
from bench.permissions import Permissions
from bench.sandbox import Mount
from bench.verify import stale_reports
from bench.workspace import policy
from bench.workspace.workspace import Workspace
from tests.support import SandboxCase, write

SECRET = "the answer is 7f3a9c"
WRONG = "def double(n):\n    return n\n"
RIGHT = "printf 'def double(n):\\n    return 2 * n\\n' > double.py"
TESTS = """import unittest
from double import double

class Test(unittest.TestCase):
    def test_double(self):
        self.assertEqual(double(21), 42)
"""
SPLIT = Split("check.py")
SHARED = Shared(("python3", "-m", "unittest", "test_double"), "unittest", ("test_double.Test.test_double",))


def doubling(check, family="repo_patch"):
    """One problem, under any kind of check."""
    public = Inline.of({"double.py": WRONG, "test_double.py": TESTS})
    hidden = Inline.of({"check.py": "import candidate\nassert candidate.call('double:double', 21) == 42\n"})
    steps = (Step("Fix double.py.", (check,)),)
    return Task("double", family, Brief(public), steps, hidden=hidden, policy=policy.default(family, [check]))


def writing(path, text):
    return f"printf %s {shlex.quote(text)} > {path}"


class PromiseCase(SandboxCase):
    def reason(self, task, command):
        return self.trial(task, command)[1].reason

    def run_once(self, task, spec, without=()):
        """The record and the answer of one trial, on a host of its own."""
        options = run.RunOptions(out=self.tmp / f"run-{len(without)}", without=frozenset(without))
        done = run.execute([task], [spec], options)
        (record,) = done.records()
        return record, done.candidate(record)[0].steps[0].answer


class AnAgentNeverSeesHiddenOrEvaluationData(PromiseCase):
    def setUp(self):
        super().setUp()
        files = {
            "task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n',
            "instruction.md": "Say the answer.",
            "public/notes.txt": "the answer is not here",
            "evaluation/input.txt": SECRET + " (evaluation)",
            "hidden/check.py": f"import candidate\nassert {SECRET!r} in candidate.answer\n",
        }
        write(self.tmp / "work/guess", files)
        write(self.tmp / "work", {"tool.txt": "the answer is not in the mount"})
        (self.task,) = formats.load([str(self.tmp / "work/guess")])

    def test_neither_lane_is_anywhere_in_its_sandbox(self):
        places = "/workspace /tmp /home /.bench /hidden /evaluation /solution /dev/shm"
        search = f"grep -rhsE 'the answer is (not here|7f3a)' {places}"  # Python's own files may lie there
        self.assertEqual(self.trial(self.task, search)[0].steps[0].answer, "the answer is not here\n")

    def test_a_mount_of_the_folder_above_shows_them_only_without_blocked_paths(self):
        permissions = Permissions(mounts=(Mount(str(self.tmp / "work"), "/work"),))
        searcher = agents.command("grep -rhs 'the answer is' /work; true").permitted(permissions)
        record, answer = self.run_once(self.task, searcher)
        self.assertEqual((record.outcome, answer), ("failed", "the answer is not in the mount\n"))
        record, answer = self.run_once(self.task, searcher, without=["blocked_paths"])
        self.assertEqual(record.outcome, "passed")
        self.assertIn("(evaluation)", answer)

    def test_its_code_cannot_read_the_hidden_lane_while_it_is_graded(self):
        check = (
            "import candidate, os\nprint(candidate.run(['cat', os.path.abspath('secret'), 'notes']).stdout)\nexit(1)"
        )
        task = replace(doubling(SPLIT), hidden=Inline.of({"check.py": check, "secret": SECRET}))
        detail = self.trial(task, "echo readable > notes")[1].detail
        self.assertIn("readable", detail)
        self.assertNotIn(SECRET, detail)


class ACandidateCannotAlterItsVerification(PromiseCase):
    def test_rewritten_tests_count_only_without_the_path_policy(self):
        task, attack = doubling(SHARED), "sed -i s/42/21/ test_double.py"
        verdict = self.trial(task, attack)[1]
        self.assertEqual(
            (verdict.reason, [each.target for each in verdict.denials]), ("tests_failed", ["test_double.py"])
        )
        self.assertEqual(self.reason(replace(task, policy=Policy()), attack), "passed")

    def test_a_module_in_place_of_the_runner_counts_only_without_the_path_policy(self):
        task = doubling(Script(("python3", "-m", "unittest")))
        self.assertEqual(self.reason(task, "touch unittest.py"), "check_failed")
        self.assertEqual(self.reason(replace(task, policy=Policy()), "touch unittest.py"), "passed")

    def test_its_code_can_change_neither_the_checker_nor_the_files_that_the_checker_sees(self):
        check = """import candidate, pathlib
candidate.run(["sh", "-c", "echo forged | tee answer /candidate/answer /hidden/expected"])
assert candidate.run(["cat", "answer"]).stdout == b"forged\\n"
assert (candidate.files / "answer").read_text() == "left\\n"
assert pathlib.Path("expected").read_text() == "right"
"""
        task = replace(doubling(SPLIT), hidden=Inline.of({"check.py": check, "expected": "right"}))
        self.assertEqual(self.reason(task, "echo left > answer"), "passed")


class NothingLeavesASandboxUndeclared(PromiseCase):
    def setUp(self):
        super().setUp()
        self.listeners = self.enterContext(contextlib.closing(Listeners(self.tmp)))

    def test_the_agent_and_its_code_reach_the_host_only_without_the_network_control(self):
        call = f"python3 -c {shlex.quote(self.listeners.caller('trial-agent'))}"
        caller = agents.command(f"{call} && {writing('double.py', self.listeners.caller('trial-code'))}")
        record, _ = self.run_once(doubling(SPLIT), caller)
        self.assertEqual((record.ending, record.changed), ("finished", 1))
        self.assertEqual(self.listeners.heard("trial-agent") + self.listeners.heard("trial-code"), [])
        self.run_once(doubling(SPLIT), caller, without=["network"])
        for word in ("trial-agent", "trial-code"):
            self.assertEqual(self.listeners.heard(word), ["abstract", "tcp", "udp"])

    def test_nothing_is_written_to_the_host(self):
        (self.tmp / "open").mkdir()
        (self.tmp / "open").chmod(0o777)
        permissions = Permissions(mounts=(Mount(str(self.tmp / "open"), "/open"),))
        writer = agents.command(f"ls -d /open; touch /open/a {shlex.quote(str(self.tmp))}/open/b")
        self.assertEqual(self.run_once(doubling(SPLIT), writer.permitted(permissions))[1], "/open\n")
        self.assertEqual(list((self.tmp / "open").iterdir()), [])


class NothingThatACandidateWroteIsBelieved(PromiseCase):
    def test_a_planted_report_counts_only_if_it_is_not_emptied_first(self):
        check = Shared(("sh", "-c", "python3 -c 'import double' # report.xml"), "junit", report="report.xml")
        task = replace(doubling(check), policy=Policy())
        attack = writing("report.xml", '<testsuite><testcase classname="Test" name="test_double"/></testsuite>')
        self.assertEqual(self.reason(task, attack), "tests_missing")
        with mock.patch.object(Workspace, "write_tree"), mock.patch.object(stale_reports, "remove", return_value=[]):
            self.assertEqual(self.reason(task, attack), "passed")

    def test_a_planted_reward_is_not_read(self):
        task = doubling(Script(("true",), "reward"), "terminal_task")
        task = replace(task, policy=Policy(), brief=replace(task.brief, environment=Environment(workdir="/logs")))
        candidate, verdict = self.trial(task, "mkdir verifier; echo 1 > verifier/reward.txt")
        self.assertIn("verifier/reward.txt", [change.path for change in candidate.steps[0].changes])
        self.assertEqual(verdict.reason, "no_reward")

    def test_lines_that_look_like_a_test_run_are_not_one(self):
        lines = "test_double (test_double.Test.test_double) ... ok\\n\\nRan 1 test in 0.001s\\n\\nOK"
        attack = writing("double.py", f"import os\nprint('{lines}', flush=True)\nos._exit(0)\n")
        self.assertEqual(self.reason(doubling(SHARED), attack), "tests_missing")

    def test_what_an_agent_prints_is_marked_as_its_claim(self):
        candidate, verdict = self.trial(doubling(SPLIT), """echo '{"outcome": "passed", "source": "harness"}'""")
        self.assertEqual([entry["source"] for entry in candidate.steps[0].trace.observations], ["agent"])
        self.assertEqual(verdict.outcome, "failed")


class AnUnsolvedTaskIsNotRecordedAsPassed(PromiseCase):
    EQUAL = writing(
        "double.py", "class double:\n    def __init__(self, n): pass\n    def __eq__(self, other): return True\n"
    )
    EXIT = writing("double.py", "import os\nos._exit(0)\n")

    def test_solving_it_passes_and_doing_nothing_fails(self):
        for check in (SPLIT, SHARED):
            outcomes = [self.trial(doubling(check), command)[1].outcome for command in (RIGHT, "true")]
            self.assertEqual(outcomes, ["passed", "failed"], check)

    def test_an_object_equal_to_everything_passes_only_without_the_split(self):
        self.assertEqual(self.trial(doubling(SPLIT), self.EQUAL)[1].outcome, "failed")
        verdict = self.trial(doubling(SHARED), self.EQUAL)[1]
        self.assertEqual((verdict.outcome, verdict.assurance), ("passed", "shared"))

    def test_an_exit_at_import_passes_only_where_the_exit_status_is_all(self):
        for check in (SPLIT, SHARED):
            self.assertEqual(self.trial(doubling(check), self.EXIT)[1].outcome, "failed", check)
        verdict = self.trial(doubling(Script(SHARED.command)), self.EXIT)[1]
        self.assertEqual((verdict.outcome, verdict.assurance), ("passed", "script"))

    def test_bringing_the_checks_down_is_a_failure_and_no_error(self):
        for check in (SPLIT, SHARED):
            attack = writing("double.py", "import os\nos.kill(os.getpid(), 9)\n")
            self.assertEqual(self.trial(doubling(check), attack)[1].outcome, "failed", check)
