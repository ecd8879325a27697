"""`bench regrade`: new verdicts on a run's stored candidates, from today's checkers or another judge."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from bench import run
from bench.cli import earlier
from bench.cli.flags import judge as judge_flags
from bench.cli.flags import run as run_flags
from bench.cli.flags import sources
from bench.cli.terminal import count, say, table
from bench.cli.watch import Watch
from bench.results import Run

MOST_SHOWN = 50


def add(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a finished run's folder; it is not changed")
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help="where its tasks are now, if they have moved")
    parser.add_argument("--env", action="append", metavar="NAME[=VALUE]", help="a variable that a task asks for")
    sources.add_allow_path(parser)
    judge_flags.add(parser)
    run_flags.add(parser, repeat=False)


def main(args: Namespace) -> int:
    parent = Run.open(args.run)
    tasks = earlier.tasks(parent, (key.task for key in parent.planned), args)
    judge = judge_flags.read(args)
    options = run_flags.read(args)
    moved = {name: value for name, value in options.about["source"].items() if value}
    options = replace(options, about={**options.about, "source": {**parent.manifest.get("source", {}), **moved}})
    with Watch() as watch:
        regraded = run.regrade(parent, tasks, options, judge, watch.record, watch.start)
    before = {record.key: record.outcome for record in parent.records()}
    changed = [
        (*each.key, before[each.key], each.outcome) for each in regraded.records() if each.outcome != before[each.key]
    ]
    say(f"\n{count(len(changed), 'outcome')} changed from {parent.folder}")
    if changed:
        table([("task", "agent", "attempt", "was", "is"), *sorted(changed)[:MOST_SHOWN]])
    return watch.close(regraded)
