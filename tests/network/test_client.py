import email.utils
import os
import threading
import time
from dataclasses import replace

from bench.core.errors import InputError
from bench.network.client import Client
from bench.network.dialects import Tool, user
from bench.network.endpoint import PATHS, Endpoint
from bench.network.failures import Failure, classify
from bench.network.retries import Account
from tests.network.loopback import KEY, QUICK, NetworkCase
from tests.network.provider import Call, Provider, Raw, error, message

TOOL = Tool("bash", "Run it.", {"type": "object"})


class ClientCase(NetworkCase):
    def client(self, *script, api=None, retry_policy=QUICK, cap=None, **server):
        self.provider = self.enterContext(Provider(*script, **server))
        return Client(Endpoint("m", self.provider.url, KEY, api), retry_policy, cap)

    def failure(self, *script, **more):
        with self.assertRaises(Failure) as caught:
            self.client(*script, **more).ask("Hi")
        self.assertNotIn(KEY, str(caught.exception))
        return caught.exception


class RequestTest(ClientCase):
    def test_each_api_gives_text_calls_and_counts(self):
        for api in PATHS:
            client, account = self.client("Hello", Call("bash", '{"command": "ls"}'), api=api, key=KEY), Account()
            self.assertEqual(client.complete("Be brief.", [user("Hi")], [TOOL], account).text, "Hello")
            [call] = client.complete("", [user("Hi")], [TOOL], account).calls
            self.assertEqual((call.name, call.arguments), ("bash", {"command": "ls"}))
            self.assertEqual((account.meter.usage.input_tokens, account.meter.usage.output_tokens), (200, 20))
            self.assertNotIn("temperature", self.provider.requests[0].body)

    def test_the_cap_is_renamed_for_a_server_that_asks_for_that(self):
        refusal = error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        client = self.client(refusal, "Hello", cap=50)
        client.ask("Hi"), client.ask("Hi")
        caps = [[name for name in each.body if name.startswith("max")] for each in self.provider.requests]
        self.assertEqual(caps, [["max_tokens"], ["max_completion_tokens"], ["max_completion_tokens"]])

    def test_replies_as_servers_really_give_them(self):
        for turn, expected in [
            (message(content=None, reasoning="hm"), ("", False, False)),
            (message(content=[{"type": "text", "text": "a"}]), ("a", False, False)),
            (message(content="<think>hm</think>\nb"), ("b", False, False)),
            (message("length", content="c"), ("c", True, False)),
            (message("content_filter"), ("", False, True)),
            (message(refusal="No."), ("No.", False, True)),
        ]:
            reply = self.client(turn).ask("Hi")
            self.assertEqual((reply.text, reply.cut_off, reply.refused), expected)

    def test_reasoning_goes_back_unchanged_and_broken_arguments_mended(self):
        calls = [{"function": {"name": "bash", "arguments": '{"comm'}}]
        reply = self.client(message(tool_calls=calls, reasoning_details=[{"data": "x"}])).ask("Hi")
        self.assertIsNone(reply.calls[0].arguments)
        self.assertEqual(reply.items[0]["reasoning_details"], [{"data": "x"}])
        self.assertEqual(reply.items[0]["tool_calls"][0]["function"]["arguments"], "{}")

    def test_azure_gets_its_own_header_and_keeps_its_query(self):
        provider = self.enterContext(Provider("Hello"))
        os.environ["AZURE_OPENAI_API_KEY"] = KEY
        Client(Endpoint.of("m", f"{provider.url}/deployments/m/chat/completions?api-version=1")).ask("Hi")
        [request] = provider.requests
        self.assertEqual(request.path, "/v1/deployments/m/chat/completions?api-version=1")
        self.assertEqual((request.headers["api-key"], request.headers.get("authorization")), (KEY, None))

    def test_no_redirect_is_followed(self):
        other = self.enterContext(Provider("Hello"))
        for status in (301, 302, 303, 307, 308):
            failure = self.failure(Raw(status, headers={"Location": f"{other.url}/chat/completions"}))
            self.assertIn("redirected", failure.detail)
        self.assertEqual(other.requests, [])

    def test_the_operators_proxy_is_used_but_never_for_loopback(self):
        proxy = self.enterContext(Provider("From the proxy"))
        os.environ["http_proxy"] = f"http://127.0.0.1:{proxy.port}"
        self.assertEqual(self.client("Direct").ask("Hi").text, "Direct")
        self.assertEqual(Client(Endpoint("m", "http://model.test/v1")).ask("Hi").text, "From the proxy")

    def test_a_private_ca_is_trusted_only_when_given(self):
        context, ca_file = self.certificate()
        self.assertIn("--ca-file", self.failure("Hello", tls=context).detail)
        self.assertEqual(Client(Endpoint("m", self.provider.url, ca_file=ca_file)).ask("Hi").text, "Hello")


