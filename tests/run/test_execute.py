import json
import threading
from dataclasses import replace
from unittest import mock

from bench import agents, formats, run, runtime
from bench.core.errors import BenchError, Fault, HostError, InputError
from bench.results import Key
from tests.run.fixtures import HIDDEN, SOLVE, RunCase, lines, shared_bytes
from tests.support import needs_overlay, write


class FolderTest(RunCase):
    def test_a_run_writes_the_documented_folder(self):
        done = self.execute(SOLVE, agents.noop(), repeat=2)
        records = lines(self.out / "results.jsonl")
        self.assertCountEqual([Key(r["task"], r["agent"], r["attempt"]) for r in records], done.planned)
        self.assertEqual(len(done.planned), 8)
        record = next(each for each in records if each["agent"] == "command")
        expected = {"outcome": "passed", "reason": "passed", "score": 1, "assurance": "split", "denials": []}
        expected |= {"isolation": "namespaces", "changes": [{"path": "out.txt", "kind": "write"}], "violations": []}
        self.assertEqual({name: record[name] for name in expected}, expected)
        self.assertLessEqual({"task", "image", "agent", "candidate", "trace", "verifier"}, set(record["digests"]))
        self.assertIsNone(record["usage"]["cost_usd"])
        trace = json.loads((self.out / record["trace"]).read_bytes())
        self.assertLessEqual({"actions", "observations", "errors", "violations"}, set(trace))
        summary = json.loads((self.out / "summary.json").read_bytes())
        self.assertEqual([summary[name] for name in ("total", "passed", "failed", "errors")], [8, 4, 4, 0])
        self.assertEqual(summary["agents"]["command"]["score"], 1)
        self.assertIn("files", done.manifest["controls"])

    def test_a_stored_candidate_comes_back_whole(self):
        done = self.execute(r"printf 'a\0b' > $(printf 'n\377'); echo answer", tasks=self.tasks()[:1])
        candidate, blobs = done.candidate(next(done.records()))
        (change,) = candidate.steps[0].changes
        self.assertEqual((change.path, blobs.read(change.digest)), ("n\udcff", b"a\0b"))
        self.assertEqual(candidate.steps[0].answer.strip(), "answer")

    def test_hidden_data_is_in_private_alone(self):
        done = self.execute(agents.reference(), agents.noop())
        self.assertNotIn(HIDDEN.encode(), shared_bytes(self.out))
        for record in done.records():
            kept = done.detail(record) if record.agent == "noop" else done.candidate(record)[0].steps[0].answer
            self.assertIn(HIDDEN, kept)

    def test_a_value_of_env_that_the_agent_prints_or_saves_is_not_shared(self):
        commands = ['echo "$TOKEN"', 'echo "$TOKEN" > saved', 'touch "$TOKEN"', SOLVE]
        specs = agents.load_agents(agents.AgentOptions(commands=commands, env=['TOKEN=s3cr3t-"välue"', "N=1"]))
        done = self.execute(*specs, tasks=self.tasks()[:1])
        self.assertNotIn(b"s3cr3t", shared_bytes(self.out))
        held = {record.agent: record.candidate.startswith("private/") for record in done.records()}
        self.assertEqual(held, {"command": True, "command-2": True, "command-3": True, "command-4": False})

    def test_ids_that_look_alike_or_like_paths_get_files_of_their_own(self):
        task = self.tasks()[0]
        done = self.execute(agents.noop(), tasks=[replace(task, id=id) for id in ("a/b", "a-b", "../..", "é" * 300)])
        self.assertEqual(len({record.trace for record in done.records()}), 4)
        self.assertEqual(len(list((self.out / "traces").iterdir())), 4)


class ScheduleTest(RunCase):
    def test_one_broken_trial_never_ends_a_run(self):
        def act(trial):
            if trial.task.id == "t1":
                raise [ZeroDivisionError("a bug"), Fault("provider_error", "down")][trial.attempt - 1]
            return agents.command(SOLVE).act(trial)

        done = self.execute(agents.AgentSpec("flaky", act), repeat=2)
        reasons = {record.key[::2]: record.reason for record in done.records()}
        errors = {("t1", 1): "host_error", ("t1", 2): "provider_error"}
        self.assertEqual(reasons, {**errors, ("t2", 1): "passed", ("t2", 2): "passed"})
        self.assertEqual([done.summary["agents"]["flaky"][name] for name in ("score", "graded_score")], [0.5, 1])

    def test_trials_run_side_by_side(self):
        together = threading.Barrier(2, timeout=30)

        def act(*args):
            together.wait()
            return agents.command(SOLVE).act(*args)

        self.assertEqual(self.execute(agents.AgentSpec("pair", act), jobs=2).summary["passed"], 2)

    def test_violations_from_a_review_reach_record_trace_and_summary(self):
        hooks = {"review": lambda *_: [{"what": "a canary"}], "conclude": lambda records: {"seen": len([*records])}}
        done = self.execute(agents.noop(), hooks=hooks)
        record = next(done.records())
        self.assertEqual(record.violations, [{"what": "a canary"}])
        self.assertEqual(done.trace(record)["violations"][0]["source"], "harness")
        self.assertEqual((done.summary["violations"], done.summary["seen"]), (2, 2))


