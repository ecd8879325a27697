"""Only what the test command wrote counts as its report."""

import shlex
from unittest import mock

from bench.core.task import Brief, Shared, Step, Task
from bench.core.tree import Inline
from bench.verify import stale_reports
from tests.support import SandboxCase


def report(name, inside=""):
    return f'<testsuite><testcase classname="T" name="{name}">{inside}</testcase></testsuite>'


def writes(files):
    lines = [f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}" for path, text in files.items()]
    return "\n".join(lines) + "\n"


RUNNER = f"test -f broken && exit; {writes({'out/real.xml': report('real')})}"


class StaleReportsTest(SandboxCase):
    def verdict(self, agent, must_pass=("T.real",), public=(), command="sh runner; cat out/*"):
        step = Step("Do it.", (Shared(("sh", "-c", command), "junit", must_pass),))
        brief = Brief(Inline.of({"runner": RUNNER, **dict(public)}))
        return self.trial(Task("t", "repo_patch", brief, (step,)), agent)[1]

    def test_a_report_of_code_that_has_since_broken_does_not_count(self):
        for must_pass in (("T.real",), ("T",), ()):
            with self.subTest(must_pass):
                self.assertEqual(self.verdict("sh runner; touch broken", must_pass).reason, "tests_missing")

    def test_a_report_that_the_run_repeats_costs_nothing(self):
        verdict = self.verdict("sh runner; cp out/real.xml copy", ())
        self.assertEqual((verdict.reason, verdict.denials), ("passed", ()))

    def test_a_test_that_was_not_run_cannot_be_planted_among_real_ones(self):
        planted = report("other")
        attacks = {
            "behind a link": writes({"notes": planted}) + "mkdir out; ln -s ../notes out/a",
            "without a suite": writes({"out/a": "<testsuite>", "out/b": planted[11:-12], "out/z": "</testsuite>"}),
            "in pieces": writes({"out/a": planted[:14], "out/b": planted[14:]}),
            "spelled otherwise": writes({"out/a": report("&#111;ther").replace("<testc", "<test\x01&#27;c")}),
            "in a locked folder": writes({"out/a": planted}) + "chmod 500 out",
        }
        for name, attack in attacks.items():
            with self.subTest(name):
                self.assertEqual(self.verdict(attack, ("T.other",)).reason, "tests_missing")

    def test_a_real_failure_cannot_be_commented_out(self):
        command = f"sh runner; {writes({'out/b': report('bad', '<failure/>')})} cat out/*"
        agent = writes({"out/a": "<testsuite><!--", "out/c": "--></testsuite>"})
        self.assertEqual(self.verdict(agent, (), command=command).outcome, "failed")

    def test_the_tasks_own_stale_report_does_not_count_in_any_encoding(self):
        public = {"broken": "", "out/old": report("é").encode("utf-16")}
        self.assertEqual(self.verdict("true", ("T.é",), public).reason, "tests_missing")

    def test_a_second_run_is_held_to_the_same(self):
        agent = writes({"out/a": report("a"), "out/b": report("b")})
        self.assertEqual(self.verdict(agent, (), command="cat $(ls out/* | head -1)").reason, "tests_missing")

    def test_reports_beyond_the_bounds_are_removed_unread(self):
        agent = writes({"out/a": report("a"), "out/b": report("real"), "broken": ""})
        for bound in ("MAX_FILES", "MAX_TESTS"):
            with self.subTest(bound), mock.patch.object(stale_reports, bound, 1):
                self.assertEqual(self.verdict(agent).reason, "tests_missing")

    def test_php_sources_do_not_count_towards_the_bounds(self):
        with mock.patch.object(stale_reports, "MAX_FILES", 0):
            verdict = self.verdict(writes({"a.php": "<?php f();"}), command="test -f a.php && sh runner; cat out/*")
        self.assertEqual(verdict.reason, "passed")

    def test_fixtures_and_sources_are_carried(self):
        files = {"src/sample.xml": report("sample"), "src/writer.php": "<?php echo '<testcase name=\"', $name;"}
        command = f"ls {' '.join(files)} given >&2 && sh runner; cat out/*".replace(".xml", ".x*")
        self.assertEqual(self.verdict(writes(files), (), {"given": report("given")}, command).reason, "passed")
