import argparse
import contextlib
import io
import sys
from dataclasses import replace
from unittest import mock

from bench.agents import presets
from bench.audit import conformance
from bench.audit.probes import PROBES
from bench.cli import doctor
from bench.core.errors import HostError
from tests.support import TempCase

SOUND, UNSOUND = (
    conformance.ConformanceReport([conformance.ProbeResult(PROBES[0], "files", held)]) for held in (True, False)
)


class DoctorTest(TempCase):
    """The probes themselves run in tests/audit/test_conformance.py."""

    def doctor(self, *levels):
        with (
            mock.patch.object(conformance, "examine", side_effect=levels),
            contextlib.redirect_stdout(io.StringIO()) as out,
        ):
            return doctor.main(argparse.Namespace(isolation=None, flags={})), out.getvalue()

    def test_a_host_without_namespaces_gets_the_cause_and_the_remedy(self):
        status, output = self.doctor(HostError("forbidden; run sysctl"), SOUND, SOUND)
        self.assertEqual(status, 1)
        self.assertIn("forbidden; run sysctl", output)
        self.assertIn("process isolation works", output)

    def test_agent_programs_are_usable_only_if_installed_and_within_reach_of_the_relay(self):
        found = {"codex": sys.executable, "mini": "is not installed"}
        with mock.patch.object(presets, "usable", return_value=found):
            self.assertRegex(self.doctor(SOUND, SOUND, SOUND)[1], r"codex +yes: /.*\nmini +no: is not installed")
            self.assertRegex(self.doctor(replace(SOUND, has_loopback=False), SOUND, SOUND)[1], "codex +no: it needs")

    def test_a_missing_weaker_level_is_no_fault(self):
        self.assertEqual(self.doctor(SOUND, HostError("no Landlock"), SOUND)[0], 0)

    def test_a_claim_that_does_not_hold_is_a_fault_at_any_level(self):
        status, output = self.doctor(SOUND, UNSOUND, SOUND)
        self.assertEqual(status, 1)
        self.assertIn("landlock isolation claims that the host's files cannot be read, but", output)
