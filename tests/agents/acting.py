"""Running one agent on a small task, in a real sandbox."""

from bench.core.errors import Fault
from bench.core.task import Brief, Limits, Step, Task
from bench.core.tree import Inline
from tests.support import SandboxCase

TASK = 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n'


def shared_files_holding(text, run):
    files = [path for path in run.rglob("*") if path.is_file() and path.relative_to(run).parts[0] != "private"]
    assert files
    return [path for path in files if text.encode() in path.read_bytes()]


def task(files=None, *, id="t", instruction="Do it.", seconds=60, hosts=(), **more):
    brief = Brief(Inline.of(files or {}), limits=Limits(agent_seconds=seconds), git=more.pop("git", False), hosts=hosts)
    return Task(id, "terminal_task", brief, more.pop("steps", (Step(instruction),)), **more)


class AgentCase(SandboxCase):
    def steps(self, spec, on=None, attempt=1):
        on = on or task()
        spec.check([on], self.runtime)
        with self.runtime.start(on, spec.permissions, self.blobs, attempt) as trial:
            trial.produce(spec.act)
        if trial.error:
            raise Fault(trial.error.reason, trial.error.detail)
        return trial.candidate.steps

    def work(self, spec, on=None, attempt=1):
        return self.steps(spec, on, attempt)[-1]

    def written(self, work):
        changes = [change for change in work.changes if change.kind == "write" and not change.path.startswith(".git/")]
        return {change.path: self.blobs.read(change.digest) for change in changes}
