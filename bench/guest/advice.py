"""What to tell a task's author about a mistake that a traceback alone does not explain."""

from __future__ import annotations

import os
import sys

from .harness import harness


def refuse_missing_module(error: BaseException | None) -> None:
    """End the check as broken if an `import` of its own failed, and no candidate could have supplied the module."""
    if type(error) is not ModuleNotFoundError or about(error):
        return
    from opcode import opname

    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    imports = place and opname[place.tb_frame.f_code.co_code[place.tb_lasti]] == "IMPORT_NAME"
    searched = [os.path.realpath(folder) for folder in sys.path]
    if imports and not any(folder.startswith(os.environ["BENCH_CANDIDATE"]) for folder in searched):
        harness().fail("task_error", f"The checker cannot start: {error}")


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
