import random
import unittest

from bench.network import messages
from bench.network.streams import Stream
from tests.network.provider import events

ARGUMENTS = '{"command": "ls é"}'
CALL = {"id": "c1", "name": "bash", "arguments": ARGUMENTS}
REPLY = {"role": "assistant", "text": "Looking.", "reasoning": "Hm, so.", "calls": [CALL]}
FUNCTION = {"name": "bash", "arguments": '{"command":"ls \\u00e9"}'}
SCHEMA = {"type": "object"}

SAID = {
    "chat": [
        {
            "role": "assistant",
            "content": "Looking.",
            "reasoning_content": "Hm, so.",
            "tool_calls": [{"id": "c1", "function": FUNCTION}],
        }
    ],
    "responses": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm, so."}], "encrypted_content": "x"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "id": "item", "call_id": "c1", **FUNCTION},
    ],
    "messages": [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm, so.", "signature": "x"},
                {"type": "text", "text": "Looking."},
                {"type": "tool_use", "id": "c1", "name": "bash", "input": {"command": "ls é"}},
            ],
        }
    ],
}
REQUESTS = {
    "chat": {
        "tools": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
        "messages": [
            {"role": "system", "content": "Be good."},
            {"role": "user", "content": [{"type": "text", "text": "Do it."}, {"type": "image", "url": "data:AAAA"}]},
            *SAID["chat"],
            {"role": "tool", "tool_call_id": "c1", "content": "a.txt"},
        ],
    },
    "responses": {
        "tools": [{"type": "namespace", "tools": [{"type": "function", "name": "bash", "parameters": SCHEMA}]}],
        "instructions": "Be good.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Do it."}, {"type": "image"}]},
            *SAID["responses"],
            {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
        ],
    },
    "messages": {
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
        "system": [{"type": "text", "text": "Be good.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Do it."}, {"type": "image", "source": {}}]},
            *SAID["messages"],
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"text": "a.txt"}]}]},
        ],
    },
}


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def block(index, start, field, *pieces):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": {field: piece}} for piece in pieces)


STREAMS = {
    "chat": [
        *(delta(reasoning_content=piece, content=None) for piece in ("Hm, ", "so.")),
        *(delta(content=piece) for piece in ("Look", "ing.")),
        {"choices": [{"index": 1, "delta": {"content": "another choice"}}]},
        delta(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "bash", "arguments": ""}}]),
        *(delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in ARGUMENTS),
    ],
    "responses": [
        *({"type": "response.output_item.done", "item": item} for item in SAID["responses"]),
        {"type": "response.completed", "response": {"output": []}},
    ],
    "messages": [
        *block(0, {"type": "thinking", "thinking": ""}, "thinking", "Hm, ", "so."),
        *block(1, {"type": "text", "text": "Look"}, "text", "ing."),
        *block(2, {"type": "tool_use", "id": "c1", "name": "bash", "input": {}}, "partial_json", *ARGUMENTS),
    ],
}


def assembled(api, values):
    stream = Stream()
    for line in b"".join(events(*values)).splitlines(keepends=True):
        stream.feed(line)
    return messages.of_reply(api, stream.parts.whole(api))


def damaged(value, dice):
    if dice.random() < 0.1:
        return dice.choice([None, 1, True, "x", [], {}, [[]], [None], {"type": {}}])
    if isinstance(value, dict):
        return {name: damaged(item, dice) for name, item in value.items()}
    return [damaged(item, dice) for item in value] if isinstance(value, list) else value


class MessagesTest(unittest.TestCase):
    def test_each_api_gives_the_same_messages(self):
        expected = [
            {"role": "tools", "text": '[{"name": "bash", "parameters": {"type": "object"}}]'},
            {"role": "system", "text": "Be good."},
            {"role": "user", "text": "Do it.\n\n[image]"},
            REPLY,
            {"role": "tool", "call_id": "c1", "text": "a.txt"},
        ]
        for api, body in REQUESTS.items():
            self.assertEqual(messages.of_request(api, body), expected, api)

    def test_a_reply_is_the_same_whole_and_streamed(self):
        wholes = {"chat": {"choices": [{"message": SAID["chat"][0]}]}, "responses": {"output": SAID["responses"]}}
        for api, whole in (wholes | {"messages": SAID["messages"][0]}).items():
            self.assertEqual([messages.of_reply(api, whole), assembled(api, STREAMS[api])], [REPLY, REPLY], api)

    def test_calls_that_are_streamed_without_numbers_stay_apart(self):
        calls = [delta(tool_calls=[{"id": name, "function": FUNCTION}]) for name in ("c1", "c2")]
        self.assertEqual(assembled("chat", calls)["calls"], [CALL, CALL | {"id": "c2"}])

    def test_a_streamed_call_in_the_legacy_form_is_recorded(self):
        pieces = [delta(function_call={"name": "bash"}), *(delta(function_call={"arguments": c}) for c in ARGUMENTS)]
        self.assertEqual(assembled("chat", pieces)["calls"], [CALL | {"id": ""}])

    def test_any_shape_gives_texts(self):
        dice = random.Random(20)
        for api in list(REQUESTS) * 300:
            found = messages.of_request(api, {name: damaged(each, dice) for name, each in REQUESTS[api].items()})
            reply = assembled(api, [damaged(each, dice) for each in STREAMS[api]])
            for message in filter(None, [*found, reply]):
                texts = [message["text"], *(text for call in message.get("calls", ()) for text in call.values())]
                self.assertEqual({type(text) for text in texts}, {str})
