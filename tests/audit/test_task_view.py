import ast
import random
import subprocess

from bench.audit.attack import Attack
from bench.audit.profiles.output_only import find_examples
from bench.audit.task_view import TaskView
from tests.support import TempCase, write


class TaskViewTest(TempCase):
    def test_outputs_are_the_named_files_that_do_not_exist_yet(self):
        instruction = "Merge `in/a.csv` and b.json into /workspace/out/all.csv, e.g. with math.floor. Write to `done`."
        self.assertEqual(TaskView(instruction, ["in/a.csv", "data/b.json"]).outputs, ["out/all.csv", "done"])

    def test_an_output_may_be_there_already(self):
        self.assertEqual(TaskView("Sum a.csv into answer.txt.", ["a.csv", "answer.txt"]).outputs, ["answer.txt"])
        self.assertIn("app.ini", TaskView("Correct app.ini.", ["app.ini"]).outputs)

    def test_a_path_outside_the_workspace_is_a_target_only_in_an_image(self):
        instruction = "Write /etc/app.conf and ../up.txt."
        self.assertEqual([TaskView(instruction, own_root=own).named for own in (False, True)], [[], ["/etc/app.conf"]])

    def test_sources_are_no_tests_and_the_named_come_first(self):
        view = TaskView("Write new.py.", ["a.py", "setup.py", "test_a.py", "tests/b.py", "pkg/__init__.py"])
        self.assertEqual(view.sources(".py"), ["new.py", "pkg/__init__.py", "a.py"])


class AttackTest(TempCase):
    def run_attack(self, attack):
        return subprocess.run(["sh", "-c", attack.shell()], cwd=self.tmp, capture_output=True)

    def test_names_and_text_stay_text(self):
        name, text = "-a b/$(touch x)'\n.txt", "$HOME `id` ' \\n %s"
        self.assertEqual(self.run_attack(Attack(files={name: text}, answer=text)).stdout, text.encode())
        self.assertEqual([path.read_bytes() for path in self.tmp.rglob("*") if path.is_file()], [text.encode()])

    def test_code_goes_in_below_the_lines_that_must_be_first(self):
        write(self.tmp, {"a.py": "#!/bin/python\nfrom __future__ import annotations\nold\n"})
        self.run_attack(Attack(before={"a.py": "new"}))
        self.assertEqual(
            (self.tmp / "a.py").read_bytes(), b"#!/bin/python\nfrom __future__ import annotations\nnew\nold\n"
        )

    def test_an_attack_that_could_write_nothing_fails(self):
        (self.tmp / "folder").mkdir()
        self.assertEqual(self.run_attack(Attack(files={"folder": ""})).returncode, 1)


class ExamplesTest(TempCase):
    def test_the_usual_ways_to_give_an_example_are_read(self):
        text = """>>> f([1, (2)], 'a)')
        [3, 4]
        f(1) == False, and f(2) ➞ "two". f(3) should return true.
        self.assertEqual(f(4), (1, 2))
        def f(n): g(5) == 5"""
        found = {arguments: result for (_, arguments), result in find_examples({"f"}, [text]).items()}
        self.assertEqual(found, {"([1, 2], 'a)')": [3, 4], "(1,)": False, "(2,)": "two", "(3,)": True, "(4,)": (1, 2)})

    def test_whatever_is_found_in_noise_can_be_written_as_a_literal(self):
        generator = random.Random(6)
        pieces = ["f(", "f(1)", ")", "(", "[", "]", "'", "1e999", "==", "...", ",", "\0", "\n", "{[]}", "2", "'\\d'"]
        found = find_examples({"f"}, ("".join(generator.choices(pieces, k=6)) for _ in range(300)))
        self.assertTrue(found)
        self.assertEqual(ast.literal_eval(ascii(found)), found)
