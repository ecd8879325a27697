"""What the conformance probes do not try: the side doors of a sandbox that shares the host's network."""

import os
import select
import socket
import subprocess

from bench.core.errors import Fault
from bench.sandbox import Plan, Volume, owner
from tests.support import TempCase, host_or_skip


class LandlockTest(TempCase):
    def setUp(self):
        self.sandbox = self.open()

    def open(self, **options):
        host = self.enterContext(host_or_skip("landlock", **options))
        return self.enterContext(host.open(Plan(volumes=(Volume("/frozen", frozen=True),))))

    def succeeds(self, code, sockets="none", sandbox=None):
        argv = ["python3", "-S", "-c", f"import os, resource; from socket import *; {code}"]
        with (sandbox or self.sandbox).spawn(argv, sockets=sockets) as process:
            return process.wait(60) == 0

    def test_a_server_may_listen_and_still_cannot_call_out(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        address = listener.getsockname()
        self.assertFalse(self.succeeds("create_server(('127.0.0.1', 0))"))
        self.assertTrue(self.succeeds("create_server(('127.0.0.1', 0))", "listen"))
        for code in (f"socket().connect({address})", f"socket().sendto(b'x', MSG_FASTOPEN, {address})"):
            self.assertFalse(self.succeeds(code, "listen"), code)
        self.assertFalse(self.succeeds("socket(AF_INET, SOCK_DGRAM)", "listen"))
        self.assertEqual(select.select([listener], [], [], 0)[0], [])
        self.assertTrue(self.succeeds(f"socket().connect({address})", "any"))

    def test_a_pair_of_streams_works_and_a_pair_that_could_be_aimed_elsewhere_does_not(self):
        self.assertTrue(self.succeeds("socketpair()"))
        self.assertFalse(self.succeeds("socketpair(AF_UNIX, SOCK_DGRAM)"))

    def test_a_frozen_volume_cannot_be_written(self):
        self.assertTrue(self.succeeds(f"open({self.sandbox.path('/tmp/x')!r}, 'w')"))
        self.assertFalse(self.succeeds(f"open({self.sandbox.path('/frozen/x')!r}, 'w')"))

    def test_the_limits_of_the_users_other_processes_are_out_of_reach(self):
        ids = dict(zip(("user", "group"), owner(), strict=True)) if owner()[0] != os.geteuid() else {}
        other = self.enterContext(subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd="/", **ids))
        code = f"resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))"
        self.assertFalse(self.succeeds(code))
        self.assertTrue(self.succeeds(code, sandbox=self.open(without=frozenset({"seccomp"}))))

    def test_a_port_that_the_host_already_serves_is_not_graded(self):
        port = self.enterContext(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        with self.assertRaisesRegex(Fault, "in use"), self.sandbox.reserve(port):
            pass
