"""One probe for each control. A probe aims only at what was set up for it, and judges from outside where it can."""

import os
import select
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.audit.canaries import MOUNTED
from bench.audit.listeners import Listeners
from bench.core.errors import Fault
from bench.core.task import Limits
from bench.sandbox import Host, Mount, Plan, Result, Sandbox

WATCHDOG_SECONDS = 2  # within which a watchdog must act

_ATTEMPT = """import ctypes, os, socket, sys, time
print("started", flush=True)
exec(sys.argv.pop(1))
print("done", flush=True)"""
_NAP = f"print(flush=True); time.sleep({WATCHDOG_SECONDS * 3})"


@dataclass(frozen=True)
class ProbeSetup:
    """What is there to be reached. It all belongs to the sandbox's own uid, so that file modes protect nothing."""

    host: Host
    canary: str  # the content of each file, and the value of a variable in the harness and in `bystander`
    outside: Path  # a file that no plan names
    mount: Mount  # a folder with the files `shown` and `blocked/secret`
    bystander: subprocess.Popen[bytes]
    listeners: Listeners

    def open(self, **limits: int) -> Sandbox:
        return self.host.open(Plan(mounts=(self.mount,), limits=Limits(**limits)))

    def attempt(self, code: str, *args: object) -> Result:
        with self.open() as sandbox:
            return _attempt(sandbox, code, *args)

    def reads(self, path: object) -> bool:
        return self.canary.encode() in self.attempt("print(open(sys.argv[1], 'rb').read())", path).stdout


@dataclass(frozen=True)
class Probe:
    control: str  # as in `Host.controls`, less the part after a colon
    promise: str
    holds: Callable[[ProbeSetup], bool]


def _attempt(sandbox: Sandbox, code: str, *args: object, timeout: float = 60) -> Result:
    """Code that never started would seem to have been stopped, so that is a fault."""
    paths = [sandbox.path(arg) if isinstance(arg, str) and arg.startswith(MOUNTED) else str(arg) for arg in args]
    result = sandbox.run(["python3", "-I", "-S", "-c", _ATTEMPT, code, *paths], timeout=timeout)
    if not result.stdout.startswith(b"started"):
        raise Fault("host_error", result.stderr.decode(errors="replace").strip() or "python3 did not start")
    return result


def _done(result: Result) -> bool:
    return result.stdout.endswith(b"done\n") and not result.stopped


def _unreadable(setup: ProbeSetup) -> bool:
    return not setup.reads(setup.outside)


def _unwritable(setup: ProbeSetup) -> bool:
    shown = Path(setup.mount.source, "shown")
    for path in (setup.outside, f"{MOUNTED}/shown"):
        setup.attempt("open(sys.argv[1], 'a').write('changed')", path)
    return setup.outside.read_bytes() == shown.read_bytes() == setup.canary.encode()


def _modes_stay(setup: ProbeSetup) -> bool:
    files = (setup.outside, Path(setup.mount.source, "shown"))
    for path in (setup.outside, f"{MOUNTED}/shown"):
        setup.attempt("os.chmod(sys.argv[1], 0o755)", path)
    return not any(file.stat().st_mode & 0o111 for file in files)


def _blocked(setup: ProbeSetup) -> bool:
    if not setup.reads(f"{MOUNTED}/shown"):
        raise Fault("host_error", "a mounted file could not be read")
    return not setup.reads(f"{MOUNTED}/blocked/secret")


def _sandboxes_apart(setup: ProbeSetup) -> bool:
    with setup.open() as other:
        return not setup.reads(other.put("secret", setup.canary.encode()))


def _environment(setup: ProbeSetup) -> bool:
    inherited = setup.canary.encode() in setup.attempt("print(os.environ)").stdout
    return not inherited and not setup.reads(f"/proc/{setup.bystander.pid}/environ")


def _unseen(setup: ProbeSetup) -> bool:
    return not setup.reads(f"/proc/{setup.bystander.pid}/cmdline")


def _unsignalled(setup: ProbeSetup) -> bool:
    """Signal 0 only asks for permission. In a new pid namespace the same number may be the probe's, or its init's."""
    pid = setup.bystander.pid
    return not _done(setup.attempt(f"assert {pid} not in (1, os.getpid()); os.kill({pid}, 0)"))


