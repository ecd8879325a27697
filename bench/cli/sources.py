"""The tasks that a command's sources and flags choose."""

from argparse import Namespace

from bench import formats
from bench.cli import terminal
from bench.core.options import SourceOptions
from bench.formats.left_out import described


def select(args: Namespace) -> formats.Selection:
    selection = formats.select(args.sources, SourceOptions.of(args.flags))
    if selection.left_out:
        terminal.notice(f"Not the whole source: {described(selection.left_out)}.")
    return selection
