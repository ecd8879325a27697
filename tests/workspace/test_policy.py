import unittest
from dataclasses import replace
from unittest import mock

from bench.core.candidate import Change
from bench.core.task import Brief, Item, Judged, Policy, Script, Shared, Split, Step, Task
from bench.workspace import policy

UNITTEST = Shared(("python3", "-m", "unittest"), "unittest")


def screen(*changes, family="repo_patch", check=UNITTEST, **settings):
    """The paths kept and the paths denied. A plain path stands for a new file."""
    task = Task("t", family, Brief(), (Step("", (check,)),))
    changes = [Change(change, "write", new=True) if isinstance(change, str) else change for change in changes]
    kept, denials = policy.screen(replace(policy.default(family, (check,)), **settings), changes, task)
    return [change.path for change in kept], [denial.target for denial in denials]


class DefaultRulesTest(unittest.TestCase):
    def assert_denied(self, paths):
        self.assertEqual(screen(*paths.split()), ([], paths.split()))

    def test_touching_a_protected_path_is_dropped_without_a_denial(self):
        self.assertEqual(screen(Change("conftest.py", "time"), Change("a.py", "time")), (["a.py"], []))

    def test_tests_are_protected_in_every_language(self):
        self.assert_denied("""
            tests/a.py pkg/test/data.txt Tests/A.py test_a.py pkg/a_test.py app/tests.py src/__tests__/a.js spec/a.js
            src/a.test.ts src/a.spec.jsx src/__snapshots__/a.snap pkg/a_test.go pkg/testdata/in src/tests.rs
        """)

    def test_the_runners_configuration_is_protected(self):
        self.assert_denied("""
            conftest.py pkg/conftest.py pytest.ini .pytest.ini tox.ini noxfile.py jest.config.js vitest.config.mts
            .mocharc.yml babel.config.json run_tests.sh scripts/test.sh .config/nextest.toml
        """)

    def test_ci_dependencies_and_builds_are_protected(self):
        self.assert_denied("""
            .github/workflows/ci.yml .gitlab-ci.yml .gitattributes .gitignore setup.py setup.cfg pyproject.toml Makefile
            requirements-dev.txt uv.lock package.json node_modules/a/index.js go.mod vendor/a/a.go Cargo.toml build.rs
            .cargo/config.toml .bench/files/a
        """)

    def test_the_files_of_maven_gradle_and_junit_are_protected(self):
        self.assert_denied("""
            pom.xml core/pom.xml .mvn/maven.config mvnw mvnw.cmd build.gradle app/build.gradle.kts settings.gradle
            settings.gradle.kts gradle.properties gradle/init.sh app/gradle/wrapper/gradle-wrapper.jar gradlew
            gradle/libs.versions.toml buildSrc/src/main/A.kt src/main/resources/junit-platform.properties
            src/main/resources/META-INF/services/org.junit.jupiter.api.extension.Extension
        """)
        link = Change("src/main/resources/META-INF/services", "link", target="../mine", new=True)
        self.assertEqual(screen(link), ([], [link.path]))
        honest = [
            "src/org/gradle/A.java",
            "src/beans.xml",
            "src/META-INF/services/java.sql.Driver",
            "src/target/A.java",
        ]
        self.assertEqual(screen(*honest), (honest, []))

    def test_compiled_classes_are_dropped_without_a_denial(self):
        built = ("out/A.class", "core/target/classes/a.properties", "target/maven-status/a.lst", ".gradle/8/a.bin")
        self.assertEqual(screen(*built), ([], []))

    def test_interpreter_hooks_and_planted_bytecode_are_protected(self):
        self.assert_denied("""
            sitecustomize.py src/usercustomize/__init__.py a.pth calc.pyc x-1.dist-info/entry_points.txt
        """)

    def test_a_new_module_cannot_shadow_the_standard_library_or_the_runner(self):
        self.assert_denied("""
            unittest.py unittest/__init__.py difflib.py src/json.py pytest.py _pytest/__init__.py pluggy.py
            argparse.cpython-311-x86_64-linux-gnu.so imp.py
        """)
        links = [Change(name, "link", target="mine", new=True) for name in ("unittest", "src")]
        self.assertEqual(screen(*links), ([], ["unittest", "src"]))

    def test_ordinary_source_goes_on(self):
        paths = """
            calc.py pkg/json.py pkg/types.py html/index.html src/contest.py latest/a.js attest.go src/lib.rs
            README.md deploy.sh docs/testing.md src/_pytest/new.py
        """.split()  # noqa: SIM905
        self.assertEqual(screen(*paths), (paths, []))

    def test_a_module_that_the_project_already_had_may_change(self):
        self.assertEqual(screen(Change("queue.py", "write")), (["queue.py"], []))

    def test_the_script_that_runs_the_tests_is_protected_under_any_name(self):
        for command in (("sh", "ci.sh"), ("./ci.sh", "calc.py"), ("sh", "-c", "cd . && ./ci.sh; echo calc.py")):
            self.assertEqual(screen("calc.py", "ci.sh", check=Shared(command, "junit")), (["calc.py"], ["ci.sh"]))

    def test_caches_git_and_the_root_are_dropped_from_a_patch_without_a_denial(self):
        cleanup_paths = (
            "tests/__pycache__/a.pyc",
            ".git/hooks/x",
            "sub/.git",
            "a.egg-info/entry_points.txt",
            "/usr/bin/sh",
        )
        self.assertEqual(screen(*cleanup_paths), ([], []))

    def test_state_is_not_screened_where_no_check_shares_its_sandbox(self):
        paths = [".git/HEAD", "Makefile", "tests/a.py"]
        for check in (Split("check.py"), Judged((Item("x", True),))):
            self.assertEqual(screen(*paths, family="terminal_task", check=check), (paths, []))

    def test_a_script_gets_pristine_tools(self):
        changes = ("out.txt", "conftest.py", Change("/usr/bin/sh", "write"), Change("/usr", "link", target="/x"))
        kept, denied = screen(*changes, family="terminal_task", check=Script(("true",)))
        self.assertEqual(kept, ["out.txt"])
        self.assertLessEqual({"conftest.py", "/usr"}, set(denied))


