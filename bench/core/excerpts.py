"""Fitting an agent's text into a budget, so that a flood in one place cannot push the rest out of sight."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

BLOCK = 200  # characters that are kept or left out together
_NOTE = "\n[... {} characters left out ...]\n"
_NOTE_LENGTH = len(_NOTE.format(10**8))
_NO_DIGITS = str.maketrans("", "", "0123456789")
_WORD = re.compile(r"(?<!\S)\S{1,30}(?!\S)")


def shares(sizes: Sequence[int], budget: int) -> list[int]:
    """How much of each size fits. All get an equal share, and what the small ones leave goes to the others."""
    left = max(0, budget)
    for done, size in enumerate(sorted(sizes)):
        share = left // (len(sizes) - done)
        if size > share:
            return [min(each, share) for each in sizes]
        left -= size
    return list(sizes)


def excerpt(text: str, limit: int) -> tuple[str, int]:
    """About `limit` characters of the text, with a note at each gap, and how many characters are left out.

    The start and the end stay. What looks like padding goes first, which is what repeats or has no words, and then the
    middle.
    """
    if len(text) <= limit:
        return text, 0
    longest = max(BLOCK // 4, min(BLOCK, limit // 8))
    blocks = re.findall(f"(?s).{{1,{longest}}}(?:\n|\\Z)|.{{1,{longest}}}", text)
    shapes = [block.translate(_NO_DIGITS) for block in blocks]
    repeats, last = Counter(shapes), len(blocks) - 1

    def rank(at: int) -> tuple[int, bool, int]:
        return repeats[shapes[at]], not _WORD.search(blocks[at]), min(at, last - at)

    kept = {0, last}
    room = limit - len(blocks[0]) - len(blocks[last]) - _NOTE_LENGTH
    for at in sorted(range(1, last), key=rank):
        room -= len(blocks[at])
        if at - 1 not in kept and at + 1 not in kept:
            room -= _NOTE_LENGTH
        if room < 0:
            break
        kept.add(at)
    parts, left_out = [], 0
    for is_kept, places in groupby(range(len(blocks)), kept.__contains__):
        part = "".join(blocks[at] for at in places)
        if is_kept:
            parts.append(part)
        else:
            parts.append(_NOTE.format(len(part)))
            left_out += len(part)
    return "".join(parts), left_out
