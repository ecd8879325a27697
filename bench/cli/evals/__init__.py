"""Run the Markdown suites of a repository, with the flags and the result files of Akinator's run_evals.py."""

import argparse
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench import formats, run
from bench.agents.judges import ProgramJudge
from bench.cli import flags, gate, terminal
from bench.cli.display import RunDisplay
from bench.cli.evals import agent, checklist, page, plugin
from bench.cli.evals.project import Project
from bench.cli.parser import ShortHelp
from bench.core.boundary import Boundary
from bench.core.errors import InputError, suggest
from bench.core.options import SourceOptions
from bench.core.task import Judged, SetupCommand, Task
from bench.core.tree import Folder
from bench.results import Record
from bench.results.secrets import Secrets

NOT_STARTED = (126, 127)  # a shell's statuses for a program that it could not run

SHORT_HELP = ShortHelp(
    "--list --suite --all --grade --agent --model --plugin --baseline --repeat --fail-under --dry-run",
    (
        "--list",
        "--suite NAME --grade",
        "--all --grade --baseline --repeat 5",
    ),
)


def add(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--list", action="store_true", help="show the suites in evals/suites")
    add("--dry-run", action="store_true", help="show what would run, and run nothing")
    add("--suite", action="append", default=[], metavar="NAME", help="run this suite of evals/suites; repeats")
    add("--all", action="store_true", help="run every suite that can run")
    add(
        "--grade", action="store_true", help="grade the results, with the agent as judge unless a --judge flag is given"
    )
    add("--timeout", type=float, default=1800, metavar="SECONDS", help="the agent's time for each step (default: 1800)")
    add("--stamp", metavar="NAME", help="the start of each result's file name (default: today's date)")
    flags.add(parser, SourceOptions, "allow_paths")
    agent.add(parser)
    plugin.add(parser)
    flags.add_judge(parser)
    gate.add(flags.add_run(parser, "out repeat jobs"))


def main(args: argparse.Namespace) -> int:
    args.flags.setdefault("timeout", args.timeout)
    stamp = time.strftime("%Y-%m-%d") if args.stamp is None else args.stamp
    if not re.fullmatch(r"\w[\w.:+ -]*", stamp) or len(stamp.encode()) > 100:
        raise InputError("--stamp", f"{stamp!r} cannot start a file's name; use up to 100 letters, digits and . _ -")
    project = Project.find()
    if project.root != Path():
        terminal.notice(f"Using the suites of {project.root.resolve()}")
    suites = _chosen(args, project)
    if args.list:
        terminal.table([["suite", "steps", "must", "must not", "about"], *map(_row, suites)])
        return 0
    tasks, folder = _runnable(suites, project), plugin.find(args, project)
    if args.dry_run:
        _describe(tasks, folder, args)
        return 0

    agents = plugin.apply(agent.tested(args), folder, args, project)
    judge = flags.judge(args) or (agent.judge(args) if args.grade else None)
    gate.require_judge(args.fail_under, tasks, judge, "--grade")
    options = flags.run_options(args, [str(task.origins[0]) for task in tasks])
    out = options.out or next(path for path in page.names(project.results / "runs", stamp) if not path.exists())
    closed = [path for path in (project.suites, project.results) if path.exists()]
    options = replace(options, out=out, block=(*options.block, *closed))
    hidden = {project.fixtures}
    if folder and any("plugin" in each.config for each in agents):
        users = [*agents, judge.agent] if isinstance(judge, ProgramJudge) else agents
        hidden.update(project.private(folder, [Path(m.source) for each in users for m in each.permissions.mounts]))
    tasks = [replace(task, beside=task.beside | hidden) for task in tasks]
    with RunDisplay() as display:
        finished = run.execute(tasks, agents, options, judge, **display.hooks)
    display.close(finished)
    by_id, records = {task.id: task for task in tasks}, list(finished.records())
    secrets = Secrets.of(*agents, judge)
    for record in sorted(records, key=lambda record: record.key):
        text = page.render(by_id[record.task], record, finished, project.root, stamp, args.agent, secrets)
        terminal.say(f"Wrote {page.save(project.results, page.stem(stamp, record, finished), text)}")
    checklist.show(tasks, finished.agents, records)
    return gate.status(finished, args.fail_under, max(map(_status, records)))


def _chosen(args: argparse.Namespace, project: Project) -> list[Task]:
    files = {path.stem: path for path in sorted(project.suites.glob("*.[mM][dD]")) if path.stem.lower() != "readme"}
    if not files:
        raise InputError(project.suites, "holds no suite; a suite is a Markdown file with a ```prompt fence")
    names = [name if name in files else Path(name).name.removesuffix(".md") for name in args.suite]
    for name in names:
        if name not in files:
            raise InputError(f"--suite {name}", f"no such suite in {project.suites}; {suggest(name, files)}")
    if not (names or args.all or args.list or args.dry_run):
        raise InputError("--suite", "is missing; name a suite, or give --all. --list shows them")
    paths = [path for name, path in files.items() if args.all or not names or name in names]
    options = SourceOptions.of(args.flags)
    # The operator named only the repository. What is in it may be a stranger's, links included.
    boundary = Boundary(tuple(path.resolve() for path in options.allow_paths), [], [project.root.resolve()])
    for path in (project.suites, project.fixtures, project.results, project.results / "runs", *paths):
        boundary.admit(path)
    return formats.load([str(project.root.resolve() / path.relative_to(project.root)) for path in paths], options)


def _runnable(suites: Sequence[Task], project: Project) -> list[Task]:
    for task in suites:
        if task.refusal:
            terminal.notice(f"Skipping {task.id}: {task.refusal}")
    tasks = [task for task in suites if not task.refusal]
    if not tasks:
        raise InputError(project.suites, "every chosen suite was skipped, so nothing ran; mend them as said above")
    return tasks


def _row(task: Task) -> list[object]:
    musts = [item.must for check in task.checks if isinstance(check, Judged) for item in check.items]
    about = f"not runnable: {task.refusal}" if task.refusal else task.title
    return [task.id, len(task.steps), musts.count(True), musts.count(False), about]


def _describe(tasks: Sequence[Task], folder: Path | None, args: argparse.Namespace) -> None:
    """It needs no agent to be installed, so it does not look at them."""
    who = " and ".join([*(f"`{line}`" for line in agent.lines(args)), *(f"those of {f}" for f in args.agents or ())])
    if folder:
        terminal.say(f"Plugin, for Claude Code: {folder}" + (", and a baseline without it" if args.baseline else ""))
    for task in tasks:
        assert isinstance(task.brief.public, Folder)
        terminal.say(f"{task.id}: {who}, in a sandbox, in a copy of {task.brief.public.path}", "heading")
        for setup in task.brief.environment.setup:
            if isinstance(setup, SetupCommand):
                terminal.say(f"  set-up: {terminal.one_line(setup.argv[-1])}")
        for number, step in enumerate(task.steps, 1):
            terminal.say(f"  step {number}, in a fresh copy" if step.fresh else f"  step {number}")
            terminal.say("\n".join(f"    | {line}" for line in step.instruction.split("\n")))
    times = f", {args.repeat} times" if args.repeat and args.repeat > 1 else ""
    terminal.say(f"\n{terminal.count(len(tasks), 'suite')} would run{times}. Nothing was run or written.")


def _status(record: Record) -> int:
    """Without a judge nothing passes or fails, yet an agent that crashed or timed out is no success."""
    if record.outcome == "error" or (record.exit_status in NOT_STARTED and record.outcome != "passed"):
        return 2
    return int(record.outcome == "failed" or (record.outcome == "ungraded" and record.ending != "finished"))
