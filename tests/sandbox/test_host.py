import contextlib
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from bench.core.errors import Fault, HostError, InputError
from bench.sandbox import Host, Mount, Plan, owner
from bench.sandbox.system import system
from tests.support import TempCase, environment, eventually, host_or_skip, write

HARNESS = """
import sys
from bench.sandbox import Host, Plan
with Host(sys.argv[1]) as host, host.open(Plan()) as box:
    box.run(["sh", "-c", f"setsid sleep {sys.argv[2]} & (trap '' TERM HUP INT; sleep {sys.argv[2]}) &"])
    print(host.scratch, flush=True)
    box.run(["sleep", sys.argv[2]])
"""
AS_CONDA_BUILDS_IT = """
import os, signal
vars(os).pop("pidfd_open", None), vars(signal).pop("pidfd_send_signal", None)
def posix_spawn(*args, setsid, **more):
    raise NotImplementedError
def closerange(low, high, real=os.closerange):
    assert high - low < 10_000
    real(low, high)
os.posix_spawn, os.closerange = posix_spawn, closerange
"""


def running(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] * (path.read_bytes() == f"sleep\0{marker}\0".encode())
        except OSError:
            continue
    return found


class LifetimeTest(TempCase):
    def test_nothing_survives_the_harness_however_it_ends(self):
        for level in ("namespaces", "landlock", "process"):
            for number in (signal.SIGKILL, signal.SIGINT):
                with self.subTest(level=level, signal=number.name):
                    host_or_skip(level).close()
                    self.end_harness(level, number)

    def end_harness(self, level, number):
        marker = f"90.{secrets.randbelow(10**9)}"
        with subprocess.Popen(
            [sys.executable, "-c", HARNESS, level, marker],
            env=environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as harness:
            scratch = Path(harness.stdout.readline().decode().strip())
            self.assertTrue(eventually(lambda: len(running(marker)) == 3))
            harness.send_signal(number)
        self.assertTrue(eventually(lambda: not running(marker) and not scratch.exists()))

    def test_killing_the_init_of_a_sandbox_with_no_pid_namespace_leaves_nothing(self):
        marker = f"90.{secrets.randbelow(10**9)}"
        with host_or_skip("process") as host, host.open(Plan()) as sandbox:
            sandbox.run(["sh", "-c", f"setsid sleep {marker} &"])
            self.assertTrue(eventually(lambda: running(marker)))
            self.assertEqual(sandbox.run(["sh", "-c", "kill -9 $PPID; sleep 90"]).stopped, "sandbox_died")
            self.assertTrue(eventually(lambda: not running(marker)))

    def test_sandboxes_leave_no_descriptor_or_file(self):
        for level in ("namespaces", "process"):
            with self.subTest(level), host_or_skip(level) as host:

                def count():
                    return [len(os.listdir(path)) for path in ("/proc/self/fd", host.scratch)]

                before = count()
                for _ in range(10):
                    with host.open(Plan()) as sandbox:
                        sandbox.run(["sh", "-c", "sleep 9 &"])
                        sandbox.listen()
                self.assertEqual(count(), before)

    def test_the_fork_server_holds_none_of_the_environment(self):
        with mock.patch.dict(os.environ, SOME_KEY="secret-value"), host_or_skip() as host:
            self.assertNotIn(b"secret-value", Path(f"/proc/{host._server.pid}/environ").read_bytes())

    def test_a_guest_cannot_change_the_interpreter_that_it_was_forked_from(self):
        with host_or_skip() as host:
            executable = f"/proc/{host._server.pid}/exe"
            foreign = os.stat(executable).st_uid != owner()[0]
            self.assertTrue(foreign or os.statvfs(executable).f_flag & os.ST_RDONLY)


class HowItWasStartedTest(TempCase):
    def inside(self, script, python=sys.executable, before=""):
        host_or_skip().close()
        code = f"""{before}
from bench.sandbox import Host, Plan
with Host() as host, host.open(Plan()) as box:
    print(box.run(["sh", "-c", {script!r}]).stdout.decode(), end="")"""
        return subprocess.run([python, "-c", code], env=environment(), capture_output=True, text=True).stdout

    def test_ignored_signals_and_the_umask_do_not_reach_a_command(self):
        before = "import os, signal; signal.signal(signal.SIGHUP, signal.SIG_IGN); os.umask(0o077)"
        self.assertEqual(self.inside("umask; sh -c 'kill -HUP $$'; echo $?", before=before), "0022\n129\n")

    def test_python3_is_the_harnesss_under_whatever_name_that_was_started(self):
        (link := self.tmp / "python-by-another-name").symlink_to(os.path.realpath(sys.executable))
        script = "for name in python python3; do $name -c 'import sys; print(sys.version)'; done"
        self.assertEqual(self.inside(script, str(link)), f"{sys.version}\n" * 2)

    def test_links_to_python_stay_links_so_that_it_finds_its_library(self):
        (second := self.tmp / "second").symlink_to(real := os.path.realpath(sys.executable))
        (first := self.tmp / "first").symlink_to("second")
        self.assertEqual(self.inside(f"readlink {first} {second}", str(first)), f"{second}\n{real}\n")

    def test_python_may_be_started_by_a_path_with_dots(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.tmp / "env"], check=True)
        (self.tmp / "project").mkdir()
        with contextlib.chdir(self.tmp / "project"):
            prefix = self.inside("python3 -c 'import sys; print(sys.prefix)'", "../env/bin/python")
        self.assertEqual(prefix, f"{self.tmp}/env\n")

    def test_python_may_lack_the_functions_that_conda_forges_lacks(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.tmp / "env"], check=True)
        write(next(self.tmp.glob("env/lib/*/site-packages")), {"sitecustomize.py": AS_CONDA_BUILDS_IT})
        own_session = "python3 -c 'import os; print(os.getsid(0) > 1)'"
        self.assertEqual(self.inside(own_session, str(self.tmp / "env/bin/python")), "True\n")

    def test_a_failure_that_the_host_does_not_explain_is_not_blamed_on_it(self):
        host_or_skip().close()
        with mock.patch("bench.sandbox.forkserver._BOOT", "1 / 0"), self.assertRaises(HostError) as caught:
            Host()
        self.assertIn("ZeroDivisionError", str(caught.exception))
        self.assertNotRegex(str(caught.exception), "container|sysctl|seccomp")

    def test_a_bug_that_stops_every_sandbox_fails_a_test_and_does_not_skip_it(self):
        host_or_skip().close()
        with mock.patch("bench.sandbox.forkserver._BOOT", "1 / 0"), mock.patch.dict(os.environ):
            os.environ.pop("BENCH_REQUIRE_SANDBOX", None)
            with self.assertRaises(Exception) as caught:
                host_or_skip()
        self.assertIsInstance(caught.exception, HostError)

    def test_only_the_library_folders_that_python_uses_are_handed_in(self):
        maps = Path("/proc/self/maps").read_text("utf-8").split()
        libc = os.path.dirname(next(word for word in maps if "/libc.so" in word or "/ld-musl" in word))
        used = ":".join([libc, *system().env.values()])  # this Python may not start without the latter
        with mock.patch.dict(os.environ, LD_LIBRARY_PATH=f"{self.tmp}:{used}"):
            self.assertEqual(self.inside("echo $LD_LIBRARY_PATH"), f"{used}\n")

    def test_a_low_soft_limit_on_descriptors_is_raised_for_the_harness_alone(self):
        before = """import resource as r, atexit
r.setrlimit(r.RLIMIT_NOFILE, (200, 400)); atexit.register(lambda: print(r.getrlimit(r.RLIMIT_NOFILE)[0]))"""
        self.assertEqual(self.inside("ulimit -n", before=before), "200\n400\n")

    def test_more_sandboxes_can_live_at_once_than_that_soft_limit(self):
        before = """import resource as r
from bench.sandbox import Host, Plan
r.setrlimit(r.RLIMIT_NOFILE, (30, 1000))
with Host() as host: print(sum(host.open(Plan()).run(["true"]).returncode == 0 for _ in range(35)))"""
        self.assertEqual(self.inside(":", before=before), "35\n")


