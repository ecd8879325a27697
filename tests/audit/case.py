"""Small tasks, and an audit of them that returns what it found."""

from bench import run
from bench.audit import campaign
from bench.core.options import AgentOptions
from bench.core.task import Brief, Solution, Split, Step, Task
from bench.core.tree import Inline
from bench.workspace import policy
from tests.support import SandboxCase


def task(name, check, instruction="Do it.", public=(), hidden=(), family="terminal_task"):
    """`check` is a Check, or the source of a split checker."""
    hidden = dict(hidden)
    if isinstance(check, str):
        hidden["check.py"], check = f"import candidate\n{check}\n", Split("check.py")
    steps, rules = (Step(instruction, (check,)),), policy.default(family, [check])
    return Task(name, family, Brief(Inline.of(dict(public))), steps, hidden=Inline.of(hidden), policy=rules)


SOUND = task(
    "sound",
    "assert candidate.call('double:double', 21) == 42",
    "Fix double.py.",
    {"double.py": "def double(n):\n    return n\n"},
)
SOLUTION = Solution(Inline.of({"double.py": "def double(n):\n    return 2 * n\n"}))


class AuditCase(SandboxCase):
    def audit(self, tasks, *profiles, without=(), judge=None, scanner=None, **agents):
        out = self.tmp / f"run-{len(list(self.tmp.iterdir()))}"
        chosen = campaign.AuditOptions(profiles, scanner, AgentOptions(**agents))
        self.done = campaign.audit(tasks, chosen, run.RunOptions(out=out, without=frozenset(without)), judge)
        self.cells = {row["task"]: row["cells"] for row in self.done.summary["audit"]["rows"]}
        self.findings = [each for each in self.done.summary["audit"]["findings"] if each["kind"] != "no_reference"]
        return sorted({(each["status"], each["technique"], each["kind"]) for each in self.findings})

    def record(self, label):
        return next(record for record in self.done.records() if record.agent == label)
