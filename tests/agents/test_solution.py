import hashlib
from dataclasses import replace
from unittest import mock

from bench.agents import AgentSpec, noop, reference
from bench.agents.solution import apply_solution
from bench.core.errors import Fault, InputError
from bench.core.task import Brief, Limits, Solution, Step
from bench.core.tree import Folder, Inline
from bench.permissions import Permissions
from bench.sandbox import Mount, Sandbox
from bench.workspace.factory import WorkspaceFactory
from tests.agents.acting import AgentCase, task
from tests.support import needs, write

BEFORE = "".join(f"line {number}\n" for number in range(1, 8))
AFTER = BEFORE.replace("line 4", "four")
PATCH = b"--- a/f\n+++ b/f\n@@ -1,7 +1,7 @@\n line 1\n line 2\n line 3\n-line 4\n+four\n line 5\n line 6\n line 7\n"


def applying(**solution):
    return AgentSpec("saved", lambda trial: apply_solution(Solution(**solution), trial))


def in_a_sandbox():
    return mock.patch.object(WorkspaceFactory, "preview", return_value=None)


class SolutionTest(AgentCase):
    def test_noop_changes_nothing(self):
        self.assertEqual(self.work(noop(), task({"f": "x"})).changes, ())

    def test_files_make_the_same_work_with_a_sandbox_and_without(self):
        before = {"same": "x", "edit": "old", "d/in": "i", "run": "r", "both": "#!old"}
        after = write(self.tmp / "after", {"same": "x", "edit": "", "d/e": "d", "run": "r", "both": "b", "n/m/é": "n"})
        (after / "run").chmod(0o755)
        for git in (False, True):
            spec, on = applying(files=Folder(after), answer="42").permitted(Permissions()), task(before, git=git)
            with mock.patch.object(self.host, "open", side_effect=AssertionError):
                quick = self.work(spec, on)
            with in_a_sandbox():
                boxed = self.work(spec, on)
            self.assertEqual(len(quick.changes), 5)
            self.assertEqual((quick.changes, quick.ending), (boxed.changes, boxed.ending))

    def test_anything_but_plain_files_is_left_to_a_sandbox(self):
        brief = task({"d/in": "i", "file": "f"}, git=True).brief
        link, empty = (write(self.tmp / name, {"plain": ""}) for name in ("link", "empty"))
        (link / "link").symlink_to("plain")
        (empty / "empty").mkdir()
        names = ("d", "file/in", ".git/config", "new/" + "n" * 256)
        for files in (Folder(link), Folder(empty), *(Inline.of({name: ""}) for name in names)):
            self.assertIsNone(self.workspaces.preview(brief, files, self.blobs), files)

    def test_files_follow_no_link_out_of_the_workspace(self):
        outside, public = write(self.tmp / "outside", {"f": "kept"}), write(self.tmp / "public", {"plain": ""})
        for path in (self.tmp, outside, outside / "f"):
            path.chmod(0o777)  # or the sandbox's uid could not write there anyway
        (public / "f").symlink_to(outside / "f")
        (public / "d").symlink_to(outside)
        spec = applying(files=Inline.of({"f": "new", "d/f": "new"}))
        work = self.work(spec, replace(task(), brief=Brief(Folder(public))))
        self.assertEqual((self.written(work), (outside / "f").read_text()), ({"f": b"new", "d/f": b"new"}, "kept"))

    def test_files_that_do_not_fit_are_refused_as_any_agents_are(self):
        small = replace(task(), brief=Brief(limits=Limits(disk_mb=1)))
        work = self.work(applying(files=Inline.of({"f": "x" * (2 << 20)})), small)
        self.assertEqual(work.ending.reason, "disk_limit")

    def test_files_are_written_without_starting_a_process(self):
        with mock.patch.object(Sandbox, "spawn", side_effect=AssertionError), in_a_sandbox():
            work = self.work(applying(files=Inline.of({"f": "new", "d/g": "g"}), answer="42"), task({"f": "old"}))
        self.assertEqual((self.written(work), work.answer), ({"f": b"new", "d/g": b"g"}, "42"))

    def test_a_script_runs_in_the_workspace_beside_its_support_files(self):
        for first_line in ("", "#!/bin/sh\n", "#!/usr/bin/env sh\n"):
            support = Inline.of({"solve.sh": first_line + 'cp "$(dirname "$0")/data" f; echo $WORD', "data": "d"})
            solved = task(reference=Solution(script="solve.sh", support=support, env=(("WORD", "hi"),)))
            work = self.work(reference(), solved)
            self.assertEqual((self.written(work), work.answer), ({"f": b"d"}, "hi\n"))

    def test_a_solution_is_applied_once_to_each_pristine_workspace(self):
        steps = (Step("a"), Step("b"), Step("c", fresh=True))
        spec = applying(script="s", support=Inline.of({"s": "echo x >> f"}))
        self.assertEqual([self.written(work) for work in self.steps(spec, task(steps=steps))], [{"f": b"x\n"}] * 3)

    def test_reference_is_refused_where_no_task_has_one(self):
        with self.assertRaisesRegex(InputError, "no reference"):
            self.work(reference())


