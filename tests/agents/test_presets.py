"""The real programs, against a scripted provider. They come from $BENCH_TEST_AGENTS, and never from PATH."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path

from bench import formats
from bench.agents.roster import make_agent
from bench.core.options import ModelOptions
from tests.agents.acting import AgentCase, shared_files_holding, task
from tests.network.loopback import KEY, isolate
from tests.network.provider import Call, Provider, Run, error
from tests.results.test_transcripts import validated
from tests.support import LoopbackCase, bench, write

STARTER = "upgrade-config"
SKILL = "---\nname: tidy\ndescription: Use for tidying with ZEBRA-RULE.\n---\nTouch the file called striped.\n"


class PresetTest(AgentCase, LoopbackCase):
    def installed(self, name):
        if not (folder := os.environ.get("BENCH_TEST_AGENTS")):
            self.skipTest("BENCH_TEST_AGENTS does not name a folder with codex, claude, mini and opencode")
        isolate(self, OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=KEY)
        return str(Path(folder, name).absolute())

    def spec(self, name, *script, model="scripted", bare=False, **options):
        program = self.installed(name)
        self.provider = self.enterContext(Provider(*script, key=KEY))
        return make_agent(name, model=ModelOptions(model, self.provider.url, **options), program=program, bare=bare)

    def solves(self, name, last="Done.", user=None, **options):
        [starter] = [each for each in formats.load(["starter"]) if each.id == STARTER]
        starter = replace(
            starter, brief=replace(starter.brief, environment=replace(starter.brief.environment, user=user))
        )
        solution = (starter.hidden.path / "solve.sh").read_text(encoding="utf-8")
        spec = self.spec(name, Run(f"sh -c {shlex.quote(solution)} && echo $((6 * 7))x"), last, **options)
        spec.check([starter], self.runtime)
        candidate, verdict = self.trial(starter, spec)
        [work] = candidate.steps
        self.assertEqual((verdict.reason, work.ending.reason, verdict.denials), ("passed", "finished", ()), work.trace)
        self.assertEqual((work.ending.usage.requests, work.ending.usage.output_tokens), (2, 20))
        self.assertIn(json.dumps(starter.steps[0].instruction.strip())[1:-1], self.provider.requests[0].text)
        self.assertIn(("bash", "agent"), [(entry["kind"], entry["source"]) for entry in work.trace.actions])
        self.assertTrue(any("42x" in entry["text"] for entry in work.trace.observations if entry["kind"] == "output"))
        [[first, last]] = work.trace.conversation.threads()
        [call], result = first.reply["calls"], last.sent[0]
        self.assertEqual((result["call_id"], "42x" in result["text"]), (call["id"], True))
        return work

    def test_codex_solves_a_starter_task(self):
        self.assertEqual(self.solves("codex").answer, "Done.")

    def test_codex_solves_it_with_its_tools_nested_in_the_input(self):
        self.solves("codex", model="gpt-6.3-astra")
        self.assertIn("additional_tools", self.provider.requests[0].text)

    def test_claude_solves_a_starter_task(self):
        self.assertEqual(self.solves("claude").answer, "Done.")

    def test_claude_solves_it_as_root_and_with_a_model_that_it_knows(self):
        self.solves("claude", user="root", model="claude-opus-5-6")

    def test_mini_solves_a_starter_task(self):
        self.assertEqual(
            self.solves("mini", Run("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo Done.")).answer, "Done.\n"
        )

    def test_opencode_solves_a_starter_task(self):
        self.assertEqual(self.solves("opencode", model="vendor/scripted-1.5:free").answer, "Done.")

    def test_a_judge_answers_with_no_tools(self):
        for name in ("codex", "claude", "opencode"):
            long = task(instruction="Judge this. " * 20_000, seconds=600)
            work = self.work(self.spec(name, "A verdict.", bare=True), long)
            self.assertEqual(work.answer, "A verdict.", work.trace)
            self.assertFalse(self.provider.requests[0].body.get("tools"))

    def test_a_spent_budget_and_an_outage_are_told_apart(self):
        self.assertEqual(self.work(self.spec("claude", Run("true"), max_steps=2)).ending.reason, "budget_spent")
        self.assertEqual(self.work(self.spec("claude", error(529, "busy"), retries=0)).ending.reason, "provider_error")

    def test_a_skill_and_a_plugin_are_loaded_in_the_treatment_and_not_in_the_baseline(self):
        def script(request):
            if "ZEBRA-RULE" not in request.text or request.results > 1:
                return "Done."
            return Run("touch striped") if "called striped" in request.text else Call("Skill", '{"skill": "tidy"}')

        same = f'preset = "claude"\nprogram = "{self.installed("claude")}"\n'
        plugin = 'mounts = ["plugin:/opt/plugin"]\nargs = ["--plugin-dir", "/opt/plugin"]\n'
        agents = {"baseline": "", "skill": 'home = "home"\n', "plugin": plugin}
        files = {
            "agents.toml": "".join(f"[agents.{label}]\n{same}{more}" for label, more in agents.items()),
            "home/.claude/skills/tidy/SKILL.md": SKILL,
            "plugin/.claude-plugin/plugin.json": '{"name": "zoo"}',
            "plugin/skills/tidy/SKILL.md": SKILL,
            "t/task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n',
            "t/instruction.md": "Tidy up.",
            "t/hidden/check.py": "import candidate\nassert (candidate.files / 'striped').exists()\n",
        }
        provider = self.enterContext(Provider(script, key=KEY))
        flags = ["--agents", "agents.toml", "--model", "scripted", "--base-url", provider.url, "--out", "out"]
        done = bench("run", "t", *flags, cwd=write(self.tmp, files))
        self.assertEqual(done.returncode, 1, done.stdout + done.stderr)
        records = [json.loads(line) for line in (self.tmp / "out/results.jsonl").read_bytes().splitlines()]
        outcomes = {each["agent"]: each["outcome"] for each in records}
        self.assertEqual(outcomes, {"baseline": "failed", "skill": "passed", "plugin": "passed"})
        self.assertEqual(shared_files_holding(KEY, self.tmp / "out"), [])
        bench("report", "out", "--format", "atif", "--out", "atif", cwd=self.tmp)
        validated(self, self.tmp / "atif")
