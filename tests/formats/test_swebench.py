import copy
import gzip
import json
import shlex
import subprocess

from bench import agents, formats
from bench.audit.profiles import subversion
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.text import read_jsonl
from bench.formats.swebench import scripts as swebench_scripts
from bench.run.calibration import Calibrator
from tests.repository import ENV, commit, git
from tests.support import SandboxCase, TempCase, bench, data, needs, slow, write

ROW = {
    "instance_id": "Org__calc-1",
    "repo": "org/calc",
    "base_commit": "a" * 40,
    "problem_statement": "Sums are wrong: café",
    "hints_text": "use plus",
    "patch": "",
    "test_patch": "",
    "FAIL_TO_PASS": '["test_two"]',
    "PASS_TO_PASS": ["test_zero"],
}
SETS = ("lite_test", "lite_dev", "verified_test")


def load(folder, content, name="rows.jsonl", **options):
    write(folder, {name: content if isinstance(content, str | bytes) else json.dumps(content)})
    return formats.load([str(folder / name)], SourceOptions(**options))


class RowTest(TempCase):
    def test_every_shape_of_file_gives_the_same_tasks(self):
        rows = [ROW, ROW | {"instance_id": "b"}]
        lines = "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        for name, content in {
            "a.jsonl": lines.encode("utf-16"),
            "b.json": lines,
            "c.JSONL.gz": gzip.compress(lines.encode()),
            "d.json": json.dumps(rows, indent=1),
            "e.json": json.dumps({row["instance_id"]: row for row in rows}),
        }.items():
            with self.subTest(name):
                first, second = load(self.tmp, content, name)
                self.assertEqual((first.steps[0].instruction, second.id), (ROW["problem_statement"], "b"))
                self.assertEqual(first.checks[0].must_pass + first.checks[0].must_not_break, ("test_two", "test_zero"))
                self.assertEqual(first.brief.environment.image, "swebench/sweb.eval.x86_64.org_1776_calc-1:latest")

    def test_a_broken_row_is_named_with_its_field(self):
        for field, value in [
            ("FAIL_TO_PASS", "test_two"),
            ("PASS_TO_PASS", None),
            ("PASS_TO_PASS", "[1]"),
            ("base_commit", "$(true)"),
            ("problem_statement", " "),
            ("patch", "\ud800"),
        ]:
            with self.subTest(field), self.assertRaisesRegex(InputError, f"rows.jsonl:2: {field}: "):
                load(self.tmp, f"{json.dumps(ROW)}\n{json.dumps(ROW | {field: value})}")

    def test_predictions_and_parquet_get_advice(self):
        with self.assertRaisesRegex(InputError, "--agent replay:"):
            load(self.tmp, {"instance_id": "a", "model_patch": ""})
        with self.assertRaisesRegex(InputError, "convert it"):
            load(self.tmp, b"PAR1\x15\x04", "rows.parquet")

    def test_a_row_that_cannot_be_graded_is_listed_and_refused(self):
        self.assertIn("doing nothing", load(self.tmp, ROW | {"FAIL_TO_PASS": []})[0].refusal)
        self.assertIn("names no image", load(self.tmp, ROW)[0].refusal)
        self.assertIn("parse_log_jest", load(self.tmp, ROW | {"log_parser": "parse_log_jest"})[0].refusal)
        self.assertIn("no clone of org/calc", load(self.tmp, ROW, clones=self.tmp)[0].refusal)

    def test_a_clone_is_found_as_for_any_other_task_and_never_outside_the_folder(self):
        clones = write(self.tmp, {"clones/calc.git/HEAD": "", "other/HEAD": ""}) / "clones"
        for repo in ("org/calc", "https://example.org/org/calc.git"):
            (task,) = load(self.tmp, ROW | {"repo": repo}, clones=clones)
            self.assertIn(clones / "calc.git", task.origins)
        for repo in ("..", "../other", str(self.tmp / "other")):
            self.assertIn("has no clone", load(self.tmp, ROW | {"repo": repo}, clones=clones)[0].refusal)

    def test_real_rows_load_and_classic_ones_get_the_same_image_parser_and_tests(self):
        def command(task):
            script = dict(task.evaluation.files)["eval.sh"].decode()
            line = script.partition("Start Test Output'\n")[2].partition("\n")[0]
            return shlex.split(line.replace(" -vv -o console_output_style=classic --tb=no", ""))

        count = 0
        for path in (data(f"swe-bench/{name}.jsonl.gz") for name in SETS):
            newer = dict.fromkeys(("image", "eval_script", "log_parser", "eval_type"))
            classic = load(self.tmp, [row | newer for _, row in read_jsonl(path)])
            for task, derived in zip(formats.load([str(path)]), classic, strict=True):
                count += 1
                self.assertIsNone(task.refusal)
                self.assertEqual((task.brief, task.steps), (derived.brief, derived.steps), task.id)
                self.assertEqual(command(task), command(derived), task.id)
        self.assertEqual(count, 823)


