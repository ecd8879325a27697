"""What a terminal shows of the trials that are under way."""

import os
import pty
import select
import subprocess
import sys
import threading

from tests.network.loopback import KEY
from tests.network.provider import Provider, Run
from tests.run.fixtures import SOLVE, RunCase
from tests.support import environment


class LiveTest(RunCase):
    def test_a_trial_shows_its_task_time_steps_cost_and_latest_command_as_text(self):
        was_shown = threading.Event()
        hostile = Run(f"{SOLVE} # \x1b[2J\n# the-secret-value " + "long " * 99)
        provider = self.enterContext(Provider(Run("true"), hostile, lambda _: str(was_shown.wait(30))))
        screen, line = pty.openpty()
        self.addCleanup(os.close, screen)
        flags = ["--task", "t1", "--model", "m", "--base-url", provider.url, "--price", "1,10", "--env", "TOKEN"]
        variables = {"TERM": "xterm", "NO_COLOR": "1", "OPENAI_API_KEY": KEY, "TOKEN": "the-secret-value"}
        argv = [sys.executable, "-m", "bench", "run", self.source, *flags, "--out", self.out]
        with subprocess.Popen(argv, stdout=line, stderr=line, env=environment(variables)) as process:
            shown = b""
            while select.select([screen], [], [], 0.05)[0] or process.poll() is None:
                shown += os.read(screen, 4096) if select.select([screen], [], [], 0)[0] else b""
                if b"[secret]" in shown:
                    was_shown.set()
        os.close(line)
        self.assertEqual(process.returncode, 0, shown)
        row = r"t1  \d+\.\d s  2 steps  \$0\.0004  echo done > out\.txt # \\x1b\[2J # \[secret\] [long ]{1,20}\r\n"
        self.assertRegex(shown.decode(), row + r".*0/1\r\x1b\[A")
        self.assertRegex(shown.decode(), r"\r\x1b\[Jpassed +t1")
        self.assertNotIn(b"\x1b[2J", shown)