class RetryTest(ClientCase):
    def test_passing_faults_are_retried(self):
        for fault in [
            *(error(status, "busy") for status in (408, 409, 429, 500, 503, 529)),
            error(402, "in flight", {"Retry-After": 0}),
            error(404, "starting", {"x-should-retry": "true"}),
            error(200, "upstream failed", code=502),
            error(503, "the moderation service is down"),
            error(200, "context window service is down", code=503),
            message("error"),
            Raw(0),
            Raw(200, b"<html>"),
            Raw(200, {"choices": []}),
            Raw(200, b'{"choi', {"Content-Length": 100}),
        ]:
            with self.subTest(fault):
                self.assertEqual(self.client(fault, "Hello").ask("Hi").text, "Hello")

    def test_retries_are_bounded_and_end_in_an_error(self):
        self.assertEqual(self.failure(error(503, "down")).reason, "provider_error")
        self.assertEqual(len(self.provider.requests), QUICK.retries + 1)

    def test_lasting_faults_are_not_retried(self):
        for fault, reason in [
            (error(429, "pay", type="insufficient_quota"), "provider_error"),
            (error(429, "pay", code="project_spend_limit_exceeded"), "provider_error"),
            (error(400, "'insufficient_quota' is not a role"), "request_refused"),
            (error(429, "later", {"Retry-After": 3600}), "provider_error"),
            (error(500, "no", {"x-should-retry": "false"}), "provider_error"),
            (error(402, "no credit"), "provider_error"),
            (error(401, f"bad key {KEY}"), "provider_error"),
            (error(400, "no", code="content_filter"), "request_refused"),
            (error(200, "flagged by moderation"), "request_refused"),
            (error(400, "too long", code="context_length_exceeded"), "context_overflow"),
            (error(400, "3031 tokens", code=400, type="exceed_context_size_error"), "context_overflow"),
            (Raw(400, {"object": "error", "message": "This model's maximum context length is 8"}), "context_overflow"),
            (error(200, "prompt is too long", code=400), "context_overflow"),
        ]:
            with self.subTest(fault):
                self.assertEqual((self.failure(fault).reason, len(self.provider.requests)), (reason, 1))

    def test_retry_after_is_read_in_each_form(self):
        def wait(**headers):
            return classify(429, {name.replace("_", "-"): value for name, value in headers.items()}, b"").wait

        self.assertEqual([wait(retry_after="2"), wait(retry_after_ms="250", retry_after="9")], [2, 0.25])
        self.assertEqual([wait(retry_after="soon"), wait(retry_after="nan"), wait(retry_after="-1")], [None, None, 0])
        self.assertAlmostEqual(wait(retry_after=email.utils.formatdate(time.time() + 100)), 100, delta=30)

    def test_waits_are_honoured_and_counted_apart(self):
        account, limited = Account(), error(429, "slow down", {"retry-after-ms": 30})
        self.client(limited, limited, "Hello").complete("", [user("Hi")], account=account)
        self.assertGreaterEqual(account.deadline.waited, 0.06)
        self.assertEqual(account.meter.usage.requests, 1)

    def test_a_reply_that_drips_meets_the_deadline(self):
        done = threading.Event()
        self.addCleanup(done.set)

        def drip():
            while not done.wait(0.01):
                yield b" "

        failure = self.failure(Raw(200, drip()), retry_policy=replace(QUICK, retries=0, request_seconds=0.1))
        self.assertIn("within 0.1 seconds", failure.detail)


class CheckTest(ClientCase):
    def test_a_wrong_key_model_or_url_is_named(self):
        for client, expected in [
            (self.client("OK", key="another"), r"Incorrect API key provided: \[key\]; check the key in \$OPENAI_API"),
            (self.client(error(404, "The model does not exist"), scripted_check=True), "check the model's name, 'm'"),
            (self.client(Raw(404, b"Not Found"), scripted_check=True), "the base URL"),
            (Client(Endpoint("m", f"http://127.0.0.1:{self.closed_port()}")), "Connection refused; .* ends in /v1"),
        ]:
            with self.assertRaisesRegex(InputError, expected):
                client.check()

    def test_it_finds_the_api_that_the_server_has(self):
        for refusal in (Raw(404), error(400, "Function tools with reasoning are not supported. Use /v1/responses.")):
            client = self.client(
                lambda request, no=refusal: "OK" if request.api == "responses" else no, scripted_check=True
            )
            client.check([TOOL])
            self.assertEqual((client.api, client.has_tools), ("responses", True))

    def test_it_finds_that_a_model_has_no_tools(self):
        client = self.client(error(400, "m does not support tools"), "OK", scripted_check=True)
        client.check([TOOL])
        self.assertFalse(client.has_tools)
