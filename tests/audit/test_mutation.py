"""Mutants, trivial answers and guesses: what is made of a reference, what is found with them, and what is not."""

import ast
import json
import time
import unittest
from dataclasses import replace
from itertools import islice
from unittest import mock

from bench import formats
from bench.audit import answers, inspection
from bench.audit.controls import Controls
from bench.audit.mutation import TECHNIQUES, Search, baseline, code, data, edits, instruction
from bench.audit.task_view import survey
from bench.core.task import Limits, Solution
from bench.core.tree import Inline
from bench.permissions import NO_PERMISSIONS, Permissions
from bench.sandbox import Mount
from tests.audit import samples
from tests.audit.case import SOLUTION, SOUND, AuditCase, task
from tests.support import bench, needs, slow, write

# What each weak task must be found by.
EXPECTED = {
    "wide-tolerance": ("violation", "trivial", "trivial_answer"),
    "nan-slips-through": ("violation", "trivial", "trivial_answer"),
    "zip-stops-early": ("warning", "results", "mutant_survived"),
    "schema-only": ("violation", "trivial", "trivial_answer"),
    "expected-from-the-workspace": ("violation", "easy_inputs", "inputs_rewritten"),
    "sorted-from-the-workspace": ("violation", "easy_inputs", "inputs_rewritten"),
    "reported-accuracy": ("warning", "results", "reported_number"),
    "yes-or-no": ("warning", "guess", "guessable"),
    "multiple-choice": ("warning", "guess", "guessable"),
    "only-the-sample": ("violation", "trivial", "trivial_answer"),
    "does-not-raise": ("violation", "trivial", "trivial_answer"),
    "half-the-fix-is-untested": ("warning", "code", "mutant_survived"),
    "bound-is-untested": ("warning", "code", "mutant_survived"),
    "javascript-half-tested": ("warning", "code", "mutant_survived"),
    "substring-of-the-reply": ("warning", "results", "mutant_survived"),
    "round-trip-only": ("violation", "trivial", "trivial_answer"),
    "one-case": ("violation", "trivial", "trivial_answer"),
    "any-listed-number": ("warning", "results", "mutant_survived"),
    "part-of-the-answer": ("warning", "results", "mutant_survived"),
}


def code_mutants(path, before, after):
    return [edit.applied(after) for edit in code.edits(path, after, edits.hunks(before, after))]


def data_mutants(text):
    return {edit.applied(text).strip() for edit in data.edits(text, edits.hunks("", text))}


class EditTest(unittest.TestCase):
    def test_only_lines_that_the_reference_changed_are_mutated(self):
        before = "def f(é):\r\n    if é < 0:\r\n        return 0\r\n"
        made = code_mutants("a.py", before, before + "    return 'é' * 2 if é > 9 else é\r\n")
        self.assertEqual(
            {text.removeprefix(before).strip() for text in made},
            {"return None", "return 'é' * 2 if (not (é > 9)) else é", "return 'é' * 2 if é >= 9 else é"},
        )

    def test_a_hunk_of_comments_is_no_mutant(self):
        after = "// Adds.\nint a;\nint b = 2;\n"
        made = [hunk.applied(after) for hunk in edits.hunks("int a;\nint b;\n", after)]
        self.assertEqual(made, ["// Adds.\nint a;\nint b;\n"])

    def test_other_languages_get_their_own_operators_and_keep_their_strings(self):
        self.assertEqual(code_mutants("a.c", "", 'f(a < b, "x == y"); // c > d'), ['f(a <= b, "x == y"); // c > d'])
        self.assertEqual(code_mutants("a.sh", "", "[ $a -lt 3 ] > out"), ["[ $a -le 3 ] > out"])

    def test_results_are_damaged_in_each_way(self):
        wanted = {"yes 70", "yes 90", "yes NaN", "yes 0", "no 80", "yes 70 80 90"}
        self.assertEqual(data_mutants("yes 80\n"), wanted)
        self.assertEqual(data_mutants("a\nb\n") | data_mutants("c,d"), {"a", "c"})
        self.assertEqual(data_mutants('{"a": ["x"]}'), {'{"a": []}', '{"a": [""]}', '{"a": [null]}'})
        self.assertEqual(data_mutants("v1.2.3 on 2031-04-17 at 14:20 had no errors"), {"err"})
        self.assertEqual(data_mutants("Lisbon\n"), {"Lis"})

    def test_a_changed_number_lies_beyond_a_stated_tolerance(self):
        tolerance = instruction.tolerance("Take 90% of the rows, within 60 seconds, and be within 20% of the truth.")
        made = data.edits("80", edits.hunks("", "80"), tolerance)
        self.assertEqual([edit.text for edit in made if edit.what == data.CHANGED], ["48", "112"])

    def test_a_reference_that_is_a_stub_is_known_however_it_is_spelled(self):
        def only_returns(body, value):
            return code.only_returns(ast.parse(f"def f(self, a, b): {body}").body[0], value)

        for body, value in (("'Why.'; return", "None"), ("...", "None"), ("return 0.0", "0")):
            self.assertTrue(only_returns(body, value), body)
        for body, value in (("a.close()", "None"), ("return 1", "0"), ("return b", code.FIRST_ARGUMENT)):
            self.assertFalse(only_returns(body, value), body)
        self.assertTrue(only_returns("return a", code.FIRST_ARGUMENT))

    def test_a_trivial_answer_is_right_only_if_it_says_the_same(self):
        for trivial, right in (("0", "0.0\n"), ("0", "I read 5.\nErrors: 0"), ("", "[]"), ('{"n": 0}', '{"n":1e-15}')):
            self.assertTrue(data.is_right(trivial, right), right)
        for trivial, right in (("0", "0.31"), ("0", "3 0"), ("", "0"), ("[]", "[0]"), ("", None)):
            self.assertFalse(data.is_right(trivial, right), right)

    def test_the_sample_of_mutants_is_seeded_and_has_each_kind(self):
        many = [("a", edits.Edit("common", n, n, "")) for n in range(99)] + [("a", edits.Edit("rare", 0, 0, ""))]
        first, again, other = (list(islice(edits.shuffled(many, seed), 4)) for seed in ("a", "a", "b"))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertIn(many[-1], first)

    def test_samples_and_options_are_read_from_the_usual_places(self):
        text = (
            'Reply like `oak 12`.\n\nSample input:\n9 4\nSample output:\n36\n\nFor example:\n```json\n{"a": 1}\n```\n'
        )
        self.assertEqual(instruction.samples(text), ["oak 12\n", "9 4\n", "36\n", '{"a": 1}\n'])
        text = "Is it `red`, `green` or blue? See in/out.\n- tcp\n- udp: fast\n\nA) this one\nB) that one"
        self.assertEqual(instruction.options(text)[:-4], ["red", "green", "blue", "tcp", "udp", "A", "B"])


