import base64
import random
import re
import unittest

from bench.core.excerpts import excerpt, shares


class ExcerptTest(unittest.TestCase):
    def test_what_small_parts_leave_goes_to_the_large_ones_equally(self):
        self.assertEqual(shares([500, 10, 900], 110), [50, 10, 50])

    def test_an_edit_is_kept_wherever_the_padding_is_and_each_gap_is_counted(self):
        numbered = "".join(f"line {number}\n" for number in range(3000))
        for padding in ("# pad\n" * 5000, "x" * 30_000, numbered):
            for text in (f"{padding}THE EDIT", f"THE EDIT{padding}", f"{padding}THE EDIT{padding}"):
                shown, left_out = excerpt(text, 2000)
                self.assertIn("THE EDIT", shown)
                self.assertLessEqual(len(shown), 2000)
                parts = re.split(r"\n\[\.\.\. (\d+) characters left out \.\.\.\]\n", shown)
                self.assertEqual(left_out, sum(map(int, parts[1::2])))
                self.assertEqual(left_out, len(text) - sum(map(len, parts[::2])))

    def test_an_edit_is_kept_amid_noise_that_never_repeats(self):
        before, after = (base64.encodebytes(random.Random(seed).randbytes(9000)).decode() for seed in (1, 2))
        self.assertIn("THE EDIT", excerpt(f"{before}THE EDIT\n{after}", 2000)[0])
