"""This machine, as a source of sandboxes: one fork server, one scratch folder and one watchdog for a run."""

import contextlib
import os
import resource
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from bench.core import machine, places
from bench.core.closing import Closing
from bench.core.errors import Fault, HostError, InputError
from bench.core.task import PATH, Limits
from bench.sandbox import cgroup, overlay, remedies, watchdog
from bench.sandbox import scratch as scratches
from bench.sandbox.blocked import Blocked, tasks_and_runs, within
from bench.sandbox.conditions import Conditions, Heartbeat
from bench.sandbox.forkserver import ForkServer
from bench.sandbox.launcher import leftovers, linux
from bench.sandbox.launcher.messages import Message
from bench.sandbox.plan import HOME, Mount, Plan
from bench.sandbox.sandbox import Sandbox
from bench.sandbox.spec import HostFeatures, allot, controls, fits_in_memory, release, specify
from bench.sandbox.system import PYTHONS, executable, system
from bench.sandbox.toolchains import Toolchains
from bench.sandbox.users import owner
from bench.sandbox.warm_pool import PendingLaunch, WarmPool


class Host(Closing):
    """Raises HostError, with the cause and the remedy, unless a whole sandbox of this level can be launched.

    `without` switches controls off, for tests that show what each one is for. `controls` then lacks them.
    `warm` is how many sandboxes may be built ahead.
    """

    def __init__(
        self,
        isolation: str = "namespaces",
        blocked: Iterable[Path] = (),
        scratch: Path | None = None,
        without: frozenset[str] = frozenset(),
        warm: int = 0,
        toolchains: Toolchains | None = None,
    ) -> None:
        remedies.require(isolation)
        self.isolation, self.without = isolation, without
        self.toolchains = toolchains or Toolchains()
        self.has_mounts = isolation == "namespaces"
        self.notes: list[str] = []  # what this host lacks of the level, for the operator to be told
        delegated = cgroup.delegated()  # while we are still alone in it
        self.scratch = scratches.create(scratch)
        own = (places.home(), places.bundled("scenarios"), places.bundled("suites"), self.scratch.parent)
        offline = "network" not in without
        self._features = HostFeatures(
            namespaces=tuple(name for name in linux.NAMESPACES if self.has_mounts and (offline or name != "net")),
            landlock=linux.landlock_version() if isolation == "landlock" else 0,
            seccomp=isolation != "process" and "seccomp" not in without,
            guard_sockets=isolation == "landlock" and offline,
            blocked=Blocked([] if "blocked_paths" in without else [*blocked, *own]),
            scratch=self.scratch,
            scratch_in_memory=scratches.in_memory(self.scratch),
            aliases=scratches.links(self.scratch, PYTHONS, executable()),
            cgroup=delegated,
            toolchains=Toolchains(),  # until the host is known to work without them
        )
        self._overlay_failures: dict[bool, str | None] = {}  # by whether the store is on disk
        self._sandboxes: dict[Sandbox, Message] = {}
        # Without namespaces, a running candidate could reach a warm sandbox, and so tamper with a later trial.
        self._pool = WarmPool(self._request_launch, self._cancel, warm if self.has_mounts else 0)
        self._closing = threading.Event()
        self.cores = machine.cores()
        self._server = ForkServer(self.scratch, seal=self.has_mounts and os.stat(sys.executable).st_uid == owner()[0])
        _allow_many_descriptors()  # after the server has started, so that sandboxes keep the usual limit
        self._heartbeat = Heartbeat(self._closing)
        self._last_round = time.monotonic()
        self._watchdog = watchdog.watch(self._enforce_limits, self._closing)
        with self.closed_on_error():
            self.controls = self._probe()
            for folder in self.toolchains.folders:
                self.check_mount(Mount(folder, folder), "--toolchain")
            self._features = replace(self._features, toolchains=self.toolchains)
            self._pool.clear()

    @property
    def confines(self) -> bool:
        """Whether the hidden lane is out of a candidate's reach. No run that switches a control off may claim so."""
        return self.isolation != "process" and self.without <= {"overlay"}

    @property
    def has_loopback(self) -> bool:
        """Whether any command can use sockets on 127.0.0.1, as it must to reach a relay or a proxy."""
        return not self._features.guard_sockets

    @property
    def has_overlay(self) -> bool:
        """Whether copy-on-write works for a sandbox of the default size."""
        return self.why_no_overlay(Limits()) is None

    def why_no_overlay(self, limits: Limits) -> str | None:
        """None if a sandbox with these limits can have layers."""
        if not self.has_mounts or "overlay" in self.without:
            return "this run has no overlay mounts"
        if fits_in_memory(limits) and not self._overlay_failure(on_disk=False):
            return None
        cause = self._overlay_failure(on_disk=True)
        return cause and remedies.no_overlay(self.scratch.parent.parent, cause)

    def open(self, plan: Plan) -> Sandbox:
        try:
            return self._collect(self._pool.take(plan))
        except Fault:  # a package update can replace a file of the host's just as it is being mounted
            return self._collect(self._request_launch(plan))

    def conditions(self, busy_host: bool = False) -> Conditions:
        return Conditions(self._heartbeat, busy_host)

    def _request_launch(self, plan: Plan, like: Message | None = None) -> PendingLaunch:
        """`like` is the spec of another sandbox of this plan."""
        layered = bool(plan.layers) or any(volume.layers for volume in plan.volumes)
        in_memory = self.has_mounts and fits_in_memory(plan.limits)
        if in_memory and layered and self._overlay_failure(on_disk=False):
            in_memory = False
        return self._request(plan, self._features, on_disk=not in_memory, like=like)

    def _request(self, plan: Plan, features: HostFeatures, on_disk: bool, like: Message | None = None) -> PendingLaunch:
        if self._closing.is_set():
            raise Fault("host_error", "the run is ending")
        spec = allot(like or specify(plan, features), features, on_disk=on_disk)
        with _launching(spec):
            return PendingLaunch(plan, spec, self._server.channel)

    def _cancel(self, launch: PendingLaunch) -> None:
        with contextlib.suppress(Fault):
            self._collect(launch).close()

    def _collect(self, launch: PendingLaunch) -> Sandbox:
        plan, spec = launch.plan, launch.spec
        with _launching(spec) as undo:
            init, enforced = undo.enter_context(launch.sock), controls(spec) - self.without
            sandbox = Sandbox(plan, spec, init, enforced, self.conditions(), self._forget)
        self._sandboxes[sandbox] = spec
        sandbox.env = {
            "PATH": PATH if plan.layers else ":".join([*map(sandbox.path, system().path), PATH]),
            "HOME": "/root" if plan.layers else sandbox.path(HOME),
            "LANG": "C.UTF-8",
            "TMPDIR": sandbox.path("/tmp"),
        }
        if spec["landlock"]:  # git gives up on a settings file that is there and cannot be read
            sandbox.env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        sandbox.env |= {} if plan.layers else system().env
        # A JVM would size its heap by the host's memory, since it sees no cgroup.
        sandbox.env["JAVA_TOOL_OPTIONS"] = f"-XX:ErgoHeapSizeLimit={max(plan.limits.memory_mb // 2, 16)}m"
        sandbox.env.update(plan.env)
        for name, first in self._features.toolchains.paths.items():
            sandbox.env[name] = ":".join(filter(None, [*first, sandbox.env.get(name)]))
        return sandbox

    @property
    def is_up(self) -> bool:
        """False once the fork server has gone, and every sandbox with it: no candidate can have caused that."""
        return self._server.is_running() and not self._closing.is_set()

    def blocks(self, path: str) -> bool:
        return self._features.blocked.holding(path) is not None

    def check_mount(self, mount: Mount, flag: str = "--mount") -> None:
        """Refuse a mount of the operator's that cannot work, and block the tasks and runs that lie under it."""
        where = f"{flag} {mount.source}"
        if not os.path.exists(mount.source):
            raise InputError(where, "no such file or folder")
        if not os.path.isabs(mount.dest) or mount.dest == "/":
            raise InputError(where, f"the place inside must be an absolute path below /, not {mount.dest!r}")
        if "blocked_paths" not in self.without:
            self._features.blocked.add(tasks_and_runs(mount.source))
            self._pool.clear()
        if holder := self._features.blocked.holding(mount.source):
            raise InputError(where, f"lies in {holder}, which no sandbox may see; move it elsewhere")
        if within(os.path.realpath(places.home()), os.path.realpath(mount.source)):
            with contextlib.suppress(OSError):
                places.home().mkdir(0o700, parents=True)  # only what exists can be covered
        try:
            self.open(Plan(mounts=(mount,))).close()
        except Fault as fault:
            remedy = "; try a new place, such as :/opt/x" if flag == "--mount" else ""
            raise InputError(where, f"cannot be mounted ({fault.detail}){remedy}") from None

    def close(self) -> None:
        """Kill every sandbox, and remove the scratch folder."""
        self._closing.set()
        for thread in {self._watchdog, self._heartbeat.thread} - {threading.current_thread()}:
            thread.join()  # the garbage collector may close a Scorer in any thread
        self._pool.clear()
        for sandbox in list(self._sandboxes):
            sandbox.stop("sandbox_died")
        self._server.close()
        with contextlib.suppress(OSError):  # the server has done this, unless it was killed
            leftovers.remove(str(self.scratch))
            self.scratch.parent.rmdir()

    def _probe(self) -> frozenset[str]:
        """Hosts that forbid namespaces often say so late, so only a whole launch tells."""
        try:
            return self._launch()
        except Fault as fault:
            cause = fault.detail
        if "net" in self._features.namespaces:
            others = tuple(name for name in self._features.namespaces if name != "net")
            self._features = replace(self._features, namespaces=others, guard_sockets=True)
            with contextlib.suppress(Fault):
                held = self._launch()
                self.notes.append(remedies.no_network_namespace(cause))
                return held
        raise HostError(remedies.explain(self.isolation, self._server.close() or cause))

    def _launch(self) -> frozenset[str]:
        with self.open(Plan()) as sandbox:
            result = sandbox.run(["sh", "-c", ":"], timeout=60)
            if result.returncode:
                said = result.stderr.decode(errors="replace").strip()
                raise Fault("host_error", f"sh ended with status {result.returncode}: {said}")
            if self.has_mounts and (enforced := self._probe_process_rlimit()):
                self._features = replace(self._features, process_rlimit=True)
                return enforced
            return sandbox.enforced

    def _probe_process_rlimit(self) -> frozenset[str] | None:
        """Called while another sandbox lives. Before Linux 5.14 its init counts too, and leaves no room for sh."""
        features = replace(self._features, process_rlimit=True)
        with self._collect(self._request(Plan(limits=Limits(processes=1)), features, on_disk=False)) as sandbox:
            return None if sandbox.run(["sh", "-c", ":"], timeout=60).returncode else sandbox.enforced

    def _overlay_failure(self, *, on_disk: bool) -> str | None:
        if on_disk not in self._overlay_failures:
            self._overlay_failures[on_disk] = overlay.failure(
                lambda plan: self._collect(self._request(plan, self._features, on_disk=on_disk)), self.scratch
            )
        return self._overlay_failures[on_disk]

    def _forget(self, sandbox: Sandbox) -> None:
        release(self._sandboxes.pop(sandbox))

    def _enforce_limits(self) -> None:
        now, runnable = time.monotonic() - self._heartbeat.suspended(), set()
        for sandbox in list(self._sandboxes):
            try:
                if sandbox.enforce_limits():
                    runnable.add(sandbox.conditions)
            except Exception:  # the other sandboxes' limits depend on this thread
                sandbox.breach = "host_error"
        for conditions in runnable:
            conditions.add_runnable(now - self._last_round, min(1, self.cores / len(runnable)))
        self._last_round = now
        with contextlib.suppress(Exception):
            self._pool.expire()


@contextlib.contextmanager
def _launching(spec: Message) -> Iterator[contextlib.ExitStack]:
    """A failure in here is the host's, and leaves nothing behind."""
    with contextlib.ExitStack() as undo:
        undo.callback(release, spec)
        try:
            yield undo
        except (OSError, EOFError) as error:
            raise Fault("host_error", str(error) or "the fork server has gone") from None
        undo.pop_all()


def _allow_many_descriptors() -> None:
    """A trial holds about fifty, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
