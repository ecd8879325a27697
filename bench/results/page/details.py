"""What the page shows of one trial, cut to its share of the page."""

from typing import Any

from bench.core.errors import InputError
from bench.core.text import clip, printable
from bench.results.candidates import LISTS
from bench.results.folder import Run, is_private
from bench.results.record import Record
from bench.workspace import patch, policy

SHOWN = ("score", "assurance", "isolation", "seconds", "ending", "exit_status", "changed", "facts", "checks", "trace")
ENTRY = 200  # characters: the least that is worth showing of an entry, and about what a line of a list takes
LARGEST_DIFFED = 300_000  # bytes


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
    longest, left = budget, budget
    for place, size in enumerate(sorted(len(entry["text"]) for entry in entries)):
        if size > (share := left // (len(entries) - place)):
            longest = share
            break
        left -= size
    kept = ("list", "source", "kind", "step")
    return [{**{name: e.get(name) for name in kept}, "text": clip(e["text"], longest)} for e in entries]


def _diff(run: Run, record: Record, budget: int) -> str:
    candidate, blobs = run.candidate(record)
    changes = [change for change in policy.notable(candidate.steps[-1].changes) if not change.path.startswith("/")]
    parts, size = [], 0
    for place, change in enumerate(changes):
        if size > budget:
            parts.append(f"# {len(changes) - place} more paths are left out\n")
            break
        if change.size > LARGEST_DIFFED:
            part = f"# {change.path!r} is left out: it has {change.size:,} bytes\n"
        else:
            text, binary, _ = patch.diff([change], blobs).partition(b"\nGIT binary patch\n")
            part = clip(text.decode(errors="replace"), budget // 2) + ("\n# binary content\n" if binary else "")
        parts.append(part)
        size += len(part)
    return "".join(parts)
