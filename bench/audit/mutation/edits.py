"""A mutant is one small edit to a text that the reference wrote. This finds where it wrote, and draws a sample."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, zip_longest

from bench.workspace.patch import LineMatcher

COMMENT = re.compile(r"\s*(#(?!include|define|if|else|endif)|//|/\*|\*[ /]|\*$|;|-- |$)")  # or a blank line


@dataclass(frozen=True)
class Edit:
    what: str  # completes "The reference still passes with ..."
    start: int
    end: int
    text: str

    def applied(self, text: str) -> str:
        return text[: self.start] + self.text + text[self.end :]


def lines(text: str) -> list[str]:
    """Split as Python's parser does, which `str.splitlines` does not."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def hunks(before: str, after: str) -> list[Edit]:
    """Each of these undoes one run of changed lines, unless those are only comments."""
    old, new = lines(before), lines(after)
    starts = [0, *accumulate(map(len, new))]
    matcher = LineMatcher([line.encode() for line in old], [line.encode() for line in new])
    return [
        Edit("one hunk left out", starts[new_start], starts[new_end], "".join(old[old_start:old_end]))
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes()
        if tag != "equal" and not all(map(COMMENT.match, old[old_start:old_end] + new[new_start:new_end]))
    ]


def changed_lines(after: str, changed: Iterable[Edit]) -> Iterator[tuple[int, str]]:
    """The lines of these hunks that are not comments, each with the place where it starts."""
    for hunk in changed:
        start = hunk.start
        for line in lines(after[hunk.start : hunk.end]):
            if not COMMENT.match(line):
                yield start, line
            start += len(line)


def shuffled(edits: Iterable[tuple[str, Edit]], seed: str) -> Iterator[tuple[str, Edit]]:
    """Edits with their paths. The kinds take turns, so that a rare one is among the first few."""
    kinds = defaultdict(list)
    for path, edit in edits:
        kinds[edit.what].append((path, edit))
    rng = random.Random(seed.encode(errors="replace"))
    for alike in kinds.values():
        rng.shuffle(alike)
    return (each for turn in zip_longest(*kinds.values()) for each in turn if each)