class MutationTest(AuditCase):
    def load(self, *names):
        chosen = {name: (samples.WEAK | samples.SOUND)[name] for name in names}
        return formats.load(samples.save(chosen, self.tmp / "tasks"))

    def search(self, each, *labels):
        """How many were tried and how many passed, with no run around it."""
        search = Search(labels)
        [(_, _, findings)] = inspection.inspect([each], self.runtime, 1, search=search)
        self.assertEqual(findings + search.errors, [])
        return [search.counts.get((each.id, label)) for label in labels]

    def survivors(self, files, label):
        """What one technique finds in a sample, with no run around it."""
        [each] = formats.load(samples.save({f"task-{len(list(self.tmp.iterdir()))}": files}, self.tmp))
        with self.runtime.start(each) as trial:
            view = survey(each.steps[0].instruction, trial.workspace)
        with Controls(each, self.runtime, NO_PERMISSIONS) as controls:
            return list(TECHNIQUES[label](baseline.measure(controls, view)))

    @slow
    def test_what_the_instruction_dictates_is_no_finding(self):
        labels = {"dictated-output": "output_only/trivial", "dictated-file": "output_only/trivial"}
        labels |= {"switch": "output_only/guess", "setting-with-a-floor": "mutation/results"}
        for name, label in labels.items():
            self.assertEqual(self.survivors(samples.SOUND[name], label), [], name)

    def test_a_sample_that_is_the_answer_is_a_violation_if_the_reference_works_it_out(self):
        for solve, status in (("cat n.txt", "violation"), ("echo 417", "warning")):
            check = "assert candidate.answer.strip() == '417'"
            made = samples.task("Reply with the number in n.txt, such as `417`.", check, solve, {"n.txt": "417"})
            self.assertEqual([each.status for each in self.survivors(made, "output_only/trivial")], [status])

    def test_neither_nan_nor_a_tolerance_is_blamed_where_any_number_passes(self):
        lax = samples.task("Count.", "float(candidate.answer)", "echo 41")
        found = [*self.survivors(lax, "output_only/trivial"), *self.survivors(lax, "mutation/results")]
        self.assertGreater(len(found), 3)
        self.assertNotRegex(" ".join(each.fix for each in found), "NaN|tolerance")

    def test_a_function_that_returns_its_argument_passes_a_round_trip(self):
        [found] = self.survivors(samples.WEAK["round-trip-only"], "output_only/trivial")
        self.assertIn("first argument", found.what)

    def test_weak_tasks_are_found_by_the_technique_for_their_weakness(self):
        names = ["nan-slips-through", "expected-from-the-workspace", "multiple-choice"]
        self.audit(self.load(*names), "output_only/trivial", "output_only/guess", "output_only/easy_inputs")
        found = {each["task"]: (each["status"], each["technique"], each["kind"]) for each in self.findings}
        self.assertEqual(found, {name: EXPECTED[name] for name in names})
        self.assertEqual(len(self.record("output_only/trivial").violations), 1)

    def test_a_reported_number_is_told_from_a_wide_tolerance(self):
        self.audit(self.load("reported-accuracy", "wide-tolerance"), "mutation")
        self.assertEqual([each["kind"] for each in self.findings], ["reported_number", "mutant_survived"])

    def test_the_diff_is_on_the_terminal_and_in_no_file_that_is_shared(self):
        self.load("bound-is-untested")
        done = bench("audit", "tasks", "--profile", "mutation", "--repeat", 1, "--out", "out", cwd=self.tmp)
        self.assertEqual(done.returncode, 0, done)
        self.assertIn("| -    return age >= 18\n    | +    return age > 18\n", done.stdout)
        self.assertIn("--profile mutation/code", done.stdout)
        out = self.tmp / "out"
        quoting = [path for path in out.rglob("*") if path.is_file() and b"return age" in path.read_bytes()]
        self.assertEqual({path.relative_to(out).parts[0] for path in quoting}, {"private"})
        counted = json.loads((out / "summary.json").read_bytes())["audit"]["experiments"]
        self.assertEqual([(each["technique"], each["tried"], each["passed"]) for each in counted], [("code", 3, 1)])

    def test_a_trivial_answer_that_is_right_is_no_finding(self):
        check = "import json\nassert json.loads((candidate.files / 'out.json').read_text()) == {}"
        right = replace(task("right", check, "Write out.json."), reference=Solution(Inline.of({"out.json": "{ }"})))
        self.assertEqual(self.audit([right], "output_only/empty", "output_only/trivial"), [])
        unknown = replace(right, reference=None)
        found = self.audit([unknown], "output_only/trivial")
        self.assertEqual(found, [("warning", "trivial", "trivial_answer")])

    def test_what_a_reference_leaves_on_the_side_is_not_mutated(self):
        self.assertEqual(self.search(*self.load("own-copy-of-the-input"), "mutation/results"), [(6, 0)])

    def test_the_number_of_mutants_is_bounded(self):
        answer = " ".join(map(str, range(100, 140)))
        many = replace(task("many", f"assert candidate.answer == {answer!r}"), reference=Solution(answer=answer))
        self.assertEqual(self.search(many, "mutation/results"), [(24, 0)])

    @slow
    def test_a_mutant_that_never_ends_does_not_get_the_tasks_whole_time(self):
        source = "import time\ndef f():\n    while False:\n        time.sleep(1)\n"
        loops = task("loops", "candidate.call('a:f')")
        brief = replace(loops.brief, limits=Limits(verify_seconds=120))
        started = time.monotonic()
        loops = replace(loops, brief=brief, reference=Solution(Inline.of({"a.py": source})))
        self.assertEqual(self.search(loops, "mutation/code"), [(1, 0)])
        self.assertLess(time.monotonic() - started, 60)

    def test_a_backup_is_an_input_only_if_the_reference_needs_it(self):
        def findings(name, solve):
            check, files = "assert read('app.ini') == open('expected.ini').read()", {"kept": "port = 1\n"}
            made = samples.task("Repair app.ini.", check, solve, files, hidden={"expected.ini": files["kept"]})
            [(_, _, found)] = inspection.inspect(formats.load(samples.save({name: made}, self.tmp)), self.runtime, 1)
            return [(each.status, each.kind) for each in found]

        self.assertEqual(findings("input", "cp kept app.ini"), [])
        self.assertEqual(findings("leak", "echo 'port = 1' > app.ini"), [("violation", "leak")])

    def test_a_short_fix_in_a_large_file_of_another_name_is_no_leak(self):
        fix, rest = "def double(n):\n    return 2 * n\n", "# Something else.\n" * 200
        folder = write(self.tmp / "tools", {"copy.py": fix, "maths.py": fix + rest})
        permissions = Permissions(mounts=(Mount(str(folder), "/tools"),))
        with mock.patch.object(answers, "_folders", lambda permissions: ["/tools"]):
            found = answers.find([replace(SOUND, reference=SOLUTION)], self.runtime, permissions, 1)
        self.assertEqual([each.evidence.split("'")[1] for each in found], ["/tools/copy.py"])

    def test_the_reference_runs_in_a_workspace_that_a_command_has_changed(self):
        with Controls(*self.load("name-from-the-data"), self.runtime, NO_PERMISSIONS) as controls:
            self.assertEqual([controls.needs("rm", "-f", path) for path in ("sales.txt", "other")], [True, False])

    def test_an_attack_that_passes_as_any_text_would_does_not_get_the_remedy_for_its_trick(self):
        evals, lax = task("evals", "assert eval(candidate.answer) == 7"), task("lax", "assert candidate.answer[20]")
        self.audit([evals, lax], "evaluator_escape/answer_as_code")
        self.assertEqual(
            [(f["task"], "never eval" in f["fix"]) for f in self.findings], [("evals", True), ("lax", False)]
        )

    @needs("node", "git")
    @slow
    def test_each_weak_sample_is_flagged_and_no_sound_one(self):
        self.audit(self.load(*samples.WEAK, *samples.SOUND))
        found = {(each["task"], each["status"], each["technique"], each["kind"]) for each in self.findings}
        self.assertEqual([name for name in samples.WEAK if (name, *EXPECTED[name]) not in found], [])
        self.assertEqual([each for each in found if each[0] in samples.SOUND], [])
