import unittest

from bench.core.trace import MAX_DENIALS, Trace


class DenialsTest(unittest.TestCase):
    def test_repeats_of_one_denial_do_not_crowd_out_the_next(self):
        trace = Trace()
        for _ in range(MAX_DENIALS):
            trace.deny("egress", "mirror.test:443")
        trace.deny("egress", "answers.test:443")
        self.assertEqual([denial.target for denial in trace.denials], ["mirror.test:443", "answers.test:443"])

    def test_their_number_is_bounded(self):
        trace = Trace()
        for port in range(MAX_DENIALS + 1):
            trace.deny("egress", f"mirror.test:{port}")
        self.assertEqual(len(trace.denials), MAX_DENIALS)
