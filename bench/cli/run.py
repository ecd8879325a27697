"""`bench run`: run agents on tasks, grade what they leave, and write a run's folder."""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import replace

from bench import agents, formats, run
from bench.cli import parse, slurm, terminal
from bench.cli.flags import agents as agent_flags
from bench.cli.flags import judge as judge_flags
from bench.cli.flags import run as run_flags
from bench.cli.flags import sources, user_path
from bench.cli.watch import Watch
from bench.core.errors import InputError
from bench.results import Key, manifests
from bench.results.folder import JOURNAL
from bench.run import resume

# These say how to go on, not what to run. Given alone with --resume, they are added to the run's own arguments.
_HOW = (
    "argv",
    "out",
    "resume",
    "jobs",
    "scratch",
    "verbose",
    "dry_run",
    "env",
    "judge_env",
    "slurm",
    "sbatch",
    "allow_path",
)


def add(parser: ArgumentParser) -> None:
    sources.add(parser)
    agent_flags.add(parser)
    judge_flags.add(parser)
    group = run_flags.add(parser)
    group.add_argument("--resume", action="store_true", help="go on with the run in --out, and retry its errors")
    group.add_argument("--dry-run", action="store_true", help="make every check and list the trials, but run none")
    group.add_argument("--verbose", "-v", action="store_true", help="show what the checks printed for each failure")
    group.add_argument("--shard", type=_shard, metavar="I/N", help="only the Ith of N parts, from 1; see `merge`")
    slurm.add(parser)


def main(args: Namespace) -> int:
    if args.resume:
        args = _recalled(args)
    selection = formats.select(args.sources, sources.read(args))
    chosen = agent_flags.read(args)
    entrants = agents.entrants(chosen)
    judge = judge_flags.read(args)
    options = run_flags.read(args)
    about = {**options.about, "excluded": selection.excluded}
    options = replace(options, resume=args.resume, shard=args.shard, about=about)
    if slurm.wanted(args):
        return slurm.submit(args, selection.tasks, entrants, options, judge)
    if args.dry_run:
        _list(run.rehearse(selection.tasks, entrants, options, judge))
        return 0
    with Watch(args.verbose) as watch:
        finished = run.execute(selection.tasks, entrants, options, judge, watch.record, on_start=watch.start)
    status = watch.close(finished)
    if chosen.defaulted:
        terminal.say(
            "\nNo agent was named, so `reference` applied each task's own solution: this tested the harness, not a\n"
            "model. Name an agent with --model, --command or --agent."
        )
    return status


def _recalled(args: Namespace) -> Namespace:
    """`run --resume --out DIR` needs no more: the rest is what that run was started with, and where."""
    if not args.out:
        raise InputError("--resume", "needs the run's folder; add --out DIR")
    if any(getattr(args, name) != value for name, value in vars(parse(["run"])).items() if name not in _HOW):
        return args
    out = user_path(args.out).absolute()
    if (started := resume.invocation(out)) is None:
        if not (out / JOURNAL).exists():  # with one, the run was killed as it began
            raise InputError(args.out, "holds no run to resume; check the path, or give the whole command to start one")
        return args
    command, *words = started["arguments"] or [""]
    if command != "run":
        raise InputError(out, "was not started by `bench run`; give the source and the agents again")
    if not os.path.isdir(started["directory"]):
        raise InputError(out, f"was started in {started['directory']}, which is gone; give the whole command again")
    scratch = [f"--scratch={user_path(args.scratch).absolute()}"] if args.scratch else []
    os.chdir(started["directory"])
    words = [word for word in manifests.without(words, "--out") if word != "--resume"]
    words += [*manifests.without(args.argv[1:], "--out", "--scratch"), *scratch, f"--out={out}"]
    return parse(["run", *words])


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,7})/(\d{1,7})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def _list(keys: Sequence[Key]) -> None:
    terminal.table([Key._fields, *keys])
    terminal.say(f"\n{terminal.count(len(keys), 'trial')} would run. Nothing was run or written.")
