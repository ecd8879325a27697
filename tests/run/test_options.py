import os
from unittest import mock

from bench.core.errors import InputError
from bench.core.options import RunOptions
from bench.runtime import blocked
from tests.run.fixtures import command
from tests.support import TempCase, write


class OptionsTest(TempCase):
    def test_a_bundle_named_with_a_tilde_is_blocked(self):
        write(self.tmp, {"b.tar": ""})
        with mock.patch.dict(os.environ, HOME=str(self.tmp), BENCH_BUNDLE="~/b.tar"):
            self.assertIn(self.tmp / "b.tar", blocked([], RunOptions()))

    def test_a_path_in_the_home_of_no_user_is_only_a_missing_path(self):
        status, printed = command("run", "--dry-run", "--block", "~no-such-user/x")
        self.assertEqual(status, 2)
        self.assertIn("no such file or folder", printed)

    def test_impossible_counts_are_refused(self):
        wrong = {"jobs": (-1, 0, 1.5), "repeat": (0, "2", None), "shard": ((0, 2), (3, 2), (1,), "1/2")}
        for name, values in wrong.items():
            for value in values:
                with self.subTest(name=name, value=value), self.assertRaisesRegex(InputError, name):
                    RunOptions(**{name: value})
