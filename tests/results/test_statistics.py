import itertools
import random
import unittest

from bench.results import statistics
from bench.results.compare import compare, paired_interval
from tests.results.fixtures import make_run, record
from tests.run.fixtures import command
from tests.support import TempCase


def records(clusters, agent="a"):
    return [
        record(f"t{task}", agent, attempt, "passed" if attempt <= passes else "check_failed")
        for task, (trials, passes) in enumerate(clusters)
        for attempt in range(1, trials + 1)
    ]


def of_agent(records):
    return statistics.summarise(records, records, ["a"], len(records))["agents"]["a"]


def rounded(values, places):
    return [round(value, places) for value in values]


class PublishedValuesTest(unittest.TestCase):
    def test_with_one_attempt_a_task_the_interval_is_wilsons_as_in_newcombe_1998(self):
        table = {
            (81, 263): [0.2553, 0.3662],
            (15, 148): [0.0624, 0.1605],
            (0, 20): [0, 0.1611],
            (1, 29): [0.0061, 0.1718],
        }
        for (passes, tasks), expected in table.items():
            self.assertEqual(
                rounded(of_agent(records([(1, 1)] * passes + [(1, 0)] * (tasks - passes)))["interval"], 4), expected
            )

    def test_pass_hat_k_gives_a_row_of_the_tau_bench_leaderboard(self):
        # 50 tasks with 4 attempts. These are the only whole numbers of tasks that could give that row.
        clusters = [(4, passes) for passes, tasks in enumerate((16, 13, 8, 5, 8)) for _ in range(tasks)]
        self.assertEqual(rounded(of_agent(records(clusters))["pass^k"].values(), 3), [0.380, 0.237, 0.185, 0.160])

    def test_the_paired_interval_is_bonett_and_prices_formula(self):
        for gains, losses, pairs in ((1, 7, 21), (6, 16, 161)):
            up, down = (gains + 1) / (pairs + 2), (losses + 1) / (pairs + 2)
            spread = 1.959964 * ((up + down - (up - down) ** 2) / (pairs + 2)) ** 0.5
            found = paired_interval([1] * gains + [-1] * losses + [0] * (pairs - gains - losses))
            self.assertEqual(rounded(found, 6), rounded([up - down - spread, up - down + spread], 6))


class EstimatesTest(unittest.TestCase):
    def test_both_estimators_equal_the_mean_over_every_choice_of_k_attempts(self):
        for passes, k in itertools.product(range(8), range(1, 8)):
            choices = list(itertools.combinations([True] * passes + [False] * (7 - passes), k))
            self.assertAlmostEqual(statistics.pass_at(k, 7, passes), sum(map(any, choices)) / len(choices))
            self.assertAlmostEqual(statistics.pass_all(k, 7, passes), sum(map(all, choices)) / len(choices))

    def test_repeating_the_same_results_does_not_narrow_the_interval(self):
        for passes in (0, 3, 10):
            once, often = ([(n, n)] * passes + [(n, 0)] * (10 - passes) for n in (1, 50))
            self.assertEqual(rounded(statistics.interval(often), 9), rounded(statistics.interval(once), 9))

    def test_the_intervals_cover_the_truth_about_95_times_in_100(self):
        dice, covered, paired = random.Random(1), 0, 0
        for _ in range(1000):
            chances = [dice.betavariate(0.6, 1.4) for _ in range(30)]  # their mean is 0.3, and a half of it 0.15
            passes = [[sum(dice.random() < p * ease for _ in range(5)) for p in chances] for ease in (1, 0.5)]
            low, high = statistics.interval([(5, each) for each in passes[0]])
            covered += low <= 0.3 <= high
            low, high = paired_interval([(new - old) / 5 for old, new in zip(*passes, strict=True)])
            paired += low <= -0.15 <= high
        self.assertTrue(930 <= covered <= 970, covered)
        self.assertGreaterEqual(paired, 930)

    def test_errors_and_ungraded_trials_stay_in_the_headline_score(self):
        reasons = ("passed", "check_failed", "provider_error", "no_judge")
        agent = of_agent([record(f"t{n}", reason=reason) for n, reason in enumerate(reasons)])
        self.assertEqual((agent["score"], agent["graded_score"]), (0.25, 0.5))

    def test_a_total_that_misses_a_trials_requests_is_unknown(self):
        usages = ({"requests": 2, "input_tokens": 10, "cost_usd": 0.5}, {"requests": 1, "input_tokens": 5}, {})
        usage = of_agent([record(f"t{n}", usage=each) for n, each in enumerate(usages)])["usage"]
        self.assertEqual([usage[name] for name in ("input_tokens", "cost_usd", "output_tokens")], [15, None, None])


class CompareTest(TempCase):
    def test_only_shared_tasks_are_paired_and_flips_are_listed(self):
        result = compare(records([(2, 0), (2, 2), (2, 1), (2, 2)]), records([(2, 2), (2, 1), (2, 1)]))
        self.assertAlmostEqual(result.difference, 1 / 6)
        self.assertEqual(([f.task for f in result.gained], [f.task for f in result.lost]), (["t0"], ["t1"]))
        self.assertEqual(result.unpaired, 1)

    def test_the_command_compares_two_runs_or_two_agents_of_one(self):
        old, new = records([(1, 0)] * 9 + [(1, 1)], "old"), records([(1, 1)] * 9 + [(1, 0)], "new")
        first, second, both = (make_run(self.tmp / str(n), each).folder for n, each in enumerate((old, new, old + new)))
        for argv in ([first, second], [both], [both, second, "--agent", "old", "--agent", "new"]):
            status, printed = command("compare", *argv)
            self.assertEqual(status, 0)
            self.assertRegex(printed, r"(?s)\+80.0 points .* 10 tasks: better.*Lost on 1 task:\s+t9 +1/1 +-> +0/1")
        self.assertRegex(str(command("compare", both, "--agent", "nwe")), r"^\(2, .*did you mean")
