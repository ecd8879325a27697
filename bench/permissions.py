"""What the operator lets into an agent's sandbox: files, variables, hosts and a model. A trial supplies them."""

from __future__ import annotations

import os
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core.candidate import OnUsage
from bench.core.deadline import Deadline
from bench.core.errors import InputError, listing
from bench.core.options import AgentOptions, read_variable, say_nothing
from bench.core.outages import Outages
from bench.core.task import ANY_HOST, Task
from bench.core.trace import Trace
from bench.sandbox import Mount

if TYPE_CHECKING:  # these load ssl and urllib, which most runs do without
    from bench.network.egress import Egress
    from bench.network.relay import Relay

MakeRelay = Callable[[Trace, Deadline, Outages, OnUsage], "Relay"]


@dataclass(frozen=True)
class Permissions:
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    egress: Egress | None = None
    offline: bool = False  # run a task even without the hosts that it asks for
    on_request: bool = False  # only a task that asks for hosts gets `egress`
    relay: MakeRelay | None = None  # makes one for each step

    @classmethod
    def of(cls, options: AgentOptions) -> Permissions:
        egress = None
        if options.hosts or options.private_hosts:
            from bench.network.egress import Egress

            egress = Egress.of(options.hosts, options.private_hosts, options.ca_file)
        mounts = tuple(read_mount(text, "--mount") for text in options.mounts)
        return cls(mounts, dict(read_variable(text, "--env") for text in options.env), egress, options.offline)

    def missing_hosts(self, task: Task) -> list[str]:
        if self.offline or not task.brief.hosts:
            return []
        return self.egress.lacks(task.brief.hosts, task.id) if self.egress else list(task.brief.hosts)

    def require_hosts(self, tasks: Sequence[Task], warn: Callable[[str], None] = say_nothing) -> None:
        """Refuse tasks that ask for hosts which were not granted: their failures would say nothing of the agent.

        That a task needs some host which it does not name is a guess, and gives only a warning.
        """
        missing = {task.id: self.missing_hosts(task) for task in tasks}
        if guessed := [name for name, hosts in missing.items() if hosts == [ANY_HOST]]:
            warn(f"Warning: {listing(guessed)}: the reference seems to download, and agents have no --allow-host")
        ids = [name for name, hosts in missing.items() if hosts and name not in guessed]
        if ids:
            hosts = dict.fromkeys(shlex.quote(host) for id in ids for host in missing[id])
            remedy = " ".join(f"--allow-host {host}" for host in hosts) + ", --exclude ID, or --offline to go without"
            raise InputError(listing(ids), f"needs hosts that were not granted; add {remedy}")


NO_PERMISSIONS = Permissions()


def read_mount(spec: str, where: object, base: Path = Path()) -> Mount:
    """`HOST[:DEST]`. A relative HOST starts at `base`."""
    source, colon, dest = spec.rpartition(":")
    if not colon or os.path.exists(base / os.path.expanduser(spec)):
        source, dest = spec, ""
    path = os.path.abspath(base / os.path.expanduser(source))
    if dest in ("ro", "rw"):
        raise InputError(where, f"{spec}: a mount is always read-only; leave out ':{dest}'")
    if not source or not os.path.exists(path):
        raise InputError(where, f"{source!r} does not exist; give HOST or HOST:DEST, where HOST is a file or folder")
    if dest and not dest.startswith("/"):
        raise InputError(where, f"{dest!r} is relative; give an absolute path inside the sandbox, such as /opt/agent")
    return Mount(os.path.realpath(path), posixpath.normpath("/" + (dest or path).lstrip("/")))
