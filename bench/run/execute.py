"""A run from start to seal. A resumed run and a regraded one take the same path."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from bench.agents import AgentSpec
from bench.core.errors import InputError
from bench.core.judge import Judge
from bench.core.options import RunOptions
from bench.core.task import Task
from bench.results import Key, Record, Run, files, integrity, tries
from bench.results.folder import MANIFEST, SEAL, new_folder
from bench.results.journal import check_free, lock_folder
from bench.results.secrets import Secrets
from bench.run import capacity, plan, resume
from bench.run.activity import Activity
from bench.run.calibration import Calibrator
from bench.run.recorder import Recorder, Review
from bench.run.schedule import Schedule
from bench.runtime import Runtime


def execute(
    tasks: Sequence[Task],
    agents: Sequence[AgentSpec],
    options: RunOptions,
    judge: Judge | None = None,
    on_record: Callable[[Record], None] | None = None,
    on_start: Callable[[Run, int], None] | None = None,
    review: Review | None = None,
    conclude: Callable[[Iterable[Record]], dict[str, Any]] | None = None,
    parent: Run | None = None,
    on_trial: Callable[[Activity], None] | None = None,
) -> Run:
    """Run every agent on every task. Raises BenchError before the first trial for all that can be known then.

    `on_start` gets the run and the number of trials ahead; it and `on_record` are called in the caller's thread.
    `on_trial` is told of a trial that starts, and `review` gives its violations; both are called in the trial's own.
    `conclude` gives more for summary.json. With a `parent`, its stored candidates take the place of the agents.
    """
    keys = parent.planned if parent else plan.trials(tasks, agents, options.repeat)
    folder = options.out or new_folder()
    options = replace(options, out=folder)
    task_of, agent_of = {task.id: task for task in tasks}, {agent.label: agent for agent in agents}
    offset_of = parent.index() if parent else {}
    with (
        lock_folder(folder, options.resume) as journal,
        Schedule() as schedule,
        _runtime(tasks, agents, options, judge) as runtime,
    ):
        manifest = plan.manifest(keys, tasks, agents, runtime, options)
        # A run from before there was a blind run goes on without it, so that all its trials are graded alike.
        blind = not journal.begun or Run.open(folder).manifest.get("blind", False)
        calibrator = Calibrator(runtime, not options.no_calibration, blind)
        recorder = Recorder(journal, runtime, calibrator, review, on_trial)
        if journal.begun:
            earlier = resume.checked(folder, manifest, tasks, runtime)
            if earlier.sealed and not tries.remaining(earlier):
                options.notice(f"That run has ended, and has no error to retry. {tries.out_of_tries(earlier)}".strip())
                return earlier
            journal.reopen(earlier)
            for key, progress in journal.progress.unrecorded(journal.tries).items():
                record = recorder.interrupted(key, task_of[key.task], agent_of.get(key.agent), progress)
                journal.append([record], standing=False)
            if spent := tries.out_of_tries(earlier):
                options.notice(spent)
        else:
            journal.begin(plan.derived(manifest, parent) if parent else manifest)
        left = tries.remaining(journal.run)
        if on_start:
            on_start(journal.run, len(left))

        def work(key: Key) -> Record:
            if parent:
                return recorder.regrade(task_of[key.task], parent.record_at(offset_of[key]), parent)
            return recorder.run(key, task_of[key.task], agent_of[key.agent], left[key])

        schedule.run(list(left), work, capacity.jobs(tasks, options), journal, runtime.outages, on_record)
        return journal.seal(conclude(journal.run.records()) if conclude else {})


def dry_run(
    tasks: Sequence[Task], agents: Sequence[AgentSpec], options: RunOptions, judge: Judge | None = None
) -> list[Key]:
    """The trials that `execute` would run, after all of its checks. Runs and writes nothing."""
    keys = plan.trials(tasks, agents, options.repeat)
    ahead = plan.shard(keys, options.shard)
    if options.out:
        check_free(options.out, options.resume)
    with _runtime(tasks, agents, options, judge) as runtime:
        if options.out and (options.out / MANIFEST).exists():
            manifest = plan.manifest(keys, tasks, agents, runtime, options)
            return list(tries.remaining(resume.checked(options.out, manifest, tasks, runtime)))
    return ahead


def regrade(
    parent: Run,
    tasks: Sequence[Task],
    options: RunOptions,
    judge: Judge | None = None,
    on_record: Callable[[Record], None] | None = None,
    on_start: Callable[[Run, int], None] | None = None,
    on_trial: Callable[[Activity], None] | None = None,
) -> Run:
    """Someone else's run can be regraded too. The new run.json then says that its parent is not authenticated."""
    if not parent.sealed:
        raise InputError(parent.folder, "has not ended; finish it with `run --resume` first")
    key = integrity.own_key(parent.folder)
    integrity.require_intact(parent.folder, integrity.problems(parent.folder, key))
    if key is None:
        options.notice(f"{parent.folder} was made with another key, so nothing here shows who made its candidates.")
    folder = options.out or new_folder()
    if folder.resolve().is_relative_to(parent.folder.resolve()):
        raise InputError(f"--out {folder}", "lies in the run that is regraded; give a new folder elsewhere")
    seal = files.digest(parent.folder / SEAL)
    origin = {"id": parent.id, "folder": str(parent.folder), "seal": seal, "authenticated": key is not None}
    about = {**options.about, "excluded": parent.manifest.get("excluded", []), "parent": origin}
    options = replace(options, out=folder, block=(*options.block, parent.folder), about=about)
    options = resume.with_toolchains_of(parent, options)
    return execute(tasks, (), options, judge, on_record, on_start, parent=parent, on_trial=on_trial)


def _runtime(tasks: Sequence[Task], agents: Sequence[AgentSpec], options: RunOptions, judge: Judge | None) -> Runtime:
    """One on which these tasks, these agents and the judge have passed their checks."""
    trusted = bool(agents) and judge is None and all(agent.trusted for agent in agents)
    runtime = Runtime.open(tasks, options, judge, Secrets.of(*agents, judge), trusted)
    with runtime.closed_on_error():
        runtime.check_grading(tasks)
        if judge:
            judge.check(runtime)
        for agent in agents:
            agent.check(tasks, runtime)
    return runtime
