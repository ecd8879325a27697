"""A sandbox's root file system: the host's programs, the same with set-up layers, or an image."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from bench.core.errors import Fault
from bench.core.task import HOST, Limits, Variables
from bench.sandbox import HOME, Mount, Plan, Volume


@dataclass(frozen=True)
class Root:
    """A resolved Environment."""

    layers: tuple[str, ...] = ()  # of an image, topmost first; none: the host's programs
    env: Variables = ()
    workdir: str | None = None
    user: tuple[int, int] = (1000, 1000)
    digest: str = HOST
    installed: tuple[str, ...] = ()  # layers that set-up left on the host's programs: HOME and the workdir
    hold: Callable[[], AbstractContextManager[object]] = nullcontext  # the layers exist only while this is entered

    def plan(
        self,
        workdir: str,
        limits: Limits,
        top: tuple[str, ...] = (),
        env: Variables = (),
        mounts: Sequence[Mount] = (),
        volumes: Sequence[Volume] = (),
    ) -> Plan:
        """A sandbox on this root. `top` is a layer over all the others: over an image's "/", or else the workdir."""
        variables, own_path = dict(self.env + env), dict(self.env).get("PYTHONPATH")
        if self.installed and own_path and variables["PYTHONPATH"] != own_path:
            variables["PYTHONPATH"] += f":{own_path}"  # or a task's own would hide what its set-up installed
        env = tuple(variables.items())
        if self.layers:
            return Plan((*top, *self.layers), tuple(volumes), tuple(mounts), self.user, env, workdir, limits)
        own = [Volume(workdir, (*top, *self._installed_at(workdir)))]
        if workdir != HOME:
            own.append(Volume(HOME, self._installed_at(HOME)))
        return Plan((), (*own, *volumes), tuple(mounts), self.user, env, workdir, limits)

    def _installed_at(self, path: str) -> tuple[str, ...]:
        folders = tuple(os.path.realpath(layer) + path for layer in self.installed)
        if any(os.path.realpath(folder) != folder for folder in folders):  # mounting it would follow the link
            raise Fault("host_error", f"{path} is a link in a set-up layer; run `python -m bench image rm --setup`")
        return folders
