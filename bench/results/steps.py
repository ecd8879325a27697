"""A trial's steps as a run stored them, for the page and for the exports of transcripts."""

from dataclasses import dataclass
from typing import Any

from bench.core.conversation import Conversation
from bench.core.trace import Entry
from bench.results.candidates import LISTS
from bench.results.folder import Run, is_private
from bench.results.record import Record
from bench.results.trial_files import WITHHELD


@dataclass
class StoredStep:
    about: dict[str, Any]  # its part of the trace's `steps`; runs of the first release have none
    entries: list[Entry]  # in order, each with the name of its `list`
    conversation: Conversation
    answer: str

    @property
    def withheld(self) -> bool:
        texts = {self.answer, *(entry["text"] for entry in self.entries if "step" in entry)}
        return texts - {""} == {WITHHELD} and not self.conversation.requests


def read(run: Run, record: Record, private: bool = False) -> list[StoredStep]:
    """With `private`, what the trace withholds or hides is taken from the candidate. There is always a step."""
    trace = run.trace(record)
    answers = trace["answers"]
    steps = [
        StoredStep(about, [], Conversation(**about.pop("conversation", {})), answers[at] if answers else "")
        for at, about in enumerate(trace.get("steps") or [{} for _ in answers or [""]])
    ]
    entries = [{**entry, "list": name} for name in LISTS for entry in trace[name]]
    if private and record.candidate and is_private(record.candidate):
        entries = [entry for entry in entries if "step" not in entry]
        for number, (step, work) in enumerate(zip(steps, run.candidate(record)[0].steps, strict=True), 1):
            step.conversation, step.answer = work.trace.conversation, work.answer
            entries += [{**each, "list": name, "step": number} for name in LISTS for each in getattr(work.trace, name)]
    # What the harness found afterwards has no step, and comes last.
    for entry in sorted(entries, key=lambda entry: ("step" not in entry, entry["order"])):
        steps[entry.get("step", 0) - 1].entries.append(entry)
    return steps
