"""A stored candidate: one folder, with an index and the contents that it names by digest."""

import json
from typing import Any

from bench.core.candidate import Candidate, Change, Ending, Usage, Work
from bench.core.conversation import Conversation
from bench.core.trace import Denial, Trace
from bench.results import files

INDEX = "candidate.json"
LISTS = ("actions", "observations", "errors", "violations")  # of a trace
_LATER = {"same_as": "", "mtime": None, "epoch": 0}


def plain(candidate: Candidate) -> dict[str, Any]:
    return {"steps": [_plain_work(work) for work in candidate.steps]}


def encode(candidate: Candidate) -> bytes:
    return files.encode(plain(candidate))


def decode(data: bytes) -> Candidate:
    return Candidate(tuple(_work(step) for step in json.loads(data)["steps"]))


def _plain_work(work: Work) -> dict[str, Any]:
    conversation = plain_conversation(work.trace.conversation)
    return {
        "changes": [_plain_change(change) for change in work.changes],
        "ending": {**vars(work.ending), "usage": vars(work.ending.usage)},
        "trace": {name: getattr(work.trace, name) for name in LISTS},
        "denials": [vars(denial) for denial in work.trace.denials],
        "refused": work.refused,
        **({"conversation": conversation} if conversation else {}),
    }


def plain_conversation(conversation: Conversation) -> dict[str, Any] | None:
    if not conversation.requests:
        return None
    return {"relayed": conversation.relayed, "requests": conversation.requests[:], "messages": conversation.messages[:]}


def _plain_change(change: Change) -> dict[str, Any]:
    """A field that the first release lacked is stored only where it is set, so the same work keeps its digest."""
    return {name: value for name, value in vars(change).items() if name not in _LATER or value != _LATER[name]}


def _work(step: dict[str, Any]) -> Work:
    return Work(
        changes=tuple(Change(**change) for change in step["changes"]),
        ending=Ending(**{**step["ending"], "usage": Usage(**step["ending"]["usage"])}),
        trace=Trace(
            **step["trace"],
            denials=[Denial(**denial) for denial in step["denials"]],
            conversation=Conversation(**step.get("conversation", {})),
        ),
        refused=step["refused"],
    )
