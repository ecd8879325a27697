"""`bench compare`: the paired difference between two runs, or between two agents of one run."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from bench.cli.gate import BASELINE
from bench.cli.terminal import count, notice, one_line, say, table
from bench.core.errors import InputError
from bench.results import Run
from bench.results.compare import Comparison, compare


def add(parser: ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="RUN", help="the baseline")
    parser.add_argument("after", type=Path, nargs="?", metavar="RUN", help="none: compare two agents of the first")
    parser.add_argument(
        "--agent", action="append", default=[], metavar="LABEL", help="once for both sides, or twice: one for each"
    )
    parser.add_argument("--json", action="store_true", help="print an object for each comparison, a line each")
    parser.add_argument(
        "--fail-on-loss", action="store_true", help="exit with 1 if the second side is worse beyond the interval"
    )


def main(args: Namespace) -> int:
    first, second = Run.open(args.before), Run.open(args.after or args.before)
    status = 0
    for labels in _pairs(first, second, args.agent, one_run=args.after is None):
        before, after = first.of(labels[0]), second.of(labels[1])
        result = compare(before.records(), after.records())
        if args.json:
            say(json.dumps({"agents": labels, **asdict(result)}))
        else:
            _show(result, before, after)
        _caution(result, before, after)
        if args.fail_on_loss:
            status = max(status, _gate(result, before, after))
    return status


def _gate(result: Comparison, before: Run, after: Run) -> int:
    """A trial with no verdict could make a loss or hide one."""
    for run in (before, after):
        missing = len(run.planned) - run.summary["passed"] - run.summary["failed"]
        if missing:
            side = one_line(f"{run.agents[0]} in {run.folder}")
            notice(f"--fail-on-loss: {side} has {count(missing, 'trial')} with no verdict; resume or regrade that run.")
            return 2
    return 1 if result.interval[1] < 0 else 0


def _pairs(first: Run, second: Run, labels: list[str], one_run: bool) -> list[tuple[str, str]]:
    if len(labels) > 2:
        raise InputError("--agent", "is given more than twice; a comparison has two sides")
    if len(labels) == 2 or (labels and not one_run):
        return [(labels[0], labels[-1])]
    if one_run:
        twins = [(f"{label}-{BASELINE}", label) for label in first.agents if f"{label}-{BASELINE}" in first.agents]
        if not labels and 2 * len(twins) == len(first.agents):
            return twins
        baseline = labels[0] if labels else first.agents[0]
        if pairs := [(baseline, label) for label in first.agents if label != baseline]:
            return pairs
        raise InputError(first.folder, "has only one agent; give a second run to compare it with")
    if len(first.agents) == len(second.agents) == 1:
        return [(first.agents[0], second.agents[0])]
    if pairs := [(label, label) for label in first.agents if label in second.agents]:
        return pairs
    example = f"{first.agents[0]} --agent {second.agents[0]}"
    raise InputError("the two runs", f"share no agent's label; name a pair, as in --agent {example}")


def _show(result: Comparison, before: Run, after: Run) -> None:
    sides = (("before", before, result.before), ("after", after, result.after))
    table(
        [
            ("", "run", "agent", "score"),
            *((side, run.folder, *run.agents, f"{score:.1%}") for side, run, score in sides),
        ]
    )
    low, high = (100 * end for end in result.interval)
    verdict = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
    say(
        f"\nDifference: {100 * result.difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f}), "
        f"paired over {count(len(result.tasks), 'task')}: {verdict}",
        "heading",
    )
    for heading, flips in (("Gained", result.gained), ("Lost", result.lost)):
        if flips:
            say(f"\n{heading} on {count(len(flips), 'task')}:")
            rows = [(f"  {f.task}", "{1}/{0}".format(*f.before), "->", "{1}/{0}".format(*f.after)) for f in flips]
            table(rows, header=False)
    say()


def _caution(result: Comparison, before: Run, after: Run) -> None:
    if result.unpaired:
        notice(f"Left out: {count(result.unpaired, 'task')} that only one side ran.")
    if result.errors:
        notice(f"Counted as not passed: {count(result.errors, 'trial')} that ended in an error.")
    old, new = before.manifest["tasks"], after.manifest["tasks"]
    if changed := [task for task in result.tasks if old.get(task) != new.get(task)]:
        notice(f"Not the same in both runs: {count(len(changed), 'task')}, such as {one_line(changed[0])}.")
