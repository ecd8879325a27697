import json

from tests.formats.test_swebench import ROW, load
from tests.support import TempCase

TESTS = "diff --git a/tests/test_a.py b/tests/test_a.py\n+[case testOne]\n+[case testTwo]\n"
GONE = "diff --git a/tests/test_old.py b/tests/test_old.py\ndeleted file mode 100644\n"
JAVA = "diff --git a/src/test/ATest.java b/src/test/ATest.java\n"
CONFIG = {"test_cmd": "pytest -rA -x", "log_parser": "parse_log_pytest", "python": "3.9", "env_vars": None}


class FamilyTest(TempCase):
    def task(self, options=None, **fields):
        return load(self.tmp, ROW | {"test_patch": TESTS + GONE} | fields, **options or {})[0]

    def test_each_data_set_gets_its_own_image_and_command(self):
        gym, live = (
            "xingyaoww/sweb.eval.x86_64.org_s_calc-1:latest",
            "starryzhang/sweb.eval.x86_64.org_1776_calc-1:latest",
        )
        for fields, image, command in [
            ({"repo": "Project-MONAI/MONAI"}, gym, "pytest -rA tests/test_a.py"),
            ({"repo": "python/mypy"}, gym, "pytest -n0 -rA -k 'testOne or testTwo'"),
            ({"install_config": CONFIG, "docker_image": "own"}, "own", "pytest -rA -x tests/test_a.py"),
            ({"repo": "sympy/sympy", "test_cmds": ["a", "b"], "log_parser": "pytest"}, live, "a\nb"),
            ({"image_name": "own", "test_cmd": "go test -v", "log_parser": "parse_log_gotest"}, "own", "go test -v"),
        ]:
            with self.subTest(fields):
                task = self.task(**fields)
                self.assertEqual((task.refusal, task.brief.environment.image), (None, image))
                self.assertIn(f"Start Test Output'\n{command}\n:", dict(task.evaluation.files)["eval.sh"].decode())

    def test_an_image_without_conda_keeps_its_own_path(self):
        scripted = {"image": "own", "eval_script": "true", "log_parser": "parse_log_cargo"}
        for fields in (scripted, {"test_cmds": ["a"], "log_parser": "pytest"}):
            self.assertEqual(self.task(**fields).brief.environment.env, ())

    def test_the_agent_is_told_the_interface_that_the_tests_use(self):
        self.assertIn(
            "def plus(a, b)", self.task(install_config=CONFIG, interface="def plus(a, b)").steps[0].instruction
        )

    def test_a_parser_that_depends_on_the_instance_is_chosen_by_its_number(self):
        fields = {"image": "own", "eval_script": "true", "log_parser": "parse_log_jekyll"}
        self.assertEqual(self.task(instance_id="j-8761", **fields).checks[0].parser, "swebench-cucumber")
        self.assertIn("parse_log_jekyll", self.task(instance_id="j-1", **fields).refusal)

    def test_no_image_is_invented(self):
        extra = {"repo": "iterative/dvc", "meta": {}, "license": "MIT"}
        for fields in ({}, {"repo": "sympy/sympy", "install_config": CONFIG, "docker_image": None}, extra):
            with self.subTest(fields):
                self.assertIn("names no image", self.task(**fields).refusal)
                self.assertIsNone(self.task({"image": "mine"}, **fields).refusal)

    def test_what_cannot_be_honoured_is_refused_by_name(self):
        for word, fields in {
            "SWE-smith": {"repo": "swesmith/org__calc.1fd52536", "base_commit": None, "test_patch": None},
            "SWE-bench Pro": {"dockerhub_tag": "a", "FAIL_TO_PASS": None},
            "Multi-SWE-bench": {"f2p_tests": {}, "instance_id": None, "problem_statement": None},
            "SWE-PolyBench": {"F2P": "['a']"},
            "Multimodal": {"image_assets": json.dumps({"problem_statement": ["https://example.org/a.png"]})},
            "SWE-rebench V2": {"install_config": CONFIG | {"test_cmd": ["make check"]}},
            "install_config.run_as": {"install_config": CONFIG | {"run_as": "nobody"}},
            "eval_type": {"eval_type": "fail_only"},
            "test_command": {"test_command": "make check"},
            "bring a program": {"test_cmds": ["make check"], "log_parser": "def parser(log): ..."},
            "not Python's": {"test_patch": JAVA},
            "has no `log_parser`": {"test_patch": JAVA, "test_cmd": "mvn test"},
        }.items():
            with self.subTest(word):
                refused, sound = load(
                    self.tmp, [ROW | {"image": "own"} | fields, ROW | {"instance_id": "b", "image": "b"}]
                )
                self.assertIn(word, refused.refusal)
                self.assertIsNone(sound.refusal)
