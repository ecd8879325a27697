import random

from bench import formats
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Script, SetupCommand, Shared, Split
from bench.core.tree import Commit
from tests.support import SandboxCase, TempCase, bench, write

FAMILY = 'family = "terminal_task"\n'
CHECKER = '[verify]\nchecker = "check.py"\n'
FULL = """
family = "repo_patch"
title = "A title"
[environment]
image = "base"
workdir = "/app/"
copy = "full"
env = {DEBUG = 1}
setup = ["pip install x"]
[limits]
agent_seconds = 1.5
memory_mb = 64
[network]
allow = ["Example.org"]
[policy]
unprotect = ["setup.py"]
on_protected = "fail"
[verify]
command = ["python3", "-m", "pytest"]
must_pass = ["t.py::a"]
services = [8000]
"""


def load(folder, config, files=()):
    write(folder, {"task.toml": config, "instruction.md": "Do it.\n", "hidden/check.py": "", **dict(files)})
    [task] = formats.load([str(folder)])
    return task


class NativeTest(TempCase):
    def load(self, config, files=()):
        return load(self.tmp / "ma tâche", config, files)

    def test_the_smallest_task_has_its_folders_name_and_a_split_check(self):
        task = self.load(FAMILY + CHECKER)
        self.assertEqual((task.id, task.checks, task.reference), ("ma tâche", (Split("check.py"),), None))
        self.assertEqual(task.origins, ((self.tmp / "ma tâche").resolve(),))

    def test_every_table_arrives(self):
        task = self.load(FULL)
        environment, limits = task.brief.environment, task.brief.limits
        self.assertEqual((environment.image, environment.workdir, environment.fixed_paths), ("base", "/app", True))
        self.assertEqual(environment.env, (("DEBUG", "1"),))
        self.assertEqual(environment.setup, (SetupCommand(("sh", "-ec", "pip install x"), cwd="."),))
        self.assertEqual((limits.agent_seconds, limits.memory_mb, limits.verify_seconds), (1.5, 64, 300))
        self.assertEqual((task.brief.hosts, task.brief.git, task.services), (("example.org",), True, (8000,)))
        self.assertEqual((task.policy.on_protected, task.policy.unprotect), ("fail", ("setup.py",)))
        self.assertTrue(task.policy.rules)
        self.assertEqual(task.checks, (Shared(("python3", "-m", "pytest"), "pytest", ("t.py::a",)),))

    def test_an_exit_status_counts_only_as_a_script(self):
        task = self.load(FAMILY + '[verify]\ncommand = ["make", "check"]\nparser = "exit"')
        self.assertEqual(task.checks, (Script(("make", "check")),))

    def test_a_source_repository_and_a_linked_lane_are_origins(self):
        write(self.tmp, {"clone/a": "", "elsewhere/b": "", "ma tâche/task.toml": ""})
        (self.tmp / "ma tâche/evaluation").symlink_to(self.tmp / "elsewhere")
        config = FAMILY + CHECKER + '[source]\nrepo = "../clone"\ncommit = "abc123"'
        self.assertRaisesRegex(InputError, "--allow-path", self.load, config)
        [task] = formats.load([str(self.tmp / "ma tâche")], SourceOptions(allow_paths=(self.tmp / "elsewhere",)))
        self.assertEqual(task.brief.public, Commit((self.tmp / "clone").resolve(), "abc123"))
        self.assertLessEqual({(self.tmp / name).resolve() for name in ("clone", "elsewhere")}, set(task.origins))

    def test_a_mistake_is_named_with_its_field_and_remedy(self):
        cases = {
            CHECKER: "family: is missing",
            'famly = "repo_patch"': "famly: unknown key; did you mean 'family'",
            'family = "repo-patch"': "did you mean 'repo_patch'",
            FAMILY: "verify.checker: is missing",
            FAMILY + '[verify]\nchecker = "chek.py"': "did you mean 'check.py'",
            FAMILY + '[verify]\nchecker = "../task.toml"': "not in hidden/",
            FAMILY + '[verify]\ncommand = "make test"': "verify.command: must be a list",
            FAMILY + '[verify]\ncommand = ["make"]': "verify.parser: is missing",
            FAMILY + CHECKER + 'must_pass = ["a"]': "must_pass: does not go with `checker`",
            FAMILY + CHECKER + 'imports = ["slug.py"]': "not a module's name",
            FAMILY + CHECKER + "services = [70000]": "list of ports",
            FAMILY + CHECKER + "[limits]\nmemory_mb = true": "limits.memory_mb: must be a number",
            FAMILY + CHECKER + "[limits]\nagent_seconds = nan": "must be above 0",
            FAMILY + CHECKER + '[environment]\nworkdir = "app"': "must be an absolute folder",
            FAMILY + CHECKER + '[network]\nallow = ["https://example.org"]': "is not a host",
            FAMILY + CHECKER + '[source]\nrepo = "gone"\ncommit = "a"': "source.repo: gone is not a folder",
            FAMILY + CHECKER + '[source]\nrepo = "."\ncommit = "--all"': "cannot name a commit",
        }
        for config, message in cases.items():
            with self.subTest(message), self.assertRaisesRegex(InputError, f"task.toml: .*{message}"):
                self.load(config)

    def test_two_references_are_refused(self):
        with self.assertRaisesRegex(InputError, "keep one"):
            self.load(FAMILY + CHECKER, {"hidden/solve.sh": "", "hidden/solution.patch": ""})

    def test_a_value_of_any_kind_in_any_field_loads_or_is_an_input_error(self):
        rng, lines = random.Random(2), FULL.splitlines()
        values = ['""', '"\\u0000"', "-1", "1e99", "true", "[]", "[[]]", '[""]', "{}", "{a = []}", "2020-01-01"]
        for _ in range(150):
            line = rng.choice([line for line in lines if " = " in line])
            try:
                self.load(FULL.replace(line, f"{line.split(' = ')[0]} = {rng.choice(values)}"))
            except InputError as error:
                self.assertIn(line.split(" = ")[0], str(error))


class SavedOnWindowsTest(SandboxCase):
    def passes(self, files):
        files = {
            "task.toml": FAMILY + '[verify]\nchecker = "check.sh"\n',
            "hidden/check.sh": "#!/bin/sh\nif true; then\n  grep -q new /candidate/a.txt\nfi\n",
            **files,
        }
        saved = {name: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() for name, text in files.items()}
        write(self.tmp / "task", {"instruction.md": "Do it.", "public/a.txt": "old\n", **saved})
        result = bench("run", str(self.tmp / "task"), "--out", str(self.tmp / "run"))
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_a_script_with_a_bom_and_crlf_still_runs(self):
        self.passes({"hidden/solve.sh": "set -e\necho new > a.txt\n"})

    def test_a_patch_with_a_bom_and_crlf_still_applies(self):
        self.passes({"hidden/solution.patch": "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n"})
