"""The first command works where a feature is missing, says so, and gives nothing else a weaker sandbox unasked."""

import json
import subprocess
import sys

from tests.support import SandboxCase, environment, host_or_skip, needs_overlay, slow, write

SOME = ("--task", "fix-slugify", "--task", "fix-bookmarks-api", "--task", "fix-cache-eviction")
WRITE_BELOW_A_MOUNT = """
import os
from bench.sandbox import Host, Mount, Plan
from bench.sandbox.launcher import linux
from tests.restricted import own_namespaces
own_namespaces()
below = os.path.abspath("mounted/a b/below")
os.makedirs(f"{below}/covered", exist_ok=True)
for path in (f"{below}/covered", below):
    linux.mount("test", path, "tmpfs", linux.NO_EXEC, "mode=777")
with Host() as host, host.open(Plan(mounts=(Mount(os.path.abspath("mounted"), "/m"),))) as sandbox:
    print(sandbox.run(["touch", "/m/a b/below/new"]).stderr, os.listdir(below))
"""
MOUNT_LATER = """
import os
from bench.sandbox import Host, Mount, Plan
from bench.sandbox.launcher import linux
from tests.restricted import own_namespaces
own_namespaces()
os.makedirs("mounted", exist_ok=True)
linux.mount("test", "mounted", "tmpfs", 0, "mode=755")
linux.mount("", "mounted", flags=1 << 20)  # shared, as systemd makes every mount
os.mkdir("mounted/below")
with Host() as host, host.open(Plan(mounts=(Mount(os.path.abspath("mounted"), "/m"),))) as sandbox:
    linux.mount("test", "mounted/below", "tmpfs", 0, "mode=777")
    os.mknod("mounted/below/late")
    print(sandbox.run(["find", "/m"]).stdout.decode().split())
"""


class RestrictedHostTest(SandboxCase):
    def on(self, host, *argv):
        command = [sys.executable, "-m", "tests.restricted", host, sys.executable, *argv]
        return subprocess.run(command, env=environment(), cwd=self.tmp, capture_output=True, text=True, timeout=600)

    def passes_on(self, host):
        """What it said, the first record, and the controls."""
        result = self.on(host, "-m", "bench", "run", *SOME, "--out", "out")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        record = json.loads((self.tmp / "out/results.jsonl").read_bytes().splitlines()[0])
        return result.stderr, record, json.loads((self.tmp / "out/run.json").read_bytes())["controls"]

    def test_without_namespaces_the_starter_falls_back_to_landlock(self):
        host_or_skip("landlock").close()
        said, record, controls = self.passes_on("docker")
        self.assertIn("landlock", said)
        self.assertEqual(record["isolation"], "landlock")
        self.assertNotIn("file_attributes", controls)

    def test_without_landlock_too_it_falls_back_to_processes_and_claims_no_assurance(self):
        _, record, controls = self.passes_on("bare")
        self.assertEqual((record["isolation"], record["assurance"]), ("process", "none"))
        self.assertNotIn("files", controls)

    def test_any_other_agent_is_refused_with_the_remedy(self):
        result = self.on("docker", "-m", "bench", "run", "--command", "true")
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, "seccomp=unconfined|sysctl")

    def test_without_network_namespaces_a_filter_stands_in_and_the_operator_is_told(self):
        said, record, controls = self.passes_on("cluster")
        self.assertIn("user.max_net_namespaces", said)
        self.assertEqual(record["isolation"], "namespaces")
        self.assertEqual({"net_namespace", "network", "network:seccomp"} & set(controls), {"network:seccomp"})

    @slow
    def test_without_network_namespaces_all_that_is_claimed_still_holds(self):
        result = self.on("cluster", "-m", "bench", "doctor", "--isolation", "namespaces")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertIn("yes (seccomp)", result.stdout)

    @slow
    def test_without_overlays_workspaces_are_copied(self):
        code = "from bench.sandbox import Host\nwith Host() as host: print(host.has_overlay)"
        self.assertEqual(self.on("stacked", "-c", code).stdout, "False\n")
        self.assertEqual(self.passes_on("stacked")[1]["isolation"], "namespaces")

    def test_without_overlays_an_image_is_refused_before_any_trial_with_the_remedy(self):
        result = self.on("stacked", "-m", "bench", "run", "--task", "fix-slugify", "--image", "any", "--out", "out")
        self.assertEqual((result.returncode, (self.tmp / "out").exists()), (2, False))
        self.assertRegex(result.stderr, "overlayfs does not work with .*--scratch")

    @needs_overlay
    def test_where_only_the_scratch_disk_cannot_hold_an_overlay_large_workspaces_are_copied(self):
        toml = 'family = "repo_patch"\nlimits.disk_mb = 4096\nenvironment.copy = "on-write"\n'
        toml += 'verify = {command = ["test", "-e", "new"], parser = "exit"}'
        write(self.tmp, {"task/task.toml": toml, "task/instruction.md": "Rename it.", "task/public/old": ""})
        result = self.on("layered", "-m", "bench", "run", "task", "--command", "mv old new")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    @slow
    def test_without_the_system_calls_of_linux_5_all_that_is_claimed_still_holds(self):
        self.assertEqual(self.passes_on("old")[2], sorted(self.host.controls))
        result = self.on("old", "-m", "bench", "doctor", "--isolation", "namespaces")
        self.assertEqual(result.returncode, 0, result.stdout)

    def test_what_is_mounted_below_a_mount_is_read_only_with_or_without_those_calls(self):
        self.tmp.chmod(0o755)
        for host in ("old", "cluster"):
            with self.subTest(host):
                result = self.on(host, "-c", WRITE_BELOW_A_MOUNT)
                self.assertRegex(result.stdout, r"Read-only file system.* \[\]", result.stderr)

    def test_what_the_host_mounts_later_does_not_appear_with_or_without_those_calls(self):
        self.tmp.chmod(0o755)
        for host in ("old", "cluster"):
            with self.subTest(host):
                result = self.on(host, "-c", MOUNT_LATER)
                self.assertEqual(result.stdout, "['/m', '/m/below']\n", result.stderr)
