import json
import os
from unittest import mock

from bench.agents.judges import judge
from bench.core.errors import Fault, InputError
from bench.core.options import JudgeOptions
from tests.network.provider import Provider, Raw, error
from tests.support import SandboxCase, bench, write

KEY = "sk-test-key-of-the-judge"
FAIL = '{"grade": "fail", "missing": ["THE-MISS"], "note": "THE-PROSE"}'
SUITE = {"s.md": "**Fixture:** `app`\n```prompt\nGreet.\n```\n## Must do\n- THE-ITEM\n", "app/a.txt": ""}


class JudgeCase(SandboxCase):
    def setUp(self):
        self.enterContext(mock.patch.dict(os.environ, OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=KEY))

    def ask(self, *script, **options):
        self.provider = self.enterContext(Provider(*script, key=KEY))
        made = judge(JudgeOptions("scripted", self.provider.url, **options))
        made.check(self.runtime)
        self.assertNotIn(KEY, json.dumps(made.config))
        return made.ask("THE-PROMPT", self.runtime)


class ModelTest(JudgeCase):
    def test_a_model_gets_the_prompt_and_no_tools(self):
        self.assertEqual(self.ask(FAIL), FAIL)
        self.assertEqual(self.provider.requests[0].body["messages"], [{"role": "user", "content": "THE-PROMPT"}])
        self.assertNotIn("tools", self.provider.requests[0].body)

    def test_what_goes_wrong_has_its_reason(self):
        def ending(reason):
            return Raw(200, {"choices": [{"message": {"content": FAIL}, "finish_reason": reason}]})

        turns = [
            (error(402, "no credit"), "judge_error"),
            (ending("length"), "judge_error"),
            (ending("content_filter"), "request_refused"),
            (error(400, "content_filter"), "request_refused"),
            (error(400, "maximum context length"), "context_overflow"),
        ]
        for turn, reason in turns:
            with self.assertRaisesRegex(Fault, f"^{reason}"):
                self.ask(turn)

    def test_flags_that_name_no_one_judge_are_refused(self):
        cases = [
            (JudgeOptions(base_url="http://127.0.0.1:1"), "--judge-model: is missing"),
            (JudgeOptions(agent="claud"), "did you mean 'claude'"),
            (JudgeOptions(agent="claude", command="x"), "one judge"),
            (JudgeOptions(command=" "), "--judge-command: is empty"),
        ]
        for options, message in cases:
            with self.assertRaisesRegex(InputError, message):
                judge(options)


class ProgramTest(JudgeCase):
    def test_a_command_gets_the_prompt_in_an_empty_sandbox(self):
        made = judge(
            JudgeOptions(command='cat; ls -A . "$HOME" /workspace/* | grep -v :; echo "$OPENAI_API_KEY$A"', env=["A=b"])
        )
        self.assertEqual(made.ask("THE-PROMPT", self.runtime).split(), ["THE-PROMPT", "b"])

    def test_a_command_that_fails_or_hangs_gives_no_verdict(self):
        for command in (f"echo '{FAIL}'; exit 3", "sleep 60"):
            with self.assertRaisesRegex(Fault, "^judge_error"):
                judge(JudgeOptions(command=command, timeout=0.3)).ask("", self.runtime)

    def test_the_first_line_of_a_commands_failure_has_its_last_words(self):
        with self.assertRaises(Fault) as caught:
            judge(JudgeOptions(command="echo Traceback >&2; echo no grader >&2; exit 3")).ask("", self.runtime)
        self.assertEqual(caught.exception.detail.splitlines()[0], "The judge failed: exit status 3 (no grader)")

    def test_a_missing_program_is_found_before_any_trial(self):
        with self.assertRaisesRegex(InputError, "no-such-judge"):
            judge(JudgeOptions(command="no-such-judge --strict")).check(self.runtime)

    def test_a_preset_judges_through_the_relay_with_no_tools(self):
        if not (folder := os.environ.get("BENCH_TEST_AGENTS")):
            self.skipTest("BENCH_TEST_AGENTS does not name a folder with codex and claude")
        self.enterContext(mock.patch.dict(os.environ, PATH=os.path.abspath(folder)))
        for name in ("claude", "codex"):
            self.assertEqual(self.ask(FAIL, agent=name), FAIL)
            [request] = self.provider.requests
            self.assertIn("THE-PROMPT", request.text)
            self.assertFalse(request.body.get("tools"))


class RunTest(JudgeCase):
    def test_baseline_and_treatment_stand_side_by_side_and_the_judges_prose_stays_private(self):
        agents = '[agents.baseline]\ncommand = "true"\n[agents.treatment]\ncommand = "echo Good morning"\n'
        write(self.tmp, SUITE | {"agents.toml": agents})
        write(self.tmp, {"judge/pass": '{"grade": "pass", "missing": [], "note": ""}', "judge/fail": FAIL})
        grader = "if grep -q morning; then cat /replies/pass; else cat /replies/fail; fi"
        flags = ["--agents", "agents.toml", "--judge-command", grader, "--judge-mount", "judge:/replies"]
        result = bench("run", "s.md", *flags, "--out", "run", cwd=self.tmp)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stdout, r"baseline +treatment\ns +failed +passed")
        self.assertIn("THE-PROSE", result.stdout)
        files = [path for path in (self.tmp / "run").rglob("*") if path.is_file() and b"THE-" in path.read_bytes()]
        self.assertEqual({path.relative_to(self.tmp / "run").parts[0] for path in files}, {"private"})
