"""Which trials of a run are left, and which have had all their tries."""

from collections import Counter

from bench.results.folder import JOURNAL, Run
from bench.results.record import Key, Record

MAX_TRIES = 3  # for an agent at one trial, not counting those that an outage or an interruption ended


def remaining(run: Run) -> dict[Key, Record | None]:
    """The trials that are left, each with the record whose candidate needs only grading, if there is one."""
    left: dict[Key, Record | None] = dict.fromkeys(run.planned)
    for record in run.records(JOURNAL):
        if record.outcome == "error":
            left[record.key] = record if record.regradable else None
        else:
            del left[record.key]
    spent = set(_spent(run))
    return {key: record for key, record in left.items() if key not in spent}


def out_of_tries(run: Run) -> str:
    """A sentence on the errors that are not retried any more, or nothing."""
    spent = _spent(run)
    more = f" and {len(spent) - 1} more" if len(spent) > 1 else ""
    return f"Not retried, after {MAX_TRIES} tries while the provider was up: {spent[0]}{more}." if spent else ""


def _spent(run: Run) -> list[Key]:
    """Only an error is retried, so an agent that can cause one could otherwise try until it passes."""
    used = Counter(record.key for record in run.records(JOURNAL) if record.used_try)
    return [key for key, tries in used.items() if tries >= MAX_TRIES]
