"""What an agent leaves: all that grading needs, so that grading never runs the agent again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bench.core.trace import Trace


@dataclass(frozen=True)
class Change:
    """One difference from the pristine tree. `path` is relative to the workspace, or absolute for the root."""

    path: str  # bytes that are not UTF-8 are kept as surrogates, as by os.fsdecode
    kind: Literal["write", "delete", "link", "mode", "directory", "fifo", "time"]  # "time": nothing else differs
    mode: int = 0
    digest: str = ""  # of a write's content: its SHA-256, and its name in the blob store
    size: int = 0
    target: str = ""  # of a link
    before: str = ""  # the digest of the file that this replaces or deletes, where that was stored for diffs
    before_mode: int = 0  # the st_mode, type included, of what was at this path; 0 if nothing was
    new: bool = False  # nothing was at this path
    same_as: str = ""  # of a write: the path of the file that it is a hard link to
    # In nanoseconds, where times are kept. Two changes that differ only in these are the same work.
    mtime: int | None = field(default=None, compare=False)
    epoch: int = field(default=0, compare=False)  # no pristine file was newer than this, and the agent started later


@dataclass(frozen=True)
class Usage:
    """What a model was asked for. None is unknown, which is not the same as 0."""

    requests: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def total(cls, parts: Sequence["Usage"]) -> "Usage":
        """Each sum is unknown if any part of it is, or if there are no parts."""
        sums: dict[str, Any] = {}
        for name in vars(cls()):
            amounts = [getattr(part, name) for part in parts]
            sums[name] = round(sum(amounts), 9) if amounts and None not in amounts else None
        return cls(**sums)


OnUsage = Callable[[Usage], None]  # is told of each request as soon as its cost is known


def ignore_usage(usage: Usage) -> None:
    pass


@dataclass(frozen=True)
class Ending:
    """How an agent stopped. However that was, its work is captured and graded."""

    reason: str = "finished"  # or a key of `verdict.REASONS`
    answer: str = ""
    exit_status: int | None = None
    usage: Usage = Usage()
    waited_seconds: float = 0  # on a provider's rate limits; not counted against the agent's time
    outage: bool = False  # the provider failed a known-good request too


@dataclass(frozen=True)
class Work:
    """The state after one step. `changes` are against the pristine tree, so they include earlier steps'."""

    changes: tuple[Change, ...] = ()
    ending: Ending = Ending()
    trace: Trace = field(default_factory=Trace)
    refused: str | None = None  # the reason why the changes could not be captured

    @property
    def answer(self) -> str:
        return self.ending.answer


@dataclass(frozen=True)
class Candidate:
    steps: tuple[Work, ...]
