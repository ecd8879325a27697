"""scripts/run_evals.py, in a folder with an evals/ of its own."""

import os
import re
import subprocess
import sys

from bench.formats.markdown.outline import blocks
from tests.network.provider import Provider, Run
from tests.support import ROOT, SandboxCase, write

SUITE = """# Greeting
**Fixture:** `evals/fixtures/app`
```prompt
{prompt}
```
## Must do
- THE-ITEM
"""
AGENT = r"""
for last; do :; done
case $last in
*THE-ITEM*) printf '%s\n' '{"grade": "partial", "missing": ["a <b>bow</b>\n```"], "note": "Nearly."}' ;;
*) printf '[%s]' "$@" "$WHO"; printf '\n````\n# Heading\n'; touch new.txt; rm old.txt ;;
esac
"""


class EvalsTest(SandboxCase):
    def setUp(self):
        files = {
            "evals/fixtures/app/old.txt": "x",
            "evals/suites/01-greet.md": SUITE.format(prompt="- Say $HOME 'hi'."),
        }
        write(self.tmp, files | {"evals/suites/02-old.md": "# Old\n> A prompt.\n", "my agent.sh": AGENT})
        self.results = self.tmp / "evals/results"

    def evals(self, *argv, status, agent="sh 'my agent.sh' -x", **env):
        command = [sys.executable, ROOT / "scripts/run_evals.py", *argv, *(["--agent", agent] if agent else [])]
        result = subprocess.run(command, cwd=self.tmp, env=os.environ | env, capture_output=True, encoding="utf-8")
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def test_list_and_dry_run_need_no_agent_and_write_nothing(self):
        self.assertRegex(
            self.evals("--list", status=0, agent=None), r"01-greet +1 +1 +0 +Greeting\n02-old .*not runnable"
        )
        self.assertIn("| - Say $HOME 'hi'.", self.evals("--dry-run", status=0, agent=None))
        self.assertFalse(self.results.exists())

    def test_the_page_has_the_grade_the_misses_the_files_the_prompt_and_the_transcript(self):
        self.evals("--all", "--grade", "--stamp", "s1", "--env", "WHO=me", status=1)
        page = (self.results / "s1-01-greet.md").read_text("utf-8")
        for part in ("**Grade: partial**", "- Note: Nearly.", r"- a \<b>bow\</b> \`\`\`", "+ new.txt\n- old.txt"):
            self.assertIn(part, page)
        self.assertIn("[-x][--][- Say $HOME 'hi'.][me]\n````\n# Heading", page)
        headings = [block.text for block in blocks(page) if block.kind == "heading"]
        self.assertEqual(
            headings,
            ["Greeting", "What was missing", "Grading", "Files the agent created or changed", "Prompt", "Transcript"],
        )

    def test_the_page_holds_no_secret_and_not_the_checklist(self):
        agent = """sh -c 'echo "$KEY"; touch "$KEY"' long-secret"""
        self.evals("--all", "--stamp", "s1", "--env", "KEY=long-secret", status=0, agent=agent)
        page = (self.results / "s1-01-greet.md").read_text("utf-8")
        self.assertIn("+ [secret]", page)
        self.assertNotIn("long-secret", page)
        self.evals("--all", "--grade", "--stamp", "s2", status=1)
        page = (self.results / "s2-01-greet.md").read_text("utf-8")
        self.assertNotIn("THE-ITEM", page)
        self.assertTrue((self.tmp / re.search("so it is in `(.*)`", page)[1]).is_file())

    def test_the_page_has_one_line_for_an_install(self):
        agent = "sh -c 'mkdir dist; touch new.txt; cd dist; touch $(seq 30)'"
        self.evals("--all", "--stamp", "s1", status=0, agent=agent)
        self.assertRegex((self.results / "s1-01-greet.md").read_text("utf-8"), r"\+ new.txt\n\+ dist/ .*30 new paths")

    def test_a_rerun_loses_no_earlier_result(self):
        write(self.results, {"s1-01-greet.md": "earlier", "runs/s1/run.json": "{}"})
        self.evals("--suite", "01-greet", "--stamp", "s1", status=0)
        self.assertEqual((self.results / "s1-01-greet.md").read_text("utf-8"), "earlier")
        self.assertIn("**Grade: ungraded**", (self.results / "s1-01-greet-2.md").read_text("utf-8"))

    def test_an_agent_that_times_out_is_no_success_and_its_output_is_kept(self):
        self.evals("--all", "--timeout", "0.5", status=1, agent="sh -c 'echo so-$((1 + 1))-far; sleep 60'")
        [page] = self.results.glob("*.md")
        self.assertRegex(page.read_text("utf-8"), re.compile("agent_timeout.*so-2-far", re.DOTALL))

    def test_what_could_not_run_exits_2(self):
        self.assertIn("did you mean '01-greet'", self.evals("--suite", "01-greet", "--suite", "01-gret", status=2))
        self.assertIn("every chosen suite was skipped", self.evals("--suite", "02-old", status=2))
        self.assertIn("no-such-agent is not a program", self.evals("--all", status=2, agent="no-such-agent"))
        self.assertIn("--stamp", self.evals("--all", "--stamp", "../x", status=2))
        self.assertFalse(self.results.exists())
        self.assertIn("holds no verdict", self.evals("--all", "--grade", status=2, agent="true"))

    def test_claude_and_codex_are_their_presets_as_agent_and_as_judge(self):
        if not (folder := os.environ.get("BENCH_TEST_AGENTS")):
            self.skipTest("BENCH_TEST_AGENTS does not name a folder with codex and claude")

        def turn(request):
            if "THE-ITEM" in request.text:
                return '{"grade": "pass", "missing": [], "note": "Good."}'
            return "Done." if request.results else Run("touch made.txt")

        for stamp, agent in (("default", None), ("codex", "codex exec -m scripted")):
            with Provider(turn) as provider:
                env = {"PATH": os.path.abspath(folder), "ANTHROPIC_MODEL": "scripted"}
                self.evals(
                    "--all", "--grade", "--stamp", stamp, "--base-url", provider.url, status=0, agent=agent, **env
                )
            self.assertRegex(
                (self.results / f"{stamp}-01-greet.md").read_text("utf-8"), r"(?s)Grade: pass.*\+ made.txt"
            )
