"""How many trials fit side by side."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.core import machine
from bench.core.options import RunOptions
from bench.core.task import Task


def jobs(tasks: Sequence[Task], options: RunOptions) -> int:
    return options.jobs or default_jobs(max(task.brief.limits.memory_mb for task in tasks))


def default_jobs(memory_mb: int, environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> int:
    """One trial for each core, while each can have the `memory_mb` that its task allows."""
    return max(1, min(machine.cores(environ, root), machine.memory_mb(environ, root) // max(1, memory_mb)))
