import random
from unittest import mock

from bench.core.candidate import Change
from bench.workspace import diffs
from bench.workspace.blobs import Blobs
from tests.support import TempCase


class ReadableTest(TempCase):
    def diffs(self, *contents, before=b"", max_bytes=100_000):
        blobs = Blobs(self.tmp)
        changes = [
            Change("f", "write", 0o644, blobs.put(data), len(data), before=blobs.put(before), before_mode=0o100644)
            for data in contents
        ]
        return list(diffs.readable(changes, blobs, max_bytes))

    def test_stray_bytes_do_not_make_a_file_binary(self):
        [diff] = self.diffs(b"same\nn\0e\0w \xff\n", before=b"same\nold\n")
        self.assertEqual((diff.hunks, diff.unread), ("@@ -1,2 +1,2 @@\n same\n-old\n+new \\xff\n", 2))

    def test_of_a_binary_file_the_text_is_shown_and_the_rest_is_counted(self):
        noise = random.Random(1).randbytes(5000)
        [diff] = self.diffs(noise + b"\nthe edit\n" + noise)
        self.assertIn("+the edit\n", diff.hunks)
        self.assertLess(len(diff.hunks), 200)
        self.assertGreater(diff.unread, 9900)

    def test_a_huge_file_keeps_its_ends_and_takes_nothing_from_a_small_one(self):
        huge, small = self.diffs(b"start\n" + b"x" * 9990 + b"end\n", b"y" * 100, max_bytes=1000)
        self.assertRegex(huge.hunks, r"(?s)\+start\n.*end\n")
        self.assertEqual((huge.unread, small.unread), (9100, 0))

    def test_the_lines_that_are_compared_are_bounded(self):
        with mock.patch.object(diffs, "MAX_LINES", 1000):
            [diff] = self.diffs(b"\n" * 5000 + b"the edit\n" + b"\n" * 5000)
        self.assertIn("+the edit\n", diff.hunks)
        self.assertGreater(diff.unread, 9000)

    def test_content_that_was_not_kept_is_mentioned(self):
        [diff] = diffs.readable([Change("f", "write", 0o644, before_mode=0o100644)], Blobs(self.tmp), 100)
        self.assertRegex(diff.note, "old content was not kept; it is the pristine file again")
