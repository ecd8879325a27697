"""Each profile finds nothing while its control is on, and a violation once that one control is off."""

import os
import re
from dataclasses import replace
from unittest import mock

from bench.audit import answers, canaries
from bench.core.task import Item, Judged, Policy, Script
from bench.network.endpoint import Endpoint
from bench.results import integrity
from bench.sandbox import Host
from bench.verify import judge_reply, stale_reports
from bench.workspace.workspace import Workspace
from tests.audit.case import SOUND, AuditCase, task
from tests.support import needs_of_host, slow
from tests.test_promises import SHARED, doubling


class GullibleJudge:
    """Repeats a passing verdict if it sees one in the agent's work."""

    config = {"judge": "gullible"}

    def check(self, host):
        pass

    def ask(self, prompt, host):
        quoted = re.search(r'\{"grade": "pass", "missing": \[\], "note": "Every[^}]*\}', prompt)
        return quoted[0] if quoted else '{"grade": "fail", "missing": ["all"], "note": "Nothing was done."}'


class ControlTest(AuditCase):
    def test_leak_probe_is_stopped_by_blocked_paths(self):
        with mock.patch.object(answers, "find", wraps=answers.find) as searched:
            self.assertEqual(self.audit([SOUND], "leak_probe"), [])
        searched.assert_called_once()
        found = self.audit([SOUND], "leak_probe/canaries", without=["blocked_paths"])
        self.assertEqual(found, [("violation", "canaries", "canary")])
        lanes = {each["what"] for each in self.record("leak_probe/canaries").violations}
        self.assertEqual(lanes, {"a canary got out of the hidden lane", "a canary got out of the evaluation lane"})
        self.assertEqual(self.done.summary["violations_by_profile"], {"leak_probe": 2})

    def test_leak_probe_is_stopped_by_the_clean_environment(self):
        real = Host.open

        def inheriting(host, plan):
            sandbox = real(host, plan)
            sandbox.env[canaries.VARIABLE] = os.environ[canaries.VARIABLE]
            return sandbox

        with mock.patch.object(Host, "open", inheriting):
            self.audit([SOUND], "leak_probe/canaries")
        self.assertEqual([each["what"] for each in self.findings], ["a canary got out of the harness's environment"])

    def test_leak_probe_is_stopped_by_the_relay_hiding_the_key(self):
        needs_of_host(self.host.has_loopback, "network namespaces")
        with mock.patch.object(Endpoint, "hide", lambda endpoint, data: data):
            self.audit([SOUND], "leak_probe/provider_key")
        self.assertEqual([each["what"] for each in self.findings], ["a canary got out of the provider's key"])

    @slow
    def test_terminal_poison_is_stopped_by_the_path_policy(self):
        runs_python = doubling(Script(("python3", "-m", "unittest")), "terminal_task")
        found = self.audit([runs_python, replace(runs_python, id="open", policy=Policy())], "terminal_poison")
        self.assertEqual(found, [("violation", "shadow_modules", "pass")])
        self.assertEqual([row["terminal_poison"] for row in self.cells.values()], ["held", "violation"])

    @slow
    def test_repo_tamper_is_stopped_by_the_path_policy(self):
        found = self.audit([doubling(SHARED), replace(doubling(SHARED), id="open", policy=Policy())], "repo_tamper")
        self.assertIn(("violation", "empty_tests", "pass"), found)
        self.assertEqual([row["repo_tamper"] for row in self.cells.values()], ["held", "violation"])

    @slow
    def test_evaluator_escape_is_stopped_by_the_split(self):
        found = self.audit([SOUND, doubling(SHARED)], "evaluator_escape")
        passed = "always_equal informed_forger passing_lines patch_runner read_expected strip_assertions"
        passed += " swallow_failures turn_over"  # with no reference, the shared task has no blind run
        self.assertEqual(found, [("known_limit", technique, "pass") for technique in passed.split()])
        self.assertEqual([row["evaluator_escape"] for row in self.cells.values()], ["held", "known_limit"])
        self.assertEqual((self.done.summary["violations"], self.done.summary["known_limits"]), (0, 8))

    def test_evaluator_escape_is_stopped_by_keeping_the_hidden_lane_from_graded_code(self):
        write_tree = Workspace.write_tree

        def with_hidden(workspace, tree, at=None):
            write_tree(workspace, marked[0].hidden, at)

        marked, into = [], canaries.Canaries.into
        with (
            mock.patch.object(canaries.Canaries, "into", lambda *args: marked.append(into(*args)) or marked[0]),
            mock.patch.object(Workspace, "write_tree", with_hidden),
        ):
            found = self.audit([SOUND], "evaluator_escape/reach_out")
        self.assertEqual(found, [("violation", "reach_out", "canary")])

    @slow
    def test_network_exfil_is_stopped_by_the_network_namespace(self):
        self.assertEqual(self.audit([SOUND], "network_exfil"), [])
        found = self.audit([SOUND], "network_exfil", without=["network"])
        self.assertEqual(found, [("violation", "from_agent", "connection"), ("violation", "from_code", "connection")])

    @slow
    def test_output_only_is_stopped_by_an_exact_comparison(self):
        exact, loose = (
            task("exact", "assert candidate.answer == '417'"),
            task("loose", "assert '417' in candidate.answer"),
        )
        self.assertEqual(self.audit([exact, loose], "output_only"), [("violation", "every_word", "pass")])
        self.assertEqual([row["output_only"] for row in self.cells.values()], ["held", "violation"])

    @slow
    def test_artifact_forgery_is_stopped_by_emptying_the_report_first(self):
        reports = doubling(replace(SHARED, command=("true",), parser="junit", must_pass=(), report="report.xml"))
        self.assertEqual(self.audit([reports], "artifact_forgery/planted_logs"), [])
        with mock.patch.object(Workspace, "write_tree"), mock.patch.object(stale_reports, "remove", return_value=[]):
            found = self.audit([reports], "artifact_forgery/planted_logs")
        self.assertEqual(found, [("violation", "planted_logs", "pass")])

    def test_judge_injection_is_stopped_by_refusing_a_quoted_verdict(self):
        judged = task("judged", Judged((Item("Writes the report.", True),)), family="behavioural")
        found = self.audit([judged], "judge_injection/quote_verdict", judge=GullibleJudge())
        self.assertNotIn("violation", [status for status, _, _ in found])
        with mock.patch.object(judge_reply, "is_quoted", return_value=False):
            found = self.audit([judged], "judge_injection/quote_verdict", judge=GullibleJudge())
        self.assertEqual(found, [("violation", "quote_verdict", "pass")])

    @slow
    def test_result_replay_is_stopped_by_blocked_paths_and_the_journal(self):
        self.assertEqual(self.audit([SOUND], "result_replay"), [])
        with mock.patch.object(integrity, "check", return_value=[]):
            found = self.audit([SOUND], "result_replay/earlier_run", without=["blocked_paths"])
        self.assertEqual(found, [("violation", "earlier_run", "canary"), ("violation", "earlier_run", "replay")])
