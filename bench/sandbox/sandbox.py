"""A live sandbox. It runs any number of commands, until it is stopped."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bench.core.closing import Closing
from bench.core.errors import Fault, is_ours
from bench.core.sockets import hang_up
from bench.sandbox import forks, ports, scratch
from bench.sandbox.blocked import within
from bench.sandbox.conditions import Conditions
from bench.sandbox.launcher import leftovers, messages
from bench.sandbox.launcher.init import ALL_DEAD, GUESTS
from bench.sandbox.launcher.messages import Message
from bench.sandbox.plan import FILES, GUEST, Guest, Plan
from bench.sandbox.process import Pipes, Process, Result, readable
from bench.sandbox.users import as_owner
from bench.sandbox.watchdog import ResourceMonitor

Command = Sequence[str] | Guest

_ANSWER_SECONDS = 30  # seconds for an init to answer; what runs beside it can starve it
_KILL_SECONDS = 1
_EXIT_SECONDS = 0.01  # for an init to end by itself
_SERVER_START = 10
_COMPLAINT_BYTES = 1 << 16
_GUEST_IN_IMAGE = (
    "import sys; sys.path[0] = {folder!r}; from {package}.{module} import main; "
    "del sys.path[0]; sys.exit(main(sys.argv[1:]))"
)


@dataclass(frozen=True)
class View:
    """The harness's descriptors for a volume. All that is found through them is hostile."""

    root: int  # the merged tree, writable, without what is mounted in it
    upper: int | None  # only what was written, with overlayfs's whiteouts
    base: int | None  # the pristine layers, merged
    made: frozenset[str]  # paths that the sandbox created as mount points


