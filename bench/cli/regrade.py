"""`bench regrade`: new verdicts on a run's stored candidates, from today's checkers or another judge."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from bench import run
from bench.cli import flags, sources
from bench.cli.display import RunDisplay
from bench.cli.parser import ShortHelp
from bench.cli.terminal import count, say, table
from bench.core.options import SourceOptions
from bench.results import Run

MAX_SHOWN = 50

SHORT_HELP = ShortHelp(
    "--judge-model --judge-base-url --unprotect --jobs --out",
    (
        "runs/NAME",
        "runs/NAME --judge-model NAME",
        "runs/NAME moved/tasks/",
    ),
)


def add(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a finished run's folder; it is not changed")
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help="where its tasks are now, if they have moved")
    flags.add(parser, SourceOptions, "env allow_paths unprotect")
    flags.add_judge(parser)
    flags.add_run(parser, "out jobs")


def main(args: Namespace) -> int:
    parent = Run.open(args.run)
    tasks = sources.earlier_tasks(parent, (key.task for key in parent.planned), args)
    judge, options = flags.judge(args), flags.run_options(args)
    moved = {name: value for name, value in options.about["source"].items() if value}
    options = replace(options, about={**options.about, "source": {**parent.manifest.get("source", {}), **moved}})
    with RunDisplay() as display:
        regraded = run.regrade(parent, tasks, options, judge, **display.hooks)
    before = {record.key: record.outcome for record in parent.records()}
    changed = [
        (*each.key, before[each.key], each.outcome) for each in regraded.records() if each.outcome != before[each.key]
    ]
    say(f"\n{count(len(changed), 'outcome')} changed from {parent.folder}")
    if changed:
        table([("task", "agent", "attempt", "was", "is"), *sorted(changed)[:MAX_SHOWN]])
    return display.close(regraded)
