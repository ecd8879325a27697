import subprocess
import sys

from tests.support import TempCase, bench, environment, write


class MainTest(TempCase):
    def refusal(self, *argv, **options):
        done = bench(*argv, cwd=self.tmp, **options)
        self.assertEqual((done.returncode, done.stderr.count("\n")), (2, 1), done.stderr)
        return done.stderr

    def test_a_mistyped_flag_is_answered_with_the_nearest(self):
        self.assertIn("no flag '--limti'; did you mean '--limit'?", self.refusal("list", "--limti=2"))
        self.assertIn("list --help", self.refusal("list", "--zzzzzzzz"))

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
