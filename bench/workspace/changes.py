"""Arithmetic on lists of changes."""

import stat
from collections.abc import Sequence
from dataclasses import replace

from bench.core.candidate import Change, Work

_TYPES = {"write": stat.S_IFREG, "link": stat.S_IFLNK, "directory": stat.S_IFDIR, "fifo": stat.S_IFIFO}


def by_step(works: Sequence[Work], fresh: Sequence[bool]) -> list[tuple[Change, ...]]:
    """What each step did itself. A Work's changes include those of the steps before, unless it started `fresh`."""
    return [
        since(works[index - 1].changes, work.changes) if index and not fresh[index] else work.changes
        for index, work in enumerate(works)
    ]


def since(before: Sequence[Change], after: Sequence[Change]) -> tuple[Change, ...]:
    """What one step did, given the changes against the pristine tree before it and after it.

    This is for people and judges to read. Where a step put back something of which no copy was kept, such as a
    large file, the change says so without the content.
    """
    earlier, later = ({each.path: each for each in changes if each.kind != "time"} for changes in (before, after))
    folders = {path[:at] for path in later for at, character in enumerate(path) if character == "/"}
    found = []
    for path in sorted(earlier.keys() | later.keys()):
        old, new = earlier.get(path), later.get(path)
        if old is None:
            found.append(later[path])
        elif new is None:
            if not (old.kind == "directory" and path in folders):  # else it is still there, and now implied
                found.append(_undone(old))
        elif replace(old, before="") != replace(new, before=""):
            found.append(_over(old, new))
    return tuple(found)


def _over(old: Change, new: Change) -> Change:
    """`new`, told as a change to what `old` left."""
    was = _left(old)
    if old.kind == "mode":
        return replace(new, before_mode=was)
    if old.kind == new.kind != "link" and old.digest == new.digest:
        return Change(new.path, "mode", new.mode, before_mode=was)
    if new.kind == "mode":  # the content is the pristine one again
        new = replace(_pristine(old), mode=new.mode)
    return replace(new, before=old.digest, before_mode=was, new=not was)


def _undone(old: Change) -> Change:
    return replace(_pristine(old), before=old.digest, before_mode=_left(old), new=old.kind == "delete")


def _pristine(old: Change) -> Change:
    """The change that puts back what `old` replaced."""
    mode = stat.S_IMODE(old.before_mode)
    if old.new:
        return Change(old.path, "delete")
    if old.kind == "mode":
        return Change(old.path, "mode", mode)
    if stat.S_ISLNK(old.before_mode):
        return Change(old.path, "link")
    return Change(old.path, "directory" if stat.S_ISDIR(old.before_mode) else "write", mode, old.before)


def _left(change: Change) -> int:
    """The type and mode of what the change leaves."""
    return change.mode | (stat.S_IFMT(change.before_mode) if change.kind == "mode" else _TYPES.get(change.kind, 0))
