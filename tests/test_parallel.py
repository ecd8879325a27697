import io
import os
import unittest
from unittest import mock

from tests.parallel import ParallelSuite


class Samples:
    """Out of the loader's sight."""

    class Mixed(unittest.TestCase):
        def test_passes(self):
            pass

        def test_fails(self):
            self.assertEqual(1, 2)

        def test_raises(self):
            raise OSError("broken")

        def test_fails_in_a_subtest(self):
            with self.subTest("inner"):
                self.fail()

        def test_is_skipped(self):
            self.skipTest("absent")

    class Unready(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            raise OSError("no set-up")

        def test_never_starts(self):
            pass


class ParallelTest(unittest.TestCase):
    def test_every_outcome_in_a_worker_reaches_the_result(self):
        suite = ParallelSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, (Samples.Mixed, Samples.Unready)))
        with mock.patch.dict(os.environ, BENCH_TEST_JOBS="2"):
            result = unittest.TextTestRunner(printed := io.StringIO()).run(suite)
        self.assertEqual((result.testsRun, *map(len, (result.failures, result.errors, result.skipped))), (5, 2, 2, 1))
        for text in ("1 != 2", "OSError: broken", "[inner]", "OSError: no set-up"):
            self.assertIn(text, printed.getvalue())
