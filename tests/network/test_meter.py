import unittest

from bench.core.candidate import Usage
from bench.core.errors import Fault
from bench.network.meter import Budget, Meter, Price, Tokens


class MeterTest(unittest.TestCase):
    def test_each_api_counts_cached_input_as_input(self):
        chat = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
        responses = {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
        messages = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 4}
        self.assertEqual([Tokens.read("chat", chat), Tokens.read("responses", responses)], [Tokens(10, 2, 4)] * 2)
        self.assertEqual(Tokens.read("messages", messages | {"cache_creation_input_tokens": 1}), Tokens(10, 2, 4, 1))
        self.assertIsNone(Tokens.read("chat", {"prompt_tokens": "10", "completion_tokens": -1}))

    def test_reasoning_and_cache_writes_are_counted_as_each_provider_bills_them(self):
        thought = {"completion_tokens_details": {"reasoning_tokens": 90}}
        for api, usage, expected in [
            ("chat", {"completion_tokens": 100, "total_tokens": 110, **thought}, Tokens(10, 100)),
            ("chat", {"completion_tokens": 10, "total_tokens": 110}, Tokens(10, 100)),
            ("chat", {"completion_tokens": 10, **thought}, Tokens(10, 100)),
            ("chat", {"completion_tokens": 1, "prompt_cache_hit_tokens": 4}, Tokens(10, 1, 4)),
            ("chat", {"completion_tokens": 1, "cache_creation_input_tokens": 6}, Tokens(10, 1, None, 6)),
            (
                "responses",
                {"output_tokens": 1, "input_tokens_details": {"cache_write_tokens": 6}},
                Tokens(10, 1, None, 6),
            ),
        ]:
            self.assertEqual(Tokens.read(api, {"prompt_tokens": 10, "input_tokens": 10, **usage}), expected)

    def test_cost_follows_the_prices(self):
        meter = Meter(price=Price(2, 10, cached=0.5, cache_write=3))
        meter.settle(meter.admit(0), Tokens(1_000_000, 100_000, 400_000, 100_000), 0)
        self.assertEqual(meter.usage, Usage(1, 1_000_000, 400_000, 100_000, 1 + 0.2 + 0.3 + 1))

    def test_unknown_is_none_and_never_zero(self):
        meter = Meter()
        meter.settle(meter.admit(0), Tokens(10, 2), 0)
        self.assertEqual(meter.usage, Usage(1, 10, None, 2, None))
        meter.settle(meter.admit(0), None, 0)
        self.assertEqual(meter.usage, Usage(2))

    def test_each_budget_holds_even_when_no_reply_is_counted(self):
        for budget in (Budget(steps=1), Budget(tokens=1000), Budget(cost_usd=0.001)):
            meter = Meter(budget, Price(1, 1))
            meter.admit(6000)
            with self.assertRaisesRegex(Fault, "budget_spent"):
                meter.admit(0)
