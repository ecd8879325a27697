"""The modification times that a candidate's files get in a fresh copy.

They keep their own, with two exceptions, in which they keep only their order. Nothing is dated in the future, or `make`
would prefer a planted program to the tests' source. And what was newer than the pristine files stays newer, even if
those were made again since, as for a regrade.
"""

import time
from collections.abc import Mapping
from dataclasses import replace

from bench.core.candidate import Change

_TICK = 20_000_000  # nanoseconds; the clock that dates files lags behind by less than this
_STEP = 1000


def settled(changes: Mapping[str, Change], pristine: int) -> dict[str, Change]:
    """`pristine` is the time of the newest file that the workspace starts with."""
    now = time.time_ns() - _TICK
    moved, late = {}, set()
    for change in changes.values():
        if change.mtime is None:
            continue
        is_made_again = pristine > change.epoch
        if change.mtime > now or (is_made_again and change.mtime > change.epoch):
            late.add(change.mtime)
        elif is_made_again and change.mtime == change.epoch:  # a copy that kept the time of its source
            moved[change.mtime] = pristine
    moved |= {mtime: now - place * _STEP for place, mtime in enumerate(sorted(late, reverse=True))}
    return {
        path: replace(change, mtime=moved[change.mtime]) if change.mtime in moved else change
        for path, change in changes.items()
    }
