"""What the page shows of one trial, cut to its share of the page."""

from collections.abc import Sequence
from typing import Any

from bench.core.candidate import Change
from bench.core.errors import InputError
from bench.core.excerpts import excerpt, shares
from bench.core.text import clip, printable
from bench.results.candidates import LISTS
from bench.results.folder import Run, is_private
from bench.results.record import Record
from bench.workspace import diffs, listing, policy
from bench.workspace.blobs import Blobs

SHOWN = ("score", "assurance", "isolation", "seconds", "ending", "exit_status", "changed", "facts", "checks", "trace")
ENTRY = 200  # characters: the least that is worth showing of an entry, and about what a line of a list takes
DIFF = 500  # the same for a file's diff, with its header
READ_PER_CHARACTER = 40  # bytes of files that are searched for each character that can be shown


def details(run: Run, record: Record, budget: int, private: bool) -> dict[str, Any]:
    most = budget // ENTRY
    shown: dict[str, Any] = {name: getattr(record, name) for name in SHOWN}
    shown["calibration"] = record.calibration
    shown["usage"] = {name: amount for name, amount in record.usage.items() if amount is not None}
    shown |= {name: getattr(record, name)[:most] for name in ("changes", "denials", "violations")}
    withheld = record.candidate is not None and is_private(record.candidate)
    try:
        trace = run.trace(record)
        entries = [{**entry, "list": name} for name in LISTS for entry in trace[name]]
        answers = trace["answers"]
        if record.candidate and withheld and private:
            entries, answers = _unabridged(run, record)
        shown["entries"] = _shortened(sorted(entries, key=lambda e: (e.get("step", 1e9), e["order"])), budget)
        shown["answer"] = clip(answers[-1], budget // 2) if answers else ""
        shown["withheld"] = withheld and not private
        if record.changed and not shown["withheld"]:
            shown["diff"] = _diff(run, record, budget)
        if private:
            shown["detail"] = clip(run.detail(record), budget)
    except (InputError, LookupError, TypeError):
        shown["damaged"] = True
    return dict(legible(shown))


def legible(value: Any) -> Any:
    """JSON data with control characters spelled out, so that none can hide or reorder the text around it."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {printable(name): legible(item) for name, item in value.items()}
    return [legible(item) for item in value] if isinstance(value, list | tuple) else value


def _unabridged(run: Run, record: Record) -> tuple[list[dict[str, Any]], list[str]]:
    steps = run.candidate(record)[0].steps
    entries = [
        {**entry, "list": name, "step": step}
        for step, work in enumerate(steps, 1)
        for name in LISTS
        for entry in getattr(work.trace, name)
    ]
    return entries, [work.answer for work in steps]


def _shortened(entries: list[dict[str, Any]], budget: int) -> list[dict[str, Any]]:
    """Entries from the middle go first, and then the middles of the longest ones."""
    half = budget // ENTRY // 2
    if len(entries) > 2 * half:
        gap = {"list": "gap", "source": "harness", "kind": "", "text": f"{len(entries) - 2 * half} entries left out"}
        entries = [*entries[:half], gap, *entries[-half:]]
    longest = max(shares([len(entry["text"]) for entry in entries], budget), default=0)
    kept = ("list", "source", "kind", "step")
    return [{**{name: e.get(name) for name in kept}, "text": clip(e["text"], longest)} for e in entries]


def _diff(run: Run, record: Record, budget: int) -> str:
    """The agent's own edits first. The budget is shared fairly among the kinds of change, and then among the files."""
    candidate, blobs = run.candidate(record)
    changes = [change for change in policy.notable(candidate.steps[-1].changes) if not change.path.startswith("/")]
    arranged = listing.arrange(changes)
    sections = [_diffs(group, blobs, budget) for group in arranged.groups]
    sections += [[f"# {folder.line}\n" for folder in arranged.folders], _diffs(arranged.crowds, blobs, budget)]
    totals = [*map(len, arranged.groups), len(arranged.folders), len(arranged.crowds)]
    rooms = shares([sum(map(len, texts)) for texts in sections], budget)
    parts = []
    for texts, total, room in zip(sections, totals, rooms, strict=True):
        if sum(map(len, texts)) > room:
            texts = texts[: max(1, room // DIFF)]
        limits = shares([len(text) for text in texts], room)
        parts += [excerpt(text, max(DIFF, limit))[0] for text, limit in zip(texts, limits, strict=True)]
        if total > len(texts):
            parts.append(f"# {total - len(texts)} more paths are left out\n")
    return "".join(parts)


def _diffs(group: Sequence[Change], blobs: Blobs, budget: int) -> list[str]:
    texts = []
    for diff in diffs.readable(group[: budget // ENTRY], blobs, budget * READ_PER_CHARACTER):
        note = f"# {diff.change.path!r}: {diff.note}" if diff.note else ""
        texts.append("".join(f"{part}\n" for part in (diff.header, note) if part) + diff.hunks)
    return texts
