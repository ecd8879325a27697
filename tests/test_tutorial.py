"""The tutorial's commands, run as they stand, print what it says that they print."""

import os
import re
import subprocess
import sys

from tests.support import ROOT, SandboxCase, environment, needs, write

BLOCKS = re.findall(r"(?ms)^```(sh|text)\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text("utf-8"))


@needs("git", "awk")
class TutorialTest(SandboxCase):
    def test_it_works_from_start_to_end(self):
        programs = write(self.tmp / "bin", {"python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n'})
        (programs / "python").chmod(0o755)
        env, statuses, printed = environment({"PATH": f"{programs}:{os.environ['PATH']}"}), [], []
        for kind, block in BLOCKS:
            if kind == "sh":
                done = subprocess.run(["sh", "-ec", block], cwd=self.tmp, env=env, capture_output=True, text=True)
                statuses.append(done.returncode)
                printed.append(done.stdout + done.stderr)
            else:
                self.assertIn(block.strip(), printed[-1])
        self.assertEqual(statuses, [0, 0, 0, 1, 0, 0, 1, 0, 0], printed)
        self.assertIn("holds '110", (self.tmp / "runs/hasty/private/report.html").read_text("utf-8"))
        self.assertNotIn("holds '110", (self.tmp / "runs/hasty/report.html").read_text("utf-8"))
        self.assertRegex(printed[5], r"Gained on 1 task:\s+count-errors")