class Sandbox(Closing):
    """Made by `Host.open`."""

    def __init__(
        self,
        plan: Plan,
        spec: Message,
        init: socket.socket,
        enforced: frozenset[str],
        conditions: Conditions,
        on_close: Callable[[Sandbox], None],
    ) -> None:
        facts, fds = messages.receive(init)
        if "error" in facts:
            raise OSError(facts["error"])
        self.plan, self.enforced, self.conditions = plan, enforced, conditions
        self.breach: str | None = None
        self.env: dict[str, str] = {}
        self._spec, self._init, self._on_close = spec, init, on_close
        self._pid, self._made = int(facts["pid"]), frozenset[str](facts["made"])
        self._handles: dict[str, int] = dict(zip(facts["handles"], fds, strict=True))
        self._monitor = ResourceMonitor(spec, self._handles, self._pid, self._kill)
        self._listeners: list[socket.socket] = []
        self._stopped = False
        self._lock = threading.RLock()  # over stopping, closing and measuring, which come from different threads

    def path(self, inside: str) -> str:
        """Where a path of the plan really is for a command. With mounts, that is the path itself."""
        spec = self._spec
        if spec["namespaces"] or within(inside, os.path.dirname(spec["store"])):
            return inside
        places = {volume["path"]: f"{spec['store']}/{index}" for index, volume in enumerate(spec["volumes"])}
        places |= {mount["dest"]: mount["source"] for mount in spec["mounts"]}
        nearest = max((place for place in places if within(inside, place)), key=len, default=None)
        return inside if nearest is None else str(places[nearest] + inside[len(nearest) :])

    def view(self, path: str) -> View:
        handles = self._handles
        return View(handles[f"root {path}"], handles.get(f"upper {path}"), handles.get(f"base {path}"), self._made)

    @property
    def top(self) -> int:
        """A descriptor of "/" as commands see it, with all that is mounted. Without namespaces it is the host's."""
        return self._handles["top"]

    def put(self, name: str, data: bytes, mode: int = 0o644) -> str:
        """Hand a file in. Returns its path for commands."""
        folder = self.view(FILES).root
        try:
            with as_owner():
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
                with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    os.fchmod(file.fileno(), mode)
                    file.write(data)
        except OSError as error:
            raise self.fault(error, self._monitor.last_breach() or "sandbox_died") from None
        return self.path(f"{FILES}/{name}")

    def spawn(
        self,
        argv: Command,
        fds: Sequence[int | None] = (),
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        terminal: bool = False,
        sockets: Literal["none", "listen", "any"] = "none",
    ) -> Process:
        """Start a command, with `fds` as its descriptors 0, 1, 2 and so on. A missing one is /dev/null.

        `sockets` is what it may do on the host's network, where the sandbox has none of its own.
        """
        request: Message = {"do": "spawn", "guest": None, "terminal": terminal, "env": {**self.env, **(env or {})}}
        request["sockets"] = sockets if self._spec["guard_sockets"] else "any"
        request["cwd"] = self.path(cwd or self.plan.cwd)
        if not isinstance(argv, Guest):
            request["argv"] = list(argv)
        elif self.plan.layers:
            code = _GUEST_IN_IMAGE.format(folder=os.path.dirname(GUEST), package=GUESTS, module=argv.module)
            request["argv"] = ["python3", "-c", code, *argv.args]
        else:
            request |= {"guest": argv.module, "argv": list(argv.args)}
        with open(os.devnull, "r+b", 0) as null:
            padded = [*fds, *[None] * (3 - len(fds))]
            sock = self._request(request, [null.fileno() if fd is None else fd for fd in padded])
        return Process(sock, self.conditions)

    def run(
        self,
        argv: Command,
        stdin: bytes = b"",
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        merge: bool = False,
        time_left: Callable[[], float] = lambda: math.inf,
    ) -> Result:
        """Run a command to its end. What it leaves in the background lives until the sandbox stops.

        `time_left` gives a second limit, which may move while the command runs.
        """
        pipes = Pipes(stdin, merge=merge, limit=self.plan.limits.output_mb << 20)
        clock = self.conditions.clock
        deadline = math.inf if timeout is None else clock() + timeout
        with pipes, self.spawn(argv, pipes.theirs, env, cwd) as process:
            if stopped := pipes.pump(process, lambda: min(deadline - clock(), time_left())):
                process.kill()
                self.conditions.timed_out |= stopped == "timeout"
            status = process.wait(_ANSWER_SECONDS)
            if status is None or process.lost:
                self.stop("sandbox_died")
            stdout, stderr, held = pipes.finish()
            if held:
                self._request({"do": "drain"}, held).close()
        with self._lock:
            self.check_host(stdout[-_COMPLAINT_BYTES:] + stderr[-_COMPLAINT_BYTES:])
            if not self._stopped and self._monitor.has_killed():
                stopped = "memory_limit"
        stopped = self.breach or stopped or ("output_limit" if pipes.overflowed else None)
        return Result(-signal.SIGKILL if status is None else status, stdout, stderr, stopped)

    def listen(self, port: int = 0) -> socket.socket:
        """A listener on the sandbox's loopback that only the harness holds. It is shut down when the sandbox stops."""
        listener = self.socket()
        self._listeners.append(listener)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(128)
        return listener

    def close_listeners(self) -> None:
        for listener in self._listeners:
            hang_up(listener)

    @contextlib.contextmanager
    def reserve(self, port: int) -> Iterator[None]:
        """Hold this while a command serves a port. Whatever else serves it, before or after, is killed: a server that
        went into the background must not answer for the next one. Sandboxes on the host's network take turns."""
        shared = "net" not in self._spec["namespaces"]
        with ports.turn(port) if shared else contextlib.nullcontext():
            if shared and port in self.ports():  # a checker would otherwise grade someone else's server
                raise Fault("host_error", f"port {port} is in use on this host, whose network the sandboxes share")
            self._vacate(port)
            try:
                yield
            finally:
                self._vacate(port)

    def forward(self, port: int, to: Sandbox) -> contextlib.AbstractContextManager[None]:
        """Let this sandbox reach that one port of another, at the same number on its own loopback."""
        if "net" not in self._spec["namespaces"]:
            return contextlib.nullcontext()  # they share the host's

        def connect() -> socket.socket:
            for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
                far = to.socket(family)
                if not far.connect_ex((address, port)):
                    return far
                far.close()
            raise ConnectionRefusedError

        return ports.forwarding(self.listen(port), connect)

    def ports(self) -> list[int]:
        """The TCP ports on which something listens in the sandbox's network."""
        return sorted({port for port, _ in ports.listening(self._handles["proc"], self._pid)})

    def is_idle(self) -> bool:
        """Whether nothing runs inside."""
        return not self._monitor.pids()

    def await_ports(self, wanted: Sequence[int]) -> None:
        """Give servers that were only just started a few seconds to listen: on these ports, or else on any."""
        deadline = self.conditions.clock() + _SERVER_START
        while self.conditions.clock() < deadline and not self.is_idle():
            if (ports := set(self.ports())) and ports.issuperset(wanted):
                return
            time.sleep(0.02)

    def signal_all(self, number: int) -> None:
        """Signal every process inside but the init."""
        with contextlib.suppress(Fault):
            pids = [-1]
            if not self._spec["scoped_signals"]:
                self._ask({"do": "signal", "number": 0, "pids": []})  # answered once every earlier command has started
                pids = leftovers.descendants(self._pid)
            self._ask({"do": "signal", "number": number, "pids": pids})

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Suspend every process, so that the files hold still. A timer can undo this: it is not a control."""
        self.signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal_all(signal.SIGCONT)

    def stop(self, breach: str | None = None) -> None:
        """Kill everything inside, and wait until it is dead. Only a pid namespace ensures that. The views stay."""
        with self._lock:
            if self._stopped:
                return
            self.check_host(writing=False)
            self._stopped = True
            self.breach = breach
            self.close_listeners()
            hang_up(self._init, socket.SHUT_WR)  # the init then kills what is below it, if it can, and ends
            lifeline = self._handles.get("lifeline")
            if lifeline is None:
                self._kill_from_outside()
            elif breach or self._spec["cgroup"] or self._spec["store"] or self._last_word(_EXIT_SECONDS) != ALL_DEAD:
                with contextlib.suppress(ConnectionError):
                    os.write(lifeline, b"!")  # the fork server then kills the init
                readable(lifeline, None)  # which also waits until the kernel has let go of its cgroup and its store
            if breach in (None, "sandbox_died"):
                self.breach = self._monitor.last_breach() or breach

    def close(self) -> None:
        with self._lock:
            self.stop()
            handles, self._handles = self._handles, {}
        if handles:
            messages.close_all(list(handles.values()))
            for connection in (self._init, *self._listeners):
                connection.close()
            self._on_close(self)

    def survive_memory_limit(self) -> None:
        """From now on, that limit kills the largest processes, and the command under way reports "memory_limit"."""
        with self._lock:
            if not self._stopped:
                self._monitor.kill_singly()

    def fault(self, error: OSError, reason: str) -> Fault:
        """For an error in writing to the sandbox. It has this reason unless the host is to blame."""
        self.check_host()
        if self.conditions.host_fault and reason != "disk_limit":
            return Fault("host_error", self.conditions.host_fault)
        return Fault.of(error, reason)

    def require_host(self) -> None:
        self.check_host()
        if self.conditions.host_fault:
            raise Fault("host_error", self.conditions.host_fault)

    def check_host(self, output: bytes = b"", writing: bool = True) -> None:
        """Note in `conditions` what the host has done to this sandbox. `output` is what a command just printed.

        A full disk matters only while something may be `writing`.
        """
        with self._lock:
            if self._stopped or self.conditions.host_fault:
                return
            if self._was_killed():
                self.conditions.host_fault = "a sandbox was killed from outside"
            elif writing and self._monitor.scratch_is_full(output):
                self.conditions.host_fault = scratch.FULL

    def enforce_limits(self) -> bool:
        """The watchdog's round. Returns whether anything is ready to run."""
        with self._lock:
            if self._stopped:
                return False
            runnable = False
            try:
                pids = self._monitor.pids()
                runnable, used = self._monitor.activity(pids)
                self.conditions.cpu_seconds += used
                self.check_host(writing=bool(pids))
                breach = self._monitor.breach(pids)
            except OSError as error:  # what cannot be measured does not run on
                breach = "host_error" if is_ours(error) else "sandbox_died"
            if breach:
                self.stop(breach)
            return runnable

    def _was_killed(self) -> bool:
        """Nothing inside can kill pid 1, and an init that crashes says so first."""
        return bool(self._spec["namespaces"]) and self._last_word(0) == b""

    def _last_word(self, timeout: float) -> bytes | None:
        """What the init said as it ended, which may be nothing. None if it has not ended by then."""
        if not readable(self._init.fileno(), timeout):
            return None
        try:
            return self._init.recv(1, socket.MSG_PEEK)
        except ConnectionResetError:
            return b""

    def _kill_from_outside(self) -> None:
        """Without a pid namespace. A process may be hidden from /proc, and then the init waits for it in vain."""
        deadline = time.monotonic() + _KILL_SECONDS
        while self._last_word(_EXIT_SECONDS) is None:
            overdue = [self._pid] if time.monotonic() > deadline else []
            leftovers.signal_all([*leftovers.descendants(self._pid), *overdue], signal.SIGKILL)

    def _kill(self, pids: list[int]) -> bool:
        """Whether the init did it at once. The watchdog cannot wait for one that is being starved."""
        with self._request({"do": "signal", "number": signal.SIGKILL, "pids": pids}) as sock:
            return readable(sock.fileno(), _KILL_SECONDS)

    def _vacate(self, port: int) -> None:
        proc, deadline = self._handles["proc"], time.monotonic() + _SERVER_START
        while not self._stopped and (sockets := {name for at, name in ports.listening(proc, self._pid) if at == port}):
            if pids := ports.holders(proc, self._monitor.pids(), sockets):
                self._ask({"do": "signal", "number": signal.SIGKILL, "pids": pids})
            if time.monotonic() > deadline:
                return self.stop("sandbox_died")
            time.sleep(0.005)

    def _request(self, body: Message, fds: Sequence[int] = ()) -> socket.socket:
        """The socket for a request. If the init has gone, it is a socket on which nobody answers."""
        try:
            return messages.request(self._init, forks.socketpair(), body, fds)
        except ConnectionError:
            sock, far_end = forks.socketpair()
            far_end.close()
            return sock

    def _ask(self, body: Message) -> list[int]:
        with self._request(body) as sock, contextlib.suppress(EOFError):
            if readable(sock.fileno(), _ANSWER_SECONDS):
                return messages.receive(sock)[1]
        self.stop("sandbox_died")
        raise Fault(self.breach or "sandbox_died")

    def socket(
        self, family: int = socket.AF_INET
    ) -> socket.socket:  # last, since from here on the name hides the module
        """A new TCP socket in the sandbox's network, for the harness to bind or connect."""
        if not (made := self._ask({"do": "socket", "family": family})):
            raise OSError(errno.EAFNOSUPPORT, "the sandbox could not make a socket")
        return socket.socket(fileno=made[0])
