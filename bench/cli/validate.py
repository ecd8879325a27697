"""`bench validate`: each task's reference passes, doing nothing fails, and nothing hidden is public too."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from bench.cli import findings, flags, sources
from bench.cli.parser import ShortHelp
from bench.cli.terminal import count, one_line, say
from bench.core.options import AgentOptions, RunOptions
from bench.core.task import Task
from bench.permissions import Permissions
from bench.tools.validate import Validation, validate

SHORT_HELP = ShortHelp(
    "--task --limit --repeat --toolchain --clones --bundle --jobs --out",
    (
        "my-task",
        "my-tasks/ --repeat 3 --toolchain ~/.cargo",
    ),
)


def add(parser: ArgumentParser) -> None:
    flags.add_sources(parser)
    flags.add_run(parser)
    flags.add_permissions(parser)
    flags.add_judge(parser)


def main(args: Namespace) -> int:
    return check(sources.select(args).tasks, flags.run_options(args), args)


def check(tasks: Sequence[Task], options: RunOptions, args: Namespace) -> int:
    permissions, judge = Permissions.of(AgentOptions.of(args.flags)), flags.judge(args)
    with findings.AuditProgress() as progress:
        result = validate(tasks, permissions, options, judge, progress.record, progress.begin)
    return show(result)


def show(result: Validation) -> int:
    """Prints what is wrong, and gives the exit status."""
    findings.show(result.findings, result.run)
    for task, advice in result.hints.items():
        say(f"\nhint: {one_line(task)}: {advice}")
    _show_coverage(result)
    total = len(result.run.manifest["tasks"])
    say(f"\n{len(result.valid)} of {count(total, 'task')} valid. Results: {result.run.folder}")
    return 2 if any(finding.status == "error" for finding in result.findings) else int(len(result.valid) < total)


def _show_coverage(result: Validation) -> None:
    if result.valid:
        say("\nThe blind run:")
    for task, key in result.coverage.items():
        say(f"  {one_line(task)}: {key.coverage}: {key.why}")
    if others := [task for task in result.valid if task not in result.coverage]:
        names = one_line(others[0]) if len(others) == 1 else count(len(others), "task")
        say(f"  {names}: not covered: the blind run is only for shared tests")
