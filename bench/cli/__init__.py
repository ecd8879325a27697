"""The command line. A command is a module here with `add(parser)` and `main(args)`, and a row in the table.

A command with many flags also has a `SHORT_HELP`.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from bench import __version__
from bench.cli.parser import Parser
from bench.core.errors import BenchError, Fault, suggest

# Only the chosen command's module is imported, so that starting costs little.
COMMANDS = {
    "run": "run agents on tasks, and grade their work",
    "list": "list the tasks of a source",
    "validate": "check that each task's reference passes and that doing nothing fails",
    "audit": "attack tasks, and report which can be cheated",
    "new": "start a task of your own",
    "shell": "open a shell in a task's sandbox, or in a finished trial's workspace",
    "doctor": "check what this machine can enforce",
    "image": "import, pull, list and remove images",
    "prepare": "do all that needs a network: pull, set up, validate; write a bundle",
    "evals": "run the Markdown suites in evals/, as scripts/run_evals.py does",
    "report": "write a run as a web page, transcripts, JUnit XML, Markdown, CSV or a bundle",
    "compare": "the paired difference between two runs or agents, and the tasks that flipped",
    "regrade": "grade a run's stored work again, into a new run",
    "merge": "verify the shards of a run, and join them",
    "integrity": "check that a run is as it was written",
    "sign": "sign a run with an SSH key, for outsiders to check",
}

_STATUSES = (
    "exit status: 0, nothing failed; 1, something failed or was found; 2, could not run, or a trial had an error"
)


def main(argv: Sequence[str] | None = None) -> int:
    words = [*(sys.argv[1:] if argv is None else argv)]  # not `list()`: importing bench.cli.list rebinds that name
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # no name or locale may turn printing into a crash
    try:
        status = _dispatch(words)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except UnicodeEncodeError as error:  # a file names a path that the system's encoding cannot spell
        if error.encoding == "utf-8":
            raise
        print(
            f"bench: {error.object[:200]!a}: is not {error.encoding}, the locale's; set PYTHONUTF8=1", file=sys.stderr
        )
        return 2
    except (BenchError, Fault, OSError) as error:
        from bench.core.text import printable

        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"bench: {printable(cause)}", file=sys.stderr)
        return 2


def _dispatch(words: list[str]) -> int:
    if len(words) > 1 and words[0] == "help":
        words = [*words[1:], "--help"]
    name = words[0] if words else "--help"
    if name in ("-h", "--help", "help"):
        rows = "\n".join(f"  {command:<10} {summary}" for command, summary in COMMANDS.items())
        print(f"usage: python -m bench COMMAND [--help] ...\n\n{rows}\n\n{_STATUSES}")
        return 0 if words else 2
    if name == "--version":
        print(f"bench {__version__}")
        return 0
    if name not in COMMANDS:
        raise BenchError(f"no command {name!r}; {suggest(name, COMMANDS)}")
    return int(_module(name).main(parse(words)))


def parse(words: Sequence[str]) -> argparse.Namespace:
    """A command's name and its arguments. `invocation` holds what was given as data, and `flags` is part of that."""
    name, *rest = words
    parser = Parser(prog=f"python -m bench {name}", description=COMMANDS[name], allow_abbrev=False)
    module = _module(name)
    module.add(parser)
    if hasattr(module, "SHORT_HELP"):
        parser.shorten_help(module.SHORT_HELP)
    args = parser.read(rest)
    from bench.core.option import Invocation

    operands, flags = parser.given(args)
    if config := flags.pop("config", None):
        from bench.cli.terminal import notice
        from bench.formats.securebench.config import as_flags

        # The file is the first source. What was typed comes after its flags, and so wins.
        path = os.path.abspath(os.path.expanduser(config))
        return parse(Invocation(name, [path, *operands], as_flags(path, name, notice)).plus(flags).words())
    args.invocation, args.flags = Invocation(name, operands, flags), flags
    return args


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"bench.cli.{name}")
    except (ImportError, AttributeError):  # of a module, or of a constant in `os`
        if sys.platform == "linux":
            raise
        raise BenchError(f"`{name}` needs Linux; use a Linux VM, or WSL 2 on Windows") from None
