import json
import tomllib

from bench.tools import bugfix
from bench.tools.languages import go, javascript, python, rust
from tests.repository import commit
from tests.support import TempCase, needs

UV_LOCK = """
[[package]]
name = "calc"
version = "%s"
[[package]]
name = "pytest"
version = "8.0"
dependencies = [{ name = "pluggy" }]
[[package]]
name = "pluggy"
version = "1.5"
[[package]]
name = "sphinx"
version = "%s"
"""
PYPROJECT = """
[project]
name = "calc"
version = "%s"
dependencies = ["attrs>=22"]
[dependency-groups]
dev = ["sphinx"]
tests = ["pytest", "calc[extra]", {include-group = "dev"}]
"""


@needs("git")
class LanguagesTest(TempCase):
    def fix(self, files, test):
        """A fix on top of these files."""
        commit(self.tmp, {"source": "", test: "", **files})
        return bugfix.read(self.tmp, commit(self.tmp, {"source": "fixed", test: "tested"}))

    def test_python_installs_the_locked_versions_of_what_the_tests_need_and_no_more(self):
        def dependencies(version):
            files = {"pyproject.toml": PYPROJECT % version, "uv.lock": UV_LOCK % (version, version), "src/a.py": ""}
            return python.dependencies(self.fix(files, "tests/test_a.py"))

        first = dependencies("1.0")
        self.assertRegex(first.command, r"' pluggy==1.5 pytest==8.0 >.* -- pytest 'attrs>=22'; .*uninstall -qy calc")
        self.assertEqual(dependencies("2.0"), first)

    def test_python_prefers_the_requirements_of_tests_to_those_of_development(self):
        files = dict.fromkeys(("requirements.txt", "requirements/test.txt", "requirements/dev.txt"), "")
        found = python.dependencies(self.fix(files, "test_a.py"))
        self.assertIn(" -r requirements.txt -r requirements/test.txt; ", found.command)

    def test_poetrys_constraints_become_pips_and_the_projects_name_is_found_in_setup_py(self):
        table = '[tool.poetry.dependencies]\npython = "^3.9"\na = "^1.10"\nb = "^0.2.1"\nc.version = "~1.2.3"\nd = "*"'
        found = python.dependencies(self.fix({"pyproject.toml": table, "setup.py": "setup(name='own')"}, "test_a.py"))
        self.assertIn("-- 'a>=1.10,==1.*' 'b>=0.2.1,==0.2.*' 'c>=1.2.3,==1.2.*' d pytest; ", found.command)
        self.assertIn("uninstall -qy own", found.command)

    def test_javascript_uses_the_projects_runner_and_keeps_its_layer_from_release_to_release(self):
        def fix(version):
            package = {"version": version, "scripts": {"test": "mocha -r test/env"}, "devDependencies": {"mocha": "1"}}
            lock = {"version": version, "packages": {"": {"version": version}}}
            return self.fix({"package.json": json.dumps(package), "package-lock.json": json.dumps(lock)}, "test/a.js")

        first = fix("1")
        check = javascript.checks(first)[0]
        self.assertEqual((check.command[:3], check.parser), (("node_modules/.bin/mocha", "-r", "test/env"), "tap"))
        self.assertTrue(javascript.dependencies(first).command.startswith("npm ci"))
        self.assertEqual(javascript.dependencies(fix("2")), javascript.dependencies(first))

    def test_yarn_gets_its_settings_and_the_release_that_they_name(self):
        files = {"package.json": '{"dependencies": {"a": "1"}}', "yarn.lock": "#\n__metadata:\n"}
        files |= {".yarnrc.yml": "yarnPath: .yarn/releases/yarn.cjs", ".yarn/releases/yarn.cjs": ""}
        self.assertEqual(javascript.dependencies(self.fix(files, "test/a.js")).files.keys(), files.keys())

    def test_go_runs_the_packages_whose_tests_or_test_data_changed(self):
        fix = self.fix({"go.mod": "module a\nrequire b v1.0.0\n", "go.sum": ""}, "x/y/testdata/a.json")
        self.assertEqual(go.checks(fix)[0].command[-1], "./x/y")
        self.assertEqual(list(go.dependencies(fix).files), ["go.mod", "go.sum"])

    def test_cargo_gets_its_manifests_with_empty_targets(self):
        manifest = '[dependencies]\na = "1"\n[[bench]]\nname = "fast"\n'
        files = {"Cargo.toml": manifest, **dict.fromkeys(("src/lib.rs", "src/other.rs", "benches/fast.rs"), "code")}
        fix = self.fix(files, "tests/parse.rs")
        self.assertEqual(rust.checks(fix)[0].command[-2:], ("--test", "parse"))
        given = rust.dependencies(fix).files
        self.assertEqual(tomllib.loads(given.pop("Cargo.toml").decode())["dependencies"], {"a": "1"})
        self.assertEqual(given, {"src/lib.rs": b"", "benches/fast.rs": b""})
