"""`evals` in a plugin's repository."""

import contextlib
import json
import os
import subprocess
import sys
from unittest import mock

from bench.cli.evals.project import Project
from tests.agents.test_presets import SKILL
from tests.network.loopback import KEY
from tests.network.provider import Call, Provider, Run
from tests.run.fixtures import command, lines
from tests.support import ROOT, SandboxCase, needs, needs_loopback, needs_overlay, write

SUITE = """# Tidy
**Fixture:** `evals/fixtures/app`
```prompt
Tidy up.
```
## Must do
- Leave stripes, says THE-RUBRIC.
## Must not do
- Add a hook.
"""
FILES = {
    ".claude-plugin/plugin.json": '{"name": "zoo"}',
    "skills/tidy/SKILL.md": SKILL,
    "evals/fixtures/app/a.txt": "a",
    "evals/suites/tidy.md": SUITE,
}
PASS = json.dumps({"grade": "pass", "missing": [], "note": "Good."})
FINDINGS = [{"item": 1, "happened": False}]
FAIL = json.dumps({"grade": "fail", "missing": ["Stripes."], "note": "None.", "findings": FINDINGS})
AGENT = f"""case $1 in
*THE-RUBRIC*striped*) echo '{PASS}' ;;
*THE-RUBRIC*) echo '{FAIL}' ;;
*) if [ -f "$BENCH_PLUGIN/skills/tidy/SKILL.md" ]; then touch striped; fi ;;
esac
"""
LOOK = """cd "$BENCH_PLUGIN"; grep -rl --exclude=agent.sh -e THE-RUBRIC -e ZEBRA-RULE . | sed s/^/found:/
git -c safe.directory='*' log -p 2>&1 | grep -q THE-RUBRIC && echo found:history; true
"""


class PluginCase(SandboxCase):
    def setUp(self):
        self.repo = write(self.tmp / "repo", FILES | {"evals/agent.sh": AGENT})
        self.results = self.repo / "evals/results"

    def evals(self, *argv, status, inside="."):
        with contextlib.chdir(self.repo / inside):
            code, printed = command("evals", "--all", "--stamp", "s", *argv)
        self.assertEqual(code, status, printed)
        return printed


