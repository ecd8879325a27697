"""What the page shows of one trial, cut to its share of the page."""

from typing import Any

from bench.core.errors import InputError
from bench.core.text import clip, printable
from bench.results import steps
from bench.results.folder import Run, is_private
from bench.results.page import changes, transcript
from bench.results.page.transcript import MIN_ENTRY
from bench.results.record import Record

SHOWN = ("score", "assurance", "isolation", "seconds", "ending", "exit_status", "checks", "facts", "calibration")


def details(run: Run, record: Record, budget: int, private: bool) -> dict[str, Any]:
    """The transcript gets `budget` characters, and so do the changes. The instructions are left whole."""
    shown: dict[str, Any] = {name: getattr(record, name) for name in SHOWN}
    shown["usage"] = {name: amount for name, amount in record.usage.items() if amount is not None}
    shown |= {name: getattr(record, name)[: budget // MIN_ENTRY] for name in ("denials", "violations")}
    shown |= {"trace": record.trace, "judged": record.judge is not None, "has_detail": record.detail is not None}
    try:
        stored = steps.read(run, record, private)
        share = max(budget // len(stored), 4 * MIN_ENTRY)
        shown["instructions"] = [str(step.about.get("instruction", "")) for step in stored]
        shown["steps"] = [_step(step, share) for step in stored]
        if record.candidate and is_private(record.candidate) and not private:
            shown["steps"][-1] |= changes.of_record(record, share)
        elif record.candidate:
            for step, made in zip(shown["steps"], changes.of_steps(run, record, stored, share), strict=True):
                step |= made
        if private:
            shown["detail"] = clip(run.detail(record), budget)
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        shown["damaged"] = True
    return dict(legible(shown))


def legible(value: Any) -> Any:
    """JSON data with control characters spelled out, so that none can hide or reorder the text around it."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {printable(name): legible(item) for name, item in value.items()}
    return [legible(item) for item in value] if isinstance(value, list | tuple) else value


def _step(step: steps.StoredStep, budget: int) -> dict[str, Any]:
    about = {name: step.about[name] for name in ("fresh", "ending") if name in step.about}
    if step.withheld:
        return about | {"withheld": True}
    return about | transcript.of_step(step, budget) | {"answer": clip(step.answer, budget // 2)}
