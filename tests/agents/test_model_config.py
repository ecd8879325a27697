import json
import os
import shlex
import threading
from unittest import mock

from bench.agents import load_agents
from bench.core.errors import InputError
from bench.core.options import AgentOptions, ModelOptions
from tests.agents.acting import TASK, AgentCase, shared_files_holding, task
from tests.network.loopback import KEY, isolate
from tests.network.provider import Provider, Run, error
from tests.support import LoopbackCase, bench, write

ASK = "python3 -c " + shlex.quote("""
import json, os, urllib.request
body = json.dumps({"model": os.environ["BENCH_MODEL"], "messages": []}).encode()
reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
print(json.load(reply)["choices"][0]["message"]["content"])
""")


class RelayedTest(AgentCase, LoopbackCase):
    def setUp(self):
        isolate(self, OPENAI_API_KEY=KEY)

    def relayed(self, line, *script, on=None, **options):
        provider = self.enterContext(Provider(*script, key=KEY))
        model = ModelOptions("m", provider.url, **options)
        [spec] = load_agents(AgentOptions(commands=[line], hosts=["mirror.test"], model=model))
        return self.work(spec, on)

    def test_a_command_reaches_the_model_and_cannot_find_the_key(self):
        work = self.relayed(f"{ASK}; env; cat /proc/*/environ /proc/*/cmdline; true", "Hello")
        self.assertRegex(work.answer, "(?s)^Hello.*OPENAI_API_KEY=bench-dummy")
        self.assertNotIn(KEY, repr(work))
        self.assertEqual((work.ending.reason, work.ending.usage.input_tokens), ("finished", 100))

    def test_the_relay_says_why_a_program_stopped_whatever_its_status(self):
        self.assertEqual(self.relayed(f"{ASK}; true", error(503, "down"), retries=0).ending.reason, "provider_error")
        self.assertEqual(self.relayed(f"{ASK}; {ASK}", "Hello", max_steps=1).ending.reason, "budget_spent")

    def test_a_provider_that_hangs_after_a_reply_is_an_outage(self):
        done = threading.Event()
        self.addCleanup(done.set)
        self.enterContext(mock.patch("bench.network.relay.DRAIN_IDLE_SECONDS", 0))
        twice = ASK.replace("reply = ", "for _ in range(2): reply = ")
        work = self.relayed(twice, "Hello", lambda request: done.wait(30) and "late", on=task(seconds=3))
        self.assertEqual(work.ending.reason, "provider_error")

    def test_the_key_cannot_be_passed_in_by_mistake(self):
        with self.assertRaisesRegex(InputError, "OPENAI_API_KEY would put a provider's key in the sandbox"):
            load_agents(AgentOptions(commands=["true"], env=["OPENAI_API_KEY"], model=ModelOptions("m")))

    def test_a_model_that_searches_by_itself_is_refused(self):
        with self.assertRaisesRegex(InputError, "--allow-hosted-tools"):
            load_agents(AgentOptions(model=ModelOptions("vendor/m:online")))

    def run_command(self, provider, *flags):
        check = "import candidate\nassert (candidate.files / 'f').exists()\n"
        write(self.tmp, {"t/task.toml": TASK, "t/instruction.md": "Go.", "t/hidden/check.py": check})
        return bench(
            "run", self.tmp / "t", "--model", "m", "--base-url", provider.url, "--out", self.tmp / "out", *flags
        )

    def test_one_command_scores_a_model_and_an_outage_is_an_error(self):
        provider = self.enterContext(Provider(Run("touch f"), "Done.", error(500, f"down {KEY}"), key=KEY))
        done = self.run_command(provider, "--repeat", 2, "--jobs", 1, "--retries", 0, "--price", "1,10")
        records = [json.loads(line) for line in (self.tmp / "out/results.jsonl").read_bytes().splitlines()]
        self.assertEqual(
            [(each["agent"], each["outcome"]) for each in records], [("model", "passed"), ("model", "error")]
        )
        self.assertEqual((done.returncode, records[0]["usage"]["cost_usd"], len(provider.checks)), (2, 0.0004, 2))
        self.assertEqual(shared_files_holding(KEY, self.tmp / "out"), [])
        self.assertNotIn(KEY, done.stdout + done.stderr)

    def test_a_wrong_key_stops_the_run_before_any_trial(self):
        done = self.run_command(self.enterContext(Provider("Done.", key="another")))
        self.assertEqual((done.returncode, len(done.stderr.splitlines())), (2, 1))
        self.assertIn("check the key in $OPENAI_API_KEY", done.stderr)
        self.assertFalse(os.path.exists(self.tmp / "out"))

    def test_waiting_on_a_rate_limit_does_not_use_up_a_programs_time(self):
        work = self.relayed(ASK, error(429, "slow", {"Retry-After": 2.2}), "Hello", on=task(seconds=2))
        self.assertEqual((work.ending.reason, work.answer), ("finished", "Hello\n"))
        self.assertGreater(work.ending.waited_seconds, 2)
