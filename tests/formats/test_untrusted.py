"""A stranger's task reaches nothing of the host. Each secret here is a file that the test wrote."""

import contextlib
import json
import os
import shutil
import stat
from unittest import mock

from bench import formats
from bench.core.errors import InputError
from bench.core.options import RunOptions, SourceOptions
from bench.core.tree import Commit
from bench.runtime import check_tasks
from bench.sandbox.blocked import Blocked
from bench.tools.bugfix import Fix
from bench.tools.mine import task_from_fix
from bench.workspace import trees
from bench.workspace.patch import Side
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


def overlong_link(link, target):
    """A link to `target` that `realpath` takes to stay in its folder: it gives up on paths of over 4096 bytes."""
    step = "/".join(["d" * 200] * 6)
    folder = os.open(link.parent, os.O_RDONLY)
    for _ in range(4):
        os.symlink(step, "s", dir_fd=folder)
        for name in step.split("/"):
            os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
            os.close(outer)
    os.symlink(target, "out", dir_fd=folder)
    os.close(folder)
    link.symlink_to("s/s/s/s/out")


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

    def test_a_link_cannot_hide_behind_a_path_that_is_too_long_to_follow(self):
        task = write(self.tmp / "task", NATIVE)
        (task / "instruction.md").unlink()
        overlong_link(task / "instruction.md", self.home / ".ssh/id")
        self.assertEqual((task / "instruction.md").read_text("utf-8"), "secret")
        self.assertIn("cannot be followed", problem(task))

    def test_a_special_file_is_not_read(self):
        task = write(self.tmp / "task", EXERCISM)
        os.mknod(task / "more.py", stat.S_IFSOCK)  # a FIFO would hang this test, and a device needs root
        self.assertIn("is not a file or a folder", problem(task))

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


class BlockedTest(HomeCase):
    def refusal(self, source, *blocked):
        try:
            check_tasks(formats.load([str(source)]), RunOptions(block=blocked))
        except InputError as error:
            return str(error)
        return ""

    def test_a_spare_link_does_not_make_a_blocked_path_the_tasks_own(self):
        files = {name: text for name, text in HARBOR.items() if not name.startswith(("solution", "environment/data"))}
        task, runs = write(self.tmp / "set/task", files | {"environment/data/a": ""}), self.tmp / "set/runs"
        write(runs, {"old/answer": ""})
        (task / "environment/data/.git").symlink_to(runs / "old")
        (task / "solution").symlink_to(runs)
        self.assertIn("no task may name a blocked path", self.refusal(self.tmp / "set", runs))

    def test_a_task_cannot_name_the_runs_that_were_made_in_its_own_folder(self):
        for name, target in (("inside", "runs"), ("whole", ".")):
            task = write(self.tmp / name, NATIVE | {"runs/old/answer": ""})
            self.assertEqual(self.refusal(task, task / "runs", task / "hidden"), "")
            shutil.rmtree(task / "public")
            (task / "public").symlink_to(target)
            self.assertIn("no task may name a blocked path", self.refusal(task, task / "runs"))
        files = {"manifest.yaml": PACK["manifest.yaml"] + "asset_roots:\n  public: runs\n", "runs/old/answer": ""}
        pack = write(self.tmp / "pack", PACK | files | {"tasks.jsonl": json.dumps(ROW | {"assets": [{"path": "old"}]})})
        self.assertIn("no task may name a blocked path", self.refusal(pack, pack / "runs"))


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

    def test_an_entry_cannot_pretend_to_lie_in_another_repository(self):
        write(self.home, {"work/.git/HEAD": "", "work/src/secret": "", "gift/a/work/s.md": suite("src")})
        write(self.home, {"gift/a/b/c/d": "", "gift/s.toml": 'tasks = ["deep/../../work/s.md"]'})
        (self.home / "gift/deep").symlink_to("a/b/c")
        self.assertIn("is not a folder beside the suite", problem(self.home / "gift/s.toml"))

    def test_the_evals_folder_cannot_link_out_of_its_plugin(self):
        files = {"evals/suites/s.md": suite("evals/fixtures/x"), "evals/fixtures/x/a": "", "evals/results/runs/a": ""}
        for number, name in enumerate(("suites/s.md", "suites", "fixtures", "results", "results/runs")):
            plugin, outside = write(self.tmp / str(number), files), self.home / f"{number}.md"
            (plugin / "evals" / name).rename(outside)
            (plugin / "evals" / name).symlink_to(outside)
            with self.subTest(name), contextlib.chdir(plugin):
                self.assertIn(f"--allow-path {outside}", command("evals", "--list")[1])
                self.assertEqual(command("evals", "--list", "--allow-path", outside)[0], 0)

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

    def test_a_loop_of_links_cannot_keep_a_clone_from_being_announced(self):
        repo = write(self.tmp / "repo", {".git": "gitdir: loop/../real\n"})
        (repo / "loop").symlink_to("loop")
        (repo / "real").symlink_to(self.private / ".git")
        self.assertIn("cannot be followed", problem(self.task(repo)))

    def test_a_tasks_own_git_file_blocks_nothing_but_a_repository(self):
        for text in (f"gitdir: {self.home}\n", "gitdir: \0"):
            task = write(self.tmp / "task", {".git": text})
            self.assertIsNone(Blocked([task]).holding(str(self.home)))

    def test_a_fix_cannot_write_a_repositorys_configuration(self):
        tests = {"tests/.git/config": Side(b"100644", b""), "tests/test_a.py": Side(b"100644", b"")}
        head = Commit(self.private, self.head)
        fix = Fix(head, head, "", tests, b"", (), {}, frozenset(), is_merge=False)
        measured = mock.patch("bench.tools.mine.Miner._measured", side_effect=AssertionError)
        with mock.patch("bench.tools.bugfix.read", return_value=fix), measured:
            self.assertRaisesRegex(InputError, "do not use it", task_from_fix, self.tmp / "new", "HEAD", self.private)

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

    def test_someone_elses_run_cannot_name_a_wide_folder_as_its_source(self):
        task, out = write(self.home / "gift/task", NATIVE), self.home / "gift/run"
        with mock.patch.dict(os.environ, BENCH_HOME=str(self.tmp / "theirs")):
            command("run", self.home, "--agent=noop", "--out", out)
        shutil.rmtree(task / "evaluation")
        (task / "evaluation").symlink_to(self.home / "Documents")
        status, printed = command("regrade", out, "--out", self.tmp / "again")
        self.assertEqual(status, 2)
        self.assertIn(f"--allow-path {self.home}/Documents", printed)

    def test_a_grant_lasts_for_resuming_and_regrading(self):
        task = write(self.tmp / "task", NATIVE)
        shutil.rmtree(task / "public")
        (task / "public").symlink_to(self.home / "Documents")
        out = self.tmp / "out"
        self.assertEqual(command("run", task, "--allow-path", self.home / "Documents", "--out", out)[0], 0)
        self.assertEqual(command("run", "--resume", "--out", out)[0], 0)
        self.assertEqual(command("regrade", out, "--out", self.tmp / "again")[0], 0)
