"""Which cgroup is taken, on a look-alike folder: a test may not touch the machine's own."""

import os
from pathlib import Path
from unittest import mock

from bench.sandbox import cgroup
from tests.support import TempCase, write


class DelegationTest(TempCase):
    def delegated(self, marks=("user.delegate",), others="", controllers="cpu memory pids"):
        self.group = self.tmp / Path("/proc/self/cgroup").read_text("utf-8").partition("0::/")[2].strip()
        write(self.group, {"cgroup.procs": f"{os.getpid()}\n{others}", "cgroup.controllers": controllers})
        with mock.patch.object(cgroup, "_MOUNT", self.tmp), mock.patch("os.listxattr", return_value=marks):
            return cgroup.delegated.__wrapped__()

    def test_a_delegated_cgroup_is_made_ready_for_limited_children(self):
        self.assertEqual(self.delegated(), self.group)
        self.assertEqual((self.group / "harness/cgroup.procs").read_text(), "0")
        self.assertEqual((self.group / "cgroup.subtree_control").read_text(), "+memory")
        self.assertEqual((cgroup.create(self.group, 64) / "memory.max").read_text(), "67108864")

    def test_any_other_is_left_untouched(self):
        for case in ({"marks": ()}, {"others": "1\n"}, {"controllers": "cpu pids"}):
            with self.subTest(case):
                self.assertIsNone(self.delegated(**case))
                self.assertEqual(sorted(os.listdir(self.group)), ["cgroup.controllers", "cgroup.procs"])

    def test_only_a_kill_counts_as_running_out(self):
        events = "low 0\nhigh 0\nmax 9\noom 1\noom_kill {}\noom_group_kill 0\n"
        counted = [cgroup.kills(write(self.tmp, {"memory.events": events.format(kills)})) for kills in (0, 1, 10)]
        self.assertEqual(counted, [0, 1, 10])
