"""A small benchmark on disk, for tests that run real trials."""

import contextlib
import io
import json

from bench import agents, cli, formats, run
from tests.support import SandboxCase, write

HIDDEN = "expected-only-by-the-checker"
SOLVE = "echo done > out.txt"
TOML = 'family = "terminal_task"\n[limits]\nmemory_mb = 256\ndisk_mb = 64\n[verify]\nchecker = "check.py"\n'
CHECKER = f"""\
import candidate
path = candidate.files / "out.txt"
assert path.exists() and path.read_text() == "done\\n", "{HIDDEN}"
"""


def make_tasks(folder, count=2):
    for number in range(1, count + 1):
        files = {
            "task.toml": TOML,
            "instruction.md": f"Task {number}: write done to out.txt.\n",
            "hidden/check.py": CHECKER,
            "hidden/solve.sh": f"{SOLVE}\necho {HIDDEN} | tee notes.txt\n",
        }
        write(folder / f"t{number}", files)
    return folder


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="ascii").splitlines()]


def shared_bytes(folder):
    """Everything in a run but private/, names included."""
    paths = [path for path in sorted(folder.rglob("*")) if "private" not in path.relative_to(folder).parts]
    return b"\n".join(bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in paths)


class RunCase(SandboxCase):
    def setUp(self):
        super().setUp()
        self.source = make_tasks(self.tmp / "tasks")
        self.out = self.tmp / "out"

    def tasks(self):
        return formats.load([str(self.source)])

    def execute(self, *specs, tasks=None, judge=None, hooks=(), **options):
        specs = [agents.command(each) if isinstance(each, str) else each for each in specs]
        options = run.RunOptions(**{"out": self.out, "jobs": 2, **options})
        return run.execute(tasks or self.tasks(), specs, options, judge, **dict(hooks))


def command(*argv):
    """`bench` in this process, which is quicker than a new one. Returns its status and all that it printed."""
    printed = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed), contextlib.chdir("."):
        status = cli.main([str(word) for word in argv])
    return status, printed.buffer.getvalue().decode()
