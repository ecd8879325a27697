"""`bench shell`: look around in what an agent gets, or in what one left."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bench import formats
from bench.cli import console, flags, sources
from bench.cli.parser import ShortHelp
from bench.cli.terminal import notice, one_line
from bench.core.errors import BenchError, Fault, InputError, suggest
from bench.core.options import AgentOptions, SourceOptions
from bench.core.task import Task
from bench.permissions import Permissions
from bench.results import Record, Run
from bench.results.folder import MANIFEST
from bench.run import resume
from bench.runtime import Runtime

SHELL = 'exec "$(command -v bash || echo sh)"'

SHORT_HELP = ShortHelp(
    "-c --agent --attempt --mount --env --allow-host --toolchain",
    (
        "my-task",
        "my-task -c 'ls -la'",
        "runs/NAME my-task --agent claude --attempt 2",
    ),
)


def add(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE|RUN", help="tasks, as for `run`; or a run's folder")
    parser.add_argument("id", nargs="?", metavar="TASK", help="the task's id, if there are several")
    parser.add_argument("-c", dest="script", metavar="CMD", help="run this with sh, in place of a shell")
    group = parser.add_argument_group("which trial of a run")
    group.add_argument("--agent", dest="label", metavar="LABEL", help="the trial's agent, if the run has several")
    group.add_argument("--attempt", type=flags.positive, metavar="N", help="the trial's attempt (default: 1)")
    flags.add_selection(parser)
    flags.add_permissions(parser)
    flags.add_sandbox(parser)


def main(args: Namespace) -> int:
    finished = Run.open(args.source) if os.path.isfile(Path(args.source, MANIFEST)) else None
    if finished:
        record = _trial(finished, args)
        [task] = sources.earlier_tasks(finished, [record.task], args)
        stored = finished.candidate(record)
        args.flags["block"] = [*args.flags.get("block", ()), finished.folder]
    elif args.label or args.attempt:
        raise InputError(args.source, "is not a run's folder, so it has no trial for --agent or --attempt to choose")
    else:
        task = _task(args)
    permissions = Permissions.of(AgentOptions.of(args.flags | {"agent": None}))
    options = flags.run_options(args)
    with (
        Runtime.open([task], resume.with_toolchains_of(finished, options) if finished else options) as runtime,
        runtime.start(task, permissions, timed=False) as trial,
    ):
        runtime.check_permissions(permissions, "the shell")
        if finished:
            trial.restore(*stored)
        try:
            sandbox = trial.sandbox
            trial.write_prompt()
        except Fault as fault:
            raise BenchError(f"{task.id}: {fault}") from None
        if args.script is None and os.isatty(0):
            whose = f"what {record.agent} left" if finished else "what an agent gets"
            notice(f"{one_line(task.id)}: {whose}. The instruction is in $BENCH_PROMPT_FILE. Nothing is kept.")
        status = console.attach(sandbox, ["sh", "-c", args.script or SHELL])
    for denial in trial.trace.denials:
        notice(one_line(f"Denied: {denial.target}: {denial.detail}"))
    if sandbox.breach:
        notice(f"The sandbox was stopped: {sandbox.breach}")
    return status


def _task(args: Namespace) -> Task:
    options = SourceOptions.of(args.flags)
    named = formats.select([args.source], options, only={args.id}).tasks if args.id else []
    by_id = {task.id: task for task in named or formats.load([args.source], options)}
    return by_id[_choose(list(by_id), args.id, args.source, "task", "name one after it")]


def _trial(finished: Run, args: Namespace) -> Record:
    keys = [record.key for record in finished.records()]
    wanted = args.id or next(iter(args.task or ()), None)
    task = _choose([key.task for key in keys], wanted, args.source, "task", "name one after it")
    agent = _choose([key.agent for key in keys if key.task == task], args.label, args.source, "agent", "give --agent")
    for record in finished.records():
        if record.key == (task, agent, args.attempt or 1):
            return record
    attempts = sorted(key.attempt for key in keys if key[:2] == (task, agent))
    raise InputError(args.source, f"has no attempt {args.attempt or 1} of that trial; give --attempt {attempts[-1]}")


def _choose(names: list[str], wanted: str | None, where: str, noun: str, remedy: str) -> str:
    known = set(names)
    if wanted is None and len(known) != 1:
        raise InputError(where, f"has {len(known)} {noun}s; {remedy}: {suggest('', known)}")
    if wanted is not None and wanted not in known:
        raise InputError(where, f"has no {noun} {wanted!r}; {suggest(wanted, known)}")
    return wanted or names[0]
