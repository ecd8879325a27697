"""Harbor tasks of several steps, and verifiers that ask a model. Both run on the host's programs."""

import json

from bench import agents, formats
from bench.core.options import SourceOptions
from tests.network.provider import Provider, error
from tests.support import LoopbackCase, SandboxCase, bench, needs_of_host, write

REWARD = "/logs/verifier/reward.txt"
DOCKERFILE = {"environment/Dockerfile": "FROM any\nWORKDIR /app\n"}
STEPS = {
    **DOCKERFILE,
    "tests/test.sh": f'#!/bin/sh\ntest "$(echo /tests/*)" = "/tests/$OWN /tests/test.sh" && cat $OWN > {REWARD}',
    "steps/one/instruction.md": "First.",
    "steps/one/tests/a": "",
    "steps/one/solution/solve.sh": "echo 1 > a",
    "steps/two/instruction.md": "Second.",
    "steps/two/tests/b": "",
    "steps/two/workdir/given": "1",
    "steps/two/workdir/setup.sh": 'mv given ready; rm "$0"',
    "steps/two/solution/solve.sh": "cat ready > b",
}
CONFIG = """{top}
[[steps]]
name = "one"
verifier.env.OWN = "a"
{one}
[[steps]]
name = "two"
verifier.env.OWN = "b"
healthcheck = {{command = "test -f a", retries = 2, interval_sec = 0.01}}
"""


def scoring(first, second):
    return f"if test -f ready; then echo {second} > b; else echo {first} > a; fi"


class StepsTest(SandboxCase):
    def verdict(self, agent, top="", one="", files=(), **options):
        needs_of_host(self.host.has_mounts, "mount namespaces")
        folder = write(self.tmp / "task", {**STEPS, "task.toml": CONFIG.format(top=top, one=one), **dict(files)})
        [task] = formats.load([str(folder)], SourceOptions(image="host", **options))
        verdict = self.trial(task, agent)[1]
        return verdict.reason, verdict.score

    def test_each_step_has_its_own_solution_files_and_tests(self):
        self.assertEqual(self.verdict(agents.reference()), ("passed", 1))

    def test_the_score_is_the_mean_or_the_last_steps(self):
        final = 'multi_step_reward_strategy = "final"'
        self.assertEqual(self.verdict(scoring(0.5, 1)), ("low_reward", 0.75))
        self.assertEqual(self.verdict(scoring(0, 1), final), ("passed", 1))
        self.assertEqual(self.verdict(scoring("nothing", 1), final), ("no_reward", 0))

    def test_a_step_below_its_minimum_is_the_last_that_counts(self):
        self.assertEqual(self.verdict(scoring(0.5, 1), one="min_reward = 0.6"), ("low_reward", 0.5))

    def test_a_set_up_that_fails_is_the_agents_fault_only_after_the_first_step(self):
        test = {"steps/one/tests/test.sh": f"#!/bin/sh\necho 1 > {REWARD}"}
        self.assertEqual(self.verdict("echo 1 > b", files=test), ("setup_failed", 0.5))
        self.assertEqual(self.verdict("true", files={"steps/one/workdir/setup.sh": "false"}), ("task_error", 0))

    def test_a_protected_file_that_a_step_brings_reaches_the_verifier_as_the_task_has_it(self):
        test = f"#!/bin/sh\ncat conftest.py > {REWARD}"
        files = {"steps/one/workdir/conftest.py": "0.5", "steps/one/tests/test.sh": test}
        self.assertEqual(self.verdict(f"echo 1 > conftest.py; {scoring(1, 1)}", files=files), ("low_reward", 0.75))

    def test_a_step_has_its_own_time_unless_the_operator_sets_one(self):
        agent, one = f"test -f ready || {{ echo 0 > a; sleep 0.4; }}; {scoring(1, 1)}", "agent.timeout_sec = 0.2"
        self.assertNotEqual(self.verdict(agent, one=one)[0], "passed")
        self.assertEqual(self.verdict(agent, one=one, timeout=60)[0], "passed")


KEY = "the-real-key-of-the-judge"
JUDGE = """import json, os, urllib.request
print(dict(os.environ), file=__import__("sys").stderr)
body = json.dumps({"model": "theirs", "messages": [{"role": "user", "content": open("answer").read()}]}).encode()
request = urllib.request.Request(os.environ["URL"] + "/chat/completions", body, {"authorization": os.environ["KEY"]})
try:
    print(int(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"] == "yes"))
except OSError:
    print(0)
"""
ASKING = {
    **DOCKERFILE,
    "task.toml": '[verifier.env]\nKEY = "${OPENAI_API_KEY}"\nURL = "${OPENAI_BASE_URL:-https://example.invalid}"',
    "instruction.md": "Answer.",
    "solution/solve.sh": "echo fine > answer",
    "tests/judge.py": JUDGE,
    "tests/test.sh": f"#!/bin/sh\npython3 /tests/judge.py > {REWARD}",
}


class ModelTest(LoopbackCase):
    def run_with(self, *flags):
        needs_of_host(self.host.has_mounts, "mount namespaces")
        folder, env = write(self.tmp / "task", ASKING), {"OPENAI_API_KEY": KEY}
        return bench("run", folder, "--image", "host", "--out", self.tmp / "run", *flags, env=env)

    def record(self, turn):
        with Provider(turn, key=KEY) as self.provider:
            self.run_with("--judge-model", "ours", "--judge-base-url", self.provider.url, "--env", "OPENAI_API_KEY")
        return json.loads((self.tmp / "run/results.jsonl").read_text().splitlines()[-1])

    def test_it_reaches_the_judges_model_with_no_key_inside(self):
        record = self.record("yes")
        self.assertEqual((record["outcome"], record["judge"]["model"]), ("passed", "ours"))
        self.assertEqual(record["judge_usage"]["input_tokens"], 100)
        self.assertEqual([request.body["model"] for request in self.provider.requests], ["ours"])
        private = "".join(file.read_text() for file in (self.tmp / "run/private").rglob("*.txt"))
        self.assertRegex(private, "'KEY': 'bench-dummy-")
        self.assertRegex(private, "'OPENAI_API_KEY': 'bench-dummy-")

    def test_the_models_no_is_a_failure(self):
        self.assertEqual(self.record("no")["reason"], "low_reward")

    def test_a_request_that_is_refused_is_no_failure_of_the_agent(self):
        self.assertEqual(self.record(error(400, "temperature is not supported"))["reason"], "judge_error")

    def test_without_a_model_the_task_is_refused(self):
        for flags in ([], ["--judge-command", "true"]):
            result = self.run_with(*flags)
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, "task: its verifier asks a model.*--judge-model")
