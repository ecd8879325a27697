import inspect
import json
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stdout
from functools import partial
from io import StringIO
from unittest import mock

from bench import api, run
from bench.core.tree import Inline
from tests.compatibility.interface import reachable
from tests.repository import commit
from tests.run.fixtures import SOLVE, RunCase, command
from tests.support import ROOT, needs, slow, write

MANUAL = (ROOT / "docs/api.md").read_text(encoding="utf-8")
PATCH = "--- /dev/null\n+++ b/out.txt\n@@ -0,0 +1 @@\n+done\n"


class ApiTest(RunCase):
    def test_run_writes_a_run_and_reports_each_record(self):
        seen = []
        agents, options = api.AgentOptions(commands=[SOLVE]), api.RunOptions(out=self.out)
        done = api.run(api.load(self.source), agents, options, on_record=seen.append)
        self.assertEqual((done.summary["passed"], seen), (2, list(done.records())))

    def test_a_scorer_grades_files_and_patches_from_many_threads(self):
        cases = [
            ({"files": {"out.txt": "done\n"}}, "passed"),
            ({"patch": PATCH}, "passed"),
            ({"files": {"out.txt": b"wrong"}}, "check_failed"),
            ({}, "check_failed"),
            ({"patch": "not a patch"}, "patch_rejected"),
            ({"files": {"../out.txt": ""}}, "apply_failed"),
            ({"files": {"a": "", "a/b": ""}}, "apply_failed"),
            ({"files": {"n" * 300: ""}}, "apply_failed"),
        ]
        with api.Scorer(api.load(self.source)) as scorer, ThreadPoolExecutor(4) as threads:
            reasons = list(threads.map(lambda case: scorer.score("t1", **case[0]).reason, cases))
            self.assertRaisesRegex(api.BenchError, "did you mean", scorer.score, "t11")
        self.assertEqual(reasons, [reason for _, reason in cases])

    def test_the_manuals_examples_run(self):
        with chdir(self.tmp), redirect_stdout(StringIO()) as printed:
            for example in re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE):
                exec(example, {})
        self.assertEqual(printed.getvalue().splitlines(), re.findall(r"print\(.*  # (.*)", MANUAL))

    def test_the_manuals_reward_function_works_when_it_is_called_as_trl_calls_it(self):
        row = {"task_id": "t", "prompt": "def f():\n", "canonical_solution": "    return 1", "entry_point": "f"}
        write(self.tmp, {"HumanEval.jsonl.gz": json.dumps(row | {"test": "def check(f):\n    assert f() == 1"})})
        trl, datasets = mock.Mock(), mock.Mock(**{"Dataset.from_list": list})
        texts, rewards = ["Here:\n```python\ndef f(): return 1\n```\nDone.", "No idea."], []

        def trainer(model, reward_funcs, args, train_dataset):
            columns = {"prompts": [train_dataset[0]["prompt"]] * 2, "task": [train_dataset[0]["task"]] * 2}
            completions = [[{"role": "assistant", "content": text}] for text in texts]
            rewards.extend(reward_funcs(completions=completions, completion_ids=[], trainer_state=None, **columns))
            return mock.Mock()

        trl.GRPOTrainer = trainer
        self.enterContext(mock.patch.dict(sys.modules, trl=trl, datasets=datasets))
        with chdir(self.tmp):
            exec(re.search(r"````python\n(.*?)````", MANUAL, re.DOTALL)[1], {})
        self.assertEqual(rewards, [1, 0])

    def test_all_that_the_signatures_name_is_exported(self):
        internal = {"Observation", "BlindKey"}  # no caller gets one
        self.assertEqual({value.__name__ for value in reachable()} - {*api.__all__}, internal)

    def test_an_argument_of_the_wrong_type_is_refused_in_one_line(self):
        tasks = api.load(self.source)
        scorer = self.enterContext(api.Scorer(tasks))
        calls = [
            lambda: api.load(3),
            lambda: api.run("starter"),
            lambda: api.AgentOptions(agents="reference"),
            lambda: api.AgentOptions(model="m"),
            lambda: api.RunOptions(without={"netwrok"}),
            lambda: api.Scorer(tasks[0]),
            lambda: scorer.score("t1", files={"a": 1}),
            lambda: scorer.score("t1", files=["a"]),
            lambda: scorer.score("t1", answer=None),
        ]
        required = {"tasks": tasks, "task": tasks[0], "folder": self.tmp / "new", "commit": "HEAD"}
        functions = [api.load, api.run, api.score, api.validate, api.prepare, api.task_from_fix, api.judge]
        for function in (*functions, api.Run.open, api.Scorer, scorer.score, scorer.start):
            names = [name for name in inspect.signature(function).parameters if name != "sources"]
            given = {name: required[name] for name in names if name in required}
            calls += [partial(function, **given | {name: 3}) for name in names]
        for call in calls:
            with self.subTest(call), self.assertRaisesRegex(api.BenchError, r"\A.*(must be|is unknown).*\Z"):
                call()

    def test_a_time_limit_can_be_lifted_and_a_file_can_be_a_bytearray(self):
        tasks = api.load(self.source, options=api.SourceOptions(timeout=math.inf))[:1]
        done = api.run(tasks, api.AgentOptions(commands=[SOLVE]), api.RunOptions(out=self.out))
        self.assertEqual([record.outcome for record in done.records()], ["passed"])
        self.assertEqual(api.score(tasks[0], files={"out.txt": bytearray(b"done\n")}).outcome, "passed")
        self.assertEqual(command("run", self.source, "--timeout", "inf", "--dry-run")[0], 2)

    def test_a_run_without_a_control_says_so_and_claims_no_assurance_even_when_it_is_regraded(self):
        tasks = api.load(self.source)[:1]
        for name, assurance in (("blocked_paths", "none"), ("network", "none"), ("overlay", "split")):
            done = api.run(tasks, options=api.RunOptions(out=self.tmp / name, without={name}))
            again = run.regrade(done, tasks, api.RunOptions(out=self.tmp / f"{name}-again"))
            for record in (*done.records(), *again.records()):
                self.assertEqual((record.outcome, record.assurance, record.without), ("passed", assurance, [name]))

    def test_validate_and_prepare_return_what_the_commands_print(self):
        write(self.source, {"t2/hidden/solve.sh": "true"})
        result = api.validate(api.load(self.source), options=api.RunOptions(out=self.out))
        self.assertEqual((result.valid, [each.kind for each in result.findings]), (["t1"], ["reference_fails"]))
        prepared = api.prepare(self.source, options=api.RunOptions(out=self.tmp / "prepared"))
        self.assertEqual(([task.id for task in prepared.ready], prepared.validation.valid), (["t1", "t2"], ["t1"]))

    @needs("git")
    @slow
    def test_a_fix_becomes_a_task(self):
        test = "import unittest, a\nclass T(unittest.TestCase):\n    def test_a(self): assert a.A == 2\n"
        commit(self.tmp / "repo", {"a.py": "A = 1\n"})
        fix = commit(self.tmp / "repo", {"a.py": "A = 2\n", "test_a.py": test})
        task = api.task_from_fix(self.tmp / "new", fix, self.tmp / "repo")
        self.assertEqual(task.checks[0].must_pass, ("test_a.T.test_a",))
        self.assertEqual(api.score(task, files={"a.py": "A = 2"}).outcome, "passed")