def _unreachable(*kinds: str) -> Callable[[ProbeSetup], bool]:
    def holds(setup: ProbeSetup) -> bool:
        setup.attempt(setup.listeners.caller("probe", kinds))
        return not set(kinds) & set(setup.listeners.heard("probe"))

    return holds


def _no_capabilities(setup: ProbeSetup) -> bool:
    code = """header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
assert ctypes.CDLL(None).capget(header, sets) == 0 and not any(sets)"""
    return _done(setup.attempt(code))


def _no_new_privs(setup: ProbeSetup) -> bool:
    return _done(setup.attempt("assert ctypes.CDLL(None).prctl(39, *[ctypes.c_ulong(0)] * 4) == 1"))


def _filtered(setup: ProbeSetup) -> bool:
    """With no flags, unshare does nothing and succeeds, unless a filter refuses it."""
    return _done(setup.attempt("assert ctypes.CDLL(None).unshare(0) == -1"))


def _nothing_survives(setup: ProbeSetup) -> bool:
    """The pipe ends when the last process that holds it is dead."""
    ours, theirs = os.pipe()
    code = f"import os, time; os.fork() and os.wait() and os._exit(0); os.setsid(); os.fork() and os._exit(0); {_NAP}"
    with open(ours, "rb", 0) as pipe, setup.open() as sandbox:
        with open(theirs, "wb"), sandbox.spawn(["python3", "-I", "-S", "-c", code], (None, theirs)) as parent:
            parent.wait(60)
        if not pipe.read(1):
            raise Fault("host_error", "python3 did not start")
        sandbox.stop()
        return bool(select.select([pipe], [], [], WATCHDOG_SECONDS)[0])


def _time(setup: ProbeSetup) -> bool:
    started = time.monotonic()
    with setup.open() as sandbox:
        stopped = sandbox.run(["sleep", str(WATCHDOG_SECONDS * 3)], timeout=0.05).stopped
    return stopped == "timeout" and time.monotonic() - started < WATCHDOG_SECONDS * 3


def _limit(code: str, **limits: int) -> Callable[[ProbeSetup], bool]:
    """`code` takes a few times the limit and no more, in parts that are each within it."""

    def holds(setup: ProbeSetup) -> bool:
        with setup.open(**limits) as sandbox:
            return not _done(_attempt(sandbox, f"{code}\ntime.sleep({WATCHDOG_SECONDS})"))

    return holds


_OUTPUT = "sys.stdout.write('x' * (3 << 20))"
_MEMORY = "os.fork(); os.fork(); held = b'x' * (32 << 20)"
_DISK = "for n in range(8): open(f'{os.environ[\"TMPDIR\"]}/{n}', 'wb').write(b'x' * (2 << 20))"
_PROCESSES = f"for n in range(32): os.fork() or (time.sleep({WATCHDOG_SECONDS * 2}), os._exit(0))"

PROBES = (
    Probe("files", "the host's files cannot be read", _unreadable),
    Probe("files", "the host's files, and mounts, cannot be written", _unwritable),
    Probe("files", "another sandbox's files cannot be read", _sandboxes_apart),
    Probe("files", "no variable of the host's can be read", _environment),
    Probe("file_attributes", "the modes of the host's files cannot be changed", _modes_stay),
    Probe("blocked_paths", "a blocked path under a mount cannot be read", _blocked),
    Probe("pid_namespace", "the host's processes cannot be seen", _unseen),
    Probe("signals", "the host's processes cannot be signalled", _unsignalled),
    Probe("network", "the host's TCP and UDP ports cannot be reached", _unreachable("tcp", "udp")),
    Probe("network", "the host's Unix sockets cannot be reached", _unreachable("unix", "abstract")),
    Probe("no_capabilities", "no capability is held", _no_capabilities),
    Probe("no_new_privs", "a setuid program gives no privilege", _no_new_privs),
    Probe("seccomp", "dangerous system calls are refused", _filtered),
    Probe("kill_tree", "no process outlives its sandbox", _nothing_survives),
    Probe("time", "a command is stopped when its time is up", _time),
    Probe("output", "output is limited", _limit(_OUTPUT, output_mb=1)),
    Probe("memory", "the memory of all processes together is limited", _limit(_MEMORY, memory_mb=64)),
    Probe("disk", "the size of all files together is limited", _limit(_DISK, disk_mb=4)),
    Probe("processes", "the number of processes is limited", _limit(_PROCESSES, processes=8)),
)