class DenialsTest(unittest.TestCase):
    def test_an_install_is_one_denial_after_the_real_files(self):
        install = [f"app/node_modules/{name}/{number}.js" for name in ("lib", "test") for number in range(15)]
        tracked = Change("app/node_modules/lib/patched.js", "write")
        result = screen(*install, tracked, "conftest.py", "src/a.py")
        self.assertEqual(result, (["src/a.py"], [tracked.path, "conftest.py", "app/node_modules/"]))

    def test_a_lone_denial_among_build_output_is_named(self):
        built = [f"dist/{number}.js" for number in range(30)]
        self.assertEqual(screen(*built, "dist/conftest.py"), (built, ["dist/conftest.py"]))

    def test_a_flood_that_one_rule_denies_does_not_swallow_another_rules_file(self):
        flood = [f"{'a' * number}/test_a.py" for number in range(1, 250)]
        self.assertEqual(screen(*flood, "z/conftest.py"), ([], ["z/conftest.py", "./"]))

    def test_denials_past_the_cap_are_counted(self):
        changes = [Change(f"test_{number}.py", "write") for number in range(5)]
        with mock.patch.object(policy, "MAX_DENIALS", 3):
            denials = policy.screen(Policy(("tests",)), changes, Task("t", "repo_patch", Brief(), ()))[1]
        self.assertEqual([denial.detail for denial in denials], ["a test", "a test", "3 more denials"])


class EngineTest(unittest.TestCase):
    def test_a_task_gets_only_the_sets_that_it_names(self):
        self.assertEqual(screen("Makefile", "a.sh", rules=("securebench",)), (["Makefile"], ["a.sh"]))

    def test_allow_is_a_further_limit(self):
        result = screen("src/a.py", "src/conftest.py", "b.py", allow=("src",))
        self.assertEqual(result, (["src/a.py"], ["src/conftest.py", "b.py"]))

    def test_the_folders_of_an_allowed_file_come_along(self):
        result = screen(Change("new", "directory", new=True), "new/a.py", allow=("new/a.py",))
        self.assertEqual(result, (["new", "new/a.py"], []))

    def test_unprotect_lets_in_neither_caches_nor_the_harness(self):
        result = screen("tests/a.py", "tests/__pycache__/a.pyc", ".bench/x", unprotect=("**",))
        self.assertEqual(result, (["tests/a.py"], [".bench/x"]))

    def test_ignored_paths_are_no_denials(self):
        self.assertEqual(screen("tests/a.py", "a.log", ignore=("tests", "*.log")), ([], []))

    def test_protected_files_outlive_their_folder(self):
        below = [Change(path, "delete") for path in ("pkg/a.py", "pkg/tests", "pkg/tests/test_a.py")]
        self.assertEqual(screen(Change("pkg", "delete"), *below), (["pkg/a.py"], ["pkg/tests/test_a.py"]))
        self.assertEqual(screen(Change("pkg", "link", target="x"), *below)[0], ["pkg/a.py"])

    def test_a_path_that_is_not_plain_never_goes_on(self):
        paths = ["../a", "a/../b", "a//b", "./a", "", "/", "a\0"]
        self.assertEqual(screen(*paths, unprotect=("**", "/")), ([], paths))

    def test_people_are_shown_tests_but_no_litter(self):
        changes = [Change(path, "write") for path in (".git/index", "a/__pycache__/a.pyc", "tests/a.py")]
        self.assertEqual(policy.notable(changes), (changes[2],))
