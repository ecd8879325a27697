"""`bench merge`: verify the shards of a run, and join them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bench.cli import gate
from bench.cli.display import show_scores, status
from bench.cli.terminal import count, say
from bench.results.folder import new_folder
from bench.results.merge import merge


def add(parser: ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="the folder of each shard")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the joined run (default: a new one under runs/)")
    parser.add_argument("--resume", action="store_true", help="bring an earlier merge in --out up to date")
    parser.add_argument("--signer", type=Path, metavar="PUBKEY", help="for signed shards that other keys made")
    gate.add(parser)


def main(args: Namespace) -> int:
    run = merge(args.runs, args.out or new_folder(), signer=args.signer, resume=args.resume)
    show_scores(run)
    say(f"\nMerged {count(len(args.runs), 'shard')}. Results: {run.folder}")
    return gate.status(run, args.fail_under, status(run))
