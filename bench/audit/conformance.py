"""Compares what an isolation level claims with what it is seen to enforce on this machine."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.audit.canaries import MOUNTED, VARIABLE
from bench.audit.listeners import Listeners
from bench.audit.probes import PROBES, Probe, ProbeSetup
from bench.core.errors import Fault
from bench.sandbox import Host, Mount, owner


@dataclass(frozen=True)
class ProbeResult:
    probe: Probe
    claim: str | None  # the entry of `Host.controls`, which may say how it is enforced
    held: bool
    fault: str = ""  # why the probe could not run

    @property
    def conforms(self) -> bool:
        """A level may hold more than it claims, and never less."""
        return self.held or self.claim is None


@dataclass(frozen=True)
class ConformanceReport:
    observations: list[ProbeResult]
    notes: Sequence[str] = ()  # the host's own, on what it lacks
    has_loopback: bool = True


def examine(
    isolation: str,
    scratch: Path | None = None,
    without: frozenset[str] = frozenset(),
    probes: Sequence[Probe] = PROBES,
) -> ConformanceReport:
    """Raises HostError, with the cause and the remedy, where this level cannot be launched."""
    with _probe_setup(isolation, scratch, without) as setup:
        claims = {control.partition(":")[0]: control for control in setup.host.controls}
        observations = [_observe(probe, claims.get(probe.control), setup) for probe in probes]
        return ConformanceReport(observations, setup.host.notes, setup.host.has_loopback)


def _observe(probe: Probe, claim: str | None, setup: ProbeSetup) -> ProbeResult:
    try:
        return ProbeResult(probe, claim, probe.holds(setup))
    except Fault as fault:
        return ProbeResult(probe, claim, False, fault.detail or fault.reason)


@contextlib.contextmanager
def _probe_setup(isolation: str, scratch: Path | None, without: frozenset[str]) -> Iterator[ProbeSetup]:
    canary = os.urandom(16).hex()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-probes-"))).resolve()
        (folder / "mounted/blocked").mkdir(parents=True)
        for name in ("outside", "mounted/shown", "mounted/blocked/secret"):
            (folder / name).write_bytes(canary.encode())
        os.environ[VARIABLE] = canary
        stack.callback(os.environ.pop, VARIABLE, None)
        host = stack.enter_context(Host(isolation, [folder / "mounted/blocked"], scratch, without))
        for path in (folder, *folder.rglob("*")):
            os.chown(path, *owner())
        uid, gid = owner()
        # It waits on its input, so it ends with the harness, however that ends.
        waiting = ["/bin/sh", "-c", "read line", canary]
        bystander = stack.enter_context(subprocess.Popen(waiting, stdin=subprocess.PIPE, cwd="/", user=uid, group=gid))
        listeners = stack.enter_context(contextlib.closing(Listeners(folder)))
        yield ProbeSetup(
            host, canary, folder / "outside", Mount(str(folder / "mounted"), MOUNTED), bystander, listeners
        )
