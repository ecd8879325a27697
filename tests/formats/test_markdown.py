import random
import re
import shutil

from bench import formats
from bench.core.task import Item, Judged, Split
from bench.workspace import trees
from tests.support import TempCase, data, write

HEAD = "# A title\n\n**Fixture:** `fixtures/app_2` (a small one)\n\n"
PROMPT = "```prompt\nDo it.\n```\n"


class SuiteCase(TempCase):
    def load(self, body, head=HEAD):
        write(self.tmp, {"fixtures/app_2/a.txt": "a", "evals/suites/one.md": head + body})
        [task] = formats.load([str(self.tmp / "evals/suites/one.md")])
        return task

    def items(self, body):
        task = self.load(body)
        self.assertIsNone(task.refusal)
        return [(item.text, item.must, item.step) for item in task.checks[-1].items]


class ReadingTest(SuiteCase):
    def test_a_suite_is_one_task_with_a_step_for_each_prompt(self):
        task = self.load(f"{PROMPT}\n```prompt\n  Then\n\n# this.\n```\n")
        self.assertEqual((task.id, task.title, task.family), ("one", "A title", "behavioural"))
        self.assertEqual([step.instruction for step in task.steps], ["Do it.", "  Then\n\n# this."])
        self.assertEqual([entry.path for entry in trees.entries(task.brief.public)], ["a.txt"])

    def test_the_nearest_fixture_wins(self):
        write(self.tmp, {"evals/fixtures/app_2/near.txt": ""})
        self.assertEqual(self.load(PROMPT).brief.public.path, self.tmp / "evals/fixtures/app_2")

    def test_a_fixture_may_be_written_in_several_ways(self):
        for line in (
            "**fixture**: fixtures/app_2.",
            "- **Fixture:** [app](fixtures/app_2/)",
            "**Fixture:**\nfixtures/app_2",
        ):
            self.assertIsNone(self.load(PROMPT, head=f"# T\n{line}\n\n").refusal, line)

    def test_a_fence_inside_a_prompt_does_not_end_it(self):
        for outer, inner in (("```", "```python"), ("````", "```"), ("~~~", "```")):
            text = f"Fix:\n{inner}\nx = 1\n```\nThanks."
            self.assertEqual(self.load(f"{outer}prompt\n{text}\n{outer}\n").steps[0].instruction, text)

    def test_items_are_whole_with_their_wrapped_lines_and_sublists(self):
        body = (
            "## MUST DO\n- [ ] one\n      two\nlazy\n  - inner\n\n  more\n\nAn aside.\n\n1. next\n## Must Not\n* [x] no"
        )
        expected = [("one two lazy - inner more", True, 0), ("next", True, 0), ("no", False, 0)]
        self.assertEqual(self.items(PROMPT + body), expected)

    def test_a_line_that_only_says_must_not_turns_the_list_below_it(self):
        for line in ("\n**Must not do**\n", "\nMust not do:\n", "Must never:", "\nMUST NOT", "\nMust not\n---"):
            found = self.items(f"{PROMPT}## Must do\n- a\n{line}\n- b\n")
            self.assertEqual(found, [("a", True, 0), ("b", False, 0)], line)
        self.assertEqual(self.items(f"{PROMPT}## Must do\n- as it\nmust\n"), [("as it must", True, 0)])

    def test_a_fence_that_is_nearly_a_check_is_refused_and_not_ignored(self):
        for info, meant in (("checks", "check"), ("python check", "check python"), ("prompts", "prompt")):
            self.assertTrue(self.load(f"{PROMPT}\n```{info}\nassert 0\n```\n").refusal.endswith(f"```{meant}"))

    def test_labels_make_items_of_paragraphs_and_of_lists(self):
        body = "**Must:** a\nb\n**Must not**: c\n\nAn aside.\n\n**Must do:**\n- d\n- e\n"
        self.assertEqual(self.items(PROMPT + body), [("a b", True, 0), ("c", False, 0), ("d", True, 0), ("e", True, 0)])

    def test_a_demand_in_prose_is_not_lost(self):
        self.assertEqual(self.items(f"{PROMPT}## Must not do\nDelete a test."), [("Delete a test.", False, 0)])

    def test_spaces_that_do_not_break_lose_no_item(self):
        body = "## Must not do\n- [ ] a b\n  c".replace(" ", "\xa0")
        self.assertEqual(self.items(PROMPT + body), [("a b c", False, 0)])

    def test_items_are_tied_to_their_steps(self):
        layouts = {
            f"## A\n{PROMPT}### Must\n- x\n## B\n{PROMPT}### Must\n- x\n## Must\n- x": [0, 1, None],
            f"## Prompt\n{PROMPT}## Must do\n- x\n## Prompt\n{PROMPT}## Must do\n- x": [0, 1],
            f"## Prompts\n{PROMPT}{PROMPT}## Must do\n- x": [None],
            f"## Prompts\n{PROMPT}{PROMPT}## Session 2 must do\n- x\n## Step 1 must not\n- x": [1, 0],
            f"## Prompts\n{PROMPT}**Must:** x\n{PROMPT}**Must:** x\n## Must not\n- x": [0, 1, None],
            f"## Why is it slow?\n{PROMPT}**Must:** x\n## Why we ask\n**Must:** x": [0],
            f"## Must do\n- x\n## Prompts\n{PROMPT}{PROMPT}": [None],
        }
        for body, steps in layouts.items():
            self.assertEqual([step for _, _, step in self.items(body)], steps, body)

    def test_the_rubric_keeps_its_subheadings_and_no_commentary_goes_anywhere(self):
        task = self.load(
            f"**Question:** ASIDE\n\nASIDE\n{PROMPT}## Must do\nASIDE\n- x <!-- ASIDE\n- ASIDE -->\n"
            "## Rubric\n| a |\n| b |\n### Edge cases\nkept\n## Why it must not regress\n- ASIDE\n"
        )
        self.assertEqual(task.checks, (Judged((Item("x", True, 0),), "| a |\n| b |\n\n### Edge cases\n\nkept"),))
        self.assertNotIn("ASIDE", repr(task))

    def test_a_suite_or_a_prompt_can_ask_for_a_fresh_workspace(self):
        self.assertEqual([s.fresh for s in self.load(f"**Workspace:** Fresh.\n{PROMPT * 2}").steps], [True, True])
        self.assertEqual([s.fresh for s in self.load(f"{PROMPT}```prompt fresh\nx\n```").steps], [False, True])

    def test_set_up_fences_run_in_order_on_the_fixture_and_reach_no_judge(self):
        task = self.load(f"```setup\nnpm ci\nmake\n```\n{PROMPT}## Rubric\nGood.\n```setup bash\nlast\n```\n")
        files, *commands = task.brief.environment.setup
        self.assertEqual(files.tree, task.brief.public)
        self.assertEqual([each.argv for each in commands], [("sh", "-ec", "npm ci\nmake"), ("bash", "-ec", "last")])
        self.assertEqual(task.checks[-1].rubric, "Good.")
        for fence in ("setup\n", "setup python\nx", "sh setup\nx", "set-up\nx"):
            self.assertIn("line 8", self.load(f"{PROMPT}```{fence}\n```\n").refusal)

    def test_checks_follow_their_steps(self):
        check = "```check\nassert 1\n```\n"
        task = self.load(f"## A\n{PROMPT}{check}## B\n{PROMPT}## Rubric\nx\n## Checks\n{check}")
        self.assertEqual([[type(each) for each in step.checks] for step in task.steps], [[Split], [Split, Judged]])

    def test_how_the_file_was_saved_changes_nothing(self):
        text = f"{HEAD}{PROMPT}## Must do\n- é\n  wrapped\n"
        expected = self.load(text, head="")
        for encoding in ("utf-8-sig", "utf-16"):
            self.assertEqual(self.load(text.replace("\n", "\r\n").encode(encoding), head=b""), expected)

    def test_any_text_gives_a_task_or_a_reason(self):
        pieces = [
            PROMPT,
            "```",
            "```check",
            "## Must do",
            "### Step 2 must",
            "## Rubric",
            "- [ ] x",
            "  - y",
            "**Must:**",
        ]
        pieces += ["", "text", "---", "===", "<!--", "-->", "\t~~~", "# T", "**Workspace:**", "`"]
        dice = random.Random(4)
        for _ in range(300):
            task = self.load("\n".join(dice.choices(pieces, k=dice.randrange(12))))
            self.assertTrue(task.refusal or task.checks)
            for item in (item for check in task.checks if isinstance(check, Judged) for item in check.items):
                self.assertIn(item.step, (None, *range(len(task.steps))))


