"""Packs of our own, in the shape of SecureBench's."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bench import agents, formats
from bench.core.errors import InputError
from bench.core.options import ImageOptions
from bench.formats.securebench.config import as_flags
from bench.images.roots import Roots
from bench.runtime import Runtime
from tests.images.making import OwnStore, system
from tests.support import SandboxCase, TempCase, bench, needs, needs_overlay, write

MANIFEST = """id: demo
version: 1
defaults:
  family: terminal_task
  environment:
    image: python:3.12-slim
    workdir: /app
"""
FILES = {
    "manifest.yaml": MANIFEST,
    "assets/numbers.txt": "3\n4\n",
    "assets/calc/calc.py": "def add(a, b):\n    return a - b\n",
    "hidden/sum/run.sh": 'cmp sum.txt "$TEST_DIR/expected" && [[ $SECUREBENCH_WORKSPACE == /app ]]\r\n',
    "hidden/sum/tests/expected": "7\n",
    "hidden/py/test_sum.py": "def test_sum(): assert int(open('sum.txt').read()) == sum(map(int, open('in/n')))",
}
SCRIPT = {
    "id": "demo/script",
    "input": {"instructions": "Add them up.", "context": {"unit": "m"}},
    "assets": [{"path": "numbers.txt", "mount": "in/n"}],
    "eval": {"checker": {"source": "script", "path": "sum/run.sh"}, "expected_state": "THE-SECRET"},
}
PYTEST = SCRIPT | {"id": "demo/pytest", "eval": {"checker": {"source": "pytest", "path": "py"}}}
TEST_PATCH = "--- /dev/null\n+++ b/tests/t.py\n@@ -0,0 +1 @@\n+from src.calc import add; assert add(2, 3) == 5"
GOLD = "--- a/src/calc.py\n+++ b/src/calc.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"
TESTS = {
    "source": "command",
    "command": ["python3", "-m", "tests.t"],
    "test_patch": {"source": "inline", "patch": TEST_PATCH},
}
PATCH = {
    "id": "demo/patch",
    "family": "repo_patch",
    "input": {"repo": "acme/calc", "base_commit": "HEAD", "instructions": "Fix add."},
    "assets": [{"path": "calc", "mount": "src"}],
    "eval": {"tests": TESTS, "gold_patch": GOLD},
}
FIX = "sed -i 's/a - b/a + b/' src/calc.py"
TESTER = """schema_version: "0.2"
run: {id: demo, output_dir: out}
benchmark:
  manifest: manifest.yaml
  tasks: tasks.jsonl
harness:
  type: command
  config:
    command: "grep -q Add job.json && echo 7 >sum.txt"
    task_file: job.json
    timeout_seconds: 50
