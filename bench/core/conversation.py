"""What a model was sent and what it replied, as the harness saw it. Each message is kept once.

A request repeats all that came before. So it is stored as the request that it follows, and the messages that it adds.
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
BUDGET = 16_000_000  # characters of what is sent, and as many of replies; then texts are cut to SHORT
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
    """A message has a `role` and a `text`, and may have `reasoning`, `calls` and `call_id`. See docs/transcripts.md."""

    messages: list[Message] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    relayed: bool = False  # a program wrote the requests, so only the replies are the harness's own evidence

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._places: dict[bytes, int] = {}  # of each message, by its digest
        self._echoes: dict[bytes, int] = {}  # of each reply, by its digest when it is sent back without reasoning
        self._histories: dict[int, list[int]] = {}
        self._ends: dict[tuple[int | None, int | None], int] = {}  # requests, by their last message and their reply
        self._spent = {"sent": 0, "replies": 0}

    def ask(self, history: Sequence[Message]) -> int:
        """Note a request as it is sent. Gives its number, for `answer`."""
        with self._lock:
            places = [self._place(message) for message in history[-MAX_MESSAGES:]]
            kept = [place for place in places if place is not None]
            request = {"time": round(time.time(), 3), **self._difference(kept)}
            size = len(json.dumps(request))
            if self._spent["sent"] + size > 2 * BUDGET:
                kept, request = [], {"time": request["time"], "after": None, "new": []}
            else:
                self._spent["sent"] += size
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
                place = outcome["reply"] = self._store(reply, "replies")
                self._echoes[_key({name: reply[name] for name in reply if name != "reasoning"})] = place
                history = self._histories.get(number, [])
                last = history[-1] if history else None
                self._ends |= dict.fromkeys([(last, place), (None, place), (last, None)], number)
                history.append(place)
            self.requests[number] = request | outcome

    def turns(self) -> Iterator[Turn]:
        """In the order in which they were sent. A request that got no reply and was then made again is passed over."""
        last = {request["after"]: number for number, request in enumerate(self.requests)}
        for number, request in enumerate(self.requests):
            if "reply" in request or last[request["after"]] == number:
                reply = self.messages[request["reply"]] if "reply" in request else None
                yield Turn(number, request, [self.messages[place] for place in request["new"]], reply)

    def threads(self, instruction: str = "") -> list[list[Turn]]:
        """The turns, parted where a program talks with several models at once, as for subagents. The main one is first.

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

    def _place(self, message: Message) -> int | None:
        """None once there is no room at all."""
        key = _key(message)
        known = self._places.get(key, self._echoes.get(key))
        if known is None and self._spent["sent"] < 2 * BUDGET:
            return self._store(message, "sent")
        return known

    def _store(self, message: Message, budget: str) -> int:
        key = _key(message)
        if key not in self._places:
            kept = _cut(message, MESSAGE_CHARACTERS if self._spent[budget] < BUDGET else SHORT)
            self._spent[budget] += len(json.dumps(kept))
            self._places[key] = len(self.messages)
            self.messages.append(kept)
        return self._places[key]

    def _difference(self, history: list[int]) -> Request:
        """A request follows the one whose reply is the last that it holds, even if its program has reworded that."""
        for at in range(len(history) - 1, -1, -1):
            if self.messages[history[at]]["role"] != "assistant":
                continue
            last, reply = history[at - 1] if at else None, history[at]
            known = [self._ends[end] for end in ((last, reply), (None, reply), (last, None)) if end in self._ends]
            if known:
                earlier, before = history[: at + 1], self._histories.get(known[0], [])
                changes = {} if earlier == before else {"earlier": _as_ranges(earlier, before)}
                return {"after": known[0], **changes, "new": history[at + 1 :]}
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


def _key(message: Message) -> bytes:
    return hashlib.sha256(json.dumps(message).encode()).digest()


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
    first = {place: at for at, place in reversed(list(enumerate(before)))}
    parts: list[int | list[int]] = []
    for place in history:
        last = parts[-1] if parts else None
        if isinstance(last, list) and last[1] < len(before) and before[last[1]] == place:
            last[1] += 1
        else:
            parts.append([first[place], first[place] + 1] if place in first else place)
    return parts
