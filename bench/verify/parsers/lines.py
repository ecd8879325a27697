"""Ways to read a test runner's log, line by line.

A log is hostile, so every pattern that is given to these must take linear time on any line.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from bench.verify.parsers import MAX_BYTES, Status

Results = Iterator[tuple[str, Status]]
Reader = Callable[[Iterable[str]], Results]


class Unreadable(Exception):
    """No result in this log can be believed."""


@dataclass(frozen=True)
class Lines:
    """A log with a line for each test, which `pattern` matches whole, without the white space around it.

    The pattern has the groups `name` and `word`. `passed`, `failed` and `skipped` list the words, with "|" between.
    """

    pattern: str
    passed: str
    failed: str
    skipped: str = ""

    def __call__(self, lines: Iterable[str]) -> Results:
        words: Mapping[Status, str] = {"passed": self.passed, "failed": self.failed, "skipped": self.skipped}
        statuses = {word: status for status, each in words.items() for word in each.split("|")}
        for test in map(re.compile(self.pattern).fullmatch, map(str.strip, lines)):
            if test and test["word"] in statuses:
                yield test["name"], statuses[test["word"]]


def read(reader: Reader, log: str) -> Results:
    """A suite's name is repeated in each of its tests', so a small log could otherwise fill the memory."""
    left = MAX_BYTES
    for name, status in reader(log.split("\n")):
        left -= len(name)
        if left < 0:
            raise Unreadable(f"the names of the tests come to over {MAX_BYTES >> 20} MB")
        yield name, status


def with_newlines(log: str) -> str:
    return log.replace("\r\n", "\n").replace("\r", "\n")
