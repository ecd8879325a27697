"""`bench run --slurm`."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from bench.agents import AgentSpec
from bench.cli import flags
from bench.cli.terminal import count, say
from bench.core.errors import InputError
from bench.core.judge import Judge
from bench.core.options import RunOptions
from bench.core.task import Task
from bench.results.folder import MANIFEST, SLURM, new_folder
from bench.results.journal import check_free
from bench.results.secrets import Secrets
from bench.run import plan, slurm
from bench.runtime import check_tasks

_RESERVED_OPTIONS = ("--array", "-a", "--wrap")


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("Slurm")
    group.add_argument("--slurm", action="store_true", help="submit the run as a job array of shards, and their merge")
    group.add_argument(
        "--shards", type=flags.positive, metavar="N", help="the array's size (default: one per 20 trials, from 2 to 64)"
    )
    group.add_argument(
        "--shards-at-once", type=flags.positive, metavar="N", help="run at most N shards together, to spare a server"
    )
    sbatch = "options for sbatch, for both jobs, as in --sbatch=--time=4:00:00; repeats"
    group.add_argument("--sbatch", action="append", default=[], metavar="OPTIONS", help=sbatch)


def wanted(args: Namespace) -> bool:
    for flag in ("shards", "shards-at-once", "sbatch"):
        if not args.slurm and args.flags.get(flag):
            raise InputError(f"--{flag}", "is for --slurm; add that, or use --shard I/N")
    if args.slurm and args.shard:
        raise InputError("--shard", "does not go with --slurm, which submits every shard; say how many with --shards")
    if args.slurm and args.fail_under is not None:
        raise InputError("--fail-under", "does not go with --slurm, which ends before there is a score; see `merge`")
    return bool(args.slurm)


def submit(
    args: Namespace, tasks: Sequence[Task], agents: Sequence[AgentSpec], options: RunOptions, judge: Judge | None
) -> int:
    """The host and the agents are checked by each shard: a login node says little about the others."""
    check_tasks(tasks, options)
    trials = len(plan.trials(tasks, agents, options.repeat))
    out = (options.out or new_folder()).absolute()
    check_free(out, options.resume)
    earlier = slurm.submitted(out)
    if not earlier and (out / MANIFEST).exists():
        raise InputError(out, "was not started with --slurm; resume it without")
    shards = args.shards or (earlier["shards"] if earlier else slurm.default_shards(trials))
    if shards > trials:
        raise InputError(f"--shards {shards}", f"there are only {trials} trials; use fewer shards")
    if earlier and shards != earlier["shards"]:
        raise InputError(f"--shards {shards}", f"this run has {earlier['shards']}; leave the flag out")
    for_shards = args.invocation.without("out", "shards", "shards-at-once", "sbatch", "slurm", "resume", "dry-run")
    sbatch = _sbatch(args.sbatch)
    resources = slurm.resources(tasks, options.jobs, sbatch)
    job = slurm.SlurmJob(out, for_shards, shards, sbatch, args.shards_at_once, resources, options.notice)
    if args.dry_run:
        say(f"{job.shard_script()}\n{job.merge_script()}")
        say(f"The shards' options for sbatch: {shlex.join([*sbatch, *resources, job.array])}")
        say(f"{count(trials, 'trial')} would run in {count(shards, 'shard')}. Nothing was submitted or written.")
        return 0
    recorded = Secrets.of(*agents, judge).hide({name: options.about[name] for name in ("arguments", "invocation")})
    array, merge = job.submit({**recorded, "directory": options.about["directory"]})
    say(f"Submitted {count(trials, 'trial')} in {count(shards, 'shard')} as job {array}; job {merge} merges them.")
    say(f"Logs: {out / SLURM}\nResults, once merged: {out}")
    return 0


def _sbatch(given: Sequence[str]) -> list[str]:
    try:
        words = [word for options in given for word in shlex.split(options)]
    except ValueError as error:
        raise InputError("--sbatch", f"{str(error).lower()}; write its options as for a shell") from None
    for word in words:
        if word.partition("=")[0] in _RESERVED_OPTIONS:
            raise InputError(f"--sbatch {word}", "bench sets that itself; see --shards and --shards-at-once")
    return words
