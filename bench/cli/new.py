"""Make a task: a small example to edit, or tasks from the bug fixes in your own repository."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bench.cli import flags, mining, terminal, validate
from bench.cli.parser import ShortHelp
from bench.core.errors import InputError
from bench.core.options import ImageOptions, ModelOptions
from bench.core.task import HOST, Shared
from bench.tools.drafting import Drafter
from bench.tools.mine import Miner, repository, task_from_files, task_from_fix
from bench.verify.parsers import GENERAL

_MODEL = "model base_url key_env api header retries"

EXAMPLE = {
    "task.toml": """\
family = "repo_patch"  # or "terminal_task", which grades whatever state the agent leaves

[limits]
agent_seconds = 300

[verify]
checker = "check.py"  # in hidden/; exit status 0 is a pass
""",
    "instruction.md": """\
`median` in `stats.py` is wrong for lists of even length: `median([1, 2, 3, 4])` gives 3, and should give 2.5.
Fix it.
""",
    "public/stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "hidden/check.py": """\
# The agent never sees this folder. Its code runs in another sandbox, and only data comes back from it.
import candidate

for values, expected in [([7], 7), ([3, 1, 2], 2), ([10, 0], 5), ([8, -1, 3, 4], 3.5)]:
    got = candidate.call("stats:median", values)
    assert got == expected, f"median({values}) gave {got!r}, not {expected}"
""",
    "hidden/solve.sh": """\
#!/bin/sh
# The reference solution, run in the workspace. A solution.patch would do as well.
cat > stats.py <<'END'
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2
END
""",
}

SHORT_HELP = ShortHelp(
    "--fix --repo --limit --test-command --setup --allow-host --allow-private-host --toolchain --model",
    (
        "my-task",
        "my-task --fix HEAD",
        "my-tasks --repo ~/src/project --fix v1.0..HEAD --limit 30",
    ),
)


def add(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the folder to make; for one task, its name is the task's id")
    group = parser.add_argument_group("tasks from bug fixes")
    group.add_argument("--repo", metavar="PATH", help="your git repository (default: the one that you are in)")
    group.add_argument("--fix", metavar="COMMIT", help="a commit that fixes a bug and tests the fix, or a range A..B")
    group.add_argument("--limit", metavar="N", type=flags.positive, help="stop when a range has given this many tasks")
    group.add_argument("--test-command", metavar="CMD", help="how to run the tests (default: guessed from the commit)")
    group.add_argument("--parser", choices=GENERAL, help="how to read test results (default: guessed from CMD)")
    group = parser.add_argument_group("their dependencies")
    setup = "a command that installs dependencies (default: guessed from the lock file); repeats"
    group.add_argument("--setup", metavar="CMD", action="append", help=setup)
    env = "a variable for set-up and the task, which is written into task.toml; repeats"
    group.add_argument("--env", metavar="NAME=VALUE", action="append", help=env)
    group.add_argument("--image", metavar="NAME", default=HOST, help="a stored image to build on (default: the host)")
    flags.add(group, ImageOptions, "hosts private_hosts ca_file")
    flags.add(parser.add_argument_group("a model, to draft instructions"), ModelOptions, _MODEL)
    flags.add_run(parser)


def main(args: Namespace) -> int:
    if not args.name.strip():
        raise InputError("NAME", "is empty; give a name for the task's folder")
    folder = flags.user_path(args.name)
    if args.fix is None:
        return _example(folder, args)
    options, setup, env = flags.run_options(args, [str(folder.absolute())]), args.setup or [], _variables(args)
    model = ModelOptions.of(args.flags) if args.model else None
    if ".." in args.fix:
        if options.out:
            raise InputError("--out", "does not go with a range, whose validations are not kept")
        drafter = Drafter(model, options.images.ca_file) if model else None
        how = args.test_command, args.parser, args.image, tuple(setup), tuple(env.items()), drafter
        return mining.mine(Miner(repository(args.repo or "."), options, *how), folder, args.fix, args.limit)
    if args.limit:
        raise InputError("--limit", "goes only with a range; give --fix A..B")
    given = {"test_command": args.test_command, "parser": args.parser, "image": args.image, "options": options}
    task = task_from_fix(folder, args.fix, args.repo or ".", **given, setup=setup, env=env, model=model)
    (check,) = task.checks
    assert isinstance(check, Shared)
    must_pass = terminal.count(len(check.must_pass), "test")
    terminal.say(f"Made {folder}: {must_pass} must pass, and {len(check.must_not_break)} must not break.")
    terminal.say(f"{folder / 'instruction.md'} {mining.DRAFTED if model else mining.MESSAGE}")
    # The hosts and the variables were for set-up. A reference gets neither, as no agent will.
    return validate.check([task], options, Namespace(flags={}))


def _example(folder: Path, args: Namespace) -> int:
    if args.flags.keys() & {"repo", "limit", "test-command", "parser", "setup", "env", "image", "model"}:
        raise InputError("--fix", "is missing; name the commit to make a task of")
    task_from_files(folder, EXAMPLE)
    operand = shlex.quote(f"./{folder}" if str(folder).startswith("-") else str(folder))
    terminal.say(f"Made {folder}: " + ", ".join(EXAMPLE))
    terminal.say(f"Edit it, then check it with: python -m bench validate {operand}")
    return 0


def _variables(args: Namespace) -> dict[str, str]:
    """A name alone would take its value from this machine, and put what may be a secret in task.toml."""
    for text in args.env or ():
        if not re.match(r"[A-Za-z_]\w*=", text, re.ASCII):
            raise InputError(f"--env {text}", "is written into the task; give it as NAME=VALUE")
    return dict(text.split("=", 1) for text in args.env or ())
