"""A trial that is under way, for another thread to look at."""

import time
from dataclasses import dataclass, field

from bench.core.conversation import call_text
from bench.results import Key
from bench.results.progress import Progress
from bench.results.secrets import Secrets
from bench.trial import Trial


@dataclass(frozen=True)
class Activity:
    key: Key
    trial: Trial
    progress: Progress
    secrets: Secrets
    private: bool  # its agent knows hidden data
    started: float = field(default_factory=time.monotonic)

    @property
    def steps(self) -> int:
        """Its requests to a model."""
        return len(self.progress.usage)

    @property
    def cost_usd(self) -> float:
        """As far as it is known."""
        return sum(each.cost_usd or 0 for each in self.progress.usage[:])

    @property
    def command(self) -> str:
        """The latest that it ran. Of a program behind the relay, the latest that its model asked for."""
        trace = self.trial.trace
        if self.private:
            return ""
        for request in reversed(trace.conversation.requests if trace.conversation.relayed else ()):
            calls = trace.conversation.messages[request["reply"]].get("calls") if "reply" in request else None
            if calls:
                return self.secrets.hide(f"{calls[-1]['name']}: {call_text(calls[-1])}")
        return self.secrets.hide(trace.actions[-1]["text"]) if trace.actions else ""
