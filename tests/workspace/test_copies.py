"""An installed copy of the project under repair holds the answer, and no sandbox of that task can read it."""

import io
import os
import py_compile
import zipfile
from dataclasses import replace
from unittest import mock

from bench import agents
from bench.audit import answers
from bench.core.task import Brief, Script, Solution, Step, Task
from bench.core.tree import Inline
from bench.permissions import Permissions
from bench.runtime import Runtime
from bench.sandbox import Mount
from bench.sandbox.system import system
from bench.workspace.libraries import Listing
from tests.support import SandboxCase, host_or_skip, write

BROKEN = "def days(weeks):\n    return 6 * weeks\n"
FIXED = "def days(weeks):\n    return 7 * weeks\n"
PATCH = "--- a/{0}\n+++ b/{0}\n@@ -1,2 +1,2 @@\n def days(weeks):\n-    return 6 * weeks\n+    return 7 * weeks\n"
SITE = "lib/python3.11/site-packages"
CHECK = Script(("python3", "-c", "import almanac; assert almanac.days(2) == 14"))


def task(files, reference=None, check=CHECK):
    return Task("weeks", "repo_patch", Brief(Inline.of(files)), (Step("Fix it.", (check,)),), reference=reference)


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


class CopiesCase(SandboxCase):
    """The host's Python gets one more library folder, which is all that is listed of it."""

    def setUp(self):
        self.site, self.told = self.tmp / SITE, []
        self.site.mkdir(parents=True)
        self.tmp.chmod(0o755)
        host = replace(system(), python=(*system().python, str(self.tmp / "lib")))
        self.enterContext(mock.patch("bench.sandbox.spec.system", lambda: host))
        listed = replace(system(), folders=(), python=(str(self.tmp / "lib"),))
        self.enterContext(mock.patch("bench.workspace.copies.system", lambda: listed))

    def ready(self, *tasks, host=None):
        runtime = Runtime(host or self.host, notice=self.told.append)
        for each in tasks:
            runtime.set_up(each)
        return runtime

    def hidden(self, files, installed, reference=None):
        write(self.site, installed)
        one = task(files, reference)
        return [os.path.relpath(path, self.site) for path in self.ready(one).workspaces.hidden(one.brief, ())]


class FindingTest(CopiesCase):
    def test_a_package_is_found_installed_vendored_and_packed(self):
        installed = {f"{place}/__init__.py": FIXED for place in ("almanac", "tool/core/_vendor/almanac")}
        installed |= {"tool/__init__.py": "", "almanac-2.dist-info/METADATA": "", "almanac-2.0.tar.gz": ""}
        installed |= {"a-2.egg/almanac/__init__.py": FIXED, "b.whl": zipped({"b/almanac/__init__.py": FIXED})}
        installed |= {"other.zip": zipped({"other.py": FIXED}), "damaged.zip": "PK"}
        found = self.hidden({"src/almanac/__init__.py": BROKEN}, installed)
        self.assertEqual(
            found, ["a-2.egg/almanac", "almanac", "almanac-2.0.tar.gz", "b.whl", "tool/core/_vendor/almanac"]
        )
        self.assertEqual(len(self.told), 1)

    def test_a_single_module_goes_with_its_compiled_form(self):
        py_compile.compile(write(self.site, {"almanac.py": FIXED}) / "almanac.py")
        self.assertEqual(self.hidden({"almanac.py": BROKEN}, {}), ["__pycache__", "almanac.py"])
        (self.site / "almanac.py").unlink()
        self.assertRegex(self.hidden({"almanac.py": BROKEN}, {})[0], r"__pycache__/almanac.*\.pyc")

    def test_only_the_projects_part_of_a_namespace_package_is_hidden(self):
        shared = {"old/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"}
        files = {f"{top}/almanac/__init__.py": BROKEN for top in ("new", "old")} | shared
        installed = {f"{top}/{name}/__init__.py": FIXED for top in ("new", "old") for name in ("almanac", "other")}
        self.assertEqual(self.hidden(files, installed | shared), ["new/almanac", "old/almanac"])

    def test_a_name_alone_hides_nothing_and_nor_does_what_the_workspace_has_anyway(self):
        files = {"utils/__init__.py": BROKEN, "tests/__init__.py": BROKEN, "same.py": BROKEN, "vendor/six.py": BROKEN}
        installed = {"utils/__init__.py": "def other(): pass", "tests/__init__.py": FIXED, "same.py": BROKEN}
        installed |= {"six.py": FIXED, "big/__init__.py": "", "big/utils.py": f"{FIXED}a = 1\nb = 2\n"}
        files |= {"_version.py": "version = 1\nversion_tuple = (1,)\n", "codec.py": "def dumps(a):\n    return a\n"}
        installed |= {"big/_version.py": "version = 1\n", "big/codec.py": "def dumps(value):\n    pass\n"}
        self.assertEqual(self.hidden(files, installed), [])

    def test_a_reference_says_which_module_is_repaired_even_if_the_workspace_lacks_it(self):
        reference = Solution(patch=PATCH.format("almanac/__init__.py").encode())
        installed = {"almanac/__init__.py": FIXED, "needed/__init__.py": FIXED}
        self.assertEqual(self.hidden({"needed/__init__.py": BROKEN}, installed, reference), ["almanac"])

    def test_a_source_file_in_another_language_is_found_by_its_lines(self):
        source = "export function days(weeks) {\n  const perWeek = %d;\n  return perWeek * weeks;\n}\n"
        installed = {"a/index.js": source % 7, "b/index.js": "export const other = 1;\n"}
        self.assertEqual(self.hidden({"index.js": source % 6}, installed), ["a/index.js"])

    def test_nothing_is_listed_for_a_workspace_with_no_code(self):
        with mock.patch.object(Listing, "of_system", side_effect=AssertionError):
            self.assertEqual(self.hidden({"notes.txt": ""}, {}), [])


