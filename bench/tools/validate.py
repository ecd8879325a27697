"""Each task's reference passes, doing nothing fails, and nothing hidden is public too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from bench import run
from bench.agents import noop, reference
from bench.audit import inspection, instructions, validation
from bench.audit.findings import Finding
from bench.core.blind import BlindKey, Coverage
from bench.core.judge import Judge
from bench.core.options import RunOptions, say_nothing
from bench.core.task import Shared, Task
from bench.permissions import Permissions
from bench.results import Record, Run
from bench.run.calibration import Calibrator
from bench.run.capacity import jobs
from bench.runtime import Runtime
from bench.verify.calibration import Calibration
from bench.verify.hints import as_split


@dataclass(frozen=True)
class Validation:
    run: Run  # of the reference and of doing nothing
    findings: list[Finding]
    valid: list[str]  # the ids of the tasks that have no finding worse than a warning
    hints: dict[str, str]  # by task: how its tests could be verified split
    coverage: dict[str, BlindKey]  # by valid task with a shared check: the key of its best covered one


def validate(
    tasks: Sequence[Task],
    permissions: Permissions,
    options: RunOptions,
    judge: Judge | None = None,
    on_record: Callable[[Record], None] | None = None,
    on_start: Callable[[Run, int], None] | None = None,
    advise: bool = True,
) -> Validation:
    """`options.repeat` is how often each reference must pass. Unless `advise`, there are no hints and no coverage."""
    agents = validation.known_agents(options.repeat, permissions)
    done = run.execute(tasks, agents, replace(options, repeat=1), judge, on_record, on_start)
    found, hints = list(validation.findings(tasks, done.records())), {}
    found += [finding for task in tasks for finding in instructions.findings(task)]
    same = replace(options, isolation=done.manifest["isolation"], out=done.folder, notice=say_nothing)
    with Runtime.open(tasks, same) as runtime:
        for _, _, seen in inspection.inspect(tasks, runtime, jobs(tasks, options)):
            found += [replace(each, status="broken") if each.status == "violation" else each for each in seen]
        unsound = {finding.task for finding in found if finding.status != "warning"}
        valid = [task for task in tasks if task.id not in unsound]
        for task, advice in filter(None, (as_split(task) for task in valid if task.reference and advise)):
            if inspection.passes(task, reference(), runtime) and not inspection.passes(task, noop(), runtime):
                hints[task.id] = advice
        calibrator = Calibrator(runtime, not options.no_calibration)
        shared = [task for task in valid if any(isinstance(check, Shared) for check in task.checks)]
        coverage = {task.id: _best_key(calibrator.of(task, permissions)) for task in shared if advise}
    return Validation(done, found, [task.id for task in valid], hints, coverage)


def _best_key(calibration: Calibration) -> BlindKey:
    why = "it is not calibrated, which takes a reference, no network, no judge, and no --no-calibration"
    keys = [each.key for each in calibration.checks if each.key]
    return min(keys, key=lambda key: get_args(Coverage).index(key.coverage), default=BlindKey("not covered", why))
