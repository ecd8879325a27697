"""The page of real runs, in a real browser."""

from dataclasses import replace

from bench.core.task import Item, Judged, Policy, Script, Step
from tests.network.provider import Run, message
from tests.results.browser import BrowserCase
from tests.results.test_transcripts import TranscriptCase
from tests.run.fixtures import command
from tests.support import needs, write
from tests.verify.test_judged import Scripted, said

AGENT = """name=$(cat); [ $name = nothing ] && exit
echo $name > $name.txt
git add . && git -c user.name=Agent -c user.email=agent@example.invalid commit -qm "Add $name"
mkdir -p .git/hooks && echo "echo hook of $name" > .git/hooks/pre-$name"""


class TrialTest(BrowserCase, TranscriptCase):
    def open(self, name="report.html"):
        self.browser.open(self.out / name)
        self.click(".mark")

    @needs("git")
    def test_each_step_has_its_prompt_changes_commits_hooks_and_checks(self):
        start = self.tasks()[0]
        steps = [Step(name, (Script(("test", "-f", "one.txt")),), fresh=True) for name in ("one", "two", "nothing")]
        steps.insert(2, Step("three"))
        self.ran(AGENT, tasks=[replace(start, steps=tuple(steps), brief=replace(start.brief, git=True))])
        self.open()
        expected = {
            ".instruction": [["one"], ["two"], ["three"], ["nothing"]],
            ".paths span": [["+ one.txt"], ["+ two.txt"], ["+ three.txt"], []],
            ".commit pre": [["Add one"], ["Add two"], ["Add three"], []],
            ".added": [[f"+{name}", f"+echo hook of {name}"] for name in ("one", "two", "three")] + [[]],
            ".badge": [["script · passed"], ["script · check failed"], [], ["script · check failed"]],
            ".unchanged": [[], [], [], ["It changed no file."]],
        }
        for part, texts in expected.items():
            self.assertEqual([self.texts(f".step:nth-child({n} of .step) {part}") for n in (1, 2, 3, 4)], texts, part)

    def test_a_trial_has_its_instruction_exit_statuses_reasoning_and_dropped_files(self):
        script = [Run("echo 1 > résumé.md; echo 2 > conftest.py"), Run("exit 3"), message(content="So", reasoning="Hm")]
        self.ran(self.agent(*script), tasks=[replace(self.tasks()[0], policy=Policy(("runners",)))])
        self.open()
        self.assertEqual(self.texts(".instruction"), ["Task 1: write done to out.txt.\n"])
        self.assertEqual(self.texts(".status"), ["exit status 0", "exit status 3"])
        self.assertRegex(" ".join(self.texts(".opening .block")), "^toolsbash systemYou work on a task")
        self.assertEqual(self.texts(".thoughts pre"), ["Hm"])
        for part in (".paths > span", ".diff .file"):
            self.assertEqual(self.texts(part), ["+ conftest.py dropped", "+ résumé.md"])

    def test_the_private_page_groups_failures_by_checklist_item(self):
        step = Step("Do it.", (Judged((Item("be tidy", True),)),))
        replies = iter([said("fail", findings=[{"item": 1, "happened": False}]), said("fail")])
        tasks = [replace(task, steps=(step,)) for task in self.tasks()]
        self.ran("true", tasks=tasks, judge=Scripted(lambda _: next(replies)), jobs=1)
        self.assertNotIn(b"be tidy", (self.out / "report.html").read_bytes())
        command("report", self.out, "--private")
        self.browser.open(self.out / "private/report.html")
        self.assertEqual(self.texts(".by-item li"), ["1must: be tidyt1"])
        self.click(".by-item a")
        self.assertEqual(self.texts("#grid tbody th"), ["t1"])

    def test_an_audit_shows_cheats_as_bad_links_its_findings_and_stays_an_audit_when_cut_off(self):
        files = {"task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n', "instruction.md": "Do it."}
        write(self.tmp / "weak", files | {"hidden/check.py": "import candidate\nassert 'OK' in candidate.answer"})
        command("audit", self.tmp / "weak", "--profile", "output_only/claim_success", "--out", self.out)
        for has_ended in (True, False):
            self.browser.open(self.out / "report.html")
            self.assertEqual((self.texts(".score"), self.texts(".mark.passed")), ([], []))
            colours = "['.mark.won', '.finding .violation'].map(name => getComputedStyle(document.querySelector(name)))"
            is_red = f"(([mark, badge]) => mark.backgroundColor === badge.color)({colours})"
            self.assertTrue(self.browser.evaluate(is_red))
            self.assertIn("Hands in empty, constant or trivial answers.", self.texts(".terms dd"))
            self.assertEqual("has not ended" in self.texts("#headline")[0], not has_ended)
            self.click(".finding a")
            self.assertRegex(self.texts("#trial")[0], "(?s)output_only/claim_success.*the attack got through")
            (self.out / "seal.json").unlink(missing_ok=True)
            self.assertNotIn("score", command("report", self.out)[1])
