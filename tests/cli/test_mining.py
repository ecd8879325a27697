"""`bench new` on a range of commits, with set-up, and with a model."""

import shutil
import subprocess
import tomllib
from unittest import mock

from bench.core.options import RunOptions
from bench.sandbox import Plan
from bench.tools.bugfix import Unusable
from bench.tools.history import History, Mined
from bench.tools.mine import Miner
from tests.network.provider import Provider
from tests.repository import commit
from tests.support import SandboxCase, bench, needs, needs_overlay, slow, write


def fix(name, body="return 1", test="self.assertEqual(calc.f(), 1)"):
    """A commit's files: a new module, and its test."""
    head = f"import unittest\nimport {name} as calc\nclass T(unittest.TestCase):\n    def test(self):\n"
    return {f"{name}.py": f"def f():\n    {body}\n", f"test_{name}.py": f"{head}        {test}\n"}


@needs("git")
class MiningCase(SandboxCase):
    def setUp(self):
        self.repo, self.folder = self.tmp / "calc", self.tmp / "tasks"
        self.first = commit(self.repo, {"README": "", "needs.txt": ""})

    def new(self, *flags, fix=None, repo=None):
        return bench("new", self.folder, "--repo", repo or self.repo, "--fix", fix or f"{self.first}..", *flags)

    def made(self):
        return sorted(path.name for path in self.folder.iterdir() if path.is_dir())

    def assert_one_line(self, result, pattern):
        lines = [line for line in result.stderr.splitlines() if not line.startswith("Sandboxes start here only")]
        self.assertEqual((result.returncode, result.stdout, len(lines)), (2, "", 1), result.stderr)
        self.assertRegex(result.stderr, pattern)
        self.assertFalse(self.folder.exists())


class RangeTest(MiningCase):
    @slow
    def test_it_keeps_the_valid_says_why_not_the_rest_and_goes_on_where_it_stopped(self):
        older = commit(self.repo, fix("a"))
        commit(self.repo, {"README": "more"})
        commit(self.repo, {"a.py": "def f():\n    return 1  # as before\n", "test_a.py": fix("a")["test_a.py"] + "\n"})
        newer = commit(self.repo, fix("b"))
        result = self.new("--limit", "1")
        self.assertEqual((result.returncode, self.made()), (0, [f"calc-{newer[:8]}"]), result.stderr)
        self.assertRegex(result.stdout, r"1 +changes no test\n +2 +not tried yet")

        write(self.folder, {f"calc-{newer[:8]}/instruction.md": "Mine.", ".unfinished/half/task.toml": ""})
        result = self.new()
        self.assertEqual(self.made(), sorted(f"calc-{each[:8]}" for each in (older, newer)))
        self.assertRegex(result.stdout, r"1 +no test fails before it and passes after it")
        self.assertNotIn(f"{newer[:8]} kept", result.stdout)
        self.assertEqual((self.folder / f"calc-{newer[:8]}/instruction.md").read_text(), "Mine.")

        shutil.rmtree(self.folder / f"calc-{older[:8]}")
        self.assertRegex(self.new().stdout, r"(?s)1 +its task was deleted.*1 valid task in")

    def test_commits_that_could_not_be_tried_do_not_hold_back_the_untried(self):
        commits = [commit(self.repo, fix(name)) for name in "abc"]

        def mine(self, logged):
            if logged.commit == commits[2]:
                raise Unusable(logged.commit, "its set-up fails", "", lasts=False)
            return Mined(logged.commit, "", "flaky")

        history = History(Miner(self.repo, RunOptions(jobs=1)), self.folder, f"{self.first}..")
        with mock.patch.object(History, "_mine", mine), mock.patch("bench.tools.history.MAX_STUCK", 1):
            counts = [len(history.mine(None, lambda *_: None, lambda _: None)) for _ in range(2)]
        self.assertEqual(counts, [1, 3])

    @slow
    def test_a_test_that_passes_only_sometimes_is_required_by_no_task(self):
        commit(self.repo, fix("a"))
        # Each run of this command has a test of a new name, which is as flaky as can be.
        test = "setattr(T, f'test_{__import__(\"os\").urandom(8).hex()}', lambda self: __import__('b'))\n"
        commit(self.repo, {"b.py": "", "test_b.py": "import unittest\nclass T(unittest.TestCase): pass\n" + test})
        result = self.new("--limit", "1", "--jobs", "1")
        self.assertRegex(result.stdout, r"\n +1 +flaky")
        self.assertEqual(len(self.made()), 1)

    def test_bad_input_gets_one_line_and_leaves_nothing(self):
        commit(self.repo, {"README": "more"})
        self.assert_one_line(self.new(), "none of its 1 commits changes both source and tests")
        self.assert_one_line(self.new(fix="HEAD..HEAD"), "holds no commit")
        self.assert_one_line(self.new("--env", "TOKEN"), "give it as NAME=VALUE")
        commit(self.repo, fix("a"))
        shallow = self.tmp / "shallow"
        subprocess.run(["git", "clone", "-q", "--depth=1", self.repo.as_uri(), shallow], check=True)
        for name in ("HEAD", "HEAD~2..HEAD"):
            self.assert_one_line(self.new(fix=name, repo=shallow), "is a shallow clone.*--unshallow")

    def test_a_missing_toolchain_is_named(self):
        with self.host.open(Plan()) as sandbox:
            if sandbox.run(["sh", "-c", "command -v cargo"]).stdout:
                self.skipTest("cargo is among the system's programs")
        start = commit(self.repo, {"Cargo.toml": ""})
        commit(self.repo, {"src/lib.rs": "", "tests/a.rs": ""})
        for name in ("HEAD", f"{start}.."):
            self.assert_one_line(self.new(fix=name), "need cargo.*--toolchain")

    def test_tests_that_cannot_start_show_their_own_error_and_the_set_up_to_try(self):
        commit(self.repo, fix("a", "import not_installed"))
        result = self.new(fix="HEAD")
        self.assertRegex(result.stderr.splitlines()[-1], "No module named 'not_installed'.*--allow-host.*pip install")


