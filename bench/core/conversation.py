"""What a model was sent and what it replied, as the harness saw it.

Each message is stored once, and requests refer to messages by their index. A request repeats all that came before it,
so it is stored as a difference from an earlier one. Its fields are:

- `after`: the number of the request whose messages and reply it repeats, or None.
- `earlier`: only if it changed those, what it sent instead. An entry is the index of a message, or a [start, stop]
  slice of that request's messages and reply.
- `new` and `reply`: the messages that it added, and the model's reply.
- `left_out`: how many of its messages there was no room for.
- `time`, `seconds`, `usage` and `failure`.
"""

import hashlib
import json
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.core.errors import InputError
from bench.core.text import clip, parse_json

Message = dict[str, Any]
Request = dict[str, Any]

MESSAGE_CHARACTERS = 1_000_000  # of one text
# Requests and replies each have this many characters, after which their texts are cut to SHORT. Of requests, no more
# than twice as much is stored in all.
BUDGET = 16_000_000
SHORT = 2000
MAX_MESSAGES = 20_000  # of one request, counted from its end
MAX_HISTORIES = 32  # of the latest requests, kept in memory to compare the next ones with


@dataclass(frozen=True)
class Turn:
    """One request, without what it repeats."""

    number: int
    request: Request
    sent: list[Message]
    reply: Message | None


@dataclass
class Conversation:
    """A message has a `role` and a `text`, and may have `reasoning`, `calls`, `call_id` and `is_error`."""

    messages: list[Message] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    relayed: bool = False  # a program wrote the requests, so only the replies are the harness's own evidence

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._indices: dict[bytes, int] = {}  # of each message, by its digest
        self._echoes: dict[bytes, int] = {}  # of each reply, by its digest when it is sent back without reasoning
        self._histories: dict[int, list[int]] = {}  # the messages and the reply of each recent request
        self._history_digests: dict[int, bytes] = {}  # which outlast those, as when a subagent makes many requests
        # Answered requests, by the indices of their last message and their reply. None matches any.
        self._ends: dict[tuple[int | None, int | None], int] = {}
        self._spent = {"sent": 0, "replies": 0}

    def ask(self, history: Sequence[Message]) -> int:
        """Record a request as it is sent. Returns its number, for `answer`."""
        with self._lock:
            indices = [self._store_sent(message) for message in history[-MAX_MESSAGES:]]
            kept = [index for index in indices if index is not None]
            request = {"time": round(time.time(), 3), **self._difference(kept)}
            if self._has_room(request):
                self._spent["sent"] += _size(request)
            else:
                kept, request = [], {"time": request["time"], "after": None, "new": []}
            if len(kept) < len(history):
                request["left_out"] = len(history) - len(kept)
            number = len(self.requests)
            self.requests.append(request)
            self._histories[number] = kept
            self._histories.pop(number - MAX_HISTORIES, None)
            return number

    def answer(self, number: int, reply: Message | None, usage: dict[str, Any] | None, failure: str = "") -> None:
        """Replies have a budget of their own and none is dropped, so no flood of requests can hide one."""
        with self._lock:
            request = self.requests[number]
            outcome: Request = {"seconds": round(max(0, time.time() - request["time"]), 3), "usage": usage}
            if failure:
                outcome["failure"] = failure
            if reply:
                index = outcome["reply"] = self._store_reply(reply)
                history = self._histories.get(number, [])
                last = history[-1] if history else None
                self._ends |= dict.fromkeys([(last, index), (None, index), (last, None)], number)
                if number in self._histories:
                    history.append(index)
                    self._history_digests[number] = _digest(history)
            self.requests[number] = request | outcome

    def turns(self) -> Iterator[Turn]:
        """In the order in which they were sent. A request that got no reply and was then made again is passed over."""
        last = {request["after"]: number for number, request in enumerate(self.requests)}
        for number, request in enumerate(self.requests):
            if "reply" in request or last[request["after"]] == number:
                reply = self.messages[request["reply"]] if "reply" in request else None
                yield Turn(number, request, [self.messages[index] for index in request["new"]], reply)

    def threads(self, instruction: str = "") -> list[list[Turn]]:
        """The turns of each conversation, since a program may hold several, as for subagents. The main one is first.

        Where a conversation forks, its start belongs to the longer branch.
        """
        left = {turn.number: turn for turn in self.turns()}
        depths: dict[int | None, int] = {}
        for number, turn in left.items():
            depths[number] = depths.get(turn.request["after"], 0) + 1
        threads = []
        for number in sorted(left, key=depths.__getitem__, reverse=True):
            thread = []
            while number in left:
                thread.append(left.pop(number))
                number = thread[-1].request["after"]
            if thread:
                threads.append(thread[::-1])

        def weight(thread: list[Turn]) -> tuple[bool, int, int]:
            opening = [message["text"] for message in thread[0].sent]
            return any(instruction.strip() in text for text in opening), len(thread), sum(map(len, opening))

        main = max(threads, key=weight, default=None)
        return sorted(threads, key=lambda thread: (thread is not main, thread[0].number))

    def _store_sent(self, message: Message) -> int | None:
        """The message's index, or None if it is new and there is no room for it."""
        digest = _digest(message)
        known = self._indices.get(digest, self._echoes.get(digest))
        if known is not None:
            return known
        kept = _cut(message, self._text_limit("sent"))
        return self._append(digest, kept, "sent") if self._has_room(kept) else None

    def _store_reply(self, reply: Message) -> int:
        digest = _digest(reply)
        if digest not in self._indices:
            self._append(digest, _cut(reply, self._text_limit("replies")), "replies")
        echo = {name: value for name, value in reply.items() if name != "reasoning"}
        self._echoes[_digest(echo)] = self._indices[digest]
        return self._indices[digest]

    def _append(self, digest: bytes, message: Message, budget: str) -> int:
        self._spent[budget] += _size(message)
        self._indices[digest] = len(self.messages)
        self.messages.append(message)
        return self._indices[digest]

    def _text_limit(self, budget: str) -> int:
        return MESSAGE_CHARACTERS if self._spent[budget] < BUDGET else SHORT

    def _has_room(self, sent: Message | Request) -> bool:
        return self._spent["sent"] + _size(sent) <= 2 * BUDGET

    def _difference(self, history: list[int]) -> Request:
        """A request follows the one whose reply is the last that it holds, even if its program has reworded that."""
        for at in reversed(range(len(history))):
            if self.messages[history[at]]["role"] != "assistant":
                continue
            last, reply = history[at - 1] if at else None, history[at]
            known = [self._ends[end] for end in ((last, reply), (None, reply), (last, None)) if end in self._ends]
            if not known:
                continue
            after, earlier, new = known[0], history[: at + 1], history[at + 1 :]
            if _digest(earlier) == self._history_digests.get(after):
                return {"after": after, "new": new}
            return {"after": after, "earlier": _as_ranges(earlier, self._histories.get(after, [])), "new": new}
        return {"after": None, "new": list(history)}


