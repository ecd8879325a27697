"""One step's work, as a verifier gets it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from bench.core.candidate import Change, Work
from bench.core.task import Environment, Task
from bench.sandbox import Conditions, Sandbox, Volume
from bench.workspace.blobs import Blobs
from bench.workspace.factory import WorkspaceFactory
from bench.workspace.workspace import Workspace


@dataclass(frozen=True)
class Submission:
    task: Task
    steps: tuple[Work, ...]  # up to the one that is graded
    changes: tuple[Change, ...]  # that step's, after the path policy
    blobs: Blobs
    workspaces: WorkspaceFactory
    ask_judge: Callable[[str], str] | None = None
    live: Sandbox | None = None  # the agent's own sandbox, where the task grades a server that it left running
    conditions: Conditions | None = None  # of the check under way
    withheld: frozenset[str] = frozenset()  # freedoms that the candidate does not get this time

    @property
    def answer(self) -> str:
        return self.steps[-1].answer

    @contextmanager
    def open(
        self,
        environment: Environment | None = None,
        volumes: Sequence[Volume] = (),
        changes: Sequence[Change] | None = None,
    ) -> Iterator[Workspace]:
        """A fresh sandbox for the candidate's code: a pristine copy, the changes, and the evaluation lane last."""
        task = self.task
        brief = replace(task.brief, environment=environment or task.brief.environment)
        own = [Volume(task.evaluation_at)] if task.evaluation_at else []
        with self.workspaces.open(brief, volumes=(*own, *volumes)) as workspace:
            self.watch(workspace.sandbox)
            workspace.apply(self.changes if changes is None else changes, self.blobs)
            workspace.write_tree(task.evaluation, task.evaluation_at)
            with self.services(workspace.sandbox):
                yield workspace

    def watch(self, sandbox: Sandbox) -> None:
        """Count a sandbox as part of the check under way. Raises Fault if the host is in no state to run it."""
        sandbox.conditions = self.conditions or sandbox.conditions
        sandbox.require_host()

    @contextmanager
    def services(self, sandbox: Sandbox) -> Iterator[None]:
        """Let a sandbox reach the ports of the agent's servers, and nothing else of them."""
        with ExitStack() as forwards:
            if self.live:
                for port in self.task.services or self.live.ports():
                    forwards.enter_context(sandbox.forward(port, self.live))
            yield
