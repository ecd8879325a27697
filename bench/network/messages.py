"""Requests and replies of the three APIs, as the messages of a `Conversation`.

This is for the record, so it takes any shape and keeps what was really said. `dialects` reads replies to act on them.
"""

from collections.abc import Iterator
from typing import Any

from bench.core.conversation import Message
from bench.network.json_values import dig, objects, parse, to_json

_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool", "function": "tool"}
_THOUGHTS = ("thinking", "redacted_thinking")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "name", "caller", "created_by")


def of_request(api: str, body: dict[str, Any]) -> list[Message]:
    """All that the model is shown: its tools, its system prompt, and the conversation so far."""
    tools = _tools(body.get("tools") or body.get("functions"))
    if api == "responses":
        items = [{"content": body["input"]}] if isinstance(body.get("input"), str) else objects(body.get("input"))
        return [*tools, *_system(body.get("instructions")), *_items(items)]
    history = [message for each in objects(body.get("messages")) for message in _messages(each)]
    return [*tools, *_system(body.get("system")), *history]


def of_reply(api: str, value: Any) -> Message | None:
    """None if it holds nothing."""
    if api == "responses":
        found = _items(objects(dig(value, "output")))
    else:
        message = dig(value, "choices", 0, "message") if api == "chat" else value
        found = list(_messages(message | {"role": "assistant"})) if isinstance(message, dict) else []
    reply = _joined([each for each in found if each["role"] == "assistant"])
    return reply if reply != _joined([]) else None


def _messages(message: dict[str, Any]) -> Iterator[Message]:
    """Of Chat Completions or of Anthropic's API. In the second, one message can hold several tools' results."""
    role, content = _role(message), message.get("content")
    if role == "system":
        yield from _system(content)
    elif role == "tool":
        yield _result(message.get("tool_call_id"), content)
    elif role == "assistant":
        yield _assistant_message(message)
    else:
        results = [part for part in objects(content) if part.get("type") == "tool_result"]
        yield from (_result(part.get("tool_use_id"), part.get("content"), part.get("is_error")) for part in results)
        rest = [part for part in objects(content) if part.get("type") != "tool_result"]
        if rest or not results:
            yield {"role": "user", "text": _text(rest or content)}


def _assistant_message(message: dict[str, Any]) -> Message:
    content, parts = message.get("content"), objects(message.get("content"))
    thoughts = [_text(part.get("thinking")) for part in parts if part.get("type") in _THOUGHTS]
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning")) or "\n\n".join(thoughts)
    calls = [_call(part.get("id"), part.get("name"), part.get("input")) for part in parts if _is_call(part)]
    for each in objects(message.get("tool_calls")) or objects([message.get("function_call")]):
        inner = each.get("function") or each.get("custom") or each
        calls.append(_call(each.get("id"), dig(inner, "name"), dig(inner, "arguments") or dig(inner, "input")))
    if parts:
        content = [part for part in parts if part.get("type") not in _THOUGHTS and not _is_call(part)]
    return _assistant(_text(content) or _text(message.get("refusal")), reasoning, calls)


def _is_call(part: dict[str, Any]) -> bool:
    return _text(part.get("type")).endswith("tool_use")


def _items(items: list[dict[str, Any]]) -> list[Message]:
    """Of the Responses API, where the reasoning, the text and each call of one reply are items of their own."""
    found: list[Message] = []
    reply: list[Message] = []
    for message in (message for item in items for message in _item(item)):
        if message["role"] == "assistant":
            reply.append(message)
        else:
            found += [_joined(reply), message] if reply else [message]
            reply = []
    return [*found, _joined(reply)] if reply else found


def _item(item: dict[str, Any]) -> list[Message]:
    kind = _text(item.get("type")) or "message"
    if kind == "message":
        return list(_messages(item))
    if kind == "reasoning":
        return [_assistant("", _text(item.get("content") or item.get("summary")), [])]
    if kind == "additional_tools":
        return _tools(item.get("tools"))
    rest = {name: value for name, value in item.items() if name not in _NOT_ARGUMENTS}
    if kind.endswith("_call"):
        arguments = item.get("arguments", item.get("input", rest))
        name = item.get("name") or kind.removesuffix("_call")
        return [_assistant("", "", [_call(item.get("call_id") or item.get("id"), name, arguments)])]
    if kind.endswith("_output"):
        return [_result(item.get("call_id") or item.get("id"), item.get("output", rest))]
    return [{"role": "system", "text": f"[{kind}]"}]


def _joined(parts: list[Message]) -> Message:
    text, reasoning = ("\n\n".join(filter(None, (part.get(name) for part in parts))) for name in ("text", "reasoning"))
    return _assistant(text, reasoning, [call for part in parts for call in part.get("calls", ())])


def _assistant(text: str, reasoning: str, calls: list[Message]) -> Message:
    optional = {"reasoning": reasoning.strip(), "calls": calls}
    return {"role": "assistant", "text": text} | {name: value for name, value in optional.items() if value}


def _call(id: Any, name: Any, arguments: Any) -> Message:
    """JSON arguments are written anew, so that a call is the same however a program spaces it."""
    parsed = parse(arguments.encode(errors="replace")) if isinstance(arguments, str) else arguments
    text = to_json(parsed) if isinstance(parsed, dict) else _text(arguments)
    return {"id": _text(id), "name": _text(name), "arguments": text}


def _result(id: Any, content: Any, is_error: Any = False) -> Message:
    return {"role": "tool", "call_id": _text(id), "text": _text(content)} | ({"is_error": True} if is_error else {})


def _system(content: Any) -> list[Message]:
    """A message for each part, since a program may change one small part in every request."""
    texts = [_text([part]) for part in content] if isinstance(content, list) else [_text(content)]
    return [{"role": "system", "text": text} for text in texts if text]


def _tools(offered: Any) -> list[Message]:
    """One message, whose text is a JSON list."""
    tools = []
    for group in objects(offered):
        for each in objects(group.get("tools")) or [group]:
            tool = each.get("function") or each.get("custom") or each
            about = {
                "name": _text(dig(tool, "name") or each.get("type")),
                "description": _text(dig(tool, "description")),
                "parameters": dig(tool, "parameters") or dig(tool, "input_schema"),
            }
            tools.append({name: value for name, value in about.items() if value})
    return [{"role": "tools", "text": to_json(tools)}] if tools else []


def _role(message: dict[str, Any]) -> str:
    return _ROLES.get(_text(message.get("role")), "user")


def _text(content: Any) -> str:
    """Pictures, sound and files are only named."""
    if isinstance(content, str) or content is None:
        return content or ""
    return "\n\n".join(map(_part, content if isinstance(content, list) else [content]))


def _part(part: Any) -> str:
    for text in (part, dig(part, "text"), dig(part, "refusal")):
        if isinstance(text, str):
            return text
    kind = dig(part, "type")
    return f"[{kind}]" if isinstance(kind, str) else to_json(part)
