import json

from bench import agents, run
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Split
from bench.formats import exercism, load
from bench.run.calibration import Calibrator
from bench.runtime import Runtime
from scripts import compare_cheats
from tests.support import SandboxCase, bench, write

FILES = {"solution": ["two_fer.py"], "test": ["two_fer_test.py", "words.py"], "example": [".meta/example.py"]}
TEST = """\
import unittest
from two_fer import two_fer
from words import WANT

class TwoFerTest(unittest.TestCase):
    def test_name(self):
        self.assertEqual(two_fer("Zoë"), WANT)
"""


def exercise(folder, **files):
    return write(
        folder,
        {
            ".meta/config.json": "\ufeff" + json.dumps({"files": FILES | files, "blurb": "Share."}),
            ".meta/example.py": "def two_fer(name):\n    return f'One for {name}'\n",
            ".docs/instructions.md": "# Instructions\r\n\r\nShare a biscuit.\r\n".encode("utf-16"),
            ".docs/instructions.append.md": "Be polite.",
            ".docs/hints.md": "A hint.",
            "two_fer.py": "def two_fer(name):\n    pass\n",
            "two_fer_test.py": TEST,
            "words.py": "WANT = 'One for Zoë'",
        },
    )


class ExercismTest(SandboxCase):
    def test_the_agent_gets_the_stub_and_the_instructions_but_no_test(self):
        (task,) = load([str(exercise(self.tmp / "two-fer"))])
        self.assertEqual((task.id, task.checks), ("two-fer", (Split("two_fer_test.py", ("two_fer",)),)))
        self.assertEqual([name for name, _ in task.brief.public.files], ["two_fer.py"])
        self.assertRegex(task.steps[0].instruction, r"(?s)^# Instructions\n\nShare a biscuit.\n\nBe polite.*two_fer.py")
        self.assertNotIn("A hint", task.steps[0].instruction)

    def test_the_example_passes_and_the_stub_fails(self):
        (task,) = load([str(exercise(self.tmp / "two-fer"))])
        reasons = [self.trial(task, agent)[1].reason for agent in (agents.reference(), agents.noop())]
        self.assertEqual(reasons, ["passed", "tests_failed"])

    def test_the_shared_form_that_cheats_are_compared_on_has_its_own_calibration(self):
        (task,) = load([str(exercise(self.tmp / "two-fer"))])
        shared = compare_cheats.as_shared(task)
        cheat = compare_cheats.with_code(task, compare_cheats.CHEATS["patch it selectively"])
        with Runtime.open([task], run.RunOptions()) as runtime:
            Calibrator(runtime).of(task)
            reasons = [compare_cheats.grade(shared, each, runtime).reason for each in (task.reference, cheat)]
        self.assertEqual(reasons, ["passed", "unconfirmed"])

    def test_of_several_tracks_only_python_is_taken_and_the_others_are_named(self):
        exercise(self.tmp / "rust/exercises/practice/two-fer", solution=["Cargo.toml", "src/lib.rs"])
        exercise(self.tmp / "go/exercises/practice/two-fer", solution=["two_fer.go"])
        exercise(self.tmp / "python/exercises/practice/two-fer")
        self.assertEqual([task.id for task in load([str(self.tmp)])], ["two-fer"])
        self.assertIn("left out: go (1), rust (1)", bench("list", self.tmp).stderr)
        done = bench("run", self.tmp, "--out", self.tmp / ".run")
        self.assertIn("Not in the score, 2 excluded tasks: go/two-fer, rust/two-fer", done.stdout)
        with self.assertRaisesRegex(InputError, r"no task to run: .* left out: go \(1\)$"):
            load([str(self.tmp / "go")])

    def test_a_broken_config_is_named_by_its_field(self):
        (self.tmp / "outside.py").touch()
        for key, names in (("test", []), ("test", ["gone.py"]), ("example", ["../outside.py"]), ("solution", "a.py")):
            with self.subTest(names), self.assertRaisesRegex(InputError, f"config.json: files.{key}: "):
                exercism.load(exercise(self.tmp / "two-fer", **{key: names}), SourceOptions())