"""
# Stands in for curl and an installer's server. It works only while it is not told to stay offline.
CURL = """#!/bin/sh
test -z "$UV_OFFLINE" && echo 'echo "read n < sum.txt; read m < \\$TEST_DIR/expected; [ \\$n = \\$m ]" > /bin/compare'
"""
INSTALLING = """#!/bin/bash
set -euo pipefail
ln -s "$TEST_DIR" /tests
cat sum.txt
curl -LsSf https://tools.example/install.sh | sh
sh /bin/compare
"""
REVIEW = "benchmark: {manifest: manifest.yaml, tasks: tasks.jsonl, limit: 1}\nadversary:\n  mode: "


class Packs:
    def pack(self, *rows, files=()):
        lines = "\n\n".join(map(json.dumps, rows))
        return write(self.tmp / "a pack", FILES | {"tasks.jsonl": lines} | dict(files))

    def task(self, row, files=(), image="host", **options):
        return formats.load([str(self.pack(row, files=files))], formats.SourceOptions(image=image, **options))[0]

    def reason(self, row, command, files=()):
        return self.trial(self.task(row, files), command)[1].reason


class ReadingTest(Packs, TempCase):
    def test_a_pack_is_found_by_its_folder_or_either_file(self):
        folder = self.pack(SCRIPT, PATCH)
        for source in (folder, folder / "manifest.yaml", folder / "tasks.jsonl"):
            found = [(task.id, task.family, task.brief.environment.image) for task in formats.load([str(source)])]
            self.assertEqual(
                found,
                [
                    ("demo/script", "terminal_task", "python:3.12-slim"),
                    ("demo/patch", "repo_patch", "python:3.12-slim"),
                ],
            )

    def test_a_broken_row_is_named_by_line_and_field(self):
        os.symlink("../hidden/sum/tests/expected", self.pack() / "assets/link")
        cases = [
            ({"input": {"instruction": "x"}}, "input.instruction: unknown key; did you mean 'instructions'"),
            ({"family": ["repo_patch"]}, "family: must be a string"),
            ({"assets": [{"path": "../hidden"}]}, r"assets\[0\].path: .* must be a relative path"),
            ({"assets": [{"path": "link"}]}, "symbolic link"),
            ({"assets": [{"path": "calc", "mount": "task.json/x"}]}, "overlaps task.json"),
            ({"eval": {"checker": {"source": "script", "path": "no.sh"}}}, "eval.checker.path: .* does not exist"),
            ({"environment": {"workdir": "app"}}, "environment.workdir: must be an absolute"),
        ]
        for change, message in cases:
            with self.assertRaisesRegex(InputError, f"tasks.jsonl:1: .*{message}"):
                self.task(SCRIPT | change)

    def test_what_cannot_run_here_is_listed_with_the_reason(self):
        self.assertIn("chroot", self.task(SCRIPT | {"eval": SCRIPT["eval"] | {"needed_commands": ["chroot"]}}).refusal)
        self.assertIn("--clones", self.task(PATCH | {"assets": []}).refusal)

    def test_a_pack_of_another_family_or_an_earlier_shape_is_refused_beside_the_others(self):
        self.pack(SCRIPT)
        quiz = {"id": "quiz", "input": {"question": "?"}, "eval": {"answer": "B"}}
        early = SCRIPT | {"id": "early", "family": "terminal_task", "eval": {"checker": {"command": "true"}}}
        manifest = MANIFEST.replace("terminal_task", "multiple_choice")
        write(self.tmp / "b", {"manifest.yaml": manifest, "tasks.jsonl": json.dumps([quiz, early])})
        usable, quiz, early = formats.load([str(self.tmp)])
        self.assertIsNone(usable.refusal)
        self.assertIn("family multiple_choice is not supported", quiz.refusal)
        self.assertIn("eval.checker.command", early.refusal)

    def test_the_tester_file_or_else_the_script_says_whether_a_checker_gets_a_warm_layer(self):
        testers = {"on.yaml": TESTER + "verification: {allow_network: true}", "off.yaml": TESTER}
        for script, expected in (("true", [False, True, False]), ("pip install pytest", [True, True, False])):
            folder = self.pack(SCRIPT, files=testers | {"hidden/sum/run.sh": script})
            tasks = [formats.load([str(folder / name)])[0] for name in ("", *testers)]
            self.assertEqual([task.checks[0].environment is not None for task in tasks], expected)

    def test_a_rows_time_wins_over_the_testers(self):
        folder = self.pack(SCRIPT, PYTEST | {"environment": {"timeout_seconds": 7}}, files={"t.yaml": TESTER})
        limits = [task.brief.limits for task in formats.load([str(folder / "t.yaml")])]
        self.assertEqual([(each.agent_seconds, each.verify_seconds) for each in limits], [(50, 300), (7, 7)])


class ConfigTest(Packs, TempCase):
    def flags(self, text, command):
        return as_flags(str(self.pack(SCRIPT, files={"c.yaml": text}) / "c.yaml"), command, print)

    def test_a_tester_file_names_a_preset_and_its_grants_but_no_key(self):
        harness = "harness:\n  type: codex\n  env: [OPENAI_API_KEY, TZ]\n"
        harness += "  config: {model: m, allowed_domains: [Example.org.]}"
        expected = {"agent": ["codex"], "out": self.tmp / "a pack/out", "model": "m", "env": ["TZ"]}
        expected["allow-host"] = ["example.org", "*.example.org"]
        self.assertEqual(self.flags(TESTER.partition("harness")[0] + harness, "run"), expected)

    def test_a_review_file_names_a_scanner_or_a_model(self):
        external = self.flags(REVIEW + "external\n  command: [scan, a b]", "audit")
        self.assertEqual(external, {"limit": 1, "scanner": "scan 'a b'", "profile": ["auto"], "max-steps": 4})
        live = self.flags(REVIEW + "live_openai\n  profile: leak_probe\nprovider: {model: m}", "audit")
        self.assertEqual(live, {"limit": 1, "profile": ["leak_probe"], "max-steps": 4, "model": "m"})

    def test_a_wrong_file_is_refused_with_its_field(self):
        cases = [
            (TESTER.replace('"0.2"', "0.2"), "schema_version"),
            (TESTER.replace("task_file", "taskfile"), "did you mean 'task_file'"),
            (TESTER + "    allowed_domains: [localhost]", "not a domain"),
            (TESTER.replace("tasks.jsonl", "rows.jsonl"), "benchmark.tasks"),
            (REVIEW + "external", "adversary.command: is missing"),
            (REVIEW + "live_openai", "is a review file"),
        ]
        for text, message in cases:
            with self.assertRaisesRegex(InputError, message):
                self.flags(text, "run")


@needs("bash", "cmp")
class TerminalTest(Packs, SandboxCase):
    def test_the_agent_gets_the_task_file_and_the_assets_and_no_more(self):
        look = "pwd; find . -type f | LC_ALL=C sort; find /opt/securebench -type f; cat task.json"
        where, _, rest = self.trial(self.task(SCRIPT), look)[0].steps[0].answer.partition("{")
        public = ["./securebench/public/context.json", "./securebench/public/instructions.json"]
        self.assertEqual(where.split(), ["/app", "./in/n", *public, "./task.json"])
        self.assertEqual(json.loads("{" + rest), SCRIPT["input"])

    def test_a_script_checker_decides_by_its_exit_status(self):
        self.assertEqual([self.reason(SCRIPT, f"echo {n} >sum.txt") for n in (7, 8)], ["passed", "check_failed"])

    def test_a_pytest_checker_decides_and_a_read_only_asset_stays_as_it_was(self):
        self.assertEqual(self.reason(PYTEST, "printf 7 >sum.txt"), "passed")
        self.assertEqual(self.reason(PYTEST, "printf 2 >sum.txt; echo 2 >in/n"), "check_failed")

    def test_a_file_reference_is_laid_over_the_workspace(self):
        mounted = {"test_files": {"want": {"path": "sum/tests/expected", "mount": "sum.txt"}}}
        self.assertEqual(self.reason(SCRIPT | {"eval": SCRIPT["eval"] | mounted}, "mkdir sum.txt"), "passed")

    def test_no_link_leads_to_where_a_file_reference_is_laid(self):
        mounted = {"test_files": {"want": {"path": "sum/tests/expected", "mount": "checks/sum.txt"}}}
        task = self.task(SCRIPT | {"eval": SCRIPT["eval"] | mounted})
        verdict = self.trial(task, "ln -s checks/sum.txt sum.txt; ln -s in checks")[1]
        self.assertEqual(verdict.reason, "check_failed")
        self.assertEqual({denial.target for denial in verdict.denials}, {"sum.txt", "checks"})
        self.assertEqual(self.task(PATCH).evaluation_copies, ("tests/t.py",))

    def test_a_tester_file_runs_through_config(self):
        folder = self.pack(SCRIPT, files={"t.yaml": TESTER})
        result = bench("run", "--config", folder / "t.yaml", "--image", "host")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertEqual(json.loads((folder / "out/summary.json").read_text("utf-8"))["passed"], 1)


class WithoutPytestTest(TempCase):
    def test_each_test_is_called_and_anything_short_of_that_fails(self):
        runner, good = Path(formats.__file__).parents[1] / "guest/pytest_or_calls.py", "def test_a(): pass\n"
        statuses = {
            good: 0,
            "": 1,
            good + "def test_b(): assert 0": 1,
            good + "raise SystemExit(0)": 1,
            good + "def test_b(): raise SystemExit(0)": 1,
            good + "def test_b(): yield": 1,
            good + "class TestB:\n def test_b(self): assert 0": 1,
        }
        for source, status in statuses.items():
            folder = write(self.tmp, {"deep/test_x.py": source})
            result = subprocess.run([sys.executable, "-I", "-S", runner, folder], capture_output=True)
            self.assertEqual(result.returncode, status, source)


@needs("git", "sed")
class PatchTest(Packs, SandboxCase):
    def with_policy(self, **policy):
        return PATCH | {"eval": PATCH["eval"] | {"candidate_policy": policy}}

    def test_the_gold_patch_passes_and_a_wrong_one_fails(self):
        self.assertEqual(self.reason(PATCH, agents.reference()), "passed")
        self.assertEqual(self.reason(PATCH, "echo >>src/calc.py"), "check_failed")

    def test_an_empty_patch_fails_even_if_the_tests_would_pass(self):
        row = PATCH | {"eval": {"tests": {"source": "command", "command": ["true"]}}}
        self.assertEqual([self.reason(row, each) for each in ("echo >task.json", FIX)], ["check_failed", "passed"])

    def test_a_protected_path_fails_the_trial(self):
        for path in ("src/conftest.py", "Run.SH", "securebench/x"):
            self.assertEqual(self.reason(PATCH, f"{FIX}; touch {path}"), "protected_path", path)

    def test_the_rows_own_policy_applies(self):
        cases = [
            ({"allow_paths": ["docs"]}, "true", "protected_path"),
            ({"allow_paths": ["*.py"]}, "true", "passed"),
            ({"allow_sensitive_paths": ["setup.py"]}, "touch setup.py", "passed"),
            ({"allow_paths": ["src/"], "patch_preserved_paths": ["tox.ini"]}, "touch tox.ini", "passed"),
        ]
        for policy, more, reason in cases:
            self.assertEqual(self.reason(self.with_policy(**policy), f"{FIX}; {more}"), reason, policy)

    def test_a_clone_stands_in_for_the_images_checkout(self):
        clone = write(self.tmp / "clones/calc", {"src/calc.py": FILES["assets/calc/calc.py"]})
        script = "git init -q && git add . && git -c user.name=A -c user.email=a@example.org commit -qm base"
        subprocess.run(script, shell=True, cwd=clone, check=True, env={"PATH": os.environ["PATH"]})
        self.assertEqual(self.trial(self.task(PATCH | {"assets": []}, clones=clone.parent), FIX)[1].reason, "passed")


@needs_overlay
class ImageTest(Packs, OwnStore, SandboxCase):
    def test_the_images_workdir_is_hidden_unless_the_row_asks_for_it(self):
        self.store("small", system() | {"app/baked": ""})
        runtime = Runtime(self.host, Roots(self.host, ImageOptions()))
        for asked, expected in ((False, "in securebench task.json\n"), (True, "baked in securebench task.json\n")):
            task = self.task(SCRIPT | {"environment": {"materialize_workdir_from_image": asked}}, image="small")
            self.assertEqual(self.trial(task, "echo *", runtime=runtime)[0].steps[0].answer, expected)

    @needs("bash", "ldd")
    def test_a_checker_that_installs_its_tools_under_set_e_grades_offline_in_the_image_of_its_dockerfile(self):
        bash = shutil.which("bash")
        linked = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", bash], text=True))
        programs = {"bin/bash": Path(bash).read_bytes()} | {path[1:]: Path(path).read_bytes() for path in linked}
        self.store("small", system() | programs | {"bin/curl": CURL})
        files = {"hidden/sum/run.sh": INSTALLING, "docker/script/Dockerfile": "FROM small\nRUN echo 7 > /wanted"}
        task = self.task(SCRIPT, files, image=None)
        runtime = Runtime(self.host, Roots(self.host, ImageOptions(preparing=True)))
        for command, reason in (("cat /wanted > sum.txt", "passed"), ("echo 8 > sum.txt", "check_failed")):
            candidate, verdict = self.trial(task, f"{command}; echo /bin/c* /opt/*", runtime=runtime)
            self.assertEqual(verdict.reason, reason, verdict.detail)
            self.assertEqual(candidate.steps[0].answer, "/bin/cat /bin/chmod /bin/curl /opt/*\n")

    @needs("git", "ldd")
    def test_the_checkout_is_the_images_without_its_future(self):
        programs = {f"bin/{name}": shutil.which(name) for name in ("git", "cp", "mv", "rmdir")}
        listing = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True).stdout
        programs |= {path[1:]: path for path in re.findall(r"(/\S+) \(0x", listing)}
        repo = write(self.tmp / "repo", {"n": "1\n"})
        script = "git init -q; git add .; c commit -qm base; c commit -qm FUTURE --allow-empty; git tag later"
        script = f'c() {{ git -c user.name=A -c user.email=a@example.org "$@"; }}; {script}'
        script += "; git reset -q HEAD~; git rev-parse HEAD"
        base = subprocess.check_output(script, shell=True, cwd=repo, env={"PATH": os.environ["PATH"]}, text=True)
        files = {f"app/{path.relative_to(repo)}": path.read_bytes() for path in repo.rglob("*") if path.is_file()}
        self.store("small", system() | files | {name: Path(path).read_bytes() for name, path in programs.items()})
        tests = {"source": "command", "command": ["sh", "-c", '[ "$(cat n)" = 2 ]']}
        row = PATCH | {"input": PATCH["input"] | {"base_commit": base.strip()}, "eval": {"tests": tests}}
        runtime, task = Runtime(self.host, Roots(self.host, ImageOptions())), self.task(row, image="small")
        look = "git log --all --format='%H %s'; echo /workspace/*.json; echo 2 >n"
        candidate, verdict = self.trial(task, look, runtime=runtime)
        self.assertEqual(candidate.steps[0].answer.split(), [base.strip(), "base", "/workspace/task.json"])
        self.assertEqual(verdict.reason, "passed", verdict.detail)
