"""What the tests share: a real sandbox host, temporary folders, and the command line."""

import atexit
import copy
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from bench import agents
from bench.core.errors import HostError
from bench.runtime import Runtime
from bench.sandbox import Host, remove
from bench.workspace.blobs import Blobs

ROOT = Path(__file__).resolve().parent.parent

# No test may touch the user's own state, or spend their keys.
os.environ["BENCH_HOME"] = tempfile.mkdtemp(prefix="bench-test-home-")
atexit.register(remove, os.environ["BENCH_HOME"])
for _name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_", "SLURM_"))]:
    del os.environ[_name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of some hundred children compiles the package


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def environment(more=None):
    """For a child Python that imports this checkout."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **{name: str(value) for name, value in (more or {}).items()}}


def bench(*argv, env=None, cwd=None, stdin="", timeout=600):
    """`python -m bench`, by default in a folder that is thrown away."""
    with tempfile.TemporaryDirectory(prefix="bench-test-") as elsewhere:
        return subprocess.run(
            [sys.executable, "-m", "bench", *map(str, argv)],
            env=environment(env),
            cwd=cwd or elsewhere,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )


def data(relative):
    if not (folder := os.environ.get("BENCH_TEST_DATA")):
        raise unittest.SkipTest("BENCH_TEST_DATA does not name a folder of public data")
    return Path(folder, relative).resolve()


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return unittest.skipIf(missing, f"not installed: {', '.join(missing)}")


# For long tests of what quicker ones cover in parts. CI runs them.
slow = unittest.skipUnless(os.environ.get("BENCH_TEST_SLOW"), "it is slow; set BENCH_TEST_SLOW to run it")


def eventually(condition, seconds=30):
    """Whether something comes true. The bound only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return result


def host_or_skip(isolation="namespaces", **options):
    """Skips only where the kernel itself refuses the level, and not under BENCH_REQUIRE_SANDBOX, which CI sets."""
    try:
        return Host(isolation, **options)
    except HostError as error:
        if os.environ.get("BENCH_REQUIRE_SANDBOX") or _kernel_allows(isolation):
            raise
        raise unittest.SkipTest(str(error)) from None


# None of this uses bench, so that no bug in bench can pass for a restriction of the host's.
_TRY = {
    "namespaces": """
uid, gid = os.geteuid(), os.getegid()
if uid == 0 and os.access("/proc/sys/kernel/core_pattern", os.W_OK):
    os.fork() or (os.setuid(61000), os._exit(0))  # which the machine's root must be able to do
    assert os.wait()[1] == 0
assert libc.unshare(0x3E020000) == 0  # all but a network namespace
for name, text in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
    os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
os._exit(bool(os.wait()[1] if os.fork() else libc.mount(b"proc", b"/proc", b"proc", 14, None)))""",
    "landlock": "assert libc.syscall(*map(ctypes.c_long, (444, 0, 0, 1))) >= 3",
    "process": "",
}


@functools.cache
def _kernel_allows(isolation):
    code = f"""import ctypes, os, sys
assert sys.platform == "linux" and os.uname().machine in ("x86_64", "aarch64")
libc = ctypes.CDLL(None)
{_TRY[isolation]}"""
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def needs_of_host(present, feature):
    if not present:
        raise (AssertionError if os.environ.get("BENCH_REQUIRE_SANDBOX") else unittest.SkipTest)(f"no {feature} here")


@functools.cache
def _shared_runtime():
    host = host_or_skip()
    atexit.register(host.close)
    return Runtime(host)


class TempCase(unittest.TestCase):
    maxDiff = None

    @functools.cached_property
    def tmp(self):
        folder = tempfile.mkdtemp(prefix="bench-test-")
        self.addCleanup(remove, folder)
        return Path(folder).resolve()


class SandboxCase(TempCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.runtime = _shared_runtime()
        cls.host, cls.workspaces = cls.runtime.host, cls.runtime.workspaces

    @functools.cached_property
    def blobs(self):
        return Blobs(self.tmp / "blobs")

    def trial(self, task, agent, judge=None, runtime=None):
        """Produce and grade. `agent` is a shell command or an AgentSpec."""
        runtime = copy.copy(runtime or self.runtime)
        runtime.judge = judge
        agent = agents.command(agent) if isinstance(agent, str) else agent
        trial = runtime.start(task, agent.permissions, self.blobs)
        verdict = trial.complete(agent.act)
        return trial.candidate, verdict

    def grade(self, task, candidate, judge=None, runtime=None):
        runtime = copy.copy(runtime or self.runtime)
        runtime.judge = judge
        with runtime.start(task) as trial:
            trial.restore(candidate, self.blobs)
            return trial.grade()


def _needs(attribute, feature):
    """A decorator for a test, or a class of them, that restricted hosts cannot run."""

    def decorate(test):
        if isinstance(test, type):
            test.setUp = decorate(test.setUp)
            return test

        @functools.wraps(test)
        def checked(self):
            needs_of_host(getattr(_shared_runtime().host, attribute), feature)
            test(self)

        return checked

    return decorate


needs_loopback = _needs("has_loopback", "network namespaces")
needs_overlay = _needs("has_overlay", "overlay mounts")


class LoopbackCase(SandboxCase):
    """For tests that use sockets inside a sandbox, which a host without network namespaces cannot allow."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        needs_of_host(cls.host.has_loopback, "network namespaces")