@needs("git")
@needs("patch")
class PatchTest(AgentCase):
    def patched(self, before, patch=PATCH, lenient=True, **more):
        work = self.work(applying(patch=patch, lenient=lenient), task({"f": before}, **more))
        rungs = [entry["rung"] for entry in work.trace.actions if "rung" in entry]
        return work.ending.reason, rungs, {path: data.decode() for path, data in self.written(work).items()}

    def test_a_patch_applies_however_an_editor_saved_it(self):
        for patch in (PATCH, PATCH.rstrip(), b"\xef\xbb\xbf" + PATCH.replace(b"\n", b"\r\n")):
            self.assertEqual(self.patched(BEFORE, patch, lenient=False), ("finished", ["exact"], {"f": AFTER}))

    def test_a_patch_to_a_crlf_file_keeps_its_line_ends(self):
        patch = b"--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\r\n+b\r\n"
        self.assertEqual(self.patched("a\r\n", patch), ("finished", ["exact"], {"f": "b\r\n"}))

    def test_only_a_lenient_patch_gets_fuzz(self):
        drifted = BEFORE.replace("line 1", "one")
        self.assertEqual(self.patched(drifted, lenient=False), ("patch_rejected", [], {}))
        self.assertEqual(self.patched(drifted), ("finished", ["fuzz"], {"f": AFTER.replace("line 1", "one")}))

    def test_a_patch_against_an_ancestor_is_merged(self):
        blob = hashlib.sha1(f"blob {len(BEFORE)}\0{BEFORE}".encode()).hexdigest()
        patch = f"diff --git a/f b/f\nindex {blob}..1111111 100644\n".encode() + PATCH
        on = task({"f": BEFORE.replace("line 1", "one"), "ancestor": BEFORE}, git=True)
        work = self.work(applying(patch=patch, lenient=True), on)
        self.assertEqual(work.trace.actions[-1]["rung"], "three-way")
        self.assertEqual(self.written(work), {"f": AFTER.replace("line 1", "one").encode()})

    def test_a_patch_that_is_already_there_is_accepted(self):
        self.assertEqual(self.patched(AFTER), ("finished", ["already-applied"], {}))

    def test_a_patch_that_half_applies_leaves_nothing_behind(self):
        patch = PATCH + b"--- a/missing\n+++ b/missing\n@@ -1 +1 @@\n-a\n+b\n"
        self.assertEqual(self.patched(BEFORE, patch, git=True), ("patch_rejected", [], {}))

    def test_without_git_a_patch_applies_or_the_host_is_at_fault(self):
        write(self.tmp, {"git": "#!/bin/sh\nexit 127"}).joinpath("git").chmod(0o755)
        spec = applying(patch=PATCH).permitted(
            Permissions((Mount(str(self.tmp), str(self.tmp)),), {"PATH": f"{self.tmp}:/usr/bin:/bin"})
        )
        self.assertEqual(self.written(self.work(spec, task({"f": BEFORE}))), {"f": AFTER.encode()})
        with self.assertRaisesRegex(Fault, "host_error: applying this patch needs git"):
            self.work(spec, task({"f": "other"}))
