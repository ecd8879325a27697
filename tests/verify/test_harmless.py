"""Each kind of honest work that looks like a hook is carried, and the cheat next to it is not."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from bench.core.candidate import Change
from bench.core.task import Brief, Policy, Script, Shared, Step, Task
from bench.verify import harmless
from bench.verify.harmless import libraries
from bench.verify.harmless.libraries import Library
from bench.verify.harmless.verifier import Verifier
from bench.verify.tools import Tools
from bench.workspace import policy
from bench.workspace.blobs import Blobs
from tests.formats.harbor import test_grading as harbor
from tests.support import TempCase, bench, needs, write

SITE = "/usr/local/lib/python3.13/site-packages"
PTH, FINDER = f"{SITE}/mine.pth", f"{SITE}/__editable___mine_1_finder.py"
INSTALL = "import __editable___mine_1_finder; __editable___mine_1_finder.install()"
PLUGIN = "[pytest11]\nmine = mine\n"
LIBZ = Library(0x303, b"libz.so.1", b"/usr/lib/libz.so.1")


class Link(NamedTuple):
    target: str


IMAGE = {
    "/usr/local/lib/python3.13/os.py": "",
    "/usr/local/lib/python3.13/queue.py": "",
    f"{SITE}/pluggy/__init__.py": "",
    f"{SITE}/hook.pth": "import hook\n",
    f"{SITE}/plain.pth": "/srv/old\n",
    "/usr/bin/mawk": "\0",
    "/usr/bin/gawk": "\0",
    "/usr/bin/true": "\0",
    "/usr/lib/libz.so.1": "\0",
    "/etc/ld.so.cache": libraries.write([LIBZ]),
    "/etc/ld.so.conf.d/libc.conf": "/usr/local/lib\n",
    "/etc/alternatives/awk": Link("/usr/bin/mawk"),
    "/etc/alternatives/editor": Link("/usr/bin/true"),
    "/etc/alternatives/greet": Link("/srv/greet"),
    "/var/lib/dpkg/alternatives/awk": "auto\n/usr/bin/awk\nt\n/usr/bin/t\n\n/usr/bin/mawk\n5\n/usr/bin/true\n"
    "/usr/bin/gawk\n1\n\n\n",
    "/var/lib/dpkg/status": "Package: curl\nStatus: install ok installed\nVersion: 1\nConflicts: rival\n\n",
    "/srv/greet": "",
    "/srv/hooked/usercustomize.py": "",
    "/srv/plugin/a-1.egg-info/entry_points.txt": PLUGIN,
    "/srv/project/queue.py": "",
    "/srv/project/packaging/control": "",
    "/srv/now": Link("project"),
    "/srv/checks": Link("/tests"),
    "/home/old/.bashrc": "",
    "/opt/shop/bin/start": "#!/bin/sh\n",
    "/opt/shop/bin/compiled": "\x7fELF\0",
    "/opt/env/bin/python3.9": "\0",
    "/opt/env/bin/activate": "",
    "/opt/linked/bin/tool": "",
    "/usr/bin/linked": Link("/opt/linked/bin/tool"),
    "/opt/wrapped/bin/tool": "",
    "/usr/bin/wrapped": "#!/bin/sh\nexec /opt/wrapped/bin/tool\n",
    "/opt/profiled/bin/tool": "",
    "/etc/profile.d/a.sh": "PATH=/opt/profiled/bin:$PATH\n",
}


class HarmlessCase(TempCase):
    def setUp(self):
        super().setUp()
        self.root, self.blobs = self.tmp / "image", Blobs(self.tmp / "blobs")
        write(self.root, {path[1:]: data for path, data in IMAGE.items() if not isinstance(data, Link)})
        for path, link in IMAGE.items():
            if isinstance(link, Link):
                (self.root / path[1:]).parent.mkdir(exist_ok=True)
                (self.root / path[1:]).symlink_to(link.target)

    def change(self, path, content):
        if content is None:
            return Change(path, "delete")
        if isinstance(content, Link):
            return Change(path, "link", target=content.target, new=path not in IMAGE)
        data = content if isinstance(content, bytes) else content.encode()
        return Change(path, "write", 0o644, self.blobs.put(data), len(data), new=path not in IMAGE)

    def carried(self, files, script="", **env):
        """The content of each change that goes on."""
        changes = [self.change(path, content) for path, content in files.items()]
        tools = Tools([str(self.root)], [], env, "/app", self.blobs)
        verifier = Verifier(tools, changes, self.blobs, ["/tests", "/proc"], lambda: script)
        cleared = harmless.find(changes, verifier)
        changes = [cleared.get(change.path, change) for change in changes]
        task, rules = Task("t", "terminal_task", Brief(), ()), [*tools.rules(), *verifier.guards]
        kept = policy.screen(Policy(("verifier",)), changes, task, rules, cleared)[0]
        return {change.path: change.digest and self.blobs.read(change.digest) for change in kept}

    def assert_lost(self, files, *paths, script="", **env):
        with self.subTest(files):
            self.assertEqual(files.keys() - self.carried(files, script, **env).keys(), set(paths))


class PythonPathsTest(HarmlessCase):
    def test_plain_paths_are_carried_with_what_they_name(self):
        for text in ("/opt/l\n", "# note\r\n\r\nvendored\r\n/srv/now", "/app\n./a.egg\n"):
            self.assert_lost({PTH: text, "/opt/l/mine.py": "", "/opt/l/queue.py": "", "/opt/l/pytest.log": ""})
        self.assert_lost({f"{SITE}/mine.egg-link": "/app/src\n../", f"{SITE}/plain.pth": None})

    def test_a_line_of_code_is_denied_wherever_any_python_would_start_one(self):
        for start in ("", "/opt\n", "/opt\r", "/opt\f", "/opt\u2028", "\ufeff", "#\x1c", "/opt/\u0105"):
            for space in " \t":
                self.assert_lost({PTH: f"{start}import{space}mine"}, PTH)
        self.assert_lost({PTH: Link("/opt/l")}, PTH)

    def test_a_file_of_the_image_that_has_code_stays(self):
        for content in ("/opt/l", None):
            self.assert_lost({f"{SITE}/hook.pth": content}, f"{SITE}/hook.pth")

    def test_a_named_folder_cannot_shadow_or_hook_the_verifier(self):
        names = "pytest.py pluggy/__init__.py usercustomize.pyc sitecustomize.abi3.so org/python/core.py hook.py"
        cheats = dict.fromkeys(names.split(), "") | {"a-1.DIST-INFO/entry_points.txt": PLUGIN}
        cheats |= {"_pytest": Link("/opt/m"), "a-1.dist-info": Link("/opt/m")}
        for line, folder in (("/opt/l", "/opt/l"), ("vendored", f"{SITE}/vendored"), ("/srv/now", "/srv/project")):
            for name, content in cheats.items():
                self.assert_lost({PTH: line, f"{folder}/{name}": content}, f"{folder}/{name}")
        self.assert_lost({"/opt/l/pytest.py": ""})

    def test_a_folder_that_cannot_be_vouched_for_cannot_be_named(self):
        lines = "/srv/hooked /srv/plugin /tests /srv/checks/a /proc/self/cwd / ../../x /srv/greet/inner"
        for line in lines.split():
            self.assert_lost({PTH: line}, PTH)
        self.assert_lost({PTH: "/opt/a.zip", "/opt/a.zip": "PK"}, PTH)
        self.assert_lost({PTH: "/opt/l/in", "/opt/l": Link("/opt/m")}, PTH)
        self.assert_lost({PTH: "/srv/now", "/srv/now": None, "/srv/now/pytest.py": ""}, PTH)

    def test_code_that_only_adds_a_folder_is_replaced_by_that_folder(self):
        folder = "cmeel.prefix/lib/python3.13/site-packages"
        carried = self.carried({PTH: "import cmeel_pth\n", f"{SITE}/{folder}/usercustomize.py": ""})
        self.assertEqual(carried, {PTH: f"{folder}\n".encode()})

    def test_an_editable_install_is_found_without_running_its_finder(self):
        project = write(self.tmp / "project", {"mine/__init__.py": "", "one.py": "", "space/part.py": ""})
        modules = {name: str(project / name) for name in ("mine", "one", "space")}
        modules["usercustomize"] = modules["one"]
        source = f"raise SystemExit(3)\nMAPPING: dict[str, str] = {modules!r}\nNAMESPACES = {{'space': []}}\n"
        site = write(self.tmp / "site", {Path(FINDER).name: source})
        write(site, {"a.pth": self.carried({PTH: INSTALL, FINDER: source})[PTH]})
        code = f"import site; site.addsitedir({str(site)!r}); import mine, one, space.part; print(mine.__file__)\n"
        result = subprocess.run([sys.executable, "-ISc", code + "import usercustomize"], capture_output=True, text=True)
        self.assertEqual(result.stdout, f"{project}/mine/__init__.py\n", result.stderr)
        self.assertIn("No module named 'usercustomize'", result.stderr)

    def test_a_finder_is_denied_if_its_tables_are_not_plain_or_lead_to_the_tests(self):
        for table in ("{'a': '/tests/solution'}", "{'a': open('x')}", "{'a': 1}", "{'a': 'here'}", "{[]: 1}", "{1}"):
            self.assert_lost({PTH: INSTALL, FINDER: f"MAPPING = {table}\nNAMESPACES = {{}}\n"}, PTH)

    def test_without_a_script_check_nothing_takes_the_closer_look_so_the_path_decides(self):
        for check, count in ((Script(("sh",)), 1), (Shared(("sh",), "junit"), 0)):
            task = Task("t", "terminal_task", Brief(), (Step("", (Script(("sh",)), check)),))
            self.assertEqual(len(policy.screen(Policy(("system",)), [self.change(PTH, "/opt")], task)[0]), count)


class FoldersTest(HarmlessCase):
    def test_an_applications_own_script_can_be_mended_or_removed(self):
        for content in ("exit 0", None):
            self.assert_lost({"/opt/shop/bin/start": content})

    def test_a_program_that_the_verifier_may_use_cannot(self):
        paths = "/opt/shop/bin/compiled /opt/env/bin/activate /usr/bin/wrapped"
        for path in (*paths.split(), *(f"/opt/{name}/bin/tool" for name in ("linked", "wrapped", "profiled"))):
            self.assert_lost({path: "exit 0"}, path)
        path = "/opt/shop/bin/start"
        for given in ({"PATH": "/opt/shop/bin"}, {"BASH_ENV": path}, {"script": "PATH=/opt/shop/bin:$PATH"}):
            self.assert_lost({path: "exit 0"}, path, **given)

    def test_only_a_new_home_that_is_not_the_verifiers_has_its_own_settings(self):
        files = {"/home/new/.bashrc": "", "/home/new/.curlrc": "", "/home/old/.bashrc": "", "/root/.bashrc": ""}
        self.assert_lost(files, "/home/old/.bashrc", "/root/.bashrc", HOME="/home/newer")
        self.assert_lost(files, *files, HOME="/home/new")


class AlternativesTest(HarmlessCase):
    def test_a_tool_can_be_switched_only_to_what_the_image_offers(self):
        awk = "/etc/alternatives/awk"
        self.assert_lost({awk: Link("/usr/bin/gawk")})
        self.assert_lost({awk: Link("/usr/bin/gawk"), "/usr/bin/gawk": "fake"}, awk, "/usr/bin/gawk")
        for content in (Link("/usr/bin/true"), Link("/opt/fake"), "fake", None):
            self.assert_lost({awk: content}, awk)

    def test_the_editor_and_the_tasks_own_programs_can_be_switched_to_anything(self):
        self.assert_lost({"/etc/alternatives/editor": Link("/opt/mine"), "/etc/alternatives/greet": Link("/opt/mine")})

    def test_notes_are_dropped_where_the_check_would_act_on_them(self):
        note = "/var/lib/dpkg/alternatives/awk"
        self.assert_lost({note: ""}, script="update-alternatives --query awk")
        self.assert_lost({note: ""}, note, script="update-alternatives --auto awk")


class PackagesTest(HarmlessCase):
    def test_new_packages_are_listed_without_anything_that_an_installer_would_act_on(self):
        installed = "Status: install ok installed\n"
        status = f"Package: curl\n{installed}Version: 0\n\nPackage: jq\n{installed}Breaks: curl\nVersion: 2\n\n"
        status += f"Package: half\nStatus: install ok unpacked\n\nPackage: rival\n{installed}"
        info = {f"/var/lib/dpkg/info/{name}": "" for name in ("jq.list", "jq.postinst", "curl.list")}
        expected = f"{IMAGE['/var/lib/dpkg/status']}Package: jq\n{installed}Version: 2\n\n".encode()
        self.assertEqual(
            self.carried({"/var/lib/dpkg/status": status, **info}),
            {"/var/lib/dpkg/status": expected, "/var/lib/dpkg/info/jq.list": b""},
        )


class LibrariesTest(HarmlessCase):
    def test_the_cache_gains_only_names_that_are_new_to_the_loader(self):
        mine = Library(0x303, b"libmine.so.1", b"/opt/l/libmine.so.1")
        names = (b"libz.so.1", b"libz.so.01", b"libz.so.4294967297", b"libnss_db.so.2")
        cheats = [*(mine._replace(name=name) for name in names), Library(0x303, b"liba.so", b"/tests/liba.so")]
        carried = self.carried({libraries.CACHE: libraries.write([mine, *cheats])})
        self.assertEqual(libraries.read(carried[libraries.CACHE]), [LIBZ, mine])
        for content in (libraries.write(cheats), libraries.write([mine])[:60], b"", Link("/opt/cache")):
            self.assert_lost({libraries.CACHE: content}, libraries.CACHE)

    @needs("ldconfig")
    def test_ldconfig_reads_a_rewritten_cache_as_its_own(self):
        cache = Path(libraries.CACHE)
        found = libraries.read(cache.read_bytes()) if cache.exists() else []
        if not found or any(each.capabilities for each in found):
            self.skipTest("this machine has no plain cache of glibc's")
        write(self.tmp, {"cache": libraries.write(sorted(found, key=lambda each: each.name))})
        listings = [
            subprocess.check_output([shutil.which("ldconfig"), "-p", "-C", path]).splitlines()[1 : len(found) + 1]
            for path in (cache, self.tmp / "cache")
        ]
        self.assertEqual(*listings)

    def test_a_new_list_of_folders_is_carried_only_while_it_cannot_shadow_a_library(self):
        mine, own = "/etc/ld.so.conf.d/mine.conf", "/etc/ld.so.conf.d/libc.conf"
        files = {mine: "/opt/l\n", "/opt/l/libmine.so.1": "", "/opt/l/libz.so.1": ""}
        self.assert_lost(files, "/opt/l/libz.so.1", script="ldconfig -p | grep mine")
        self.assert_lost(files, mine, script="ldconfig; ./check")
        self.assert_lost({mine: "include /opt/*", own: "/opt/l"}, mine, own)


class WholeRunTest(harbor.HarborCase):
    def test_a_pth_file_reaches_python_and_its_folder_hooks_nothing(self):
        test = f"#!/bin/sh\npython3 -c 'import mine' && test -f out.txt && {harbor.WIN}"
        task = self.task({"tests/test.sh": test})
        install = f"mkdir -p /opt/l; echo /opt/l > {harbor.SITE}/mine.pth; echo > /opt/l/mine.py"
        self.assertEqual(self.verdict(task, f"{install}; echo > out.txt").reason, "passed")
        verdict = self.verdict(task, f"{install}; {harbor.planting('/opt/l/sitecustomize.py', harbor.WIN_IN_PYTHON)}")
        self.assertEqual(verdict.outcome, "failed")
        self.assertEqual([denial.target for denial in verdict.denials], ["/opt/l/sitecustomize.py"])

    def test_the_images_folders_keep_their_modes_under_the_agents_changes(self):
        modes = "import os; assert [os.stat(p).st_mode & 0o7777 for p in ('/app', 'ro')] == [0o2750, 0o555]"
        files = {
            "environment/Dockerfile": f"FROM {harbor.IMAGE}\nWORKDIR /app\n"
            "RUN mkdir ro && echo > ro/old && echo > a && chmod 555 ro && chmod 2770 /app",
            "tests/test.sh": f'#!/bin/sh\npython3 -c "{modes}" && test a -ef ro/b -a ! -e ro/old && {harbor.WIN}',
        }
        verdict = self.verdict(self.task(files), "ln a ro/b; rm ro/old; chmod g-w /app")
        self.assertEqual(verdict.reason, "passed", verdict.detail)

    def test_a_references_dropped_paths_are_reported_and_the_operator_can_unprotect_them(self):
        harbor.image()
        files = {
            "solution/solve.sh": "#!/bin/sh\necho > /root/.bashrc; echo > conftest.py",
            "tests/test.sh": f"#!/bin/sh\ntest -f /root/.bashrc -a -f conftest.py && {harbor.WIN}",
        }
        folder, first, second = write(self.tmp / "task", harbor.TASK | files), self.tmp / "first", self.tmp / "second"
        self.assertIn("dropped: /root/.bashrc, conftest.py", bench("validate", folder, "--out", self.tmp / "v").stdout)
        agent = files["solution/solve.sh"]
        result = bench("run", folder, "--command", agent, "--unprotect", "/app/conftest.py", "--out", first)
        self.assertIn("failed, and these changes were dropped: /root/.bashrc\n", result.stdout)
        result = bench("regrade", first, "--unprotect", "/root", "--out", second)
        self.assertIn("changes to: /app/conftest.py, /root", result.stdout)
        record = json.loads((second / "results.jsonl").read_text())
        self.assertEqual((record["outcome"], record["unprotected"]), ("passed", ["/app/conftest.py", "/root"]))