def call_text(call: Message) -> str:
    """A call's arguments for reading: a shell command as it is, and a line for each of the others."""
    try:
        arguments = parse_json(call["arguments"], "a call")
    except InputError:
        arguments = None
    if not isinstance(arguments, dict):
        return str(call["arguments"])
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in arguments.items()}
    commands = [texts.pop(name) for name in ("command", "cmd") if name in texts]
    return "\n".join([*commands, *(f"{name}: {text}" for name, text in texts.items())])


def _digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value).encode()).digest()


def _size(value: object) -> int:
    return len(json.dumps(value))


def _cut(message: Message, limit: int) -> Message:
    """A message or a call that loses characters says how many, in `left_out`."""
    long = {name: text for name, text in message.items() if isinstance(text, str) and len(text) > limit}
    kept = message | {name: clip(text, limit) for name, text in long.items()}
    if long:
        kept["left_out"] = sum(len(text) - limit for text in long.values())
    if "calls" in message:
        kept["calls"] = [_cut(call, limit) for call in message["calls"]]
    return kept


def _as_ranges(history: Sequence[int], before: Sequence[int]) -> list[int | list[int]]:
    """The history, with [start, stop] in place of each stretch that `before` has too."""
    first = {index: at for at, index in reversed(list(enumerate(before)))}
    parts: list[int | list[int]] = []
    for index in history:
        last = parts[-1] if parts else None
        if isinstance(last, list) and last[1] < len(before) and before[last[1]] == index:
            last[1] += 1
        else:
            parts.append([first[index], first[index] + 1] if index in first else index)
    return parts
