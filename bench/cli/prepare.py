"""`bench prepare`: do all that needs a network now, so that running needs none."""

from argparse import Namespace

from bench.cli import findings, flags, validate
from bench.cli.parser import ShortHelp
from bench.cli.terminal import count, one_line, say
from bench.core.errors import BenchError
from bench.core.options import AgentOptions, SourceOptions
from bench.images.image import format_size
from bench.permissions import Permissions
from bench.tools.prepare import prepare

add = validate.add

SHORT_HELP = ShortHelp(
    "--task --limit --allow-host --allow-private-host --ca-file --bundle --map-image --jobs",
    (
        "verified.jsonl --task 'sympy*'",
        "tasks/ --allow-host packages.example.org --bundle images.tar",
    ),
)


def main(args: Namespace) -> int:
    bundle = args.flags.pop("bundle", None) and flags.user_path(args.bundle)  # to be written, not read
    options, selection = flags.run_options(args), SourceOptions.of(args.flags)
    permissions, judge = Permissions.of(AgentOptions.of(args.flags)), flags.judge(args)
    with findings.AuditProgress() as progress:
        result = prepare(args.sources, selection, permissions, options, judge, bundle, progress.record, progress.begin)
    status = validate.show(result.validation) if result.validation else 0
    for task in result.ready:
        if task.brief.hosts:
            hosts = ", ".join("hosts that it does not name" if host == "*" else host for host in task.brief.hosts)
            remark = "; not granted, so not validated" if task.id in result.unvalidated else ""
            say(f"needs egress: {one_line(task.id)}: {hosts}{remark}")
        if task.asks_model and not judge:
            say(f"needs a model: {one_line(task.id)}: no --judge-model, so not validated")
    for name, cause in result.failed.items():
        say(f"not prepared: {one_line(name)}: {cause}", "failed")
    if not result.ready and not result.validation:
        raise BenchError("no task could be prepared; see the causes above")
    if bundle and result.ready:
        say(f"Wrote {bundle}: {format_size(bundle.stat().st_size)}, for {count(len(result.ready), 'task')}")
    if result.failed:
        say(f"{count(len(result.failed), 'task')} could not be prepared; see the causes above.", "failed")
    return max(status, int(bool(result.failed)))
