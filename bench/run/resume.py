"""Going on with a run: only if it is intact, and only with the tasks, agents and judge that it had."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.options import RunOptions
from bench.core.task import Task
from bench.results import Key, Run, integrity, manifests
from bench.results.folder import JOURNAL, MANIFEST
from bench.run import slurm
from bench.run.records import judge_of
from bench.runtime import Runtime

_REMEDY = "put that back to resume, or start a new run with another --out"


def origin(folder: Path) -> dict[str, Any] | None:
    """What is stored of how the run here was started, if one has begun: `directory`, `invocation` and `arguments`.

    They name programs to run and hosts to send keys to, so they count only with our own key's mark on them.
    """
    if submission := slurm.submitted(folder):
        return submission
    if not (folder / MANIFEST).exists():
        return None
    run = Run.open(folder)
    if not integrity.is_own(run):
        raise InputError(
            folder / MANIFEST, "was edited, or made with another key; set BENCH_HOME as it was for the run"
        )
    return run.manifest


def with_toolchains_of(run: Run, options: RunOptions) -> RunOptions:
    """For more work on a run's candidates. Someone else's run.json does not get to choose what is mounted."""
    earlier = run.manifest.get("toolchains")
    if options.toolchains or not earlier:
        return options
    if not integrity.is_own(run):
        raise InputError(run.folder, f"had the toolchains {earlier}, and was made with another key; give --toolchain")
    return replace(options, toolchains=earlier)


def checked(folder: Path, today: Mapping[str, Any], tasks: Sequence[Task], runtime: Runtime) -> Run:
    """The run, if it can go on. `today` is the run.json that a new run would get."""
    integrity.require_intact(folder, integrity.check(folder, finished=False))
    run, task_of = Run.open(folder), {task.id: task for task in tasks}
    if change := manifests.difference(run.manifest, today):
        raise InputError(run.folder, f"{change}; {_REMEDY}")
    if set(run.planned) != {Key(**trial) for trial in today["trials"]}:
        raise InputError(run.folder, f"was planned with another --repeat or --shard; {_REMEDY}")
    for record in run.records(JOURNAL):
        # A judge that only ever failed may be replaced. One whose verdicts stand may not be mixed with another.
        if record.outcome != "error" and record.judge != judge_of(task_of[record.task], runtime):
            raise InputError(run.folder, f"{record.key} had another judge; resume with that, then use `bench regrade`")
    return run
