"""Retries are bounded and visible, and all that was paid for is in the totals."""

import json
from dataclasses import replace
from unittest import mock

from bench import agents
from bench.core.candidate import Ending
from bench.core.task import Limits
from bench.core.verdict import Verdict
from bench.results import Run, integrity
from tests.network.loopback import KEY, isolate
from tests.network.provider import Provider, error, message
from tests.network.provider import Run as Command
from tests.run.fixtures import SOLVE, RunCase, command, shared_bytes
from tests.support import needs_loopback, write


class SpendingTest(RunCase):
    def setUp(self):
        super().setUp()
        isolate(self, OPENAI_API_KEY=KEY)

    def start(self, script, *flags, source=None):
        self.provider = self.enterContext(Provider(script))
        model = "--model", "m", "--base-url", self.provider.url, "--price", "1,10", "--jobs", 1
        return command("run", source or self.source, *model, *flags, "--out", self.out)

    def resume(self, *flags):
        return command("run", "--resume", "--out", self.out, *flags)

    def test_an_agent_gets_three_tries_while_the_provider_is_up_and_each_is_shown_and_counted(self):
        self.start(lambda request: error(500, "no") if request.results else Command("true"), "--retries=0", "--limit=1")
        for _ in range(4):
            status, printed = self.resume()
        self.assertEqual((status, len(self.provider.requests)), (2, 6))
        self.assertRegex(printed, r"Not retried, after 3 tries(?s:.*)errors +retried.*\n.* 1 +2 +330 +\$0.0006")
        self.assertNotIn("Retry the errors", printed)
        self.assertEqual((Run.open(self.out).summary["retried"], integrity.check(self.out)), (2, []))

    def test_a_closed_account_stops_the_run_with_its_queue_unburnt_and_costs_no_try(self):
        closing = [True] * 4

        def script(request):
            if closing and closing.pop():
                self.provider.down = error(400, "You have reached your usage limit.")
            return self.provider.down or ("Done." if request.results else Command(SOLVE))

        status, printed = self.start(script)
        self.assertRegex(printed, r"Go on with: python -m bench run --resume(?s:.*)was stopped.*your usage limit")
        self.assertEqual((status, [each.reason for each in Run.open(self.out).records()]), (2, ["provider_error"]))
        for _ in range(4):
            self.provider.down = None
            status, _ = self.resume()
        self.assertEqual((status, Run.open(self.out).summary["retried"]), (0, 4))

    def test_work_that_can_make_the_host_fail_is_graded_three_times_at_most(self):
        def fill_the_disk(check, submission):
            submission.conditions.host_fault = "the scratch disk was full"
            return Verdict.of("check_failed", "split")

        with mock.patch("bench.verify.graders.verify", side_effect=fill_the_disk) as verify:
            for _ in range(5):
                self.execute("true", tasks=self.tasks()[:1], resume=True)
        self.assertEqual(verify.call_count, 3)

    def test_saying_that_the_disk_is_full_does_not_make_it_so(self):
        task = self.tasks()[0]
        task = replace(task, brief=replace(task.brief, limits=Limits(disk_mb=1 << 30)))
        self.assertEqual(self.trial(task, "echo No space left on device")[1].reason, "check_failed")

    def test_disturbed_work_is_graded_before_its_agent_is_run_again(self):
        starts = []

        def act(trial):
            starts.append(trial.task.id)
            if len(starts) > 2:
                return agents.command(SOLVE).act(trial)
            trial.shell(SOLVE if trial.task.id == "t1" else "true")
            return Ending("host_error")

        with mock.patch("bench.verify.graders.verify", return_value=Verdict.of("host_error", "split")):
            self.execute(agents.AgentSpec("a", act), jobs=1)
        done = self.execute(agents.AgentSpec("a", act), resume=True)
        self.assertEqual((starts, done.summary["passed"], integrity.check(self.out)), (["t1", "t2", "t2"], 2, []))

    def test_a_reply_without_counts_leaves_the_total_unknown_and_the_rest_is_shown(self):
        def script(request):
            return message(content="Done.") if request.results else Command(SOLVE)

        self.assertIn("over $0.0004", self.start(script)[1])
        self.assertIsNone(Run.open(self.out).summary["usage"]["cost_usd"])

    @needs_loopback
    def test_a_program_that_speaks_another_api_stops_the_run_and_gets_no_score(self):
        post = "python3 -c \"import urllib.request as u; u.urlopen('$OPENAI_BASE_URL/completions', b'')\""
        status, printed = self.start("Hello", "--command", post)
        self.assertEqual((status, "0.0%" in printed), (2, False))
        self.assertIn("command cannot reach its model: the program sent POST /v1/completions", printed)

    def test_the_judge_is_in_the_totals_each_time_and_a_regraded_agent_once(self):
        suite = (
            write(
                self.tmp / "suite",
                {"app/a": "", "s.md": "**Fixture:** `app`\n```prompt\nGreet.\n```\n## Must do\n- Greets\n"},
            )
            / "s.md"
        )
        verdicts = ['{"grade": "fail", "missing": ["all"], "note": ""}', "nonsense"]
        judging = self.enterContext(Provider(lambda request: verdicts.pop()))
        self.start("Hello.", "--judge-model=j", "--judge-base-url", judging.url, "--judge-price=2,20", source=suite)
        self.resume()
        summary = json.loads((self.out / "summary.json").read_bytes())
        costs = summary["usage"]["cost_usd"], summary["judge_usage"]["cost_usd"]
        self.assertEqual((summary["failed"], costs), (1, (0.001, 0.0008)))

    def test_a_gateways_header_is_sent_and_not_recorded_and_a_resume_asks_for_it(self):
        def script(request):
            return error(500, str(request.headers)) if len(self.provider.requests) < 2 else "Done."

        printed = self.start(script, "--header", "X-Team: team-secret", "--retries=0", "--limit=1")[1]
        self.assertIn("a header has no value", self.resume()[1])
        self.assertEqual(self.resume("--header", "X-Team=team-secret")[0], 1)
        sent = {each.headers["x-team"] for each in (*self.provider.checks, *self.provider.requests)}
        self.assertEqual(sent, {"team-secret"})
        self.assertNotIn(b"team-secret", shared_bytes(self.out) + printed.encode())