class ChecksTest(RunCase):
    @needs_overlay
    def test_what_cannot_run_is_refused_before_any_trial_and_leaves_no_folder(self):
        first, second = self.tasks()
        fixed = replace(second.brief, environment=replace(second.brief.environment, fixed_paths=True))
        image = replace(second.brief, environment=replace(second.brief.environment, image="absent"))
        act = mock.Mock()
        spec = agents.AgentSpec("spy", act)
        cases = {
            "t2: cannot run: no fixture": (spec, {"tasks": [first, replace(second, refusal="no fixture")]}),
            "t2: needs fixed paths": (
                spec,
                {"tasks": [first, replace(second, brief=fixed)], "isolation": "process"},
            ),
            "absent": (spec, {"tasks": [first, replace(second, brief=image)]}),
            "no such model": (replace(spec, preflight=(mock.Mock(side_effect=BenchError("no such model")),)), {}),
            "--block .*typo": (spec, {"block": (self.tmp / "typo",)}),
            "no trials": (replace(spec, attempts=lambda task: 0), {}),
            "2 tasks have this name": (spec, {"tasks": [first, first]}),
        }
        for message, (each, options) in cases.items():
            with self.subTest(message), self.assertRaisesRegex(BenchError, message):
                self.execute(each, out=self.out / "nested", **options)
            self.assertFalse(self.out.exists())
        act.assert_not_called()

    def test_a_folder_that_is_not_empty_is_never_written_to(self):
        for name in ("notes.txt", "journal.jsonl"):
            for resume in (False, True):
                out = self.tmp / f"{name}-{resume}"
                write(out, {name: "mine"})
                with self.assertRaisesRegex(InputError, "is not empty"):
                    self.execute(SOLVE, out=out, resume=resume)
                self.assertEqual({path.name: path.read_text() for path in out.iterdir()}, {name: "mine"})

    def test_tasks_runs_and_blocked_paths_are_hidden_under_a_mount(self):
        self.execute(agents.noop(), out=self.tmp / "earlier")
        write(self.tmp, {"blocked/file": "x", "open/file": "x"})
        self.tmp.chmod(0o755)
        options = agents.AgentOptions(commands=["find /seen -type f"], mounts=[f"{self.tmp}:/seen"])
        done = self.execute(*agents.load_agents(options), block=(self.tmp / "blocked",))
        for record in done.records():
            self.assertEqual(done.trace(record)["answers"][0].split(), ["/seen/open/file"])


class FallbackTest(RunCase):
    def setUp(self):
        super().setUp()
        real = runtime.Host

        def without_namespaces(isolation, *args, **more):
            if isolation != "process":
                raise HostError("forbidden here")
            return real(isolation, *args, **more)

        self.enterContext(mock.patch.object(runtime, "Host", without_namespaces))
        self.bundled = formats.load(["starter"])[:1]

    def test_bundled_tasks_under_a_trusted_agent_fall_back_with_a_notice(self):
        notices = []
        done = self.execute(agents.reference(), tasks=self.bundled, notice=notices.append)
        (record,) = done.records()
        self.assertEqual((record.outcome, record.isolation, record.assurance), ("passed", "process", "none"))
        self.assertRegex(notices[0], "Falling back to process.*forbidden here")

    def test_nothing_else_falls_back(self):
        cases = [
            (self.bundled, [agents.reference(), agents.command("true")], None),
            ([*self.bundled, *self.tasks()], [agents.reference()], None),
            (self.bundled, [agents.reference()], "namespaces"),
        ]
        for tasks, specs, isolation in cases:
            with self.assertRaisesRegex(HostError, "forbidden here"):
                run.dry_run(tasks, specs, run.RunOptions(isolation=isolation))