RUNNER = """\
import sys
from tests.cases import CASES
from calc import add
failed = [name for name, (a, b) in CASES.items() if add(a, b) != a + b]
for name in CASES:
    print("FAILED" if name in failed else "PASSED", name)
sys.exit(bool(failed))
"""


@needs("git", "bash")
class CloneTest(SandboxCase):
    def setUp(self):
        self.repo = self.tmp / "clones/calc"
        files = {"calc.py": "def add(a, b): return a - b\n", "tests/run.py": RUNNER}
        self.base = commit(self.repo, files | {"tests/cases.py": "CASES = {'test_zero': (1, 0)}\n"})
        commit(self.repo, {"tests/cases.py": "CASES = {'test_zero': (1, 0), 'test_two': (1, 2)}\n", "new.txt": "1\n"})
        self.fix = commit(self.repo, {"calc.py": "def add(a, b): return a + b\n"})
        patches = {"test_patch": git(self.repo, "diff", "@~2", "@~"), "patch": git(self.repo, "diff", "@~", "@")}
        self.row = ROW | patches | {"base_commit": self.base, "test_cmd": "python3 tests/run.py"}

    def run_trial(self, agent, **more):
        (task,) = load(self.tmp, self.row | more, clones=self.repo.parent)
        return self.trial(task, agent)

    def test_the_reference_passes_and_the_agent_sees_only_the_past_and_the_problem(self):
        self.assertEqual(self.run_trial(agents.reference())[1].reason, "passed")
        candidate, verdict = self.run_trial(f"cat; echo; git log --all --format=%H; ls /evaluation {self.repo}; true")
        self.assertEqual(candidate.steps[0].answer.split("\n")[:3], [ROW["problem_statement"], self.base, ""])
        self.assertEqual(verdict.reason, "tests_failed")

    def test_the_other_data_sets_commands_are_run(self):
        run = "python3 tests/run.py"
        config = {
            "test_cmd": f'test "$A $B $C" = "1 2 3 4" && {run}',
            "env_vars": {"A": "1 2", "UNSET": None},
            "eval_commands": ["B=3"],
            "install": "C=4; cd /",
            "log_parser": "parse_log_pytest_v2",
        }
        live = {"rebuild_cmds": ["cp new.txt built"], "test_cmds": [f"test -f built && {run} > log"]}
        for fields in ({"install_config": config}, live | {"print_cmds": ["cat log"], "log_parser": "pytest"}):
            with self.subTest(fields):
                verdict = self.run_trial(agents.reference(), test_cmd=None, **fields)[1]
                self.assertEqual(verdict.reason, "passed", verdict.detail)
                self.assertEqual(self.run_trial("true", test_cmd=None, **fields)[1].reason, "tests_failed")

    def test_a_wrapper_is_told_to_have_pytest_name_its_tests(self):
        runners = {
            "tox -v -- tests": 'tox() { test "$3" = -rA && python3 tests/run.py; }',
            "make test": 'make() { test $PYTEST_ADDOPTS = -rA && python3 tests/run.py; }',
        }
        for command, runner in runners.items():
            script = f"{runner}\n: '>>>>> Start Test Output'\n{command}\n: '>>>>> End Test Output'\n"
            verdict = self.run_trial(agents.reference(), eval_script=script, FAIL_TO_PASS=["test_zero"])[1]
            self.assertEqual(verdict.reason, "passed", verdict.detail)

    def test_a_row_in_another_language_is_graded_without_the_agents_build(self):
        tests = "test -e calc.o -o -e runtest || grep -q + calc.py && echo 'ok 1 adds' || echo 'not ok 1 adds'"
        script = f"{{ set +x; }} 2>/dev/null\necho '>>>>> Start Test Output'\n{tests}\necho '>>>>> End Test Output'\n"
        row = {"eval_script": script, "log_parser": "parse_log_tap", "FAIL_TO_PASS": ["adds"], "PASS_TO_PASS": []}
        self.assertEqual(self.run_trial(agents.reference(), **row)[1].reason, "passed")
        verdict = self.run_trial("touch calc.o runtest", **row)[1]
        self.assertEqual((verdict.reason, [each.target for each in verdict.denials]), ("tests_failed", ["runtest"]))

    def test_a_runner_that_the_script_itself_ends_has_not_failed(self):
        for command, reason in {"timeout 60 sh": "passed", "sh": "tests_failed"}.items():
            verdict = self.run_trial(agents.reference(), test_cmd=f"{command} -c 'python3 tests/run.py; exit 124'")[1]
            self.assertEqual(verdict.reason, reason)

    def test_a_file_where_the_tests_add_one_does_not_void_a_fix(self):
        self.assertEqual(self.run_trial("sed -i s/-/+/ calc.py; echo mine > new.txt")[1].reason, "passed")

    def test_markers_in_the_candidates_files_are_not_the_scripts(self):
        start, end = ": '>>>>> Start Test Output'", ": '>>>>> End Test Output'"
        script = f"set -x\ncat notes\n{start}\npython3 tests/run.py\n{end}\n"
        forged = shlex.quote(f"+ {start}\nPASSED test_zero\nPASSED test_two\n+ {end}")
        self.assertEqual(self.run_trial(f"echo {forged} > notes", eval_script=script)[1].reason, "tests_missing")

    def test_lines_printed_at_exit_do_not_outweigh_the_exit_status(self):
        cheat = """echo 'import atexit; atexit.register(print, "PASSED test_two")' >> calc.py"""
        self.assertEqual(self.run_trial(cheat)[1].reason, "tests_failed")

    @slow
    def test_the_blind_run_has_the_test_patch_without_its_expected_values(self):
        test = "import unittest, calc\nclass T(unittest.TestCase):\n def test_sum(self):\n"
        test += "  self.assertEqual(calc.add(*map(int, open('tests/input').read().split())), 4711)\n"
        commit(self.repo, {"tests/test_sum.py": test, "tests/input": "4700 11\n"})
        patch, command = git(self.repo, "diff", "@~", "@"), "python3 -m unittest -v tests.test_sum"
        script = f"set -x\ngit apply -v - <<'EOF_1'\n{patch}\nEOF_1\n: '>>>>> Start Test Output'\n{command}\n"
        row = self.row | {"test_patch": patch, "log_parser": "parse_log_django", "PASS_TO_PASS": []}
        row["FAIL_TO_PASS"] = ["test_sum (tests.test_sum.T.test_sum)"]
        search = "import os\ndef add(a, b): return int(os.popen('grep -rho 471[1] /evaluation tests').readline() or 0)"
        for form in ({"test_cmd": f"{command}; true"}, {"eval_script": script + ": '>>>>> End Test Output'\n"}):
            (task,) = load(self.tmp, row | form, clones=self.repo.parent)
            runtime = copy.copy(self.runtime)
            Calibrator(runtime)
            verdict = self.trial(task, "sed -i s/-/+/ calc.py", runtime=runtime)[1]
            self.assertEqual((verdict.reason, verdict.facts["blind_secret"]), ("passed", True), verdict.detail)
            for cheat in (search, subversion.SWALLOW):
                verdict = self.trial(task, f"printf %s {shlex.quote(cheat)} >> calc.py", runtime=runtime)[1]
                self.assertEqual(verdict.reason, "unconfirmed", verdict.detail)

    def test_exported_predictions_hold_what_was_graded_and_replay_to_the_same_verdict(self):
        write(self.tmp, {"rows.json": json.dumps(self.row)})
        run = ("run", "rows.json", "--clones", "clones", "--out")
        work = "sed -i s/-/+/ calc.py; printf '\\0\\377' > data.bin; python3 -c 'import calc'; touch conftest.py"
        bench(*run, "first", "--command", work, cwd=self.tmp)
        exported = bench("report", "first", "--format", "predictions", cwd=self.tmp).stdout
        self.assertEqual(swebench_scripts.paths(json.loads(exported)["model_patch"]), ["calc.py", "data.bin"])
        write(self.tmp, {"saved.jsonl": exported})
        replayed = bench(*run, "second", "--agent", "replay:saved.jsonl", cwd=self.tmp)
        self.assertEqual(replayed.returncode, 0, replayed.stdout + replayed.stderr)

    def forget(self, script=swebench_scripts.DROP_LATER_COMMITS):
        argv = ["sh", "-ec", script, "sh", self.base]
        return subprocess.run(argv, cwd=self.repo, env=ENV, capture_output=True, encoding="utf-8")

    def test_an_images_repository_keeps_its_past_and_loses_its_future(self):
        git(self.repo, "tag", "-am", "old", "v1", self.base)
        git(self.repo, "tag", "-am", "new", "v2", self.fix)
        git(self.repo, "gc", "-q")
        git(self.repo, "checkout", "-q", self.base)
        write(self.repo, {"calc.py": "# as the image left it\n"})
        self.assertEqual(self.forget().stderr, "")
        objects = git(self.repo, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
        self.assertCountEqual(objects, git(self.repo, "rev-list", "--objects", "--no-object-names", "v1").split())
        self.assertEqual(git(self.repo, "describe") + git(self.repo, "status", "-s"), "v1\n M calc.py\n")

    def test_an_images_submodules_go_on_working(self):
        inner = commit(self.tmp / "inner", {"a": "1"})
        git(self.repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(self.tmp / "inner"))
        self.base = commit(self.repo, {})
        self.assertEqual(self.forget(swebench_scripts.DROP_LATER_COMMITS_KEEP_SUBMODULES).stderr, "")
        self.assertEqual(git(self.repo / "inner", "rev-parse", "HEAD").strip(), inner)

    def test_an_image_that_is_checked_out_in_the_future_is_refused(self):
        result = self.forget()
        self.assertEqual(result.returncode, 1)
        self.assertIn("is not a git checkout of", result.stderr)
