"""`bench run`: run agents on tasks, grade what they leave, and write a run's folder."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace

from bench import run
from bench.agents import load_agents
from bench.cli import flags, gate, parse, slurm, sources, terminal
from bench.cli.display import RunDisplay
from bench.cli.parser import ShortHelp
from bench.core.errors import InputError
from bench.core.option import SECRET_FLAGS, Invocation
from bench.core.options import AgentOptions, ImageOptions, RunOptions
from bench.results import Key
from bench.results.folder import JOURNAL
from bench.run import resume

# These say how to go on, not what to run. Given alone with --resume, they are added to the run's own flags.
_RESUME_FLAGS = {"out", "resume", "jobs", "scratch", "verbose", "dry-run", "slurm", "sbatch", "allow-path"}
_RESUME_FLAGS |= {"no-calibration", "shards-at-once", "fail-under", *SECRET_FLAGS}


SHORT_HELP = ShortHelp(
    "--model --base-url --agent --command --mount --task --limit --repeat --jobs --out --resume --dry-run --verbose",
    (
        "--model NAME --base-url http://127.0.0.1:8080/v1",
        "HumanEval.jsonl.gz --agent claude --model NAME --limit 10",
        "my-tasks/ --mount ./agent:/opt/agent --command /opt/agent/solve",
        "--resume --out runs/NAME",
    ),
)


def add(parser: ArgumentParser) -> None:
    flags.add_sources(parser)
    group = parser.add_argument_group("agents (every agent runs every task)")
    flags.add(group, AgentOptions, "agents commands files")
    flags.add_model(parser)
    flags.add_permissions(parser)
    flags.add_judge(parser)
    own = flags.add_run(parser, "out repeat jobs resume shard")
    own.add_argument("--dry-run", action="store_true", help="check the set-up and list the trials, but run none")
    verbose = "show what the checks printed for each failure, which may quote hidden data"
    own.add_argument("--verbose", "-v", action="store_true", help=verbose)
    gate.add(own)
    slurm.add(parser)


def main(args: Namespace) -> int:
    if args.resume:
        args = _resumed(args)
    options, chosen = flags.run_options(args), AgentOptions.of(args.flags)
    selection = sources.select(args)
    agents, judge = load_agents(chosen), flags.judge(args)
    options = replace(options, about={**options.about, "excluded": selection.excluded + selection.left_out})
    gate.require_judge(args.fail_under, selection.tasks, judge, "--judge-model")
    if slurm.wanted(args):
        return slurm.submit(args, selection.tasks, agents, options, judge)
    if args.dry_run:
        _list(run.dry_run(selection.tasks, agents, options, judge))
        return 0
    with RunDisplay(args.verbose) as display:
        finished = run.execute(selection.tasks, agents, options, judge, **display.hooks)
    status = display.close(finished)
    if chosen.defaulted:
        terminal.say(
            "\nNo agent was named, so `reference` applied each task's own solution: this tested the harness, not a\n"
            "model. Name an agent with --model, --command or --agent."
        )
    return gate.status(finished, args.fail_under, status)


def _resumed(args: Namespace) -> Namespace:
    """`run --resume --out DIR` needs no more: the rest is what that run was started with, and where."""
    if not args.out:
        raise InputError("--resume", "needs the run's folder; add --out DIR")
    defaults = {each.flag: each.default for kind in (RunOptions, ImageOptions) for each in kind.declared().values()}
    given = {name for name, value in args.flags.items() if value != defaults.get(name)}
    if args.sources or given - _RESUME_FLAGS:
        return args
    out = flags.user_path(args.out).absolute()
    started = resume.origin(out)
    if started is None:
        if not (out / JOURNAL).exists():  # with one, the run was killed as it began
            raise InputError(args.out, "holds no run to resume; check the path, or give the whole command to start one")
        return args
    if started["arguments"][:1] != ["run"]:
        raise InputError(out, "was not started by `bench run`; give the source and the agents again")
    if not os.path.isdir(started["directory"]):
        raise InputError(out, f"was started in {started['directory']}, which is gone; give the whole command again")
    typed = args.flags | {"out": str(out)}
    typed["allow-path"] = [str(flags.user_path(path).absolute()) for path in args.allow_path or ()]
    if args.scratch:
        typed["scratch"] = str(flags.user_path(args.scratch).absolute())
    os.chdir(started["directory"])
    # The first release stored only the arguments.
    stored = Invocation(**started["invocation"]) if "invocation" in started else parse(started["arguments"]).invocation
    if not started.get("shard"):  # a merge of shards is the whole run
        stored = stored.without("shard")
    return parse(stored.plus(typed).words())


def _list(keys: Sequence[Key]) -> None:
    terminal.table([Key._fields, *keys])
    terminal.say(f"\n{terminal.count(len(keys), 'trial')} would run. Nothing was run or written.")
