import http.client
import json
import random
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from unittest import mock

from bench.core.candidate import Ending
from bench.core.deadline import Deadline
from bench.core.outages import Outages
from bench.core.trace import Trace
from bench.network.client import Client
from bench.network.endpoint import Endpoint
from bench.network.meter import Budget, Meter
from bench.network.relay import Relay
from bench.network.retries import Account
from bench.network.screening import Rules
from bench.network.streams import Stream
from tests.network.loopback import KEY, QUICK, NetworkCase, OpenBox
from tests.network.provider import Provider, Raw, error, events, streamed

CHAT, RESPONSES, MESSAGES = ROUTES = "/v1/chat/completions", "/v1/responses", "/v1/messages?beta=true"
PIECE = {"choices": [{"delta": {"content": "Hel"}}]}
SEARCH = {"tools": [{"type": "web_search"}]}


class RelayTest(NetworkCase):
    def start(self, *script, budget=None, enforced=("net_namespace",), policy=QUICK, headers=(), **rules):
        self.provider = self.enterContext(Provider(*script, key=KEY))
        self.trace, self.meter, self.sandbox = Trace(), Meter(budget), OpenBox(self, enforced)
        self.deadline, self.outages = Deadline(), Outages()
        client = Client(Endpoint("m", self.provider.url, KEY, "chat", extra_headers=headers), policy)
        self.relay = Relay(client, Rules(**rules), Account(self.meter, self.deadline, self.outages), self.trace)
        self.step = ExitStack()
        self.step.enter_context(self.relay.attached(self.sandbox))
        self.addCleanup(self.step.close)

    def ending(self):
        self.step.close()
        return self.relay.explain(Ending())

    def send(self, path=CHAT, body=None, headers=None, method="POST"):
        address = self.sandbox.env["ANTHROPIC_BASE_URL"].removeprefix("http://")
        connection = self.enterContext(closing(http.client.HTTPConnection(address, timeout=30)))
        data = body if isinstance(body, bytes) else json.dumps({"model": "m", **(body or {})})
        connection.request(method, path, data, headers or {})
        return self.enterContext(connection.getresponse())

    def test_each_api_is_relayed_with_the_real_key_and_counted(self):
        self.start("Hello")
        for path in ROUTES:
            for stream in (False, True):
                reply = self.send(path, {"stream": stream}, {"Authorization": "Bearer dummy", "OpenAI-Project": "p"})
                self.assertEqual((reply.status, b"Hello" in reply.read()), (200, True))
        self.assertEqual(list(vars(self.meter.usage).values()), [6, 600, None, 60, None])
        self.assertEqual([request.path for request in self.provider.requests[::2]], list(ROUTES))
        for request in self.provider.requests:
            self.assertEqual(
                (request.headers["accept-encoding"], request.headers.get("openai-project")), ("identity", None)
            )
        self.assertNotIn(KEY, repr(self.sandbox.env))

    def test_a_stream_is_passed_on_as_it_arrives(self):
        seen = threading.Event()

        def pieces():
            yield from events(PIECE)
            if seen.wait(20):
                yield from events("[DONE]")

        self.start(streamed(pieces()))
        reply = self.send(body={"stream": True})
        self.assertIn(b"Hel", reply.readline())
        seen.set()
        self.assertEqual(reply.read(), b"\ndata: [DONE]\n\n")
        self.assertEqual((self.relay.last_failure, self.meter.usage.input_tokens), (None, None))

    def test_a_stream_that_is_cut_off_is_an_outage_on_both_sides(self):
        self.start(streamed(events(PIECE)), "Hello")
        with self.assertRaises(http.client.IncompleteRead):
            self.send(body={"stream": True}).read()
        self.assertEqual((self.relay.last_failure.reason, len(self.provider.requests)), ("provider_error", 1))
        self.send().read()
        self.assertEqual((self.relay.last_failure, self.meter.usage.output_tokens), (None, None))

    def test_an_error_inside_a_stream_is_an_outage(self):
        for event in (
            {"error": {"code": 502, "message": "gone"}},
            {"type": "error", "error": {"type": "overloaded_error", "message": "gone"}},
            {"type": "response.failed", "response": {"error": {"message": "gone"}}},
        ):
            self.start(streamed([b": comment\n\n", *events({"choices": []}, event, "[DONE]")]))
            self.assertIn(b"gone", self.send(body={"stream": True}).read())
            self.assertEqual(self.relay.last_failure.reason, "provider_error")

    def test_failures_before_the_first_byte_are_retried_outside(self):
        self.start(error(429, "slow", {"retry-after-ms": 20}), error(200, "inside a 200"), "Hello")
        self.assertIn(b"Hello", self.send().read())
        self.assertGreaterEqual(self.deadline.waited, 0.02)
        self.assertEqual((self.relay.last_failure, self.meter.usage.requests), (None, 1))

    def test_a_lasting_outage_ends_in_the_status_that_stops_programs(self):
        self.start(error(503, "down"))
        self.assertEqual([self.send().status for _ in range(3)], [503, 503, 403])
        self.assertEqual(self.relay.last_failure.reason, "provider_error")

    def test_asking_for_an_api_that_the_server_lacks_is_no_outage(self):
        for status in (404, 405, 501):
            self.start(lambda request, status=status: "Hello" if request.api == "chat" else Raw(status))
            self.assertEqual([self.send(RESPONSES).status for _ in range(3)], [status] * 3)
            self.assertEqual(self.relay.last_failure.reason, "request_refused")
            self.assertEqual(self.send().status, 200)
            self.assertEqual(self.ending().reason, "finished")

    def test_a_program_that_never_reaches_its_api_gets_a_set_up_error(self):
        for path, said in [
            (RESPONSES, "speaks the responses API"),
            ("/v1beta/models/m:streamGenerateContent", "the relay has only /v1/chat/completions"),
            ("/chat/completions", "sent POST /chat/completions"),
        ]:
            self.start(Raw(404))
            self.send(path)
            self.assertEqual(self.ending().reason, "unsupported_api")
            self.assertIn(said, self.trace.errors[-1]["text"])
        self.start("Hello")
        self.send("/v1/files")
        self.assertEqual(self.ending().reason, "request_refused")

    def test_the_control_decides_whose_fault_a_refusal_is(self):
        cap = error(400, "You have reached your specified API usage limits.")
        self.start(error(400, "'insufficient_quota' is not a role"))
        self.send()
        self.assertEqual((self.ending().reason, self.outages.stopped), ("request_refused", None))
        self.start("Hello")
        self.provider.down = cap
        self.send()
        self.assertEqual((self.ending().reason, self.ending().outage), ("provider_error", True))
        self.assertIn("usage limits", self.outages.stopped)

    def test_an_aborted_or_empty_reply_is_retried_and_an_aborted_stream_is_an_outage(self):
        aborted = {"choices": [{"message": {}, "finish_reason": "abort"}]}
        self.start(Raw(200, aborted | {"usage": {"prompt_tokens": 1, "completion_tokens": 2}}), "", "Hello")
        self.assertIn(b"Hello", self.send().read())
        self.assertEqual(self.meter.usage.output_tokens, 22)
        self.start(streamed(events(PIECE, aborted, "[DONE]")))
        self.send(body={"stream": True}).read()
        self.assertEqual((self.ending().reason, self.ending().outage), ("provider_error", False))

    def test_the_time_limit_of_a_stream_is_for_each_event(self):
        def slowly(*pauses):
            for pause in pauses:
                yield from events(PIECE)
                time.sleep(pause)
            yield from events("[DONE]")

        self.start(streamed(slowly(*[0.05] * 9)), streamed(slowly(2)), policy=replace(QUICK, request_seconds=0.3))
        self.assertIn(b"[DONE]", self.send(body={"stream": True}).read())
        self.assertRaises(http.client.IncompleteRead, self.send(body={"stream": True}).read)
        self.assertIn("nothing more of the stream", self.relay.last_failure.detail)

    def test_a_stream_that_the_agent_hangs_up_on_is_counted_before_its_next_request_and_after_its_end(self):
        def costly(_):
            def pieces():
                for _ in range(5):
                    yield from events(PIECE)
                    time.sleep(0.02)
                yield from events({"usage": {"prompt_tokens": 1, "completion_tokens": 500}}, "[DONE]")

            return streamed(pieces())

        def hang_up():
            with self.send(body={"stream": True}) as reply:
                return reply.status

        self.start(costly, budget=Budget(tokens=200))
        self.assertEqual([hang_up(), hang_up()], [200, 403])
        self.start(lambda _: time.sleep(0.01) or costly(_))
        with mock.patch("threading.Thread.join"):  # which would give so short a stream its time anyway
            hang_up()
            self.assertEqual(self.ending().usage.output_tokens, 500)

    def test_a_gateways_headers_go_out_and_never_come_back(self):
        self.start(lambda request: error(400, request.headers["x-team"]), headers=(("x-team", "Bearer team-secret"),))
        self.assertEqual(json.load(self.send(headers={"X-Team": "mine"}))["error"]["message"], "Bearer [key]")
        self.assertNotIn("team-secret", repr((self.trace, self.sandbox.env)))
        self.start("To production", headers=(("x-stage", "production"),))
        self.assertIn(b"To production", self.send().read())

    def test_a_key_that_the_provider_quotes_does_not_get_in(self):
        self.start(
            error(400, f"bad {KEY}"), Raw(200, {"text": KEY}, {"x-request-id": KEY}), streamed(events(KEY, "[DONE]"))
        )
        for _ in range(3):
            reply = self.send()
            seen = f"{reply.read()} {reply.headers} {self.trace}"
            self.assertEqual(("[key]" in seen, KEY in seen), (True, False))

    def test_refusals_are_denials_with_a_403_in_the_providers_shape(self):
        self.start("Hello")
        refused = [
            *({"path": path, "body": SEARCH} for path in (*ROUTES, "/v1/messages/count_tokens")),
            *({"path": path} for path in ("/v1/alpha/search", "/v1/files", f"{CHAT}/../../files", f"{CHAT}?x=1")),
            {"path": "/v1/responses/resp_1", "method": "GET"},
            {"headers": {"Content-Encoding": "gzip"}},
            *({"body": body} for body in (b"[]", b"{", b"[" * 100_000, b'{"tools": [], "tools": [{"type": "mcp"}]}')),
        ]
        for request in refused:
            self.trace.denials.clear()
            reply = self.send(**request)
            body = json.load(reply)
            self.assertEqual((reply.status, body["error"]["type"]), (403, "permission_error"))
            self.assertEqual(body.get("type"), "error" if "messages" in request.get("path", "") else None)
            self.assertEqual(len(self.trace.denials), 1)
        self.assertEqual(self.provider.requests, [])

    def test_a_thread_is_refused_in_the_way_that_makes_the_sdk_go_on_without(self):
        self.start("Hello")
        refusal = json.load(self.send(MESSAGES, {"thread": {"type": "create"}}))["error"]
        self.assertEqual(refusal["details"], {"error_code": "thread_unsupported_request"})

    def test_a_websocket_is_turned_down_so_that_the_client_falls_back(self):
        self.start("Hello")
        self.assertEqual(self.send(RESPONSES, headers={"Upgrade": "websocket"}, method="GET").status, 426)

    def test_the_model_is_pinned_and_nothing_is_stored(self):
        self.start("Hello")
        self.send(RESPONSES, {"model": "dearer:online"}).read()
        self.assertEqual(self.provider.requests[0].body, {"model": "m", "store": False})
        self.assertEqual([denial.target for denial in self.trace.denials], ["model"])

    def test_the_operator_can_allow_hosted_tools_but_not_another_model(self):
        self.start("Hello", hosted_tools=True)
        bodies = (SEARCH, {"models": ["x"]}, {"Model": "x"})
        self.assertEqual([self.send(body=body).status for body in bodies], [200, 403, 403])

    def test_the_operator_can_vouch_for_one_field(self):
        self.start("Hello", fields=frozenset({"novel"}))
        self.assertEqual([self.send(body=body).status for body in ({"novel": 1}, {"novel": 1, **SEARCH})], [200, 403])

    def test_a_judge_is_offered_no_tools(self):
        self.start("Hello", tools=False)
        tools = {"tools": [{"type": "function", "name": "exec"}]}
        self.send(RESPONSES, {**tools, "tool_choice": "auto", "input": [{"type": "additional_tools", **tools}]}).read()
        self.assertNotIn("tool", self.provider.requests[0].text)

    def test_the_budget_is_enforced(self):
        self.start("Hello", budget=Budget(tokens=200))
        self.assertEqual([self.send().status for _ in range(3)], [200, 200, 403])
        self.assertEqual((self.relay.last_failure.reason, len(self.provider.requests)), ("budget_spent", 2))

    def test_on_a_shared_loopback_it_serves_only_the_holder_of_the_dummy_key(self):
        self.start("Hello", enforced=())
        statuses = [
            self.send(headers={"x-api-key": key}).status for key in ("guess", self.sandbox.env["OPENAI_API_KEY"])
        ]
        self.assertEqual(statuses, [403, 200])

    def test_open_connections_end_with_the_step_and_that_is_no_outage(self):
        done = threading.Event()
        self.addCleanup(done.set)

        def pieces():
            yield from events(PIECE)
            done.wait(20)

        self.start(streamed(pieces()))
        reply = self.send(body={"stream": True})
        reply.readline()
        with mock.patch("bench.network.relay.DRAIN_IDLE_SECONDS", 0):
            self.step.close()
        self.assertRaises((http.client.IncompleteRead, ConnectionError), reply.read)
        self.assertIsNone(self.relay.last_failure)
        self.assertRaises(ConnectionRefusedError, self.send)

    def test_a_stream_is_finished_only_by_its_last_event(self):
        rng = random.Random(1)
        junk = [
            b"\n",
            b"\r\n",
            b": x\n",
            b"data: [\n",
            b"data: 1\n",
            b'data: {"type": []}\n',
            b"data: \xff\n",
            b"[DONE]\n",
        ]
        for _ in range(300):
            stream = Stream()
            for line in [*rng.choices(junk, k=8), b"\n"]:
                stream.feed(line)
            self.assertFalse(stream.finished)
            stream.feed(b"data:[DONE]\r\n")
            stream.close()
