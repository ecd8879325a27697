import contextlib
import importlib
import io
import re
import shlex
import subprocess
import sys
import unittest

from bench import cli
from tests.compatibility import interface
from tests.support import TempCase, bench, environment, write


class MainTest(TempCase):
    def refusal(self, *argv, **options):
        done = bench(*argv, cwd=self.tmp, **options)
        self.assertEqual((done.returncode, done.stderr.count("\n")), (2, 1), done.stderr)
        return done.stderr

    def test_a_mistyped_flag_is_answered_with_the_nearest(self):
        self.assertIn("no flag '--limti'; did you mean '--limit'?", self.refusal("list", "--limti=2"))
        self.assertIn("list --help", self.refusal("list", "--zzzzzzzz"))

    def test_a_flag_that_the_short_help_leaves_out_is_still_suggested(self):
        self.assertIn("did you mean '--scratch-gb'?", self.refusal("run", "--scrach-gb=2"))
        self.assertIn("run --help-all", self.refusal("run", "--zzzzzzzz"))

    def test_an_older_python_gets_one_line_that_says_what_is_needed(self):
        code = "import sys; sys.hexversion = 0x030A0CF0; sys.modules['tomllib'] = None; import bench.__main__"
        done = subprocess.run([sys.executable, "-c", code], env=environment(), capture_output=True, text=True)
        self.assertEqual(done.returncode, 2)
        self.assertRegex(done.stderr, r"\Abench needs Python 3.11 or later.*\n\Z")

    def test_help_takes_a_command(self):
        self.assertIn("usage: python -m bench sign", bench("help", "sign").stdout)

    def test_a_path_that_the_locale_cannot_spell_gets_the_remedy(self):
        write(self.tmp, {"suite.toml": 'tasks = ["tâches/*"]'})
        ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        self.assertIn("PYTHONUTF8=1", self.refusal("list", "suite.toml", env=ascii_only))

    def test_an_empty_config_is_called_empty(self):
        write(self.tmp, {"tester.yaml": ""})
        self.assertIn("is empty", self.refusal("run", "--config", "tester.yaml"))


class HelpTest(unittest.TestCase):
    LONG = ("run", "audit", "evals", "validate", "prepare", "regrade", "shell", "new")

    def shown(self, *words):
        with contextlib.redirect_stdout(io.StringIO()) as output, self.assertRaises(SystemExit) as stopped:
            cli.main(words)
        self.assertEqual(stopped.exception.code, 0)
        return output.getvalue()

    def listed(self, *words):
        return re.findall(r"(?m)^  (?:-h, )?(-[\w-]+)", self.shown(*words))

    def test_no_help_lists_many_flags(self):
        for name in cli.COMMANDS:
            self.assertLessEqual(len(self.listed(name, "--help")), 14, name)

    def test_a_short_help_ends_by_naming_the_full_one_which_has_every_flag(self):
        flags = interface.flags()
        for name in self.LONG:
            self.assertIn(f"{name} --help-all", self.shown(name, "-h").splitlines()[-1])
            self.assertEqual(set(self.listed(name, "--help-all")), set(flags[name]) - {"-h", "-v"})

    def test_the_examples_parse_and_use_only_flags_that_are_shown(self):
        for name in self.LONG:
            short = importlib.import_module(f"bench.cli.{name}").SHORT_HELP
            for example in short.examples:
                given = cli.parse([name, *shlex.split(example)]).flags
                self.assertLessEqual(set(given), {flag.lstrip("-") for flag in short.flags.split()}, example)
