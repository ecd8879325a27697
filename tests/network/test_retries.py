"""Whose fault a failed request is, and what a run does meanwhile."""

import json
import threading
import time
from dataclasses import replace

from bench.core.deadline import Deadline
from bench.core.outages import Outages
from bench.network.dialects import user
from bench.network.failures import Failure, classify
from bench.network.meter import Budget, Meter
from bench.network.retries import RETRIES, Account
from tests.network.loopback import QUICK
from tests.network.provider import Raw, error, message
from tests.network.test_client import TOOL, ClientCase
from tests.support import eventually

PATIENT = replace(QUICK, retries=None, outage_seconds=30, failing_seconds=0.02)


class ControlTest(ClientCase):
    def setUp(self):
        super().setUp()
        self.notices = []
        self.account = Account(outages=Outages(self.notices.append))

    def fails(self, client):
        with self.assertRaises(Failure) as caught:
            client.ask("Hi", self.account)
        return caught.exception.reason, caught.exception.outage, bool(self.account.outages.stopped)

    def test_a_refusal_is_the_requests_fault_whatever_it_says_if_the_control_is_answered(self):
        for words in ("insufficient_quota", "model_not_found", "credit balance is too low"):
            for status in (400, 403, 404, 422):
                client = self.client(error(status, f"{words!r} is not a role", code=words))
                self.assertEqual(self.fails(client), ("request_refused", False, False))

    def test_a_refusal_is_a_closed_account_whatever_it_says_if_the_control_is_refused_too(self):
        for refusal in [
            error(400, "Your spending limit was reached."),
            error(400, "too long", code="context_length_exceeded"),
            error(403, "flagged"),
            error(429, "pay", type="insufficient_quota"),
            Raw(400, b'[{"error": {"message": "API key expired."}}]'),
        ]:
            for policy in (QUICK, PATIENT):
                client, self.account = self.client("Hello", retry_policy=policy), Account()
                self.provider.down = refusal
                self.assertEqual(self.fails(client), ("provider_error", True, True))
                self.assertEqual((len(self.provider.requests), self.account.outages.admit()), (1, False))

    def test_a_gateways_passing_refusal_gets_one_more_try(self):
        self.assertEqual(self.client(error(404, "no backend"), "Hello").ask("Hi").text, "Hello")

    def test_the_control_is_the_request_that_was_checked(self):
        gone = []
        client = self.client(lambda asked: gone[0] if gone and "tools" in asked.body else "OK", scripted_check=True)
        client.check([TOOL])
        gone.append(error(404, "No endpoints found that support tool use"))
        self.assertRaisesRegex(Failure, "tool use", client.complete, "", [user("Hi")], [TOOL], self.account)
        self.assertIn("tool use", self.account.outages.stopped)

    def test_a_request_has_the_time_that_is_left_on_the_agents_clock(self):
        deadline = Deadline(0.05, clock=lambda: 0)  # as while a run is suspended
        client = self.client(lambda request: time.sleep(0.2) or "Hello")
        self.assertEqual(client.ask("Hi", Account(deadline=deadline)).text, "Hello")

    def test_an_outage_is_waited_out_with_its_cause_shown_and_no_trial_starts_meanwhile(self):
        client, happened = self.client("Hello", retry_policy=PATIENT), []
        self.provider.down = error(503, "restarting")
        asking = threading.Thread(target=lambda: happened.append(client.ask("Hi", self.account).text))
        starting = threading.Thread(target=lambda: happened.append(self.account.outages.admit()))
        asking.start()
        self.assertTrue(eventually(lambda: self.notices))
        starting.start()
        self.assertTrue(eventually(lambda: len(self.provider.checks) > 5))
        self.assertEqual(happened, [])
        self.provider.down = None
        asking.join(), starting.join()
        self.assertCountEqual(happened, ["Hello", True])
        self.assertRegex("\n".join(self.notices), r"\AWaiting for http://.*HTTP 503: restarting\Z")

    def test_the_run_stops_when_the_wait_runs_out_but_not_after_a_fixed_number_of_retries(self):
        for policy, stopped in ((QUICK, False), (replace(PATIENT, outage_seconds=0.1), True)):
            client = self.client("Hello", retry_policy=policy)
            self.provider.down = Raw(0)
            self.assertEqual(self.fails(client), ("provider_error", True, stopped))
        self.assertEqual(self.account.meter.usage.input_tokens, 0)

    def test_a_request_that_keeps_failing_while_the_provider_is_up_is_no_outage(self):
        self.assertEqual(
            self.fails(self.client(error(500, "no"), retry_policy=PATIENT)), ("provider_error", False, False)
        )

    def test_a_rate_limit_is_waited_for_as_long_as_an_outage(self):
        client = self.client(*[error(429, "slow")] * 12, "Hello", retry_policy=PATIENT)
        self.assertEqual(client.ask("Hi").text, "Hello")


class BadReplyTest(ClientCase):
    def test_an_aborted_unknown_or_empty_reply_is_never_an_answer(self):
        text = [{"type": "text", "text": "First I will"}]
        output = [{"type": "message", "content": text}]
        for api, reply in [
            ("chat", message("abort", content="First I will")),
            ("chat", message("a_reason_of_tomorrow", content="First I will")),
            ("chat", message("stop", content=" ")),
            ("chat", message("tool_calls")),
            ("responses", Raw(200, {"status": "cancelled", "output": output})),
            ("responses", Raw(200, {"status": "incomplete", "incomplete_details": {"reason": "x"}, "output": output})),
            ("responses", Raw(200, {"status": "completed", "output": []})),
            ("messages", Raw(200, {"stop_reason": "abort", "content": text})),
            ("messages", Raw(200, {"stop_reason": "end_turn", "content": []})),
        ]:
            with self.subTest(reply):
                self.assertEqual(self.client(reply, "Hello", api=api).ask("Hi").text, "Hello")

    def test_such_replies_are_few_and_are_counted_outside_the_budget(self):
        billed = Raw(200, message("abort").body | {"usage": {"prompt_tokens": 50, "completion_tokens": 0}})
        client = self.client(billed, retry_policy=replace(PATIENT, failing_seconds=30))
        account = Account(Meter(Budget(tokens=60)))
        self.assertRaisesRegex(Failure, "provider_error.*'abort'", client.ask, "Hi", account)
        self.assertEqual(account.meter.usage.input_tokens, 50 * (RETRIES + 1))
        account.meter.admit(0)

    def test_a_delay_in_the_body_is_honoured(self):
        for body, seconds in [
            ([{"error": {"message": "quota", "details": [{"retryDelay": "37s"}]}}], 37),
            ({"error": {"message": "Please retry in 2.5s."}}, 2.5),
            ({"error": {"message": "Please try again in 20ms. Visit"}}, 0.02),
            ({"error": {"message": "Please try again in 1m30.5s."}}, 90.5),
            ({"error": {"message": "Try again in 2 minutes"}}, 120),
            ({"error": {"message": "Please retry after 6 seconds."}}, 6),
            ({"error": {"retry_after": 4}}, 4),
            ({"error": {"retry_after_ms": 250}}, 0.25),
            ({"error": {"metadata": {"retry_after_seconds": 3}}}, 3),
            ({"error": {"message": "try again in a while"}}, None),
        ]:
            self.assertEqual(classify(429, {}, json.dumps(body).encode()).wait, seconds, body)
