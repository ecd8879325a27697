"""One conversation, in the words of each API: Chat Completions, Responses and Anthropic Messages."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bench.network.failures import dig, outage, parse

Json = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json  # a JSON schema


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Json | None  # None: the model did not write a JSON object


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[Call, ...]
    items: list[Json]  # itself, as it goes back in later requests; with broken arguments mended, which servers reject
    cut_off: bool = False
    refused: bool = False


class Dialect(Protocol):
    cap: str  # the field that bounds a reply's length

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json: ...

    def reply(self, value: Json, serial: int) -> Reply:
        """`serial` is unique in the conversation, and names calls that came without an id."""

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]: ...


def user(text: str) -> Json:
    """The one thing that all three say alike."""
    return {"role": "user", "content": text}


class Chat:
    cap = "max_tokens"

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json:
        body: Json = {"messages": [{"role": "system", "content": system}, *items] if system else list(items)}
        return body | ({"tools": [{"type": "function", "function": vars(tool)} for tool in tools]} if tools else {})

    def reply(self, value: Json, serial: int) -> Reply:
        message, finish = dig(value, "choices", 0, "message"), dig(value, "choices", 0, "finish_reason")
        if not isinstance(message, dict):
            raise outage("the reply holds no message")
        calls = tuple(
            _call(
                call.get("id"), dig(call, "function", "name"), dig(call, "function", "arguments"), f"{serial}_{index}"
            )
            for index, call in enumerate(_objects(message.get("tool_calls")))
        )
        text = _text(message.get("content"))
        item: Json = {"role": "assistant", "content": text}
        item |= {key: message[key] for key in ("reasoning_details", "reasoning_content") if calls and message.get(key)}
        for call, sent in zip(calls, _objects(message.get("tool_calls")), strict=True):
            function = {"name": call.name, "arguments": json.dumps(call.arguments or {})}
            signature = {"extra_content": sent["extra_content"]} if "extra_content" in sent else {}
            item.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function, **signature}
            )
        refusal = _text(message.get("refusal"))
        spoken = re.sub(r"\A\s*<think>.*?(</think>\s*|\Z)", "", text, flags=re.DOTALL)
        return Reply(spoken or refusal, calls, [item], finish == "length", finish == "content_filter" or bool(refusal))

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in outputs]


class Responses:
    cap = "max_output_tokens"

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json:
        body: Json = {"input": items, "store": False, "include": ["reasoning.encrypted_content"]}
        body |= {"instructions": system} if system else {}
        return body | ({"tools": [{"type": "function", **vars(tool)} for tool in tools]} if tools else {})

    def reply(self, value: Json, serial: int) -> Reply:
        if not isinstance(value.get("output"), list):
            raise outage("the reply holds no output")
        items, calls, text, refusal = [], [], "", ""
        for index, item in enumerate(_objects(value["output"])):
            if item.get("type") == "function_call":
                call = _call(item.get("call_id"), item.get("name"), item.get("arguments"), f"{serial}_{index}")
                calls.append(call)
                item = item | {"call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments or {})}
            elif item.get("type") == "message":
                text += _text(item.get("content"))
                refusal += _text(item.get("content"), "refusal")
            items.append(item)
        while items and items[-1].get("type") == "reasoning":
            items.pop()  # it was cut off, and is rejected without the item that it led to
        why = dig(value, "incomplete_details", "reason")
        return Reply(
            text or refusal, tuple(calls), items, why == "max_output_tokens", why == "content_filter" or bool(refusal)
        )

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in outputs]


class Messages:
    cap = "max_tokens"

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json:
        body: Json = {"messages": items, self.cap: 8192} | ({"system": system} if system else {})  # a cap is required
        listed = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in tools
        ]
        return body | ({"tools": listed} if tools else {})

    def reply(self, value: Json, serial: int) -> Reply:
        if not isinstance(value.get("content"), list):
            raise outage("the reply holds no content")
        blocks, calls = [], []
        for index, block in enumerate(_objects(value["content"])):
            if block.get("type") == "tool_use":
                call = _call(block.get("id"), block.get("name"), block.get("input"), f"{serial}_{index}")
                calls.append(call)
                block = block | {"id": call.id, "name": call.name, "input": call.arguments or {}}
            blocks.append(block)
        items = [{"role": "assistant", "content": blocks}] if blocks else []
        why = value.get("stop_reason")
        return Reply(_text(blocks), tuple(calls), items, why == "max_tokens", why == "refusal")

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in outputs]
        return [{"role": "user", "content": blocks}]


DIALECTS: dict[str, Dialect] = {"chat": Chat(), "responses": Responses(), "messages": Messages()}


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(content: Any, key: str = "text") -> str:
    if isinstance(content, str):
        return content if key == "text" else ""
    return "".join(part[key] for part in _objects(content) if isinstance(part.get(key), str))


def _call(id: Any, name: Any, arguments: Any, serial: str) -> Call:
    if isinstance(arguments, str):
        arguments = parse(arguments.encode(errors="replace"))
    return Call(
        id if isinstance(id, str) and id else f"call_{serial}",
        name if isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) else "unknown",
        arguments if isinstance(arguments, dict) else None,
    )