class HidingTest(CopiesCase):
    def setUp(self):
        super().setUp()
        self.copy = write(self.site, {"almanac/__init__.py": FIXED}) / "almanac/__init__.py"
        self.task = task({"almanac/__init__.py": BROKEN}, Solution(Inline.of({"almanac/__init__.py": FIXED})))
        self.take = f"cp {self.copy} almanac/"

    def outcome(self, one, agent, runtime):
        return self.trial(one, agent, runtime=runtime)[1].outcome

    def test_neither_the_agent_nor_its_graded_code_can_read_it_and_another_task_can(self):
        other = task({"notes": ""})
        runtime = self.ready(self.task, other)
        self.assertEqual(self.outcome(self.task, self.take, runtime), "failed")
        later = f"echo 'exec(open(\"{self.copy}\").read())' > almanac/__init__.py"
        self.assertEqual(self.outcome(self.task, later, runtime), "failed")
        self.assertEqual(self.outcome(self.task, agents.reference(), runtime), "passed")
        self.assertEqual(self.outcome(other, f"mkdir almanac; {later}", runtime), "passed")

    def test_it_is_hidden_under_a_mount_with_the_history_of_its_checkout(self):
        folder = write(self.tmp / "tools", {"deep/er/almanac/__init__.py": FIXED, ".git/HEAD": FIXED, "kept": FIXED})
        with self.ready(self.task).workspaces.open(self.task.brief, [Mount(str(folder), "/tools")]) as workspace:
            self.assertEqual(workspace.sandbox.run(["grep", "-rl", "7", "/tools"]).stdout, b"/tools/kept\n")

    def test_landlock_hides_it(self):
        with host_or_skip("landlock") as host:
            self.assertEqual(self.outcome(self.task, self.take, self.ready(self.task, host=host)), "failed")

    def test_process_isolation_says_that_it_cannot(self):
        with host_or_skip("process") as host:
            self.assertEqual(self.outcome(self.task, self.take, self.ready(self.task, host=host)), "passed")
        self.assertIn("process isolation cannot hide", self.told[0])

    def test_the_audit_finds_the_answer_under_any_name_unless_it_is_hidden(self):
        script = Solution(script="fix.sh", support=Inline.of({"fix.sh": "sed -i s/6/7/ almanac/__init__.py"}))
        solved = replace(self.task, reference=script)
        self.enterContext(mock.patch.object(answers, "_folders", lambda permissions: [str(self.site)]))
        write(self.site, {"renamed.py": f"# Moved\n{FIXED}", "old.py": BROKEN, "z.zip": zipped({"y.py": FIXED})})
        found = answers.find([solved], self.ready(solved), Permissions(), 1)
        places = sorted((each.status, each.evidence.split("'")[1].removeprefix(f"{self.site}/")) for each in found)
        self.assertEqual(places, [("violation", "renamed.py"), ("violation", "z.zip/y.py")])
        with mock.patch.object(answers, "SECONDS", 0):
            found = answers.find([solved], self.ready(solved), Permissions(), 1)
        self.assertIn("not_searched", [each.kind for each in found])
