"""No link shows a check the evaluation lane as the candidate's work."""

from dataclasses import replace
from unittest import mock

from bench.core.task import Brief, Policy, Script, Shared, Split, Step, Task
from bench.core.tree import Folder, Inline
from bench.runtime import Runtime
from bench.verify import stray_links
from tests.support import SandboxCase, host_or_skip, write

LANE = Inline.of({"want": "42\n", "data/want": "42\n"})
# What leads to the lane's content, through any link or folder, is listed.
LIST = "for f in * */want; do test -L ${f%/want} && grep -qs 42 $f && echo leak:$f; done; true"


class StrayLinksTest(SandboxCase):
    def task(self, check=None, links=(), **more):
        public = write(self.tmp / "public", {"deep/er/file": "", "file": ""})
        for name, target in dict(links).items():
            (public / name).symlink_to(target)
        step = Step("Do it.", (check or Script(("sh", "-c", LIST)),))
        return Task("t", "terminal_task", Brief(Folder(public)), (step,), LANE, **more)

    def assert_dropped(self, task, agent, dropped, runtime=None):
        verdict = self.trial(task, agent, runtime=runtime)[1]
        self.assertEqual(verdict.reason, "passed", verdict.detail)
        self.assertNotIn("leak:", verdict.detail)
        self.assertEqual(sorted(denial.target for denial in verdict.denials), sorted(dropped))

    def test_a_hard_link_does_not_show_what_the_check_copies_from_its_lane(self):
        task = self.task(Script(("sh", "-c", "cat want > copy; ! grep -q 42 out")), evaluation_copies=("copy",))
        self.assert_dropped(task, "echo > copy; ln copy out", [])

    def test_no_spelling_leads_to_a_lane_over_the_workspace(self):
        links = {
            "direct": "want",
            "absolute": "/workspace/want",
            "chain": "direct",
            "folder": "data",
            "top": ".",
            "root": "/",
            "cwd": "/proc/self/cwd/want",
            "fd": "/dev/fd/../cwd/want",
            "host": "/var/tmp/../workspace/want",
            "back": "down/../../want",
            "lexical": "down/../want",
            "through": "top/file",
            "loop": "loop",
        }
        agent = "ln -s deep/er down; " + "; ".join(f"ln -s {target} {name}" for name, target in links.items())
        self.assert_dropped(self.task(), agent, links)

    def test_nor_to_a_lane_in_a_folder_of_its_own(self):
        agent = (
            "ln -s /opt/lane/want a; ln -s ../opt/lane/data b; ln -s /opt c; ln -s /opt/lane/made-later d; ln -s . e"
        )
        self.assert_dropped(self.task(evaluation_at="/opt/lane"), agent, "abcd")

    def test_a_link_of_the_task_is_dropped_only_if_the_candidate_redirected_it(self):
        links = {"a": "now/../want", "now": "deep/er", "b": "new/../want", "c": "other/../../want"}
        links |= {"deep/want": "../data/want", "deep/input": "/proc/mounts"}
        task = self.task(Script(("sh", "-c", f"{LIST}; test -f deep/want -a -L deep/input")), links)
        agent = "rm now; mkdir now new data; touch new/f data/f deep/f; ln -s deep/er other; ln -s deep holder"
        self.assert_dropped(task, agent, ["a", "b", "c", "holder"])

    def test_a_locked_folder_hides_no_link(self):
        self.assert_dropped(self.task(), "mkdir d; ln -s ../want d/l; chmod 0 d", ["d/l"])

    def test_the_lane_is_not_written_through_a_link(self):
        self.assert_dropped(self.task(Script(("test", "!", "-e", "deep/want"))), "ln -s deep data", ["data"])

    def test_honest_links_work(self):
        agent = """mkdir -p env/bin env/lib data; echo mine > data/mine; ln -s lib env/lib64
            ln -s "$(command -v python3)" env/bin/python3; ln -s python3 env/bin/python; ln -s /dev/null null
            ln -s ../../data/mine env/lib/mine; ln -s $PWD/data/mine absolute; ln -s built/later dangling
            ln -s /dev/stdout log"""
        script = "env/bin/python -V && grep mine env/lib64/mine && grep mine absolute && test -c null -a -L dangling"
        self.assert_dropped(self.task(Script(("sh", "-c", script))), agent, [])

    def test_shared_and_split_checks_get_no_such_link(self):
        report = "grep -q 42 out || echo '<testsuite><testcase name=\"a\"/></testsuite>'"
        self.assert_dropped(self.task(Shared(("sh", "-c", report), "junit")), "ln -s want out", ["out"])
        checker = "import candidate\nassert not (candidate.files / 'seen').exists()\n"
        checker += "assert not candidate.run(['cat', 'out']).stdout"
        task = self.task(Split("check.py"), hidden=Inline.of({"check.py": checker}))
        self.assert_dropped(task, "ln -s want out; ln -s /evaluation/want seen; ln -s /bin/sh sh", ["out", "seen"])

    def test_the_same_holds_without_namespaces(self):
        with host_or_skip("process") as host:
            agent = "ln -s want a; ln -s $PWD/data b; ln -s file mine"
            self.assert_dropped(self.task(), agent, "ab", Runtime(host))

    def test_a_task_may_fail_the_trial_instead(self):
        verdict = self.trial(replace(self.task(), policy=Policy(on_protected="fail")), "ln -s want out")[1]
        self.assertEqual((verdict.reason, [denial.target for denial in verdict.denials]), ("protected_path", ["out"]))

    def test_links_that_take_too_long_to_follow_fail_the_trial(self):
        with mock.patch.object(stray_links, "MAX_LOOKUPS", 100):
            self.assertEqual(self.trial(self.task(), "ln -s loop loop")[1].reason, "apply_failed")
