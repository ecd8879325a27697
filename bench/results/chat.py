"""Conversations as OpenAI's chat messages, in JSON Lines and with their rewards, for fine-tuning."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from bench.core.conversation import Message, Turn
from bench.core.errors import InputError
from bench.core.options import say_nothing
from bench.core.text import parse_json
from bench.results import steps
from bench.results.folder import Run
from bench.results.record import Record

Json = dict[str, Any]


def write(run: Run, file: BinaryIO, private: bool = False, notice: Callable[[str], None] = say_nothing) -> None:
    """A line for each conversation: one for each step of a trial, and one more for each subagent."""
    exported = skipped = 0
    for record in run.records():
        with reporting_damage(run, record):
            lines = [encode(row) for row in _rows(record, steps.read(run, record, private))]
        file.writelines(lines)
        if lines:
            exported += 1
        else:
            skipped += 1
    if not exported:
        problem = "has no conversation: only the `model` agent and programs that use the relay leave one"
        raise InputError(run.folder, f"{problem}, and the first release kept none; --format atif has the traces")
    if skipped:
        notice(f"{skipped} of {exported + skipped} trials have no conversation, and are left out.")


def _rows(record: Record, stored: Sequence[steps.StoredStep]) -> Iterator[Json]:
    for number, step in enumerate(stored, 1):
        turns = {turn.number: turn for turn in step.conversation.turns()}
        for place, thread in enumerate(step.conversation.threads(step.about.get("instruction", ""))):
            own = [turn for turn in thread if turn.reply]
            if not own:
                continue
            context = _turns_before(own[0], turns)  # a branch needs them, and another line already trains on them
            messages = [*_messages(context, is_trained_on=False), *_messages(own, is_trained_on=True)]
            offered = tools([*context, *own])
            about = {**verdict(record), "step": number, "thread": place}
            yield {"messages": messages, **({"tools": offered} if offered else {}), **about}


def _turns_before(turn: Turn, turns: Mapping[int, Turn]) -> list[Turn]:
    """Those that led to this one, the oldest first."""
    found = []
    while turn.request["after"] is not None and turn.request["after"] < turn.number:
        turn = turns[turn.request["after"]]
        found.append(turn)
    return found[::-1]


def _messages(turns: Sequence[Turn], is_trained_on: bool) -> Iterator[Json]:
    for turn in turns:
        yield from (_message(each, False) for each in turn.sent if each["role"] != "tools")
        if turn.reply:
            yield _message(turn.reply, is_trained_on and "failure" not in turn.request)


def _message(message: Message, is_trained_on: bool) -> Json:
    """A weight of 0 tells a trainer that these words are only context."""
    made = {"role": message["role"], "content": message["text"]}
    if message["role"] == "tool":
        made["tool_call_id"] = message["call_id"]
    if "reasoning" in message:
        made["reasoning_content"] = message["reasoning"]
    for call in message.get("calls", ()):
        function = {"name": call["name"], "arguments": json.dumps(arguments(call), ensure_ascii=False)}
        made.setdefault("tool_calls", []).append({"id": call["id"], "type": "function", "function": function})
    if message["role"] == "assistant" and not is_trained_on:
        made["weight"] = 0
    return made


def verdict(record: Record) -> Json:
    """A trial that was not graded has no reward, which is not the same as 0."""
    reward = record.score if record.outcome in ("passed", "failed") else None
    return {"reward": reward, **record.key._asdict(), "outcome": record.outcome, "reason": record.reason}


def tools(turns: Sequence[Turn]) -> list[Json]:
    """All that were offered, as OpenAI's function tools."""
    offers = (_strict_json(each["text"]) for turn in turns for each in turn.sent if each["role"] == "tools")
    named = {tool.get("name"): tool for offer in offers for tool in offer or ()}
    return [{"type": "function", "function": tool} for tool in named.values()]


def arguments(call: Message) -> Json:
    """Both formats want an object. Free text, or JSON that is malformed, goes under `input`."""
    parsed = _strict_json(call["arguments"])
    return parsed if isinstance(parsed, dict) else {"input": call["arguments"]}


def _strict_json(text: str) -> Any:
    """None unless it is JSON that any reader takes."""
    with suppress(InputError, ValueError):
        value = parse_json(text, "a message")
        json.dumps(value, allow_nan=False)
        return value
    return None


def encode(value: Json, indent: int | None = None) -> bytes:
    """Strict readers refuse half a surrogate pair, so that becomes a question mark. The file is ASCII."""
    whole = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return json.dumps(whole, indent=indent).encode() + b"\n"


@contextmanager
def reporting_damage(run: Run, record: Record) -> Iterator[None]:
    """Turns the errors that a malformed trace can cause into one message, since a run may come from a stranger."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InputError(run.folder / record.trace, "is damaged; run `bench integrity`") from None
