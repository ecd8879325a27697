"""`bench integrity`: whether a run is still as it was written."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bench.cli.terminal import count, one_line, say
from bench.results import Run, integrity
from bench.results.folder import PRIVATE, SIGNATURE
from bench.results.key import RunKey

MAX_SHOWN = 50


def add(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or an unpacked bundle")
    parser.add_argument(
        "--signer", type=Path, metavar="PUBKEY", help="check this public SSH key's signature, in place of your own key"
    )


def main(args: Namespace) -> int:
    if found := integrity.check(args.run, args.signer):
        for problem in found[:MAX_SHOWN]:
            say(one_line(problem), "failed")
        say(f"{args.run} is not intact: {count(len(found), 'problem')}.")
        return 1
    run = Run.open(args.run)
    voucher = f"signed by the key in {args.signer}" if args.signer else f"made with {RunKey.path()}"
    say(f"{args.run} is intact: {count(len(run.planned), 'trial')}, {voucher}.", "passed")
    if part := run.manifest.get("shard"):
        say(f"It is only shard {part['number']} of {part['of']}.")
    if not (run.folder / PRIVATE).exists():
        say(f"This copy has no {PRIVATE}/, so that part was not checked.")
    if not args.signer and (run.folder / SIGNATURE).exists():
        say("Its signature was not checked: that needs --signer.")
    return 0