class PluginTest(PluginCase):
    def test_from_a_subfolder_a_baseline_stands_beside_the_plugin_item_by_item(self):
        flags = ("--agent", "sh ../agent.sh", "--grade", "--baseline", "--repeat", "2", "--fail-under", "1")
        printed = self.evals(*flags, status=0, inside="evals/fixtures")
        table = r"checklist +baseline +sh\ntidy +0/2 +2/2\n  must: Leave .* 0/2 +2/2\n  must not: Add a hook. +- +2/2"
        self.assertRegex(printed, table)
        pages = {path.name: path.read_text("utf-8") for path in self.results.glob("*.md")}
        self.assertEqual(set(pages), {f"s-tidy{a}{b}.md" for a in ("", "-baseline") for b in ("", "-attempt-2")})
        self.assertIn(f"`evals/results/runs/s`\n- Agent: `sh`\n- Plugin: `{self.repo}`", pages["s-tidy.md"])
        self.assertIn("runs/s tidy --agent baseline --attempt 2", pages["s-tidy-baseline-attempt-2.md"])

    def test_an_agents_file_gives_the_columns_and_its_baseline_gets_no_plugin(self):
        same = """command = 'sh /a.sh "$(cat)"'\nmounts = ["evals/agent.sh:/a.sh"]\n"""
        write(self.repo, {"a.toml": f'[agents.baseline]\n{same}[agents."a/b"]\n{same}[agents.none]\npreset = "noop"'})
        printed = self.evals("--agents", "a.toml", "--plugin", ".", "--grade", status=1)
        self.assertRegex(printed, r"checklist +baseline +a/b +none\ntidy +0/1 +1/1 +0/1")
        self.assertTrue((self.results / "s-tidy-a_b.md").exists())

    def test_what_would_measure_nothing_is_refused(self):
        write(self.repo, {"a.toml": '[agents.none]\npreset = "noop"'})
        self.assertIn("none is not Claude Code", self.evals("--agents", "a.toml", "--baseline", status=2))
        self.assertIn("is not a folder", self.evals("--plugin", "missing", status=2))
        self.assertIn("add --grade", self.evals("--agent", "true", "--fail-under", "1", status=2))
        with mock.patch.dict(os.environ, HOME=str(self.repo / "me")):
            self.assertIn("holds your home folder", self.evals("--plugin", ".", "--allow-path", ".", status=2))
        (self.repo / ".claude-plugin/plugin.json").rename(self.repo / ".claude-plugin/marketplace.json")
        self.assertIn("is a marketplace", self.evals("--baseline", status=2))
        self.assertFalse(self.results.exists())

    def test_the_search_for_the_root_passes_a_fixtures_repository_and_ends_at_any_other(self):
        write(self.repo, {"evals/fixtures/app/.git/HEAD": "", "vendor/other/.git/HEAD": ""})
        self.assertIn("would run", self.evals("--dry-run", status=0, inside="evals/fixtures/app"))
        self.assertIn("is not here or above", self.evals("--dry-run", status=2, inside="vendor/other"))

    def test_a_plugin_above_the_suites_counts_only_within_one_repository(self):
        project = Project(write(self.repo / "tests", {"evals/suites/a.md": ""}))
        self.assertIsNone(project.plugin())
        write(self.repo, {".git/HEAD": ""})
        self.assertEqual(project.plugin(), self.repo)

    @needs("git")
    def test_a_plugins_folder_shows_the_plugin_and_no_suite_result_history_or_key(self):
        secret = ("evals/results/old.md", "evals/README.md", "evals/fixtures/b/a", "copy/evals/suites/a.md", ".env")
        for folder in (self.repo, self.tmp / "other"):
            write(folder, FILES | dict.fromkeys(secret, "THE-RUBRIC"))
            for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a"]):
                subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
        write(self.repo, {"evals/agent.sh": LOOK})
        for name in ("repo", "other"):
            out = self.tmp / "runs" / name
            self.evals("--agent", "sh evals/agent.sh", "--plugin", self.tmp / name, "--out", out, status=0)
            [record] = lines(out / "results.jsonl")
            seen = json.loads((out / record["trace"]).read_bytes())["observations"]
            self.assertEqual(
                [each["text"] for each in seen if each["kind"] == "stdout"], ["found:./skills/tidy/SKILL.md\n"]
            )

    @needs_overlay
    def test_set_up_runs_once_and_agent_and_checks_get_what_it_installed(self):
        setup = "```setup\nmkdir -p deps ~/.local/bin\ncp a.txt deps\ncp /bin/true ~/.local/bin/tool\n```\n"
        check = "```check sh\ncd $BENCH_CANDIDATE\ntest -f deps/a.txt -a -f worked\n```\n"
        write(self.repo, {"evals/suites/tidy.md": SUITE.partition("## Must")[0] + setup + check})
        write(self.repo, {"evals/fixtures/app/.git/refs/tags/future": "x"})
        agent = "sh -c 'tool && test -f deps/a.txt -a ! -e .git/refs/tags/future && touch worked'"
        self.assertIn("Setting up", self.evals("--agent", agent, status=0))
        self.assertNotIn("Setting up", self.evals("--agent", agent, status=0))


class ClaudeTest(PluginCase):
    def script(self, *argv, status):
        if not (folder := os.environ.get("BENCH_TEST_AGENTS")):
            self.skipTest("BENCH_TEST_AGENTS does not name a folder with claude")

        def turn(request):
            if "THE-RUBRIC" in request.text:
                self.assertNotIn('"name": "Skill"', request.text)
                return PASS if "touch striped" in request.text else FAIL
            if "ZEBRA-RULE" not in request.text or request.results > 1:
                return "Done."
            return Run("touch striped") if "called striped" in request.text else Call("Skill", '{"skill": "zoo:tidy"}')

        with Provider(turn, key=KEY) as provider:
            env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_MODEL": "scripted", "ANTHROPIC_BASE_URL": provider.url}
            env |= {"PATH": os.path.abspath(folder), "BENCH_HOME": os.environ["BENCH_HOME"]}
            words = [sys.executable, ROOT / "scripts/run_evals.py", *argv]
            done = subprocess.run(words, cwd=self.repo / "skills", env=env, capture_output=True, encoding="utf-8")
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    @needs_loopback
    def test_the_plugin_is_loaded_in_one_column_and_not_in_the_other(self):
        printed = self.script("--all", "--grade", "--baseline", status=1)
        self.assertIn(f"Plugin: {self.repo}\n  loaded for claude\n  not loaded for baseline", printed)
        self.assertRegex(printed, r"checklist +baseline +claude\ntidy +0/1 +1/1")

    @needs_loopback
    def test_a_plugin_that_claude_would_pass_over_is_refused(self):
        write(self.repo, {"hooks/hooks.json": "{"})
        self.assertIn("cannot load this plugin: Hook load failed", self.script("--all", status=2))
        self.assertIn("finds no plugin here", self.script("--all", "--plugin", self.tmp / "repo/hooks", status=2))
