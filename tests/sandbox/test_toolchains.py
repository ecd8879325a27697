import json
import os
import shutil
import subprocess
import sys
from unittest import mock

from bench.core.errors import InputError
from bench.sandbox import Plan, toolchains
from tests.images import making
from tests.support import SandboxCase, TempCase, host_or_skip, needs, needs_overlay, write

CHECKER = "import candidate\nassert (candidate.files / 'out').read_text() == 'built\\n'\n"
SHARED = 'family = "repo_patch"\n[verify]\ncommand = {}\nparser = "exit"\n'


def programs(folder, scripts):
    for name, script in scripts.items():
        write(folder, {name: f"#!/bin/sh\n{script}\n"})
        (folder / name).chmod(0o755)
    return folder


class FindTest(TempCase):
    def test_a_folder_that_is_no_toolchain_is_refused_by_name(self):
        write(self.tmp, {"data/notes": "", "whole/lib/library": ""})
        programs(self.tmp, {"whole/bin/cc": "", "a:b/bin/cc": "", "home/bin/cc": ""})
        problems = {"gone": "no such", "data": "no program", "whole/bin": "beside it", "a:b": "colon", "home": "home"}
        with mock.patch.dict(os.environ, HOME=str(self.tmp / "home")):
            for name, problem in problems.items():
                with self.subTest(name), self.assertRaisesRegex(InputError, f"--toolchain .*{name}: .*{problem}"):
                    toolchains.find([self.tmp / name])

    def test_rustup_gives_its_default_toolchain_and_not_its_tokens(self):
        programs(self.tmp, {".cargo/bin/rustup": "", ".rustup/toolchains/1.80-x86_64/bin/cargo": ""})
        write(self.tmp, {".cargo/credentials.toml": "", ".rustup/settings.toml": 'default_toolchain = "1.80-x86_64"'})
        rust = f"{self.tmp}/.rustup/toolchains/1.80-x86_64"
        with mock.patch.dict(os.environ, RUSTUP_HOME=""):
            self.assertEqual(toolchains.find([self.tmp / ".rustup"]).folders, (rust,))
            self.assertEqual(toolchains.find([self.tmp / ".cargo"]).folders, (rust, f"{self.tmp}/.cargo/bin"))

    def test_of_a_modules_variables_only_the_entries_in_the_toolchain_are_taken(self):
        module = programs(self.tmp / "gcc", {"bin/gcc": ""})
        with mock.patch.dict(os.environ, LD_LIBRARY_PATH=f"/elsewhere:{module}/lib64", CPATH="/elsewhere"):
            found = toolchains.find([module])
        self.assertEqual(found.paths, {"PATH": (f"{module}/bin",), "LD_LIBRARY_PATH": (f"{module}/lib64",)})


class InSandboxTest(TempCase):
    def output(self, folder, script, level="namespaces", **options):
        with host_or_skip(level, toolchains=toolchains.find([folder]), **options) as host, host.open(Plan()) as sandbox:
            return sandbox.run(["sh", "-c", script]).stdout.decode()

    def test_it_is_first_on_the_path_and_read_only_and_blocked_paths_stay_hidden(self):
        folder = programs(self.tmp / "tools", {"bin/sort": "echo ours"})
        write(folder, {"open": "open\n", "secret": "secret\n", "a-task/task.toml": "task\n"})
        script = f"sort; cd {folder}; cat open secret a-task/task.toml; touch new; echo more >>open"
        for level in ("namespaces", "landlock"):
            with self.subTest(level):
                self.assertEqual(self.output(folder, script, level, blocked=[folder / "secret"]), "ours\nopen\n")
                self.assertEqual(((folder / "new").exists(), (folder / "open").read_text()), (False, "open\n"))

    def test_one_in_a_blocked_folder_is_refused(self):
        folder = programs(self.tmp / "tools", {"bin/tool": ""})
        with self.assertRaisesRegex(InputError, "--toolchain .*no sandbox may see"):
            self.output(folder, "", blocked=[self.tmp])

    def test_a_virtual_environment_brings_the_links_to_its_python(self):
        (self.tmp / "elsewhere").mkdir()
        (hop := self.tmp / "elsewhere/python").symlink_to(os.path.realpath(sys.executable))
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.tmp / "env"], check=True)
        for name in ("python", "python3"):
            (self.tmp / "env/bin" / name).unlink()
            (self.tmp / "env/bin" / name).symlink_to(hop if name == "python" else "python")
        write(next(self.tmp.glob("env/lib/*/site-packages")), {"only_here.py": "print('imported')"})
        self.assertEqual(self.output(self.tmp / "env", "python3 -c 'import only_here'"), "imported\n")


