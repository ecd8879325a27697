"""Watching a stream of server-sent events go by, for its counts, its errors and its proper end."""

import json
from typing import Any

from bench.network.failures import Failure, classify, dig, error_in, outage, parse

_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")


class Stream:
    def __init__(self) -> None:
        self.usage: dict[str, Any] = {}
        self.size = 0
        self.finished = False  # reading a stream that was cut off raises nothing, so only its last event tells
        self.failure: Failure | None = None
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
        if error_in(event):
            self.failure = self.failure or classify(200, {}, json.dumps(event).encode())
        self.finished |= data == b"[DONE]" or dig(event, "type") in _LAST_EVENTS
        # Anthropic's counts come in parts, each later one replacing the earlier.
        for usage in (dig(event, "message", "usage"), dig(event, "response", "usage"), dig(event, "usage")):
            if isinstance(usage, dict):
                self.usage |= {name: count for name, count in usage.items() if count is not None}
