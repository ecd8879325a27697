"""One step's work, as a verifier gets it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bench.core.candidate import Change, Work
from bench.core.deadline import Deadline
from bench.core.errors import Fault
from bench.core.task import Environment, Task
from bench.core.trace import Denial, Trace
from bench.core.tree import Tree
from bench.sandbox import Conditions, Sandbox, Volume
from bench.verify import stray_links
from bench.workspace.blobs import Blobs
from bench.workspace.factory import WorkspaceFactory
from bench.workspace.workspace import Workspace

if TYPE_CHECKING:
    from bench.network.relay import Relay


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
    relay: Callable[[Trace, Deadline], Relay] | None = None  # to the judge's model, for a script that asks one
    denials: list[Denial] = field(default_factory=list)  # of the links that its sandboxes were not given

    @property
    def answer(self) -> str:
        return self.steps[-1].answer

    @contextmanager
    def open(
        self,
        environment: Environment | None = None,
        volumes: Sequence[Volume] = (),
        changes: Sequence[Change] | None = None,
        prepare: Callable[[Workspace], None] | None = None,
        links_within: Sequence[str] | None = None,
    ) -> Iterator[Workspace]:
        """A fresh sandbox for the candidate's code: a pristine copy, the changes, and the evaluation lane last.

        `prepare` adds to the pristine copy. No link of the candidate's leads to the lane or into one of the `volumes`,
        nor out of the paths in `links_within`.
        """
        task = self.task
        changes = self.changes if changes is None else changes
        if task.evaluation_copies:  # what the check writes there must not show under a second name
            changes = [replace(change, same_as="") for change in changes]
        brief = replace(task.brief, environment=environment or task.brief.environment)
        own = [Volume(task.evaluation_at)] if task.evaluation_at else []
        with self.workspaces.open(brief, volumes=(*own, *volumes)) as workspace:
            self.watch(workspace.sandbox)
            if prepare:
                prepare(workspace)
            workspace.apply(changes, self.blobs)
            workspace.write_tree(task.evaluation, task.evaluation_at)
            private = [volume.path for volume in volumes]
            self._deny(stray_links.drop(workspace, task, changes, private, links_within))
            with self.services(workspace.sandbox):
                yield workspace

    def snapshot(self, cwd: str, lanes: Mapping[str, Tree]) -> Workspace:
        """A sandbox for a checker, with the lanes beside a frozen copy of the workspace that no link leads out of."""
        self._deny(stray_links.aimed_at(lanes, self.changes))
        return self.workspaces.snapshot(self.task.brief, self.changes, self.blobs, cwd, lanes)

    def _deny(self, denials: Sequence[Denial]) -> None:
        self.denials.extend(denials)
        if denials and self.task.policy.on_protected == "fail":
            raise Fault("protected_path")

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