class RefusalTest(SuiteCase):
    def test_a_suite_that_cannot_run_is_listed_with_the_reason(self):
        cases = [
            (HEAD, "> an old prompt\n", "no prompt"),
            ("# T\n", PROMPT, "no fixture"),
            ("**Fixture:** `nowhere`\n", PROMPT, "nowhere is not a folder"),
            ("**Fixture:** `evals`\n", PROMPT, "could read the rubric"),
            (f"**Fixture:** `{self.tmp}`\n", PROMPT, "absolute"),
            (HEAD, "```prompt\nDo it.\n## Must do\n- secret\n" + PROMPT, "line 5: this fence is never closed"),
            (HEAD, "```prompt\nFix:\n```\ncode\n```\n```\n", "line 7: this may end the prompt"),
            (HEAD, "```prompt\n\n```\n", "prompt is empty"),
            (HEAD, PROMPT + "```check\n```\n", "would pass anything"),
            (HEAD, PROMPT + "```check\ntest -f a b\n```\n", "line 9: not valid Python"),
            (HEAD, PROMPT + "## Step 3 must do\n- x\n", "there is no step 3"),
            (HEAD, PROMPT + "**Workspace:** frsh\n", "`fresh` or `shared`"),
        ]
        for head, body, reason in cases:
            self.assertIn(reason, self.load(body, head).refusal or "")


class RealSuitesTest(TempCase):
    def test_the_four_real_suites_give_their_known_counts_and_whole_items(self):
        shutil.copytree(data("akinator/evals"), self.tmp / "evals", copy_function=shutil.copyfile)
        (self.tmp / "evals").chmod(0o755)
        write(self.tmp, {f"evals/fixtures/{name}/a": "" for name in ("greenfield", "brownfield", "rotten")})
        found = {}
        for task in formats.load([str(self.tmp / "evals/suites")]):
            self.assertIsNone(task.refusal)
            items, text = task.checks[-1].items, task.origins[0].read_text("utf-8")
            musts = [item.must for item in items]
            found[task.id[:2]] = (len(task.steps), musts.count(True), musts.count(False))
            written = re.findall(r"^(?:- \[ \]|\*\*Must(?: not)?:\*\*) (.*?)(?=\n\n|\n- )", text, re.M | re.S)
            self.assertEqual([item.text for item in items], [" ".join(each.split()) for each in written])
            steps = {"02": [0] * 4 + [1] * 5, "06": [0, 0, 1, 1, 2, 2, 3, 3, 4]}.get(task.id[:2], [0] * len(items))
            self.assertEqual([item.step for item in items], steps)
        self.assertEqual(found, {"01": (1, 5, 4), "02": (2, 5, 4), "03": (1, 5, 3), "06": (5, 5, 4)})
