"""What run.json starts with, and how two of them differ."""

import os
import time
from collections.abc import Mapping
from typing import Any

from bench import __version__
from bench.core.option import Invocation
from bench.results.folder import FORMAT


def identity() -> dict[str, Any]:
    """The random id keeps the records of one run from fitting into another with the same plan."""
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return {"format": FORMAT, "version": __version__, "id": os.urandom(16).hex(), "started": started}


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """The first task, agent or setting that keeps the records of the two from belonging together."""
    for noun in ("task", "agent"):
        before, now = old[f"{noun}s"], new[f"{noun}s"]
        for name in (*before, *now):
            if name not in before or name not in now:
                return f"the {noun} {name} is {'new' if name in now else 'missing'}"
            if noun == "agent" and before[name]["digest"] != now[name]["digest"]:
                what = "files have" if before[name]["config"] == now[name]["config"] else "configuration has"
                return f"the agent {name} differs: its {what} changed"
            if noun == "task" and before[name]["digests"] != now[name]["digests"]:
                what = "it" if before[name]["digests"]["image"] == now[name]["digests"]["image"] else "its image"
                return f"the task {name} differs: {what} has changed"
    if old["isolation"] != new["isolation"]:
        return f"the isolation was {old['isolation']}, and is {new['isolation']}"
    before, now = old.get("toolchains", []), new.get("toolchains", [])
    if before != now:
        return f"--toolchain was {', '.join(before) or 'not given'}, and is {', '.join(now) or 'not given'}"
    return None


def started_by(invocation: Invocation) -> dict[str, Any]:
    """`arguments` is the same command as words, for people and other programs to read."""
    return {"arguments": invocation.words(), "invocation": vars(invocation)}
