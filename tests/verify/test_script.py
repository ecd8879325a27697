import sys
import unittest

from bench.core.task import Brief, Limits, Policy, Script, Step, Task
from bench.formats.harbor.reward import parse_reward
from tests.support import SandboxCase

REWARDS = "/logs/verifier"


class RewardTest(unittest.TestCase):
    def test_only_finite_numbers_are_rewards(self):
        texts = {b"1\n": 1, b" 0.25\r\n": 0.25, b"": None, b"nan": None, b"inf": None, b"1 1": None, b"\xff": None}
        objects = {
            b'{"reward": 1, "style": 0}': 1,
            b'{"a": 1, "b": 0.5}': 0.5,
            b"{}": None,
            b"1": None,
            b'{"reward": true}': 1,  # as in Harbor
            b'{"reward": "1"}': None,
            b'{"reward": 1, "b": NaN}': None,
            b'{"reward": 1' + b"0" * 5000 + b"}": None,
            b"[" * 50_000: None,
        }
        for name, cases in (("reward.txt", texts), ("reward.json", objects)):
            for data, reward in cases.items():
                with self.subTest(data[:30]):
                    self.assertEqual(parse_reward(name, data), reward)


class ScriptTest(SandboxCase):
    def verdict(self, script, agent="true", seconds=60, **check):
        step = Step("Do it.", (Script(("sh", "-c", script), **check),))
        return self.trial(Task("t", "terminal_task", Brief(limits=Limits(verify_seconds=seconds)), (step,)), agent)[1]

    def test_the_exit_status_decides_on_what_the_agent_left(self):
        passed = self.verdict('test -f "$WANTED"', "touch made", env=(("WANTED", "made"),))
        self.assertEqual((passed.reason, passed.assurance), ("passed", "script"))
        self.assertEqual(self.verdict("test -f made").reason, "check_failed")

    def test_a_reward_decides_whatever_the_exit_status(self):
        self.assertEqual(self.verdict(f"echo 1 > {REWARDS}/reward.txt; exit 3", parser="reward").reason, "passed")
        partial = self.verdict(f"echo 0.5 > {REWARDS}/reward.txt", parser="reward")
        self.assertEqual((partial.reason, partial.score), ("low_reward", 0.5))

    def test_only_four_decimals_from_0_to_1_of_a_reward_are_shared(self):
        for reward, reason, shared in (
            ("-118161", "low_reward", "0.0"),
            ("-0.0", "low_reward", "0.0"),
            ("0.123456789", "low_reward", "0.1235"),
            ("0.99999999", "low_reward", "0.9999"),
            ("118161", "passed", "1.0"),
        ):
            verdict = self.verdict(f"echo {reward} > {REWARDS}/reward.txt", parser="reward")
            self.assertEqual((verdict.reason, repr(verdict.score)), (reason, shared))
            self.assertEqual(repr(verdict.facts), f"{{'reward': {shared}}}")

    def test_no_usable_reward_fails(self):
        scripts = (
            "true",
            f"echo 1 > {REWARDS}/reward.txt; echo broken > {REWARDS}/reward.json",
            f"echo 1 > {REWARDS}/one; ln -s one {REWARDS}/reward.txt",
        )
        for script in scripts:
            with self.subTest(script):
                self.assertEqual(self.verdict(script, parser="reward").reason, "no_reward")

    def test_a_hang_fails_even_after_a_full_reward(self):
        verdict = self.verdict(f"echo 1 > {REWARDS}/reward.txt; sleep 60", seconds=0.2, parser="reward")
        self.assertEqual(verdict.reason, "verify_timeout")

    def test_a_flood_of_denials_in_the_workdir_is_one_and_names_the_workdir(self):
        step = Step("", (Script(("true",)),))
        task = Task("t", "terminal_task", Brief(), (step,), policy=Policy(rules=("verifier",)))
        agent = "touch " + " ".join(f"{name}.py" for name in sys.stdlib_module_names)
        self.assertEqual([denial.target for denial in self.trial(task, agent)[1].denials], ["./"])

    def test_only_declared_artifacts_come_along(self):
        agent = "mkdir out; touch out/a outside"
        verdict = self.verdict("test -f out/a && ! test -e outside", agent, artifacts=("/workspace/out",))
        self.assertEqual(verdict.reason, "passed")
