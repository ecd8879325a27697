"""The `model` agent's history, which is shortened when the model's context is full."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.text import clip
from bench.core.trace import Trace
from bench.network.client import Client
from bench.network.dialects import Json, Reply, Tool, user
from bench.network.failures import Failure
from bench.network.retries import Account

SHORT = 400  # characters of an output, once room is scarce


@dataclass
class Exchange:
    reply: Reply
    outputs: list[str]  # one for each call; without calls, what the model is told next


class ModelHistory:
    def __init__(
        self, client: Client, account: Account, trace: Trace, system: str, instruction: str, tools: Sequence[Tool]
    ) -> None:
        self._client, self._account, self._trace = client, account, trace
        self._system, self._instruction, self._tools = system, instruction, tools
        self._exchanges: list[Exchange] = []
        self._dropped = 0
        self._counted = 0  # input tokens of the last request, if the history has only grown since

    def add(self, exchange: Exchange) -> None:
        self._exchanges.append(exchange)

    def next(self) -> Reply:
        """Servers word a full context in many ways, so any refusal is tried again with less, while there is less."""
        while True:
            try:
                items, conversation = self._items(), self._trace.conversation
                reply = self._client.complete(self._system, items, self._tools, self._account, conversation)
            except Failure as failure:
                how = self._shrink() if failure.reason in ("context_overflow", "request_refused") else None
                if how is None:
                    raise
                self._trace.error("context_full", f"{how}, after: {failure.detail}")
                self._counted = 0
            else:
                self._watch_count()
                return reply

    def _items(self) -> list[Json]:
        note = f"\n\n[Your first {self._dropped} steps are no longer shown.]" if self._dropped else ""
        items = [user(self._instruction + note)]
        for exchange in self._exchanges:
            items += exchange.reply.items
            if exchange.reply.calls:
                items += self._client.dialect.results(list(zip(exchange.reply.calls, exchange.outputs, strict=True)))
            else:
                items += map(user, exchange.outputs)
        return items

    def _shrink(self) -> str | None:
        """Give up what is least missed: old outputs, then old steps, then the last output. Says which."""
        if self._shorten(self._exchanges[:-1]):
            return "earlier outputs were shortened"
        if len(self._exchanges) == 1 and self._shorten(self._exchanges):
            return "the last output was shortened"
        if not self._exchanges:
            return None
        count = max(len(self._exchanges) // 2, 1)
        del self._exchanges[:count]
        self._dropped += count
        return f"the first {self._dropped} steps were left out"

    def _shorten(self, exchanges: Sequence[Exchange]) -> bool:
        long = [exchange for exchange in exchanges if any(len(output) > 2 * SHORT for output in exchange.outputs)]
        for exchange in long:
            exchange.outputs = [clip(output, SHORT) for output in exchange.outputs]
        return bool(long)

    def _watch_count(self) -> None:
        """Ollama drops the start of a long conversation without a word. A count that falls gives it away."""
        counted = self._account.last.input if self._account.last else 0
        if 0 < counted < self._counted:
            self._trace.error("context_cut", "the server counted fewer tokens for more text, so it may be cutting it")
        self._counted = counted
