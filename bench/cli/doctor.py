"""`bench doctor`: what this machine can enforce, as seen by trying."""

import os
import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from bench import __version__
from bench.agents import presets
from bench.audit import conformance
from bench.audit.conformance import ConformanceReport, ProbeResult
from bench.cli import flags
from bench.cli.terminal import say, table
from bench.core import places
from bench.core.errors import HostError
from bench.core.options import RunOptions
from bench.sandbox import LEVELS


def add(parser: ArgumentParser) -> None:
    parser.add_argument("--isolation", choices=LEVELS, help="try only this level (default: all)")
    flags.add(parser, RunOptions, "scratch")


def main(args: Namespace) -> int:
    say(f"bench {__version__}, Python {platform.python_version()}, {platform.platform(terse=True)}")
    say(f"Keys and images: {places.home()}")
    levels = [args.isolation] if args.isolation else LEVELS
    seen: dict[str, ConformanceReport] = {}
    problems: dict[str, list[str]] = {}
    for level in levels:
        try:
            seen[level] = conformance.examine(level, RunOptions.of(args.flags).scratch)
            problems[level] = [_breach(level, each) for each in seen[level].observations if not each.conforms]
        except HostError as error:
            problems[level] = [str(error)]
    if seen:
        say()
        rows = [
            [row[0].probe.promise, *map(_cell, row)]
            for row in zip(*(each.observations for each in seen.values()), strict=True)
        ]
        table([["In a sandbox", *seen], *rows])
    say()
    for level in levels:
        for problem in problems[level]:
            say(problem, "failed")
        if not problems[level]:
            say(f"{level} isolation works, and holds all that it claims.", "passed")
        for note in seen[level].notes if level in seen else ():
            say(f"  {note}")
    if seen:
        say()
        table([["Agent", "Usable here"], *_agents(next(iter(seen.values())))])
    # A weaker level that is missing is no fault, as long as the one that runs will use is sound.
    return int(bool(problems[levels[0]]) or any(problems[level] for level in seen))


def _agents(best: ConformanceReport) -> Iterator[tuple[str, str]]:
    yield "reference, noop, replay, --command", "yes"
    yield "model", "yes, given --model and a server"
    for name, found in presets.usable().items():
        if not best.has_loopback:
            yield name, "no: it needs the relay, and sandboxes here have no loopback of their own"
        else:
            yield name, f"yes: {found}" if os.path.isfile(found) else f"no: {found}"


def _cell(seen: ProbeResult) -> str:
    if seen.claim is None:
        return "-"
    how = seen.claim.partition(":")[2]
    return "FAILED" if not seen.held else f"yes ({how})" if how else "yes"


def _breach(level: str, seen: ProbeResult) -> str:
    why = f"the probe could not run: {seen.fault}" if seen.fault else "the probe got through"
    return f"{level} isolation claims that {seen.probe.promise}, but {why}. Do not rely on it on this machine."
