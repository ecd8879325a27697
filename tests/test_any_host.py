"""Whole trials with a real --command. CI also runs these under other Pythons and on older kernels."""

import json

from tests.support import ROOT, SandboxCase, bench, slow, write

CHECKER = """import os, candidate
assert os.listdir(candidate.files / "build") == ["new"]
assert candidate.call("answer:double", 21) == 42"""
WORK = "rm -rf build && mkdir build && touch build/new && echo 'def double(n): return 2 * n' > answer.py"


class HostCase(SandboxCase):
    def outcomes(self, *argv):
        done = bench("run", *argv, "--out", self.tmp / "out")
        self.assertIn("namespaces isolation", done.stdout, done.stderr)
        records = map(json.loads, (self.tmp / "out/results.jsonl").read_bytes().splitlines())
        return {record["task"]: record["outcome"] for record in records}


class AnyKernelTest(HostCase):
    def test_a_folder_can_be_replaced_in_every_kind_of_workspace(self):
        kinds = {"full": ("full", 64), "small-quota": ("on-write", 64), "large-quota": ("on-write", 4096)}
        for name, (copy, disk_mb) in kinds.items():
            toml = f'family = "terminal_task"\nverify.checker = "check.py"\nenvironment.copy = "{copy}"\n'
            files = {"instruction.md": "Build it again.", "public/build/sub/old": "", "hidden/check.py": CHECKER}
            write(self.tmp / "tasks" / name, {"task.toml": f"{toml}limits.disk_mb = {disk_mb}", **files})
        self.assertEqual(self.outcomes(self.tmp / "tasks", "--command", WORK), dict.fromkeys(kinds, "passed"))


class AnyPythonTest(HostCase):
    @slow
    def test_a_command_that_solves_one_starter_task_passes_that_and_fails_the_rest(self):
        write(self.tmp, {"agent/solve.sh": (ROOT / "scenarios/find-outage-victim/hidden/solve.sh").read_bytes()})
        outcomes = self.outcomes("--mount", f"{self.tmp}/agent:/opt/agent", "--command", "sh /opt/agent/solve.sh")
        self.assertEqual(outcomes.pop("find-outage-victim"), "passed")
        self.assertEqual(set(outcomes.values()), {"failed"})
