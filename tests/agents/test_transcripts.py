import json
import random
import unittest

from bench.agents import transcripts
from bench.core.trace import Trace
from tests.network.test_allowlist import mutated

CALL = {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}
EVENTS = {
    transcripts.codex: [
        {"type": "item.started", "item": {"type": "command_execution", "command": "ls"}},
        {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": "f", "exit_code": 0}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
    ],
    transcripts.claude: [
        {"type": "assistant", "message": {"content": [CALL]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "content": [{"type": "text", "text": "f"}]}]}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}},
        {"type": "result", "subtype": "success", "result": "Done."},
    ],
    transcripts.opencode: [
        {"type": "tool_use", "part": {"tool": "bash", "state": {"input": {"command": "ls"}, "output": "f"}}},
        {"type": "step_finish", "part": {"reason": "tool-calls"}},
        {"type": "text", "part": {"text": "Done."}},
    ],
    transcripts.mini: [
        {
            "messages": [
                {"role": "assistant", "extra": {"actions": [{"command": "ls"}]}},
                {"role": "tool", "content": "f", "extra": {"returncode": 0}},
                {"role": "assistant", "content": "Done."},
            ]
        }
    ],
}


def read(reader, events):
    trace = Trace()
    return reader("\n".join(map(json.dumps, events)), trace), trace.entries()


class TranscriptTest(unittest.TestCase):
    def test_each_becomes_the_same_trace_of_claims(self):
        for reader, events in EVENTS.items():
            answer, entries = read(reader, events)
            shown = [(entry["kind"], entry["text"]) for entry in entries if entry["source"] == "agent"]
            self.assertEqual((answer, shown), ("Done.", [("bash", "ls"), ("output", "f"), ("message", "Done.")]))

    def test_a_failure_that_calls_itself_a_success_is_no_answer(self):
        answer, [entry] = read(transcripts.claude, [{"type": "result", "subtype": "success", "is_error": True}])
        self.assertEqual((answer, entry["kind"]), ("", "agent"))

    def test_any_shape_gives_text_and_never_the_harnesss_word(self):
        rng = random.Random(1)
        for _ in range(1000):
            reader = rng.choice(list(EVENTS))
            answer, entries = read(reader, [mutated(event, rng) for event in EVENTS[reader]])
            self.assertTrue(all(isinstance(text, str) for text in [answer, *(entry["text"] for entry in entries)]))
            self.assertTrue(all(entry["source"] == "agent" or entry["kind"] == "transcript" for entry in entries))
