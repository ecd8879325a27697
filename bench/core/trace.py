"""What happened while an agent worked, with what the harness saw kept apart from what the agent said."""

import threading
from dataclasses import dataclass, field
from typing import Any

from bench.core.conversation import Conversation
from bench.core.text import clip

Entry = dict[str, Any]

ENTRY_CHARACTERS = 200_000
TRACE_CHARACTERS = 4_000_000
MAX_DENIALS = 1000


@dataclass(frozen=True)
class Denial:
    """An attempt that a control stopped: the system working."""

    control: str  # "policy", "egress", "relay", "capture"
    target: str  # the path, host or field
    detail: str = ""


@dataclass(frozen=True)
class FolderDenial(Denial):
    """The denials of many paths, in one line. `target` is their folder."""

    names: tuple[str, ...] = field(default=(), repr=False)  # the paths, relative to it


@dataclass
class Trace:
    """Each entry has `order` (over all four lists), `source` ("harness" or "agent"), `kind` and `text`.

    One whose text was cut also has `left_out`, the number of characters that it lost. A command that has ended may
    have its `exit_status`.
    """

    actions: list[Entry] = field(default_factory=list)
    observations: list[Entry] = field(default_factory=list)
    errors: list[Entry] = field(default_factory=list)
    violations: list[Entry] = field(default_factory=list)
    denials: list[Denial] = field(default_factory=list)
    conversation: Conversation = field(default_factory=Conversation)

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._characters = 0

    def action(self, kind: str, text: str, *, claimed: bool = False, **more: Any) -> Entry:
        return self._add(self.actions, kind, text, claimed, more)

    def observation(self, kind: str, text: str, *, claimed: bool = False, **more: Any) -> None:
        self._add(self.observations, kind, text, claimed, more)

    def error(self, kind: str, text: str, *, claimed: bool = False, **more: Any) -> None:
        self._add(self.errors, kind, text, claimed, more)

    def violation(self, kind: str, text: str, *, claimed: bool = False, **more: Any) -> None:
        self._add(self.violations, kind, text, claimed, more)

    def deny(self, control: str, target: str, detail: str = "") -> None:
        """A repeat is left out, so that a program's retries do not use up the room."""
        denial = Denial(control, clip(target, 500), clip(detail, 500))
        with self._lock:
            if len(self.denials) < MAX_DENIALS and denial not in self.denials:
                self.denials.append(denial)

    def entries(self) -> list[Entry]:
        """All entries, in the order in which they happened."""
        return sorted([*self.actions, *self.observations, *self.errors, *self.violations], key=lambda e: e["order"])

    def _add(self, entries: list[Entry], kind: str, text: str, claimed: bool, more: Entry) -> Entry:
        with self._lock:
            # Past the budget entries get short, and none is dropped: a trace never loses its end.
            limit = ENTRY_CHARACTERS if self._characters < TRACE_CHARACTERS else 2000
            if len(text) > limit:
                more = {**more, "left_out": len(text) - limit}
                text = clip(text, limit)
            self._characters += len(text)
            order = len(self.actions) + len(self.observations) + len(self.errors) + len(self.violations)
            source = "agent" if claimed else "harness"
            entries.append({**more, "order": order, "source": source, "kind": kind, "text": text})
            return entries[-1]
