"""Writing requests and reading replies for the harness's own client: Chat Completions, Responses and Messages.

A reply is read in order to act on it, so reasoning is taken out of its text and broken calls are mended. `messages`
reads the same replies for the record, and does neither.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from bench.network.failures import CONTEXT_FULL, CUT_OFF, FILTERED, finish_reason, outage
from bench.network.json_values import dig, objects, parse

Json = dict[str, Any]

_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
_TAGS = r"(?:\w+:)?(?:think|thinking|thought)"
_OPENING = re.compile(rf"<{_TAGS}>|\[THINK]|◁think▷|<\|channel\|>analysis")
_CLOSING = re.compile(rf"</{_TAGS}>|\[/THINK]|◁/think▷|<\|channel\|>final<\|message\|>")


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
    finish: str = ""  # the server's reason for ending it
    declined: bool = False  # the text is the model's refusal
    thought: bool = False  # it holds reasoning, which is never part of `text`

    @property
    def cut_off(self) -> bool:
        return self.finish in CUT_OFF

    @property
    def context_full(self) -> bool:
        return self.finish == CONTEXT_FULL

    @property
    def refused(self) -> bool:
        return self.declined or self.finish in FILTERED

    @property
    def empty(self) -> bool:
        """It holds nothing, and gives no reason for that."""
        return not (
            self.text.strip() or self.calls or self.thought or self.cut_off or self.context_full or self.refused
        )


class Dialect(Protocol):
    cap: str  # the field that bounds a reply's length

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json: ...

    def reply(self, value: Json, serial: int) -> Reply:
        """`serial` is unique in the conversation, and names calls that came without an id."""

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]: ...


def user(text: str) -> Json:
    """A user's message has the same form in all three APIs."""
    return {"role": "user", "content": text}


class Chat:
    cap = "max_tokens"

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json:
        body: Json = {"messages": [{"role": "system", "content": system}, *items] if system else list(items)}
        return body | ({"tools": [{"type": "function", "function": vars(tool)} for tool in tools]} if tools else {})

    def reply(self, value: Json, serial: int) -> Reply:
        message = dig(value, "choices", 0, "message")
        if not isinstance(message, dict):
            raise outage("the reply holds no message")
        content = message.get("content")
        text, parts = _text(content), objects(content)  # Mistral's reasoning is one of the parts
        item: Json = {"role": "assistant", "content": parts or text}
        item |= {key: message[key] for key in _REASONING if message.get(key) is not None}
        calls = []
        for index, sent in enumerate(objects(message.get("tool_calls"))):
            name, arguments = dig(sent, "function", "name"), dig(sent, "function", "arguments")
            call = _call(sent.get("id"), name, arguments, f"{serial}_{index}")
            calls.append(call)
            function = {"name": call.name, "arguments": json.dumps(call.arguments or {})}
            signature = {"extra_content": sent["extra_content"]} if "extra_content" in sent else {}
            item.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function, **signature}
            )
        refusal = _text(message.get("refusal"))
        said = without_thinking(text)
        thought = said != text or any(map(item.get, _REASONING)) or any(each.get("type") != "text" for each in parts)
        return Reply(said or refusal, tuple(calls), [item], finish_reason(value), bool(refusal), thought)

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
        for index, item in enumerate(objects(value["output"])):
            if item.get("type") == "function_call":
                call = _call(item.get("call_id"), item.get("name"), item.get("arguments"), f"{serial}_{index}")
                calls.append(call)
                item = item | {"call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments or {})}
            elif item.get("type") == "message":
                text += _text(item.get("content"))
                refusal += _text(item.get("content"), "refusal")
            items.append(item)
        said = without_thinking(text)
        thought = said != text or any(item.get("type") == "reasoning" for item in items)
        while items and items[-1].get("type") == "reasoning":
            items.pop()  # it was cut off, and is rejected without the item that it led to
        return Reply(said or refusal, tuple(calls), items, finish_reason(value), bool(refusal), thought)

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": call.id, "output": text} for call, text in outputs]


class Messages:
    cap = "max_tokens"

    def request(self, system: str, items: list[Json], tools: Sequence[Tool]) -> Json:
        body: Json = {"messages": items} | ({"system": system} if system else {})
        listed = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in tools
        ]
        return body | ({"tools": listed} if tools else {})

    def reply(self, value: Json, serial: int) -> Reply:
        if not isinstance(value.get("content"), list):
            raise outage("the reply holds no content")
        blocks, calls = [], []
        for index, block in enumerate(objects(value["content"])):
            if block.get("type") == "tool_use":
                call = _call(block.get("id"), block.get("name"), block.get("input"), f"{serial}_{index}")
                calls.append(call)
                block = block | {"id": call.id, "name": call.name, "input": call.arguments or {}}
            if block.get("type") != "text" or _text([block]).strip():  # an empty one is rejected when it comes back
                blocks.append(block)
        text, kinds = _text(blocks), [block.get("type") for block in blocks]
        thinking = [kind in ("thinking", "redacted_thinking") for kind in kinds]
        if thinking and thinking[-1]:
            blocks.append({"type": "text", "text": "..."})  # and so is a message that ends in thinking
        items = [{"role": "assistant", "content": blocks}] if blocks else []
        said = without_thinking(text)
        return Reply(said, tuple(calls), items, finish_reason(value), thought=said != text or any(thinking))

    def results(self, outputs: Sequence[tuple[Call, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in outputs]
        return [{"role": "user", "content": blocks}]


DIALECTS: dict[str, Dialect] = {"chat": Chat(), "responses": Responses(), "messages": Messages()}


def without_thinking(text: str) -> str:
    """A chat template may have written the opening tag, so a closing one is enough, unless it is in a code block."""
    start = 0
    for closing in islice(_CLOSING.finditer(text), 100):
        in_block = text.count("```", start, closing.start()) % 2 and text.count("```", closing.end()) % 2
        if _OPENING.match(text[start:].lstrip()) or not (in_block or text.endswith("`", 0, closing.start())):
            start = closing.end()
    said = text[start:].lstrip() if start else text
    for opening in islice(_OPENING.finditer(said), 100):
        if not said.count("```", 0, opening.start()) % 2 and not said.endswith("`", 0, opening.start()):
            return ""  # it ends in thinking, so it is no answer yet
    return said


def _text(content: Any, key: str = "text") -> str:
    if isinstance(content, str):
        return content if key == "text" else ""
    parts = [part for part in objects(content) if part.get("type") in (None, "text", "output_text", "refusal")]
    return "".join(part[key] for part in parts if isinstance(part.get(key), str))


def _call(id: Any, name: Any, arguments: Any, serial: str) -> Call:
    if isinstance(arguments, str):
        arguments = parse(arguments.encode(errors="replace"))
    return Call(
        id if isinstance(id, str) and id else f"call_{serial}",
        name if isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) else "unknown",
        arguments if isinstance(arguments, dict) else None,
    )
