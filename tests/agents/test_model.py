import random
import threading

from bench.agents.model import command_in
from bench.agents.roster import make_agent
from bench.core.errors import InputError
from bench.core.options import ModelOptions
from bench.network.endpoint import PATHS
from tests.agents.acting import AgentCase, task
from tests.network.loopback import KEY, isolate
from tests.network.provider import Call, Provider, Raw, Run, error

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
        for options, message in [
            ({"max_steps": 0}, "max_steps: must be 1 or more"),
            ({"max_cost": float("nan")}, "max_cost: must be a number above 0"),
            ({"max_cost": 1}, "has no price"),
            ({"price": "1"}, "--price: '1' is not IN,OUT"),
            ({"parameter": ["model=other"]}, "--parameter"),
            ({"actions": "tool"}, "did you mean 'tools'"),
        ]:
            with self.assertRaisesRegex(InputError, message):
                self.run_model("Done.", **options)

    def test_the_first_shell_block_is_read_whole(self):
        rng = random.Random(1)
        for _ in range(200):
            body = "\n".join(["ls", *rng.choices(["a `b`", "```py\nc\n```", "echo ```", "d"], k=4)])
            self.assertEqual(command_in(f"So:\n```python\nx\n```\n```bash\n{body}\n```\n```bash\nsecond\n```"), body)
