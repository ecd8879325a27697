"""Make a task: a small example to edit, or one from a bug fix in your own repository."""

import shlex
from argparse import ArgumentParser, Namespace

from bench.cli import flags, terminal, validate
from bench.core.errors import InputError
from bench.core.task import HOST, Shared
from bench.tools.mine import task_from_files, task_from_fix
from bench.verify.parsers import GENERAL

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


def add(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the folder to make; its name is the task's id")
    group = parser.add_argument_group("a task from a bug fix")
    group.add_argument("--repo", metavar="PATH", help="your git repository (default: the one that you are in)")
    group.add_argument("--fix", metavar="COMMIT", help="a commit that fixes a bug and tests the fix")
    group.add_argument("--test-command", metavar="CMD", help="runs the tests (default: guessed from the commit's)")
    group.add_argument("--parser", choices=GENERAL, help="how to read their results (default: guessed from CMD)")
    group.add_argument("--image", metavar="NAME", default=HOST, help="a stored image that has the dependencies")
    flags.add_run(parser)


def main(args: Namespace) -> int:
    if not args.name.strip():
        raise InputError("NAME", "is empty; give a name for the task's folder")
    folder = flags.user_path(args.name)
    if args.fix is None:
        if args.repo or args.test_command or args.parser or args.image != HOST:
            raise InputError("--fix", "is missing; name the commit to make a task of")
        task_from_files(folder, EXAMPLE)
        operand = shlex.quote(f"./{folder}" if str(folder).startswith("-") else str(folder))
        terminal.say(f"Made {folder}: " + ", ".join(EXAMPLE))
        terminal.say(f"Edit it, then check it with: python -m bench validate {operand}")
        return 0
    options = flags.run_options(args, [str(folder.absolute())])
    how = {"test_command": args.test_command, "parser": args.parser, "image": args.image, "options": options}
    task = task_from_fix(folder, args.fix, args.repo or ".", **how)
    (check,) = task.checks
    assert isinstance(check, Shared)
    must_pass = terminal.count(len(check.must_pass), "test")
    terminal.say(f"Made {folder}: {must_pass} must pass, and {len(check.must_not_break)} must not break.")
    terminal.say(f"{folder / 'instruction.md'} is the commit's message. Rewrite it to tell the bug, and not the fix.")
    return validate.check([task], options, args)
