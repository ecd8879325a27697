"""The bundled tasks: each reference passes, and neither doing nothing nor a near miss does."""

import shlex
from collections import Counter

from bench import formats
from bench.core.places import bundled
from bench.core.task import Shared, Split
from tests.support import SandboxCase, TempCase, bench

# For each task, one plausible slip: text of the reference, and what takes its place.
SLIPS = {
    "add-json-output": ("in rows]", "in spent.items()]"),
    "add-prereleases": ("(0, int(field))", "(0, field)"),
    "find-outage-victim": ("(owners[key], request)", "(owners[key], line)"),
    "fix-backup-script": ("sh -ec", "sh -c"),
    "fix-bookmarks-api": ("next(numbers)", "max(bookmarks, default=0) + 1"),
    "fix-cache-eviction": (">= deadline", "> deadline"),
    "fix-invoice-split": ("% whole), i)", "% whole), -i)"),
    "fix-slugify": ("limit + 1", "limit"),
    "import-git-history": ("T12:00:00Z", "T12:00:00+02:00"),
    "merge-mailing-lists": ("name or person[1]", "name"),
    "roll-back-release": ("-k2,2nr", "-k2,2r"),
    "upgrade-config": ("idle_seconds = 300", ""),
}


class ContentsTest(TempCase):
    def test_the_suite_holds_every_bundled_task(self):
        folders = {path.parent.name for path in bundled("scenarios").glob("*/task.toml")}
        self.assertEqual({task.id for task in formats.load(["starter"])}, folders)

    def test_both_families_and_both_verifiers_appear(self):
        kinds = Counter((task.family, type(task.checks[0])) for task in formats.load(["starter"]))
        self.assertEqual(kinds, {("repo_patch", Split): 5, ("repo_patch", Shared): 1, ("terminal_task", Split): 6})

    def test_every_part_of_the_checker_api_is_used(self):
        checkers = "".join(path.read_text("utf-8") for path in bundled("scenarios").glob("*/hidden/check.py"))
        for part in ("files", "answer", "run", "call", "serve", "Error"):
            self.assertIn(f"candidate.{part}", checkers)


class ValidityTest(SandboxCase):
    def test_each_reference_passes_and_doing_nothing_fails(self):
        result = bench("validate", "starter", "--out", str(self.tmp / "run"))
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_a_reference_with_one_slip_fails(self):
        for task in formats.load(["starter"]):
            with self.subTest(task.id):
                right, wrong = SLIPS[task.id]
                [path] = (bundled("scenarios") / task.id / "hidden").glob("sol*")
                reference = path.read_text("utf-8")
                self.assertEqual(reference.count(right), 1)
                slipped = reference.replace(right, wrong)
                command = f"printf %s {shlex.quote(slipped)} | git apply" if path.suffix == ".patch" else slipped
                candidate, verdict = self.trial(task, command)
                self.assertEqual(candidate.steps[0].ending.exit_status, 0)
                self.assertIn(verdict.reason, ("check_failed", "tests_failed"))