class BlockedTest(TempCase):
    def visible(self, blocked=(), level="namespaces", **options):
        """The files under the temporary folder that a sandbox can read when all of it is mounted."""
        mount = Mount(str(self.tmp), "/mounted")
        files = [str(path.relative_to(self.tmp)) for path in self.tmp.rglob("*") if path.is_file()]
        with host_or_skip(level, blocked=[self.tmp / path for path in blocked], **options) as host:
            host.check_mount(mount)
            with host.open(Plan(mounts=(mount,))) as sandbox:
                return sorted(sandbox.run(["grep", "-ls", ".", *files], cwd="/mounted").stdout.decode().split())

    def test_blocked_files_and_folders_are_hidden_under_a_mount(self):
        write(self.tmp, dict.fromkeys(["open", "key", "a/task/hidden/answer", "a/task-2/open"], "x"))
        for level in ("namespaces", "landlock"):
            with self.subTest(level):
                self.assertEqual(self.visible(["key", "a/task", "a/task/hidden"], level), ["a/task-2/open", "open"])
        self.assertEqual(len(self.visible(["key", "a/task"], without=frozenset({"blocked_paths"}))), 4)

    def test_a_path_that_is_blocked_by_way_of_a_link_is_hidden(self):
        write(self.tmp, {"real/answer": "x", "open": "x"})
        (self.tmp / "link").symlink_to("real")
        self.assertEqual(self.visible(["link"]), ["open"])

    def test_the_history_of_a_repository_that_holds_a_blocked_path_is_hidden(self):
        files = dict.fromkeys(["repo/.git/objects/o", "repo/tasks/t/a", "other/.git/o", "tree/t/a", "main/.git/o"], "x")
        files |= {"tree/.git": "gitdir: ../main/.git/worktrees/w\n", "main/.git/worktrees/w/commondir": "../..\n"}
        write(self.tmp, files)
        self.assertEqual(self.visible(["repo/tasks/t", "tree/t"]), ["other/.git/o", "tree/.git"])

    def test_other_tasks_other_runs_the_home_and_the_scratch_folder_are_hidden(self):
        names = ["t/task.toml", "t/hidden/a", "r/run.json", "r/results.jsonl", "home/key", "open"]
        write(self.tmp, dict.fromkeys([*names, f"scratch/bench-{os.geteuid()}/run-other/answer"], "x"))
        with mock.patch.dict(os.environ, BENCH_HOME=str(self.tmp / "home")):
            self.assertEqual(self.visible(scratch=self.tmp / "scratch"), ["open"])

    def test_the_suites_and_result_pages_of_any_plugin_are_hidden_under_a_mount(self):
        kept = ["a/evals/fixtures/shop", "lib/evals/results/__init__.py"]
        hidden = ["a/evals/results/one.md", "a/evals/suites/tidy.md", "moved/results/two.md"]
        write(self.tmp, dict.fromkeys([*kept, *hidden], "text"))
        (self.tmp / "evals").symlink_to("moved")
        for folder, expected in ((self.tmp, kept), (self.tmp / "a/evals", ["fixtures/shop"])):
            with host_or_skip() as host:
                mount = Mount(str(folder), "/plugin")
                host.check_mount(mount)
                with host.open(Plan(mounts=(mount,), cwd="/plugin")) as sandbox:
                    self.assertEqual(sorted(sandbox.run(["grep", "-rl", "text"]).stdout.decode().split()), expected)
                page = Mount(str(self.tmp / "a/evals/results/one.md"), "/page")
                self.assertRaisesRegex(InputError, "no sandbox may see", host.check_mount, page)

    def test_a_mount_from_inside_a_blocked_path_is_refused(self):
        mount = Mount(str(write(self.tmp, {"hidden/a": "x"}) / "hidden"), "/m")
        with host_or_skip(blocked=[self.tmp]) as host:
            self.assertRaisesRegex(InputError, "no sandbox may see", host.check_mount, mount)
            self.assertRaises(Fault, host.open, Plan(mounts=(mount,)))

    def test_a_mount_that_cannot_work_is_named_before_any_trial(self):
        with host_or_skip() as host:
            self.assertRaisesRegex(InputError, "no such file", host.check_mount, Mount(str(self.tmp / "no"), "/m"))
            self.assertRaisesRegex(InputError, "Read-only", host.check_mount, Mount(str(self.tmp), "/usr/no-such"))
