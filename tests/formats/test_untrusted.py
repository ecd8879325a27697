"""A stranger's task reaches nothing of the host. Each secret here is a file that the test wrote."""

import json
import os
import shutil
from unittest import mock

from bench import formats
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.tree import Commit
from bench.workspace import trees
from tests.repository import commit, git
from tests.run.fixtures import command
from tests.support import SandboxCase, TempCase, needs, write

TOML = 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n'
NATIVE = {"task.toml": TOML, "instruction.md": "Do it.", "public/a": "", "evaluation/a": "", "hidden/check.py": ""}
NATIVE |= {"hidden/solve.sh": "true"}
HARBOR = {
    "task.toml": "",
    "instruction.md": "Do it.",
    "environment/Dockerfile": "FROM host\nWORKDIR /app\nCOPY data /app/\n",
    "environment/data/.git/HEAD": "",
    "tests/test.sh": "true",
    "solution/solve.sh": "true",
}
EXERCISM = {
    ".meta/config.json": json.dumps({"files": {"solution": ["a.py"], "test": ["a_test.py"], "example": ["e/e.py"]}}),
    ".docs/instructions.md": "Do it.",
    **dict.fromkeys(("a.py", "a_test.py", "e/e.py", "support.py"), ""),
}
ROW = {"id": "t", "family": "terminal_task", "input": {"instructions": "Do it."}, "environment": {"image": "host"}}
ROW["eval"] = {"checker": {"source": "script", "path": "check.sh"}}
PACK = {"manifest.yaml": "id: p\nversion: 1\n", "tasks.jsonl": json.dumps(ROW), "hidden/check.sh": "true"}


def suite(fixture):
    return f"**Fixture:** `{fixture}`\n\n```prompt\nDo it.\n```\n"


def problem(source, *granted):
    """Why the source is refused, whether its format raises or lists a refused task. Empty if it is not."""
    try:
        tasks = formats.load([str(source)], SourceOptions(allow_paths=granted))
    except InputError as error:
        return str(error)
    return "".join(task.refusal or "" for task in tasks)


class HomeCase(TempCase):
    def setUp(self):
        super().setUp()
        self.home = self.tmp / "home"
        self.enterContext(mock.patch.dict(os.environ, HOME=str(self.home), BENCH_HOME=str(self.tmp / "state")))
        write(self.home, {".ssh/id": "secret", "Documents/diary": "secret"})


class LinkTest(HomeCase):
    def test_no_file_or_folder_that_a_format_reads_may_be_a_link_out_of_the_project(self):
        cases = [
            (NATIVE, "task.toml instruction.md public evaluation hidden hidden/solve.sh"),
            (HARBOR, "task.toml instruction.md environment environment/Dockerfile environment/data/.git"),
            (HARBOR, "tests tests/test.sh solution solution/solve.sh"),
            (EXERCISM, ".meta .docs .docs/instructions.md a.py a_test.py e support.py"),
            (PACK, "manifest.yaml tasks.jsonl"),
        ]
        for number, (files, name) in enumerate((files, name) for files, names in cases for name in names.split()):
            with self.subTest(name=name, beside=sorted(files)[0]):
                task, outside = write(self.tmp / f"{number}/task", files), self.tmp / f"{number}/outside"
                self.assertEqual(problem(task), "")
                (task / name).rename(outside)
                (task / name).symlink_to(outside)
                self.assertIn(f"--allow-path {outside}", problem(task))
                self.assertEqual(problem(task, outside), "")

    def test_a_link_inside_a_lane_stays_a_link(self):
        task = write(self.tmp / "task", NATIVE)
        (task / "public/key").symlink_to(self.home / ".ssh/id")
        [loaded] = formats.load([str(task)])
        self.assertEqual([entry.kind for entry in trees.entries(loaded.brief.public)], ["file", "link"])

    def test_tasks_may_share_what_is_in_the_named_folder_but_not_its_hidden_files(self):
        write(self.tmp / "set", {"common/a": "", ".git/config": ""})
        task = write(self.tmp / "set/task", NATIVE)
        shutil.rmtree(task / "public")
        (task / "public").symlink_to("../common")
        self.assertEqual(problem(self.tmp / "set"), "")
        self.assertIn("outside the task's project", problem(task))
        (task / "public").unlink()
        (task / "public").symlink_to("../.git")
        self.assertIn("outside the task's project", problem(self.tmp / "set"))

    def test_a_folder_of_tasks_cannot_link_to_a_task_elsewhere(self):
        (self.tmp / "set").mkdir()
        (self.tmp / "set/task").symlink_to(write(self.home / "private", NATIVE))
        self.assertIn("--allow-path", problem(self.tmp / "set"))
        self.assertEqual(problem(self.tmp / "set/task"), "")  # which the operator named

    def test_bench_home_cannot_be_granted(self):
        task = write(self.tmp / "task", NATIVE)
        shutil.rmtree(task / "public")
        (task / "public").symlink_to(write(self.tmp / "state", {"run.key": ""}))
        self.assertIn("$BENCH_HOME", problem(task, self.tmp))