class RunTest(making.OwnStore, SandboxCase):
    def setUp(self):
        super().setUp()
        self.tools = programs(self.tmp / "tools", {"bin/build": "echo built"})
        self.given, self.out = ("--toolchain", self.tools), self.tmp / "out"

    def task(self, toml, files):
        return write(self.tmp / "task", {"task.toml": toml, "instruction.md": "Build it.", **files})

    def test_agents_and_checks_get_it_and_the_run_keeps_to_it(self):
        toml = SHARED.format("""["sh", "-c", "build | cmp - out"]""")
        task = self.task(toml, {"public/out": "", "hidden/solve.sh": "build > out"})
        self.bench("run", task, "--out", self.tmp / "without", "--command", "echo built > out", status=1)
        self.bench("run", task, "--out", self.out, *self.given)
        self.assertEqual(json.loads((self.out / "run.json").read_bytes())["toolchains"], [str(self.tools)])
        self.assertIn("--toolchain was", self.bench("run", task, "--resume", "--out", self.out, status=2))
        self.bench("run", "--resume", "--out", self.out)
        self.assertIn("0 outcomes changed", self.bench("regrade", self.out, "--out", self.tmp / "again"))
        with mock.patch.dict(os.environ, BENCH_HOME=str(self.tmp / "stranger")):
            said = self.bench("regrade", self.out, task, "--out", self.tmp / "theirs", status=2)
        self.assertIn("give --toolchain", said)

    @needs_overlay
    def test_set_up_gets_it_in_an_image_and_its_layer_is_not_shared_with_another_toolchains(self):
        self.store("base", making.system(), Env=["PATH=/bin"])
        toml = 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n[environment]\nimage = "base"\n'
        task = self.task(toml + 'setup = "build > /made"', {"hidden/check.py": CHECKER})
        other = programs(self.tmp / "other", {"bin/build": "echo differently"})
        run = ("run", task, "--command", "cat /made > out")
        self.bench(*run, "--out", self.out, *self.given)
        self.bench(*run, "--out", self.tmp / "second", "--toolchain", other, status=1)

    def test_an_installed_copy_of_the_project_is_hidden_in_it(self):
        code = "def parse(text): pass\ndef render(tree): pass\ndef visit(node): pass\n"
        write(self.tools, {"lib/python3.9/site-packages/widgets.py": f"{code}# the fix\n"})
        task = self.task(SHARED.format('["test", "!", "-s", "found"]'), {"public/widgets.py": code})
        agent = f"build > ran; grep -r 'the fix' {self.tools} > found"
        self.assertIn("widgets", self.bench("run", task, "--command", agent, "--out", self.out, *self.given))

    def validates(self, folder, command, files):
        task = self.task(SHARED.format(json.dumps(command)), files)
        self.assertIn("1 of 1 task valid", self.bench("validate", task, "--out", self.out, "--toolchain", folder))

    @needs("go")
    def test_a_go_task_validates(self):
        test = 'package sum\nimport "testing"\nfunc TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n'
        files = {
            "public/go.mod": "module sum\ngo 1.18\n",
            "public/sum.go": "package sum\nfunc Add(a, b int) int { return a - b }\n",
            "evaluation/sum_test.go": test,
            "hidden/solve.sh": "sed -i 's/a - b/a + b/' sum.go",
        }
        self.validates(os.path.dirname(os.path.dirname(shutil.which("go"))), ["go", "test", "-vet=off"], files)

    @needs("cargo", "cc")
    def test_a_rust_task_validates(self):
        files = {
            "public/Cargo.toml": '[package]\nname = "sum"\nversion = "0.1.0"\nedition = "2018"\n',
            "public/src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
            "evaluation/tests/add.rs": "#[test]\nfn adds() { assert_eq!(sum::add(2, 3), 5); }\n",
            "hidden/solve.sh": "sed -i 's/a - b/a + b/' src/lib.rs",
        }
        prefix = os.path.dirname(os.path.dirname(shutil.which("cargo")))
        self.validates(prefix, ["cargo", "test", "--offline", "--test", "add"], files)
