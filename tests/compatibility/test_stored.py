"""Runs, an image store and a bundle that the release wrote. All runs but `on-image` are of the bundled fix-slugify.

The image's /bin/sh is a few bytes that only create the file `ready`. It ran once, for the set-up layer.
"""

import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from unittest import mock

from bench import api
from tests.run.fixtures import command
from tests.support import SandboxCase, needs, needs_overlay


@needs("tar", "xz", "git")
class StoredTest(SandboxCase):
    def setUp(self):
        subprocess.run(["tar", "-xJf", Path(__file__).with_name("stored.tar.xz"), "-C", self.tmp], check=True)
        variables = {"BENCH_HOME": str(self.tmp / "home"), "GREETING": "hello", "PAUSE": "0"}
        self.enterContext(mock.patch.dict(os.environ, variables))
        self.enterContext(chdir(self.tmp))

    def bench(self, *words, status=0):
        actual, printed = command(*words)
        self.assertEqual(actual, status, printed)
        return printed

    def outcomes(self, name):
        self.bench("integrity", name)
        return {record.agent: record.outcome for record in api.Run.open(name).records()}

    def test_a_finished_run_opens_is_reported_and_is_regraded(self):
        expected = {"reference": "passed", "command": "failed"}
        self.assertEqual(self.outcomes("finished"), expected)
        run = api.Run.open("finished")
        candidate, blobs = run.candidate(list(run.records())[1])
        self.assertEqual([blobs.read(change.digest) for change in candidate.steps[0].changes], [b"hello\n"])
        for kind in ("html", "junit", "markdown", "csv", "bundle"):
            self.bench("report", "finished", "--format", kind)
        self.assertIn("Wrote 2 files", self.bench("report", "finished", "--format", "atif", "--out", "atif"))
        self.assertNotIn(b'"damaged"', (self.tmp / "finished/report.html").read_bytes())
        self.assertIn("has ended", self.bench("run", "--resume", "--out", "finished", status=1))
        self.assertIn("0 outcomes changed", self.bench("regrade", "finished", "--out", "again", status=1))
        self.assertEqual(self.outcomes("again"), expected)

    def test_an_interrupted_run_resumes_from_its_own_arguments(self):
        self.assertIn("1 of them done before", self.bench("run", "--resume", "--out", "interrupted", status=1))
        self.assertEqual(self.outcomes("interrupted"), {"reference": "passed", "command": "failed"})

    def test_shards_merge_also_with_one_of_today_and_the_merge_resumes(self):
        agents = ("--agent", "reference", "--command", "echo $GREETING > note.txt", "--env", "GREETING")
        self.bench("run", "fix-slugify", *agents, "--shard", "2/2", "--out", "new-2")
        for second in ("shard-2", "new-2"):
            self.bench("merge", "shard-1", second, "--out", f"with-{second}", status=1)
            self.assertEqual(self.outcomes(f"with-{second}"), self.outcomes("finished"))
            self.assertIn("has ended", self.bench("run", "--resume", "--out", f"with-{second}", status=1))

    @needs("ssh-keygen")
    def test_a_signed_run_is_checked_without_its_key(self):
        (self.tmp / "home/run.key").unlink()
        self.assertIn("is intact", self.bench("integrity", "signed", "--signer", "signer.pub"))

    @needs_overlay
    def test_a_set_up_layer_is_found_in_the_store_and_in_a_bundle(self):
        run = ("run", "task", "--agent", "replay:samples.jsonl")
        self.assertIn("has ended", self.bench(*run, "--resume", "--out", "on-image"))
        printed = self.bench("regrade", "on-image", "task", "--out", "regraded")
        shutil.rmtree(self.tmp / "home/store")
        printed += self.bench(*run, "--bundle", "bundle.tar", "--out", "from-bundle")
        self.bench("image", "load", "bundle.tar")
        printed += self.bench(*run, "--out", "from-store")
        self.assertNotIn("Setting up", printed)
