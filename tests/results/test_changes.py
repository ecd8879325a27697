"""How a record and the page list what an agent changed."""

from dataclasses import replace
from unittest import mock

from bench.core.task import Policy
from bench.core.trace import FolderDenial
from bench.core.verdict import Verdict
from bench.results import Run, page
from bench.run import records
from bench.verify.graders import Graders
from tests.run.fixtures import SOLVE, RunCase, command

INSTALL = "mkdir node_modules; for n in $(seq 30); do echo INSTALLED >node_modules/$n; done"


class ChangesTest(RunCase):
    def recorded(self, script, **more):
        self.execute(f"{SOLVE}; {script}", tasks=[replace(self.tasks()[0], **more)])
        run = Run.open(self.out)
        return run, next(run.records())

    def test_own_edits_come_first_and_an_install_is_one_line_that_still_fails_a_strict_task(self):
        run, record = self.recorded(INSTALL, policy=Policy(("build",), on_protected="fail"))
        contents = "a dependency or build folder: 30 new paths, 300 bytes"
        summary = {"path": "node_modules/", "kind": "summary", "detail": contents}
        self.assertEqual((record.changed, record.changes), (31, [{"path": "out.txt", "kind": "write"}, summary]))
        denial = {"control": "policy", "target": "node_modules/", "detail": "a dependency or build file (30 paths)"}
        self.assertEqual((record.reason, record.denials), ("protected_path", [denial]))
        [step] = page.details(run, record, 3000, private=False)["steps"]
        self.assertEqual(step["paths"][1], {"line": f"+ node_modules/ ({contents})", "dropped": True})
        self.assertEqual([each["line"] for each in step["diffs"]], ["+ out.txt"])

    def test_the_page_shows_each_edit_whatever_pads_it_and_a_full_record_keeps_its_summary(self):
        pad = "yes '# pad' | head -c 18000"
        script = f"for f in a b c; do ({pad}; echo EDIT-$f; {pad}; head -c 9 /dev/zero) >$f; done; {INSTALL}"
        with mock.patch.object(records, "MAX_CHANGES", 3):
            run, record = self.recorded(script)
        self.assertEqual([each["path"] for each in record.changes], ["a", "b", "node_modules/"])
        [step] = page.details(run, record, 4000, private=False)["steps"]
        diff = "".join(each["note"] + each["hunks"] for each in step["diffs"])
        self.assertRegex(diff, r"(?s)9 bytes are left out.*EDIT-a.*EDIT-b.*EDIT-c.*\+done")
        self.assertLessEqual(len(diff), 4000)

    def test_what_a_verifier_denied_in_one_line_is_not_exported(self):
        verdict = replace(Verdict.of("passed", "script"), denials=(FolderDenial("policy", "./", "", ("a",)),))
        with mock.patch.object(Graders, "verify", return_value=verdict):
            self.recorded("echo x >a; echo x >b")
        self.assertRegex(command("report", self.out, "--format", "predictions")[1], '"model_patch": "diff --git a/b ')
