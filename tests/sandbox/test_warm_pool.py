import os
import select
import signal
from unittest import mock

from bench.core.errors import Fault
from bench.core.task import Limits
from bench.sandbox import Mount, Plan, warm_pool
from bench.sandbox.launcher import leftovers
from tests.support import TempCase, eventually, host_or_skip, write

ON_DISK = Plan(limits=Limits(memory_mb=256, disk_mb=256))


class WarmPoolTest(TempCase):
    def setUp(self):
        self.enterContext(mock.patch.object(warm_pool, "SECONDS", 3600))  # so that no test depends on its speed

    def demand(self, plan, level="namespaces", **options):
        """A host that has been asked for this plan often enough, and has built what it means to."""
        host = self.enterContext(host_or_skip(level, **{"warm": 2} | options))
        self.repeat(host, plan)
        return host

    def repeat(self, host, plan):
        for _ in range(warm_pool.DEMAND):
            host.open(plan).close()
        for order in host._pool._waiting.values():
            select.select([order.sock], [], [], 30)

    def assert_inits(self, host, count):
        self.assertTrue(eventually(lambda: len(leftovers.descendants(host._server.pid)) == count))

    def output(self, host, plan, script):
        with host.open(plan) as sandbox:
            return sandbox.run(["sh", "-c", script]).stdout.decode()

    def test_a_plan_in_demand_opens_without_waiting_for_the_fork_server(self):
        host = self.demand(Plan())
        os.kill(host._server.pid, signal.SIGSTOP)
        self.addCleanup(os.kill, host._server.pid, signal.SIGCONT)
        self.assert_inits(host, 1)
        self.assertEqual(self.output(host, Plan(), "echo ahead"), "ahead\n")

    def test_no_sandbox_is_used_twice(self):
        host = self.demand(Plan())
        script = "ls -A /tmp ~ /dev/shm | grep mark; touch /tmp/mark ~/mark /dev/shm/mark; echo $$"
        self.assertEqual([self.output(host, Plan(), script) for _ in range(4)], ["2\n"] * 4)

    def test_a_warm_sandbox_has_its_limits_enforced(self):
        plan = Plan(limits=Limits(memory_mb=64, disk_mb=8))
        with self.demand(plan).open(plan) as sandbox:
            result = sandbox.run(["python3", "-c", "import time; a = b'x' * (200 << 20); time.sleep(30)"])
            sandbox.stop()
        self.assertEqual(result.stopped or sandbox.breach, "memory_limit")

    def test_a_blocked_path_that_appears_later_is_hidden(self):
        plan = Plan(mounts=(Mount(str(write(self.tmp, {"open.txt": "open\n"})), "/opt/x"),))
        host = self.demand(plan, blocked=[self.tmp / "late"])
        write(self.tmp, {"late/secret.txt": "secret\n"})
        self.assertEqual(self.output(host, plan, "cat /opt/x/open.txt /opt/x/late/secret.txt"), "open\n")

    def test_a_path_that_becomes_blocked_later_is_hidden(self):
        mount = Mount(str(write(self.tmp, {"open.txt": "open\n", "task/task.toml": "secret\n"})), "/opt/x")
        plan = Plan(mounts=(mount,), cwd="/opt/x")
        host = self.demand(plan)
        host.check_mount(mount)
        self.assertEqual(self.output(host, plan, "cat open.txt task/*"), "open\n")

    def test_a_path_that_becomes_blocked_during_a_launch_is_hidden_in_the_next(self):
        mount = Mount(str(write(self.tmp, {"open.txt": "open\n", "task/task.toml": "secret\n"})), "/opt/x")
        plan = Plan(mounts=(mount,), cwd="/opt/x")
        host = self.demand(plan)
        host._pool._waiting[plan].is_current = lambda: host.check_mount(mount) or True  # as another thread might
        host.open(plan).close()
        self.assertEqual(self.output(host, plan, "cat open.txt task/*"), "open\n")

    def test_a_mounted_file_that_was_replaced_is_the_new_one(self):
        write(self.tmp, {"tool": "old\n", "next": "new\n"})
        plan = Plan(mounts=(Mount(str(self.tmp / "tool"), "/opt/tool"),))
        host = self.demand(plan)
        os.replace(self.tmp / "next", self.tmp / "tool")
        self.assertEqual(self.output(host, plan, "cat /opt/tool"), "new\n")

    def test_one_that_nobody_takes_is_destroyed_with_its_files(self):
        host = self.demand(ON_DISK)
        self.assert_inits(host, 1)
        before = len(os.listdir(host.scratch))
        warm_pool.SECONDS = 0
        self.assert_inits(host, 0)
        self.assertTrue(eventually(lambda: len(os.listdir(host.scratch)) == before - 1))

    def test_closing_the_host_leaves_no_descriptor(self):
        before = sorted(os.listdir("/proc/self/fd"))
        host = self.demand(ON_DISK)
        host.close()
        self.assertLessEqual(set(os.listdir("/proc/self/fd")), set(before))
        self.assertRaisesRegex(Fault, "the run is ending", host.open, ON_DISK)

    def test_their_number_is_bounded(self):
        host = self.demand(Plan())
        for cwd in ("/a", "/b", "/c"):
            self.repeat(host, Plan(cwd=cwd))
        self.assert_inits(host, 2)

    def test_there_are_none_where_a_candidate_could_reach_them(self):
        for level in ("landlock", "process"):
            with self.subTest(level):
                self.assertEqual(self.demand(Plan(), level)._pool._waiting, {})
