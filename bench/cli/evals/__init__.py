"""Run the Markdown suites of ./evals, with the flags and the result files of Akinator's run_evals.py."""

import argparse
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench import formats, run
from bench.cli import flags, terminal
from bench.cli.display import RunDisplay
from bench.cli.evals import agent, page
from bench.core.boundary import Boundary
from bench.core.errors import InputError, suggest
from bench.core.options import SourceOptions
from bench.core.task import Judged, Task
from bench.core.tree import Folder
from bench.results import Record
from bench.results.secrets import Secrets

SUITES, FIXTURES, RESULTS = Path("evals/suites"), Path("evals/fixtures"), Path("evals/results")
NOT_STARTED = (126, 127)  # a shell's statuses for a program that it could not run


def add(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--list", action="store_true", help=f"show the suites in {SUITES}")
    add("--dry-run", action="store_true", help="show what would run, and run nothing")
    add("--suite", action="append", default=[], metavar="NAME", help="a suite's file name, without .md; repeats")
    add("--all", action="store_true", help="every suite that can run")
    add("--grade", action="store_true", help="judge with the same agent, or as the --judge flags say")
    add("--timeout", type=float, default=1800, metavar="SECONDS", help="for each step (default: 1800)")
    add("--stamp", metavar="NAME", help="starts each result's file name (default: today's date)")
    flags.add(parser, SourceOptions, "allow_paths")
    agent.add(parser)
    flags.add_judge(parser)
    flags.add_run(parser, "out jobs")


def main(args: argparse.Namespace) -> int:
    args.flags.setdefault("timeout", args.timeout)
    stamp = time.strftime("%Y-%m-%d") if args.stamp is None else args.stamp
    if not re.fullmatch(r"\w[\w.:+ -]*", stamp) or len(stamp.encode()) > 100:
        raise InputError("--stamp", f"{stamp!r} cannot start a file's name; use up to 100 letters, digits and . _ -")
    suites = _chosen(args)
    if args.list:
        terminal.table([["suite", "steps", "must", "must not", "about"], *map(_row, suites)])
        return 0
    tasks = _runnable(suites)
    if args.dry_run:
        _describe(tasks, args)
        return 0

    tested = agent.tested(args)
    judge = flags.judge(args) or (agent.judge(args) if args.grade else None)
    options = flags.run_options(args, [str(task.origins[0]) for task in tasks])
    out = options.out or next(path for path in page.names(RESULTS / "runs", stamp) if not path.exists())
    options = replace(options, out=out, block=(*options.block, *(path for path in (SUITES, RESULTS) if path.exists())))
    tasks = [replace(task, beside=task.beside | {FIXTURES}) for task in tasks]
    with RunDisplay() as display:
        finished = run.execute(tasks, [tested], options, judge, on_start=display.start, on_record=display.record)
    display.close(finished)
    by_id, records = {task.id: task for task in tasks}, list(finished.records())
    for record in records:
        text = page.render(by_id[record.task], record, finished, stamp, args.agent, Secrets.of(tested, judge))
        terminal.say(f"Wrote {page.save(RESULTS, f'{stamp}-{record.task}', text)}")
    return max(map(_status, records))


def _chosen(args: argparse.Namespace) -> list[Task]:
    files = {path.stem: path for path in sorted(SUITES.glob("*.[mM][dD]")) if path.stem.lower() != "readme"}
    if not files:
        raise InputError(SUITES, "holds no suite; run this in the folder that has evals/ in it")
    names = [name if name in files else Path(name).name.removesuffix(".md") for name in args.suite]
    for name in names:
        if name not in files:
            raise InputError(f"--suite {name}", f"no such suite in {SUITES}; {suggest(name, files)}")
    if not (names or args.all or args.list or args.dry_run):
        raise InputError("--suite", "is missing; name a suite, or give --all. --list shows them")
    paths = [str(path) for name, path in files.items() if args.all or not names or name in names]
    options = SourceOptions.of(args.flags)
    # The operator named only the current folder. What is in it may be a stranger's, links included.
    plugin = Boundary(tuple(path.resolve() for path in options.allow_paths), [], [Path.cwd()])
    for path in (SUITES, FIXTURES, RESULTS, RESULTS / "runs", *map(Path, paths)):
        plugin.admit(path)
    return formats.load(paths, options)


def _runnable(suites: Sequence[Task]) -> list[Task]:
    for task in suites:
        if task.refusal:
            terminal.notice(f"Skipping {task.id}: {task.refusal}")
    if not (tasks := [task for task in suites if not task.refusal]):
        raise InputError(SUITES, "every chosen suite was skipped, so nothing ran; mend them as said above")
    return tasks


def _row(task: Task) -> list[object]:
    musts = [item.must for check in task.checks if isinstance(check, Judged) for item in check.items]
    about = f"not runnable: {task.refusal}" if task.refusal else task.title
    return [task.id, len(task.steps), musts.count(True), musts.count(False), about]


def _describe(tasks: Sequence[Task], args: argparse.Namespace) -> None:
    for task in tasks:
        assert isinstance(task.brief.public, Folder)
        terminal.say(f"{task.id}: `{args.agent}`, in a sandbox, in a copy of {task.brief.public.path}", "heading")
        for number, step in enumerate(task.steps, 1):
            terminal.say(f"  step {number}, in a fresh copy" if step.fresh else f"  step {number}")
            terminal.say("\n".join(f"    | {line}" for line in step.instruction.split("\n")))
    terminal.say(f"\n{terminal.count(len(tasks), 'suite')} would run. Nothing was run or written.")


def _status(record: Record) -> int:
    """Without a judge nothing passes or fails, yet an agent that crashed or timed out is no success."""
    if record.outcome == "error" or (record.exit_status in NOT_STARTED and record.outcome != "passed"):
        return 2
    return int(record.outcome == "failed" or (record.outcome == "ungraded" and record.ending != "finished"))