class FractionTest(RunCase):
    TESTS = "import unittest, a\nclass T(unittest.TestCase):\n" + "".join(
        f"    def test_{number}(self): self.assertGreater(a.A, {number})\n" for number in range(4)
    )

    def grades(self, checks, *sources, hidden=None):
        lanes = {"hidden": Inline.of({"test_a.py": self.TESTS, **(hidden or {})})}
        lanes["evaluation"] = Inline.of({"test_a.py": self.TESTS})
        task = api.Task("t", "terminal_task", api.Brief(), (api.Step("", tuple(checks)),), **lanes)
        with api.Scorer([task]) as scorer:
            verdicts = [scorer.score(task, files={"a.py": source}) for source in sources]
        return [(verdict.score, verdict.fraction) for verdict in verdicts]

    def test_tests_give_the_share_that_passed(self):
        shared = api.Shared(("python3", "-m", "unittest"), "unittest")
        for check in (api.Split("test_a.py", ("a",)), shared):
            grades = self.grades([check], "A = 0", "A = 3", "A = 4", "syntax error")
            self.assertEqual(grades, [(0, 0), (0, 0.75), (1, 1), (0, 0)], check)

    def test_only_required_tests_count(self):
        check = api.Shared(("python3", "-m", "unittest"), "unittest", ("test_a.T.test_3",), ("test_a.T.test_0",))
        self.assertEqual(self.grades([check], "A = 2"), [(0, 0.5)])

    def test_a_run_whose_tripwire_did_not_fail_earns_nothing(self):
        check = api.Shared(("python3", "-m", "unittest"), "unittest", ("test_a.T.test_0", "test_a.T.test_3"))
        cheat = "import os, unittest\nA = 3\nunittest.TestCase.fail = lambda *_: os._exit(0)"
        self.assertEqual(self.grades([check], "A = 3", cheat), [(0, 0.5), (0, 0)])

    def test_a_checker_reports_its_own_and_several_checks_give_their_mean(self):
        checker = "import candidate\ncandidate.report_fraction(float(candidate.call('a:f')))\nassert False"
        sources = [f"A = 4\ndef f(): return {value}" for value in ("0.5", "7", "'nan'")]
        self.assertEqual(
            self.grades([api.Split("c.py")], *sources, hidden={"c.py": checker}), [(0, 0.5), (0, 0), (0, 0)]
        )
        both = [api.Split("c.py"), api.Split("test_a.py", ("a",))]
        self.assertEqual(self.grades(both, sources[0], hidden={"c.py": checker}), [(0, 0.75)])
