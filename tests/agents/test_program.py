from dataclasses import replace

from bench.agents import AgentSpec, command
from bench.agents.program import Program
from bench.core.options import ImageOptions
from bench.core.task import Environment
from bench.images.roots import Roots
from bench.runtime import Runtime
from tests.agents.acting import AgentCase, task
from tests.images.making import OwnStore, system
from tests.support import needs_of_host


class ProgramTest(AgentCase):
    def test_the_instruction_arrives_verbatim_on_standard_input_and_in_a_file(self):
        text = "-n $(touch x) `café`\n\\0 'a\"" * 20_000
        work = self.work(command('cat > "$BENCH_WORKSPACE/a"; cp "$BENCH_PROMPT_FILE" b'), task(instruction=text))
        self.assertEqual(self.written(work), {"a": text.encode(), "b": text.encode()})

    def test_standard_output_is_the_answer_and_is_marked_as_the_agents_claim(self):
        work = self.work(command(r"printf 'done \377'; echo noise >&2"))
        self.assertEqual((work.answer, work.ending.reason), ("done \ufffd", "finished"))
        self.assertEqual([entry["source"] for entry in work.trace.entries()], ["harness", "agent", "agent"])

    def test_an_agent_that_fails_keeps_its_work(self):
        work = self.work(command("echo x > a; exit 3"))
        self.assertEqual((work.ending.reason, work.ending.exit_status), ("agent_exit", 3))
        self.assertEqual(self.written(work), {"a": b"x\n"})

    def test_an_agent_that_times_out_keeps_its_partial_output(self):
        work = self.work(command("echo so far; sleep 60"), task(seconds=1))
        self.assertEqual((work.ending.reason, work.answer), ("agent_timeout", "so far\n"))

    def test_a_missing_program_gets_a_hint(self):
        self.assertIn("--mount", self.work(command("cd .; no-such-agent")).trace.errors[0]["text"])


class ImageTest(OwnStore, AgentCase):
    def test_what_a_program_keeps_for_itself_is_read_and_not_captured(self):
        needs_of_host(self.host.has_overlay, "overlays")
        self.store("small", system())
        self.runtime = Runtime(self.host, Roots(self.host, ImageOptions()))
        line = "mkdir -p ~/.own; echo said > ~/.own/log; echo work > ~/kept"
        program, plain = Program(("sh", "-c", line), log=".own/log", cleanup_paths=(".own",)), task()
        on = replace(plain, brief=replace(plain.brief, environment=Environment("small")))
        work = self.work(AgentSpec("own", program.act), on)
        self.assertEqual((work.answer, self.written(work)), ("said\n", {"/root/kept": b"work\n"}))
