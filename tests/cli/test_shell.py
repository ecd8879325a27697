import fcntl
import os
import struct
import subprocess
import sys
import termios
from pathlib import Path

from tests.support import SandboxCase, bench, write

TASK = {
    "task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n',
    "instruction.md": "Do it.",
    "public/given": "given\n",
    "hidden/check.py": "exit(1)",
}
ROOT = Path(__file__).parents[2]


class ShellTest(SandboxCase):
    def setUp(self):
        super().setUp()
        write(self.tmp / "tasks/one", TASK)
        write(self.tmp / "tasks/two", TASK)
        self.argv = [sys.executable, "-m", "bench", "shell", str(self.tmp / "tasks"), "one"]

    def test_without_a_terminal_commands_come_from_standard_input(self):
        script = b'cat given "$BENCH_PROMPT_FILE"; ls /hidden 2>/dev/null; echo err >/dev/stderr; exit 7'
        done = subprocess.run(self.argv, input=script, capture_output=True, cwd=ROOT)
        self.assertEqual((done.returncode, done.stdout.strip(), done.stderr.split()[-1]), (7, b"given\nDo it.", b"err"))

    def test_on_a_terminal_the_sandbox_gets_another_of_the_same_size(self):
        ours, theirs = os.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
        modes = termios.tcgetattr(theirs)
        script = "stty size </dev/tty; stat -Lc %t:%T /proc/self/fd/0"
        self.assertEqual(subprocess.call([*self.argv, "-c", script], stdin=theirs, stdout=theirs, cwd=ROOT), 0)
        output = b""
        while output.count(b"\n") < 2:
            output += os.read(ours, 1000)
        size, device = output.decode().splitlines()
        mine = os.fstat(theirs).st_rdev
        self.assertEqual(size, "31 97")
        self.assertNotEqual(device, f"{os.major(mine):x}:{os.minor(mine):x}")
        self.assertEqual(termios.tcgetattr(theirs), modes)

    def test_a_run_gives_the_workspace_as_the_agent_left_it(self):
        bench("run", "tasks", "--task", "two", "--command", "mv given moved", "--out", "out", cwd=self.tmp)
        done = bench("shell", str(self.tmp / "out"), "-c", "ls")
        self.assertEqual((done.returncode, done.stdout), (0, "moved\n"), done)

    def test_an_unclear_choice_is_one_line_that_lists_the_tasks(self):
        done = bench("shell", "tasks", cwd=self.tmp)
        self.assertEqual(done.returncode, 2)
        self.assertRegex(done.stderr, r"\A.*has 2 tasks; name one after it: choose from one, two\n\Z")
        self.assertIn("tasks: has no task 'twoo'; did you mean", bench("shell", "tasks", "twoo", cwd=self.tmp).stderr)
