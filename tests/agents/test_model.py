import random
import threading
from dataclasses import replace

from bench.agents.model import command_in
from bench.agents.roster import make_agent
from bench.core.errors import InputError
from bench.core.options import ModelOptions
from bench.core.task import Brief, Limits
from bench.network.endpoint import PATHS
from tests.agents.acting import AgentCase, task
from tests.network.loopback import KEY, isolate
from tests.network.provider import Call, Provider, Raw, Run, error, message

OVERFLOW = error(400, "too long", code="context_length_exceeded")


class ModelTest(AgentCase):
    def run_model(self, *script, on=None, check=False, **options):
        isolate(self, OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=KEY)
        self.provider = self.enterContext(Provider(*script, key=KEY, scripted_check=check))
        return self.work(make_agent("model", model=ModelOptions("m", self.provider.url, **options)), on)

    def test_its_commands_run_in_the_sandbox_on_every_api(self):
        for api in PATHS:
            work = self.run_model(Run("echo $((6 * 7)) | tee f; env; exit 3"), "Done.", api=api, price="1,10")
            self.assertEqual((self.written(work), work.answer), ({"f": b"42\n"}, "Done."))
            self.assertEqual(list(vars(work.ending.usage).values()), [2, 200, None, 20, 0.0004])
            self.assertRegex(self.provider.requests[1].text, r"42\\n.*exit status 3")
            kinds = [(entry["kind"], entry["source"]) for entry in work.trace.entries()]
            self.assertEqual(kinds, [("bash", "harness"), ("output", "harness"), ("message", "agent")])
            self.assertNotIn(KEY, repr(work))

    def test_a_model_without_tools_acts_in_text(self):
        work = self.run_model(error(400, "m does not support tools"), "OK", Run("echo a > f"), "Done.", check=True)
        self.assertEqual(self.written(work), {"f": b"a\n"})
        self.assertNotIn("tools", self.provider.requests[-1].body)

    def test_a_block_is_a_command_only_until_the_model_has_called_a_tool(self):
        work = self.run_model("```sh\ntouch a\n```", Run("touch b"), "Run:\n```sh\ntouch c\n```")
        self.assertEqual(set(self.written(work)), {"a", "b"})

    def test_malformed_calls_are_answered_and_never_sent_back(self):
        calls = [Call("bash", '{"comm'), Call("bash", "[]"), Call("bash", '{"command": 1}'), Call("py thon", "{}")]
        work = self.run_model(*calls, Run("printf 'a\\0\\377'; touch f # \0"), "Done.")
        self.assertEqual([entry["kind"] for entry in work.trace.errors], ["malformed_call"] * 4)
        self.assertEqual(work.answer, "Done.")
        self.assertNotIn('"arguments": "{\\"comm"', self.provider.requests[-1].text)

    def test_a_reply_that_is_cut_off_is_not_the_final_answer(self):
        cut = Raw(200, {"choices": [{"message": {"content": "```bash\ntouch f"}, "finish_reason": "length"}]})
        work = self.run_model(cut, "Done.")
        self.assertEqual((work.answer, work.changes, work.ending.usage.input_tokens), ("Done.", (), None))

    def test_a_full_context_loses_old_output_and_keeps_the_instruction(self):
        def script(request):
            return OVERFLOW if len(request.text) > 9000 else Run("seq 1000") if request.results < 3 else "Done."

        work = self.run_model(script)
        self.assertEqual((work.ending.reason, work.trace.errors[0]["kind"]), ("finished", "context_full"))
        self.assertIn("Do it.", self.provider.requests[-1].text)

    def test_a_refusal_in_any_words_is_tried_again_with_a_shorter_history(self):
        full = Raw(200, {"content": [], "stop_reason": "model_context_window_exceeded"})
        for api, refusal in (("chat", error(422, "Eingabe zu lang")), ("messages", full)):
            work = self.run_model(Run("seq 1000"), refusal, "Done.", api=api)
            self.assertEqual((work.answer, work.ending.reason), ("Done.", "finished"))
            self.assertLess(len(self.provider.requests[2].text), len(self.provider.requests[1].text) / 2)

    def test_a_reply_that_ran_out_of_context_is_recorded_as_a_failure(self):
        cut = {"content": [{"type": "text", "text": "So"}], "stop_reason": "model_context_window_exceeded"}
        work = self.run_model(Run("seq 1000"), Raw(200, cut), "Done.", api="messages")
        failures = [request.get("failure") for request in work.trace.conversation.requests]
        self.assertEqual(failures, [None, "context_overflow", None])

    def test_reasoning_goes_back_in_the_field_that_it_came_in_and_does_not_end_the_agent(self):
        thinking = {"type": "thinking", "thinking": "```bash\ntouch no\n```", "text": "```bash\ntouch no\n```"}
        sent = [{"reasoning": "a"}, {"reasoning_content": "b"}, {"content": [thinking]}]
        work = self.run_model(*(message(**each) for each in sent), "Done.")
        back = [each for each in self.provider.requests[-1].body["messages"] if each["role"] == "assistant"]
        self.assertEqual(back, [{"role": "assistant", "content": "", **each} for each in sent])
        self.assertEqual((work.answer, work.changes), ("Done.", ()))
        work = self.run_model(Raw(200, {"content": [thinking], "stop_reason": "end_turn"}), "Done.", api="messages")
        kept = self.provider.requests[-1].body["messages"][1]["content"]
        self.assertEqual((work.answer, kept[0], kept[-1]["type"]), ("Done.", thinking, "text"))

    def test_nothing_inside_thinking_is_run(self):
        no = "```bash\ntouch no\n```"
        work = self.run_model(
            f"<think>{no}</think>\n<think>{no}</think>```bash\ntouch a\n```",
            f"{no}\n</think>\n```bash\ntouch b\n```",
            f"[THINK]\n{no}\n[/THINK]",
            f"Okay.\n<thinking>\n{no}",
            message("length", content=no),
            "```bash\necho '</think>' > c\n```",
            "Done, with `</think>` in c.",
        )
        self.assertEqual((set(self.written(work)), work.answer), ({"a", "b", "c"}, "Done, with `</think>` in c."))

    def test_a_tool_call_that_arrives_as_text_does_not_end_the_agent(self):
        raw = [
            '<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>',
            "I will look.\n<function=bash>\n<parameter=command>ls</parameter></function>",
            '[TOOL_CALLS]bash{"command": "ls"}',
            "<｜tool▁calls▁begin｜>",
            "<minimax:tool_call>",
            '```json\n{"name": "bash", "arguments": {}}\n```',
        ]
        work = self.run_model(*raw, "The parser now handles `<tool_call>`: run.py <function_name>")
        self.assertEqual([entry["kind"] for entry in work.trace.errors], ["unparsed_call"] * len(raw))

    def test_anthropic_gets_room_for_its_thinking_budget_and_is_asked_to_cache(self):
        thinking = ['thinking={"type": "enabled", "budget_tokens": 20000}']
        self.run_model("Done.", api="messages", parameter=thinking)
        for request in (*self.provider.checks, *self.provider.requests):
            self.assertGreater(request.body["max_tokens"], 20000)
            self.assertEqual(request.body["cache_control"], {"type": "ephemeral"})
        self.assertRaisesRegex(InputError, "--reply-tokens", self.run_model, "", parameter=thinking, reply_tokens=99)

    def test_a_server_that_rejects_caching_is_used_without(self):
        def strict(request):
            return error(400, "unknown field") if "cache_control" in request.body else "Done."

        self.assertEqual(self.run_model(strict, api="messages", check=True).answer, "Done.")

    def test_a_command_over_the_memory_limit_is_killed_and_the_rest_lives_on(self):
        small = replace(task(), brief=Brief(limits=Limits(memory_mb=64, disk_mb=8)))
        hog = "python3 -c 'import time; a = b\"x\" * (100 << 20); time.sleep(30)'"
        turns = Run("sleep 60 & echo $! > /tmp/pid"), Run(hog), Run("kill $(cat /tmp/pid) && touch f"), "Done."
        work = self.run_model(*turns, on=small)
        self.assertEqual((work.ending.reason, list(self.written(work))), ("finished", ["f"]))
        self.assertIn("over the memory limit of 64 MB", self.provider.requests[2].text)

    def test_each_way_of_stopping_has_its_reason_and_keeps_the_work(self):
        for turn, options, reason in [
            (Run("true"), {"max_steps": 3}, "budget_spent"),
            (Run("true"), {"max_tokens": 200}, "budget_spent"),
            (Run("true"), {"max_cost": 0.2, "price": "1000,1000"}, "budget_spent"),
            (OVERFLOW, {}, "context_overflow"),
            (error(400, "no", code="content_filter"), {}, "request_refused"),
            (error(503, "down"), {"retries": 0}, "provider_error"),
            (Run("sleep 60"), {"on": task(seconds=1.5)}, "agent_timeout"),
        ]:
            work = self.run_model(Run("touch f"), turn, **options)
            self.assertEqual((work.ending.reason, list(self.written(work))), (reason, ["f"]))

    def test_a_provider_that_never_answers_is_an_outage(self):
        done = threading.Event()
        self.addCleanup(done.set)
        work = self.run_model(lambda request: done.wait(30) and "late", on=task(seconds=0.2))
        self.assertEqual(work.ending.reason, "provider_error")

    def test_a_provider_that_hangs_for_most_of_the_time_is_an_outage(self):
        done = threading.Event()
        self.addCleanup(done.set)
        work = self.run_model(Call("none", "{}"), lambda request: done.wait(30) and "late", on=task(seconds=1))
        self.assertEqual(work.ending.reason, "provider_error")

    def test_parameters_reach_the_request(self):
        self.run_model("Done.", parameter=["temperature=0", "reasoning_effort=high"], reply_tokens=99)
        body = self.provider.requests[0].body
        self.assertEqual((body["temperature"], body["reasoning_effort"], body["max_tokens"]), (0, "high", 99))

    def test_bad_settings_are_refused_before_any_request(self):
        for options, said in [
            ({"max_steps": 0}, "max_steps: must be 1 or more"),
            ({"max_cost": float("nan")}, "max_cost: must be a number above 0"),
            ({"max_cost": 1}, "has no price"),
            ({"price": "1"}, "--price: '1' is not IN,OUT"),
            ({"parameter": ["model=other"]}, "--parameter"),
            ({"actions": "tool"}, "did you mean 'tools'"),
        ]:
            with self.assertRaisesRegex(InputError, said):
                self.run_model("Done.", **options)

    def test_the_first_shell_block_is_read_whole(self):
        rng = random.Random(1)
        for _ in range(200):
            body = "\n".join(["ls", *rng.choices(["a `b`", "```py\nc\n```", "echo ```", "d"], k=4)])
            self.assertEqual(command_in(f"So:\n```python\nx\n```\n```bash\n{body}\n```\n```bash\nsecond\n```"), body)
