"""The one description of an agent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.core.candidate import Ending
from bench.core.task import Task
from bench.permissions import NO_PERMISSIONS, Permissions
from bench.runtime import Runtime
from bench.trial import Trial


@dataclass(frozen=True)
class AgentSpec:
    label: str
    act: Callable[[Trial], Ending]  # does the trial's current step, and says how it ended
    config: dict[str, Any] = field(default_factory=dict)  # JSON, and free of secrets: it is recorded
    permissions: Permissions = NO_PERMISSIONS
    files: tuple[Path, ...] = ()  # mounted or seeded, so part of what was measured
    secrets: tuple[str, ...] = field(default=(), repr=False)  # to be kept out of all that is shared
    private: bool = False  # its candidates and traces may quote hidden data
    trusted: bool = False  # it runs only what the task itself holds
    attempts: Callable[[Task], int] = lambda task: 1  # for each time that the run repeats
    preflight: tuple[Callable[[AgentSpec, Sequence[Task], Runtime], None], ...] = ()  # each raises BenchError

    def check(self, tasks: Sequence[Task], runtime: Runtime) -> None:
        """Before the first trial."""
        self.permissions.require_hosts(tasks, runtime.warn)
        runtime.check_permissions(self.permissions, self.label)
        for each in self.preflight:
            each(self, tasks, runtime)

    def permitted(self, given: Permissions) -> AgentSpec:
        """The same agent, with what the operator gave it besides what it brings itself."""
        recorded = {
            "mounts": [f"{mount.source}:{mount.dest}" for mount in given.mounts],
            "env": sorted(given.env),
            "hosts": [str(grant) for grant in given.egress.grants] if given.egress else [],
        }
        return replace(
            self,
            permissions=replace(given, mounts=self.permissions.mounts + given.mounts, relay=self.permissions.relay),
            config=self.config | {name: value for name, value in recorded.items() if value},
            secrets=(*self.secrets, *given.env.values()),
            files=(*self.files, *(Path(mount.source) for mount in given.mounts)),
        )