@needs_overlay
class SetupTest(MiningCase):
    @slow
    def test_tasks_share_one_layer_which_their_own_pythonpath_does_not_hide(self):
        commit(self.repo, {"src/old.py": ""})
        for name in "ab":
            files = fix(name, "import helper; return helper.ONE")
            commit(self.repo, {f"src/{name}.py": files.pop(f"{name}.py"), **files})
        setup = f'mkdir -p $PYTHONPATH; echo "ONE = $ONE" > $PYTHONPATH/helper.py  # {self.tmp.name}'
        result = self.new("--setup", setup, "--env", "ONE=1", "--env", "PYTHONNOUSERSITE=1")
        self.assertEqual((len(self.made()), result.stderr.count("Setting up")), (2, 1), result.stderr)

    @slow
    def test_a_set_up_that_needs_the_whole_workspace_gets_it(self):
        commit(self.repo, fix("a"))
        self.assertEqual(self.new("--setup", "cat needs.txt", fix="HEAD").returncode, 0)
        config = tomllib.loads((self.folder / "task.toml").read_text())
        self.assertEqual(config["environment"], {"setup": ["cat needs.txt"]})


class DraftTest(MiningCase):
    @slow
    def test_a_draft_that_quotes_the_fix_is_asked_for_again_and_gains_the_names_that_it_lacks(self):
        files = fix("a", test="self.assertEqual(calc.halve(4), 2)")
        commit(self.repo, files | {"a.py": "def halve(n):\n    return int(n) // 2\n"})
        with Provider("Use `int(n) // 2`.", "# Halving\n\nHalf of 4 is 2.") as provider:
            result = self.new("--model", "scribe", "--base-url", provider.url, fix="HEAD")
        self.assertEqual((result.returncode, "warning" in result.stdout), (0, False), result.stdout + result.stderr)
        self.assertIn("gave the fix away", provider.requests[1].text)
        self.assertRegex(
            (self.folder / "instruction.md").read_text(), r"(?s)^# Halving.*names: `halve`.*Model-written, by scribe"
        )
