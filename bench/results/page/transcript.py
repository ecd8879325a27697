"""A step's conversation and trace, as the entries that the page lists."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bench.core.conversation import Message, Turn, call_text
from bench.core.excerpts import shares
from bench.core.text import clip
from bench.core.trace import ENTRY_CHARACTERS, Entry
from bench.results.steps import StoredStep

MIN_ENTRY = 200  # characters: the least that is worth showing of an entry, and about one line of a list
_IN_CONVERSATION = ("output", "message", "stdout", "request")  # kinds of a trace's entries
_KEPT = ("list", "source", "kind", "text", "exit_status")
_NO_REPLY: Entry = {"list": "errors", "kind": "no_reply", "text": ""}


def of_step(step: StoredStep, budget: int) -> dict[str, Any]:
    """Beside a conversation, the trace adds only its commands, with their exit statuses, and its errors."""
    entries = [{name: entry[name] for name in _KEPT if name in entry} for entry in step.entries]
    said = list(_conversation(step))
    if not said:
        answer = clip(step.answer, ENTRY_CHARACTERS)
        entries = [each for each in entries if each["kind"] not in ("stdout", "message") or each["text"] != answer]
        return {"entries": _shortened(entries, budget)}
    entries = [each for each in entries if each["list"] != "observations" or each["kind"] not in _IN_CONVERSATION]
    for each in entries:
        if each["list"] == "actions":
            each["text"] = clip(each["text"], 2 * MIN_ENTRY)
    return {
        "relayed": step.conversation.relayed,
        "conversation": _shortened(said, budget * 3 // 4),
        "entries": _shortened(entries, budget // 4),
    }


def _conversation(step: StoredStep) -> Iterator[Entry]:
    for number, thread in enumerate(step.conversation.threads(step.about.get("instruction", ""))):
        if number:
            yield {"list": "thread", "text": ""}
        for turn in thread:
            yield from _turn(turn, step.conversation.requests[0]["time"])


def _turn(turn: Turn, start: float) -> Iterator[Entry]:
    request = turn.request
    opens = {"opening": True} if request["after"] is None else {}
    for message in turn.sent:
        yield from (entry | opens for entry in _message(message))
    usage = {name: amount for name, amount in (request.get("usage") or {}).items() if amount}
    notes: Entry = {name: request[name] for name in ("seconds", "failure", "left_out") if name in request}
    at = round(request["time"] - start, 1)
    head: Entry = {"number": turn.number + 1, "at": at, "usage": usage, "rewritten": "earlier" in request, **notes}
    first, *rest = _message(turn.reply) if turn.reply else [_NO_REPLY]
    yield first | {"request": head}
    yield from rest


def _message(message: Message) -> list[Entry]:
    role, text = message["role"], message["text"]
    if role == "tools":
        with suppress(ValueError, RecursionError):  # it was cut
            text = ", ".join(tool.get("name", "") for tool in json.loads(text))
    if role == "tool":
        kind = "tool_error" if message.get("is_error") else "output"
        return [{"list": "observations", "kind": kind, "id": message["call_id"][:80], "text": text}]
    if role != "assistant":
        return [{"list": "observations", "kind": role, "text": text}]
    entries = []
    if "reasoning" in message:
        entries.append({"list": "thoughts", "kind": "reasoning", "text": message["reasoning"]})
    if text or "calls" not in message:
        entries.append({"list": "replies", "kind": "model", "text": text})
    for call in message.get("calls", ()):
        entries.append({"list": "actions", "name": call["name"][:80], "id": call["id"][:80], "text": call_text(call)})
    return entries


def _shortened(entries: list[Entry], budget: int) -> list[Entry]:
    """Entries from the middle go first, and then the middles of the longest ones."""
    half = max(1, budget // MIN_ENTRY // 2)
    if len(entries) > 2 * half + 1:
        gap = {"list": "gap", "text": f"{len(entries) - 2 * half} entries left out"}
        entries = [*entries[:half], gap, *entries[-half:]]
    longest = max([MIN_ENTRY // 2, *shares([len(entry["text"]) for entry in entries], budget)])
    return [entry | {"text": clip(entry["text"], longest)} for entry in entries]
