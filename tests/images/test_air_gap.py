"""Follows "Across an air gap" in docs/images.md: each block of commands runs as written, on a machine of its own."""

import re
import shlex
import shutil
import subprocess
import sys
import tarfile

from tests.images.making import layout, system, tar
from tests.images.test_registry import WithRegistry
from tests.support import ROOT, SandboxCase, environment, needs, needs_loopback, needs_overlay, write

CHECKER = "import candidate\nassert candidate.run(['cat', 'out', '/installed']).stdout == b'ready\\nready\\n'\n"


def task(folder, image, setup="echo ready >/installed", more=""):
    toml = f'family = "terminal_task"\n[environment]\nimage = "{image}"\nsetup = ["{setup}"]\n{more}\n'
    files = {"task.toml": toml + '[verify]\nchecker = "check.py"\n', "instruction.md": "Copy /installed to out."}
    write(folder, files | {"hidden/check.py": CHECKER, "hidden/solve.sh": "#!/bin/sh\ncat /installed >out\n"})


@needs_overlay
class AirGapTest(WithRegistry, SandboxCase):
    def setUp(self):
        super().setUp()
        self.server.files = layout([tar(system())])
        self.image = f"{self.host}/team/app:1"

    def follow(self, commands, machine, **variables):
        folder = self.tmp / machine
        folder.mkdir(exist_ok=True)
        script = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n{commands}'
        env = environment({"BENCH_HOME": folder / "home", **variables})
        done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, encoding="utf-8")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    @needs("tar", "sha256sum")
    @needs_loopback
    def test_the_page_leads_from_a_connected_machine_to_one_with_no_network(self):
        page = (ROOT / "docs/images.md").read_text("utf-8").partition("## Across an air gap")[2]
        connected, gapped, cluster = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
        near, far, local = self.tmp / "near", self.tmp / "far", self.tmp / "local"
        for name in ("one", "two"):
            task(near / "tasks" / name, self.image)
        self.assertIn("2 of 2 tasks valid", self.follow(connected, "near"))
        with tarfile.open(near / "images.tar") as bundle:
            self.assertEqual(sum(name.startswith("layers/") for name in bundle.getnames()), 2)

        self.disconnect()
        far.mkdir()
        for name in ("images.tar", "tasks.tar.gz", "SHA256SUMS"):
            shutil.copy(near / name, far)
        self.follow(gapped, "far")
        self.assertEqual((far / "runs/reference/results.jsonl").read_text("utf-8").count('"outcome"'), 2)

        self.assertIn(self.image, self.follow(cluster, "node", SHARED=far, LOCAL=local))
        self.assertEqual(len(list(local.glob("*/unpacked/*/"))), 2)
        self.assertFalse((self.tmp / "node/home/store").exists())  # so it ran no set-up, and copied no layer

    def test_a_task_that_cannot_be_prepared_is_named_and_the_others_go_on(self):
        task(self.tmp / "tasks/good", self.image)
        task(self.tmp / "tasks/failing", self.image, setup="exit 7")
        task(self.tmp / "tasks/absent", f"{self.host}/team/app:2")
        task(self.tmp / "tasks/online", self.image, more='[network]\nallow = ["packages.example"]')
        said = self.bench("prepare", self.tmp / "tasks", "--out", self.tmp / "out", status=1)
        for line in (
            "failing: set-up `exit 7`",
            "absent: .*does not have it",
            "needs egress: online",
            "1 of 1 task valid",
        ):
            self.assertRegex(said, line)

    def test_a_bundle_never_replaces_another_file_and_a_damaged_one_is_not_loaded(self):
        task(self.tmp / "task", self.image)
        path = write(self.tmp, {"notes": "mine"}) / "notes"
        self.assertIn("is not a bundle", self.bench("prepare", self.tmp / "task", "--bundle", path, status=2))
        self.assertEqual(path.read_text(), "mine")
        path.unlink()
        self.bench("prepare", self.tmp / "task", "--bundle", path, "--out", self.tmp / "out")
        self.bench("image", "rm", self.image)
        whole, middle = path.read_bytes(), path.stat().st_size // 2
        for data in (whole[:middle], whole[:middle] + b"edited" + whole[middle + 6 :]):
            path.write_bytes(data)
            self.assertIn("get a fresh copy", self.bench("image", "load", path, status=2))
            self.assertEqual(self.stored(), {})
