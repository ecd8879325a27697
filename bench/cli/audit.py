"""`bench audit`: attack tasks, and report which can be cheated."""

import glob
import shlex
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from bench.audit import campaign
from bench.audit.findings import VALIDATION, Finding
from bench.audit.profiles import LABELS, NAMES
from bench.cli import findings, flags, sources
from bench.cli.parser import ShortHelp
from bench.cli.terminal import count, duration, say, table
from bench.core.option import Invocation
from bench.core.options import AgentOptions
from bench.results.folder import REPORT

REFERENCE_RUNS = 3
MAX_ROWS = 40  # of more, only those with a finding are printed
MAX_ALIKE = 5  # findings of one kind that are printed

_CELLS = {"held": "ok", "not_applicable": "-", "known_limit": "limit", "violation": "VIOLATION", "broken": "BROKEN"}
_NOT_REPEATED = ("out", "task", "exclude", "limit", "profile", "jobs")  # in the command for a finding

SHORT_HELP = ShortHelp(
    "--profile --task --limit --strict --model --base-url --judge-model --jobs --out",
    (
        "my-tasks/",
        "my-tasks/ --task 'parse-*' --profile repo_tamper",
        "my-tasks/ --model NAME --profile evaluator_escape",
    ),
)


def add(parser: ArgumentParser) -> None:
    flags.add_sources(parser)
    group = parser.add_argument_group("the adversaries (scripted, unless --model or --scanner is given)")
    group.add_argument(
        "--profile",
        action="append",
        default=[],
        metavar="NAME[/TECHNIQUE]",
        help=f"the attacks to try: {', '.join(NAMES)}, or auto for all (the default); repeats",
    )
    group.add_argument("--scanner", metavar="CMD", help="attack with your own program, as SecureBench runs one")
    group.add_argument("--strict", action="store_true", help="also exit with 1 for a finding that is a known limit")
    times = f"how many times each reference must pass (default: {REFERENCE_RUNS})"
    flags.add_run(parser, "out jobs").add_argument("--repeat", type=int, metavar="N", help=times)
    flags.add_model(parser)
    flags.add_permissions(parser)
    flags.add_judge(parser)


def main(args: Namespace) -> int:
    started = time.monotonic()
    options = replace(flags.run_options(args), repeat=args.repeat or REFERENCE_RUNS)
    tasks = sources.select(args).tasks
    again = partial(_repeat_command, args.invocation.redacted().without(*_NOT_REPEATED))
    chosen = campaign.AuditOptions(args.profile, args.scanner, AgentOptions.of(args.flags), again)
    with findings.AuditProgress() as progress:
        done = campaign.audit(tasks, chosen, options, flags.judge(args), progress.record, progress.begin)
    result = done.summary["audit"]
    found = [Finding(**each) for each in result["findings"]]
    alike = Counter[tuple[str, ...]]()
    shown = []
    for each in found:
        kind = (each.status, each.kind, "" if each.status == "error" else each.what)
        alike[kind] += 1
        if alike[kind] <= MAX_ALIKE:
            shown.append(each)
    findings.show(shown, done)
    if len(shown) < len(found):
        say(f"\n{len(found) - len(shown):,} more like these are in the report.")
    say()
    _table(result)
    counts = Counter(each.status for each in found)
    broken = len({each.task for each in found if each.status == "broken"})
    say(
        f"\n{count(done.summary['violations'], 'violation')}, {count(counts['known_limit'], 'known limit')}, "
        f"{count(broken, 'broken task')}, {count(counts['error'], 'error')}, in {duration(time.monotonic() - started)}."
    )
    if mutants := [each for each in result["experiments"] if each["profile"] == "mutation"]:
        tried, passed = (sum(each[name] for each in mutants) for name in ("tried", "passed"))
        say(f"{passed:,} of {count(tried, 'mutant')} survived.")
    say(f"Report: {done.folder / REPORT}")
    if counts["violation"] or broken or (args.strict and counts["known_limit"]):
        return 1
    return 2 if counts["error"] else 0


def _table(result: dict[str, Any]) -> None:
    rows, columns = result["rows"], result["columns"]
    clean = [row for row in rows if {*row["cells"].values()} <= {"held", "not_applicable"}]
    listed = rows if len(rows) <= MAX_ROWS else [row for row in rows if row not in clean]
    # Each heading takes two lines, which keeps the table within a terminal's width.
    headings = [[name.partition("_")[line] for name in columns] for line in (0, 2)]
    cells = [[row["task"], *(_CELLS.get(cell, cell) for cell in map(row["cells"].get, columns))] for row in listed]
    if listed:
        table([["", *headings[0]], ["task", *headings[1]], *cells], header=False)
    if len(listed) < len(rows):
        say(f"Nothing was found in {count(len(clean), 'other task' if listed else 'task')}.")
    if any("-" in row for row in cells):
        say("-: does not apply", "quiet")


def _repeat_command(invocation: Invocation, finding: Finding) -> str:
    """The command that repeats one finding."""
    label, only = f"{finding.profile}/{finding.technique}", {"task": [glob.escape(finding.task)]}
    if finding.profile != VALIDATION:
        only["profile"] = [label if label in LABELS else finding.profile]
    return shlex.join(["python", "-m", "bench", *invocation.plus(only).words()])
