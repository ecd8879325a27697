"""Whose fault it is when a trial ends early."""

import errno
import os
import signal
from unittest import mock

from bench.core.task import Brief, Split, Step, Task
from bench.core.tree import Inline
from bench.core.verdict import Verdict
from bench.runtime import Runtime
from tests.support import SandboxCase, eventually, host_or_skip

TASK = Task("t", "terminal_task", Brief(), (Step("", (Split("check.py"),)),), hidden=Inline.of({"check.py": "pass"}))


class BlameTest(SandboxCase):
    def test_running_out_of_descriptors_is_an_error_and_a_change_that_cannot_be_made_is_a_failure(self):
        candidate, _ = self.trial(TASK, "touch new")
        for code, reason in ((errno.EMFILE, "host_error"), (errno.ENOTDIR, "apply_failed")):
            with mock.patch("bench.workspace.apply.apply", side_effect=OSError(code, "")):
                self.assertEqual(self.grade(TASK, candidate).reason, reason)

    def test_a_fork_server_that_dies_during_a_check_is_an_error(self):
        candidate, _ = self.trial(TASK, "true")
        host = self.enterContext(host_or_skip())

        def die(*_):
            os.kill(host._server.pid, signal.SIGKILL)
            eventually(lambda: not host.is_up)
            return Verdict.of("check_failed", "split")

        with mock.patch("bench.verify.graders.verify", die):
            self.assertEqual(self.grade(TASK, candidate, runtime=Runtime(host)).reason, "host_error")