class SuiteTest(HomeCase):
    def test_a_fixture_cannot_be_any_folder_above(self):
        (self.home / ".git").mkdir()  # a repository of dotfiles is no project
        for place in ("gift/suites", "gift", "suites", "."):
            for fixture in (".ssh", "Documents", "../Documents", "fixtures"):
                write(self.home / place, {"s.md": suite(fixture)})
                if not (self.home / place / "fixtures").is_symlink():
                    (self.home / place / "fixtures").symlink_to(self.home / ".ssh")
                if place != "." or "Documents" not in fixture:  # that is then a folder beside the suite
                    with self.subTest(place=place, fixture=fixture):
                        self.assertIn("--allow-path", problem(self.home / place / "s.md"))

    def test_a_fixture_may_be_in_the_suites_project_or_repository(self):
        write(self.home, {"a/evals/data/x/f": "", "a/evals/suites/s.md": suite("evals/data/x")})
        write(self.home, {"b/.git/HEAD": "", "b/test/x/f": "", "b/docs/evals/s.md": suite("test/x")})
        write(self.home, {"b/docs/evals/t.md": suite(".git")})
        self.assertEqual(problem(self.home / "a/evals/suites"), "")
        self.assertEqual(problem(self.home / "b/docs/evals/s.md"), "")
        self.assertIn("--allow-path", problem(self.home / "b/docs/evals/t.md"))

    def test_a_suite_lists_only_what_is_near_it(self):
        write(self.tmp / "project/tasks/near", NATIVE)
        write(self.home / "far", NATIVE)
        for entry, refused in (("../tasks/*", False), ("../../home/far", True), ("~/far", True), ("../../*/f*", True)):
            write(self.tmp, {"project/lists/s.toml": f'tasks = ["{entry}"]'})
            self.assertEqual("--allow-path" in problem(self.tmp / "project/lists/s.toml"), refused, entry)

    def test_listing_the_folder_above_does_not_give_it_to_the_tasks(self):
        task = write(self.home / "gift/task", NATIVE)
        shutil.rmtree(task / "public")
        (task / "public").symlink_to(self.home / "Documents")
        write(self.home, {"gift/s.toml": 'tasks = [".."]'})
        self.assertIn("--allow-path", problem(self.home / "gift/s.toml"))


