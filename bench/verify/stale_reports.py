"""Files that were in the workspace before the tests ran, and that a JUnit report could be made of.

Neither a file's name nor its place says whether the command will print it, and a project may well have reports as
fixtures. So a file is judged by what it says: it is stale if it names a test of this check.
"""

import os
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bench.core.candidate import Change
from bench.core.task import Task
from bench.verify.parsers import MAX_BYTES, Report, junit, with_groups
from bench.workspace import trees
from bench.workspace.workspace import Workspace

# Beyond these, a file that looks like a report is removed unread.
MAX_FILES = 1000
MAX_TESTS = 200_000
MAX_NAME_BYTES = 32 << 20

_TAIL_BYTES = 4096
_BEFORE_XML = b"\0\t\n\r \xef\xbb\xbf\xff\xfe"  # white space and byte order marks, in any encoding


@dataclass(frozen=True)
class Lookalike:
    """A file that holds test cases, or a part of one."""

    path: str
    tests: frozenset[str]
    tail: bytes

    def shows_in(self, report: Report) -> bool:
        """A report can be put together from pieces, none of which names a test."""
        return not self.tests.isdisjoint([*report.tests, *report.aliases]) or self.tail in report.data


def remove(
    workspace: Workspace, task: Task, changes: Sequence[Change], tests: Collection[str], known: Collection[str]
) -> list[Lookalike]:
    """Remove the `known` files, and those that name one of the tests. Returns the lookalikes that stay."""
    paths = {posixpath.join(workspace.workdir, change.path) for change in changes if change.kind == "write"}
    paths.update(workspace.given_files(_is_report))
    if not task.evaluation_at:
        paths -= {posixpath.join(workspace.workdir, entry.path) for entry in trees.entries(task.evaluation)}

    kept: list[Lookalike] = []
    tests_left, bytes_left = MAX_TESTS, MAX_NAME_BYTES
    for path in sorted(paths):
        data = workspace.read(path, MAX_BYTES) or b""
        if not junit.could_be_part(data):
            continue
        if path in known or len(kept) == MAX_FILES or tests_left <= 0:
            workspace.remove(path)
            continue
        names = junit.names(data, tests_left)
        tests_left -= len(names)
        size = sum(map(len, names))
        named = with_groups(dict.fromkeys(names, "passed"), set(tests))
        if tests_left <= 0 or size > bytes_left or not named.keys().isdisjoint(tests):
            workspace.remove(path)
        else:
            bytes_left -= size
            kept.append(Lookalike(path, frozenset(names), data[-_TAIL_BYTES:]))
    return kept


def _is_report(entry: os.DirEntry[str]) -> bool:
    """Of the task's own files, only XML counts: a script that writes a report may well spell one out."""
    if not entry.is_file(follow_symlinks=False) or not os.access(entry.path, os.R_OK):
        return False
    with open(entry.path, "rb") as file:
        head = file.read(64)
        is_xml = head.lstrip(_BEFORE_XML).startswith(b"<")
        return is_xml and bool(junit.names(head + file.read(MAX_BYTES), 1))
