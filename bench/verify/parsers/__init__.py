"""How each test ended, read from what a test runner left. Every report is hostile bytes."""

import re
import shlex
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Literal

from bench.core.task import Shared

Status = Literal["passed", "skipped", "failed"]

BEST_FIRST: tuple[Status, ...] = ("passed", "skipped", "failed")
MAX_BYTES = 64 << 20
SEPARATORS = (".", "::", "[", "(", "{", "/", " > ")  # between the name of a group and the rest of a test's

# Each module has `run(check, workspace) -> (Result, Report)`, which runs the tests and reads what they left.
# One whose command brings the tests itself also has `apply_tests` and `replace_tests`, for the blind run.
PARSERS = {
    "pytest": "bench.verify.parsers.events",
    "unittest": "bench.verify.parsers.events",
    "junit": "bench.verify.parsers.junit",
    **dict.fromkeys(("go", "cargo", "tap", "jest", "vitest", "googletest", "minitest"), "bench.verify.parsers.printed"),
    "swebench": "bench.formats.swebench.parser",  # a check adds "-" and the dialect of its logs
}
REWARD_PARSER = "bench.formats.harbor.reward"  # for a Script, with `read(workspace, output) -> Verdict`
GENERAL = tuple(name for name, module in PARSERS.items() if module.startswith(__name__))  # those that any task may name


@dataclass
class Report:
    tests: dict[str, Status] = field(default_factory=dict)
    tripwire: bool | None = None  # whether it was seen to fail; None where there is none
    exact: bool = False  # a name stands for one test, and never for the tests below it
    problem: str = ""  # why the report could not be read
    data: bytes = b""  # what it was read from, where a command can put that together from files
    aliases: dict[str, Status] = field(default_factory=dict)  # other names by which a task may ask for those tests

    def add(self, name: str, status: Status) -> None:
        """A test that is reported twice keeps the worse status, so that a later line cannot undo a failure."""
        self.tests[name] = worse(status, self.tests.get(name, status))


def worse(one: Status, other: Status) -> Status:
    return max(one, other, key=BEST_FIRST.index)


def of(check: Shared) -> ModuleType:
    return import_module(PARSERS[check.parser.partition("-")[0]])


def with_groups(tests: dict[str, Status], names: set[str]) -> dict[str, Status]:
    """Gives each name that is a file, a class or a test with parameters the worst status of the tests in it."""
    statuses = dict(tests)
    if groups := names - tests.keys():
        lengths = set(map(len, groups))
        for test, status in tests.items():
            for end in lengths:
                if test.startswith(SEPARATORS, end) and (group := test[:end]) in groups:
                    statuses[group] = worse(status, statuses.get(group, status))
    return statuses


def substituted(argv: tuple[str, ...], pattern: str, text: str) -> tuple[str, ...]:
    """The command with the text in place of the pattern, quoted where a shell will read it."""
    words = []
    for before, word in zip(("", *argv), argv, strict=False):
        spelled = shlex.quote(text) if re.fullmatch("-[a-z]*c", before) else text
        words.append(spelled.join(re.split(pattern, word)))
    return tuple(words)
