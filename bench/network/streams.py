"""Watching a stream of server-sent events go by, for its reply, its counts, its errors and its proper end."""

import json
from collections import defaultdict
from typing import Any

from bench.network.failures import Failure, classify, error_in, outage
from bench.network.json_values import dig, objects, parse

_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")


class Stream:
    def __init__(self) -> None:
        self.usage: dict[str, Any] = {}
        self.size = 0
        self.finished = False  # reading a stream that was cut off raises nothing, so only its last event tells
        self.failure: Failure | None = None
        self.parts = ReplyParts()
        self._data: list[bytes] = []

    def feed(self, line: bytes) -> None:
        self.size += len(line)
        if line.startswith(b"data:"):
            self._data.append(line[5:].strip())
        elif not line.strip() and self._data:
            self._event(b"\n".join(self._data))
            self._data.clear()

    def close(self) -> None:
        """Raises Failure unless the stream ended well."""
        self.feed(b"")
        if self.failure or not self.finished:
            raise self.failure or outage("the stream was cut off")

    def _event(self, data: bytes) -> None:
        event = parse(data)
        self.parts.add(event)
        if error_in(event):
            self.failure = self.failure or classify(200, {}, json.dumps(event).encode())
        self.finished |= data == b"[DONE]" or dig(event, "type") in _LAST_EVENTS
        # Anthropic's counts come in parts, each later one replacing the earlier.
        for usage in (dig(event, "message", "usage"), dig(event, "response", "usage"), dig(event, "usage")):
            if isinstance(usage, dict):
                self.usage |= {name: count for name, count in usage.items() if count is not None}


class ReplyParts:
    """Joins a stream's events into the reply that would have come without streaming.

    Of a stream that was cut off it has all that came, except on the Responses API, where it has the finished items.
    """

    def __init__(self) -> None:
        self._items: list[Any] = []  # of the Responses API
        # The pieces of each text, by the index of its block or call and by its field. None is the message itself.
        self._texts: defaultdict[int | None, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._blocks: dict[int, dict[str, Any]] = {}  # as each began

    def add(self, event: Any) -> None:
        kind, index = dig(event, "type"), dig(event, "index")
        if kind == "response.output_item.done":
            self._items.append(dig(event, "item"))
        elif kind in _LAST_EVENTS:
            self._items = objects(dig(event, "response", "output")) or self._items
        elif kind == "content_block_start" and isinstance(index, int):
            block = dig(event, "content_block")
            self._blocks[index] = block if isinstance(block, dict) else {}
            self._extend(index, self._blocks[index], "text", "thinking")
        elif kind == "content_block_delta" and isinstance(index, int):
            self._extend(index, dig(event, "delta"), "text", "thinking", "partial_json")
        for choice in objects(dig(event, "choices")):
            if not choice.get("index"):
                self._add_delta(choice.get("delta"))

    def whole(self, api: str) -> dict[str, Any]:
        texts = {index: {name: "".join(each[name]) for name in each} for index, each in self._texts.items()}
        if api == "responses":
            return {"output": self._items}
        if api == "messages":
            blocks = [block | texts.get(index, {}) for index, block in self._blocks.items()]
            return {"content": [each | {"input": each.get("partial_json") or each.get("input")} for each in blocks]}
        calls = [self._blocks[index] | texts.get(index, {}) for index in self._blocks]
        return {"choices": [{"message": texts.get(None, {}) | {"tool_calls": calls}}]}

    def _add_delta(self, delta: Any) -> None:
        self._extend(None, delta, "content", "refusal", "reasoning", "reasoning_content")
        legacy = [{"index": 0, "function": each} for each in objects([dig(delta, "function_call")])]
        for call in objects(dig(delta, "tool_calls")) or legacy:
            index, id = call.get("index"), call.get("id")
            if not isinstance(index, int):  # Gemini numbers no call, and starts each with its id
                index = len(self._blocks) if id else len(self._blocks) - 1
            inner = call.get("function") or call.get("custom")
            begun = self._blocks.setdefault(index, {})
            begun |= {name: value for name, value in (("id", id), ("name", dig(inner, "name"))) if value}
            self._extend(index, inner, "arguments", "input")

    def _extend(self, index: int | None, source: Any, *names: str) -> None:
        for name in names:
            if isinstance(piece := dig(source, name), str):
                self._texts[index][name].append(piece)