@needs("git")
class GitTest(HomeCase):
    def setUp(self):
        super().setUp()
        self.private = self.home / "private"
        self.head = commit(self.private, {"secret": "secret"})

    def task(self, repo):
        files = {name: text for name, text in NATIVE.items() if name != "public/a"}
        return write(self.tmp / "task", files | {"task.toml": f'{TOML}[source]\nrepo = "{repo}"\ncommit = "HEAD"'})

    def files(self, repo, revision="HEAD"):
        return [entry.path for entry in trees.entries(Commit(repo, revision))]

    def test_a_repositorys_configuration_runs_nothing(self):
        mark = self.tmp / "mark"
        git(self.private, "config", "core.repositoryformatversion", "1")
        git(self.private, "config", "extensions.partialClone", "origin")
        for name, value in (("url", "."), ("promisor", "true"), ("uploadpack", f"echo > {mark}; false")):
            git(self.private, "config", f"remote.origin.{name}", value)
        self.assertRaisesRegex(InputError, "cannot read commit", self.files, self.private, "1" * 40)
        self.assertFalse(mark.exists())

    def test_objects_are_not_borrowed_or_linked_from_another_repository(self):
        git(self.tmp, "clone", "-q", "--shared", str(self.private), "borrows")
        self.assertRaisesRegex(InputError, "borrows from another", self.files, self.tmp / "borrows")
        for name in ("objects", f"objects/{self.head[:2]}", "refs"):
            copy = shutil.copytree(self.private, self.tmp / name.replace("/", "-"))
            shutil.rmtree(copy / ".git" / name)
            (copy / ".git" / name).symlink_to(self.private / ".git" / name)
            self.assertRaisesRegex(InputError, "is a link", self.files, copy)

    def test_a_repository_that_came_with_the_task_cannot_point_elsewhere(self):
        write(self.tmp / "task", {"repo/.git": f"gitdir: {self.private}/.git\n"})
        self.assertIn(f"--allow-path {self.private}/.git", problem(self.task("repo")))

    def test_ordinary_clones_are_read(self):
        git(self.private, "tag", "v1")
        git(self.private, "worktree", "add", "-q", str(self.tmp / "worktree"))
        commit(self.tmp / "worktree", {"more": ""})
        git(self.tmp, "clone", "-q", "--bare", str(self.private), "bare")
        git(self.tmp, "clone", "-q", "--depth=1", f"file://{self.private}", "shallow")
        git(self.tmp, "init", "-q", "--object-format=sha256", "long")
        commit(self.tmp / "long", {"secret": ""})
        self.assertEqual(self.files(self.tmp / "worktree"), ["more", "secret"])
        for name, revision in (("worktree", "HEAD~"), ("bare", "v1"), ("shallow", "HEAD"), ("long", "HEAD")):
            self.assertEqual(self.files(self.tmp / name, revision), ["secret"], name)


@needs("git")
class RunTest(HomeCase, SandboxCase):
    task = GitTest.task

    def test_an_outside_clone_is_announced_and_a_blocked_one_is_refused(self):
        commit(self.home / "clone", {"a": ""})
        task = self.task(self.home / "clone")
        status, printed = command("run", task, "--dry-run")
        self.assertEqual((status, printed.splitlines()[0]), (0, f"Reading the clone {self.home}/clone, for task"))
        status, printed = command("run", task, "--dry-run", "--block", self.home)
        self.assertEqual(status, 2)
        self.assertIn("no task may name a blocked path", printed)

    def test_a_fixture_may_not_be_or_hold_an_earlier_run(self):
        write(self.tmp, {"p/runs/old/journal.jsonl": "", "p/a.md": suite("runs"), "p/b.md": suite("runs/old")})
        for name in ("a.md", "b.md"):
            status, printed = command("run", self.tmp / "p" / name, "--agent=noop", "--out", self.tmp / "p/runs/new")
            self.assertEqual(status, 2)
            self.assertIn("no task may name a blocked path", printed)

    def test_a_grant_lasts_for_resuming_and_regrading(self):
        task = write(self.tmp / "task", NATIVE)
        shutil.rmtree(task / "public")
        (task / "public").symlink_to(self.home / "Documents")
        out = self.tmp / "out"
        self.assertEqual(command("run", task, "--allow-path", self.home / "Documents", "--out", out)[0], 0)
        self.assertEqual(command("run", "--resume", "--out", out)[0], 0)
        self.assertEqual(command("regrade", out, "--out", self.tmp / "again")[0], 0)
