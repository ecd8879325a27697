"""`bench sign`: vouch for a run to people who do not have your $BENCH_HOME."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bench.cli.flags import user_path
from bench.cli.terminal import one_line, say
from bench.results import Run, files, integrity, signing
from bench.results.folder import SEAL, SIGNATURE


def add(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a finished run's folder")
    parser.add_argument(
        "--key", type=Path, required=True, help="a private SSH key, or the public half of one in ssh-agent"
    )


def main(args: Namespace) -> int:
    if found := integrity.check(args.run):
        say(one_line(f"Not signed, because the run is not intact: {found[0]}"), "failed")
        return 1
    signature = signing.sign(Run.open(args.run).read(SEAL), user_path(args.key))
    files.replace(args.run / SIGNATURE, [signature])
    say(f"Wrote {args.run / SIGNATURE}. Anyone with your public key can check it with `bench integrity --signer`.")
    return 0
