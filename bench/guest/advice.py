"""What to tell a task's author about a mistake that a traceback alone does not explain."""

from __future__ import annotations

import os

from .harness import harness


def note_missing_module(error: BaseException | None) -> None:
    """The check may be unable to start on this machine. The task's reference can show whether that is so."""
    if isinstance(error, ModuleNotFoundError):
        harness().ask("never_started")


def about(error: BaseException) -> str:
    """A line to go after the traceback, or nothing."""
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return ""
    name = error.name.partition(".")[0]
    places = [os.path.join(os.environ["BENCH_CANDIDATE"], folder, name) for folder in ("", "src")]
    if not any(os.path.isdir(place) or os.path.isfile(place + ".py") for place in places):
        return ""
    return (
        f"{name} is the candidate's, and runs in another sandbox: "
        f'use candidate.call("{name}:FUNCTION", ...), or for unit tests add imports = ["{name}"] under [verify].\n'
    )
