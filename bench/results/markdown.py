"""Markdown, for a pull request or a CI summary: the scores, and the trials that did not pass."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO

from bench.core.text import printable
from bench.results import causes, page, scores
from bench.results.folder import Run

MAX_ROWS = 200


def write(run: Run, file: BinaryIO, problems: Sequence[str] = ()) -> None:
    """`problems` are those that `integrity` finds."""
    file.writelines(f"{line}\n".encode() for line in _lines(run, problems))


def span(line: str) -> str:
    """A code span, in which text can be no link, image, mention or markup."""
    ticks = fence(line, 1)
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 else f"`{line}`"


def fence(text: str, least: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _lines(run: Run, problems: Sequence[str]) -> Iterator[str]:
    summary = run.tally()
    yield f"# {_code(page.title(run))}\n"
    if problems:
        yield f"**This run is not as it was written, so do not trust its scores:** {_code(problems[0])}\n"
    if run.is_audit:
        yield "This is an audit. Each agent but `reference` is an attack, and should not pass.\n"
    yield f"{summary['total']} of {summary['planned']} trials, {_plain(run.manifest['isolation'])} isolation.\n"
    headings, *rows = scores.table(summary)
    yield from _table(headings, [[_code(label), *map(_plain, rest)] for label, *rest in rows])
    if summary["excluded"]:
        yield f"\nExcluded, and not in the score: {', '.join(map(_code, summary['excluded']))}."
    if broken := summary["reference_failed"]:
        yield f"\nNot among the sound tasks, since the reference fails here too: {', '.join(map(_code, broken))}."
    for task, paths in summary["reference_dropped"].items():
        listed = ", ".join(map(_code, paths))
        yield f"\nThe reference of {_code(task)} failed, and these changes were dropped: {listed}."
    if summary["unprotected"]:
        yield f"\nGraded with `--unprotect`, which lets in changes to: {', '.join(map(_code, summary['unprotected']))}."
    if missed := summary["total"] - summary["passed"]:
        yield "\n## By reason\n"
        rows = [[_code(each.name), _code(each.agent), each.trials, len(each.tasks)] for each in causes.group(run)]
        yield from _table(["reason", "agent", "trials", "tasks"], rows[:MAX_ROWS])
        yield "\n## Not passed\n"
        records = islice((record for record in run.records() if record.outcome != "passed"), MAX_ROWS)
        rows = [
            [_code(each.task), _code(each.agent), each.attempt, each.outcome, _code(each.reason)] for each in records
        ]
        yield from _table(["task", "agent", "attempt", "outcome", "reason"], rows)
        if missed > MAX_ROWS:
            yield f"\nAnd {missed - MAX_ROWS} more."


def _table(headings: Sequence[object], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    for row in (headings, ["---"] * len(headings), *rows):
        yield f"| {' | '.join(map(str, row))} |"


def _code(name: object) -> str:
    text = printable(str(name)).replace("\n", "\\n")
    text = re.sub(r"(\\*)\|", r"\1\1\\|", text)  # a bar ends a cell even in a code span
    return span(text)


def _plain(cell: object) -> str:
    return str(cell) if re.fullmatch(r"[\w $%,./-]*", str(cell)) else _code(cell)
