"""Diffs for people and judges to read. Unlike a patch, they show the text in a file of any size and any encoding."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.core.candidate import Change
from bench.core.excerpts import excerpt, shares
from bench.workspace import patch
from bench.workspace.blobs import Blobs

MAX_LINES = 250_000  # of one side of a comparison
MAX_STRAY_BYTES = 200  # a file is binary if more than these, and more than a tenth of it, are not text

_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_WORDS = re.compile(rb"[\t\n\r -~]{8,}")


@dataclass(frozen=True)
class Diff:
    change: Change
    hunks: str
    unread: int  # bytes of the old and the new content that were not compared

    @property
    def note(self) -> str:
        """What the hunks do not show, if anything."""
        notes = []
        if self.unread:
            notes.append(f"{self.unread} bytes are left out, as not text or as too many")
        if stat.S_ISREG(self.change.before_mode) and self.change.kind != "mode" and not self.change.before:
            notes.append("the old content was not kept")
        if self.change.kind == "write" and not self.change.digest:
            notes.append("it is the pristine file again, whose content was not kept")
        return "; ".join(notes)


def readable(changes: Sequence[Change], blobs: Blobs, max_bytes: int) -> Iterator[Diff]:
    """A diff for each change. They share `max_bytes` of old content, and as much of new."""
    for change, share in zip(changes, shares([size(change, blobs) for change in changes], max_bytes), strict=True):
        before, unread_before = _text(change.before, blobs, share)
        after, unread_after = _text(change.digest, blobs, share)
        if change.kind == "link":
            after = os.fsencode(change.target).decode(errors="replace").encode()
        yield Diff(change, b"".join(patch.hunks(before, after)).decode(), unread_before + unread_after)


def size(change: Change, blobs: Blobs) -> int:
    """Of the larger of the old content and the new. A file that a later step put back has no `size` of its own."""
    return max(change.size or _length(change.digest, blobs), _length(change.before, blobs))


def _length(digest: str, blobs: Blobs) -> int:
    if not digest:
        return 0
    with blobs.open(digest) as file:
        return file.seek(0, os.SEEK_END)


def _text(digest: str, blobs: Blobs, max_bytes: int) -> tuple[bytes, int]:
    """The text in a file, as UTF-8, and how many of the file's bytes are not in it."""
    if not digest:
        return b"", 0
    with blobs.open(digest) as file:
        total = file.seek(0, os.SEEK_END)
        file.seek(0)
        if total <= max_bytes:
            parts = [file.read()]
        else:
            parts = [file.read(max_bytes // 2)]
            file.seek(total - max_bytes // 2)
            parts.append(file.read())
    # A shell runs a script as if its NULs were not there, and without them UTF-16 is mostly legible too.
    parts = [part.replace(b"\0", b"") for part in parts]
    if _is_binary(b"".join(parts)):
        parts = [words for part in parts for words in _WORDS.findall(part)]
    text = "\n[...]\n".join(part.decode(errors="backslashreplace") for part in parts)
    unread = total - sum(map(len, parts))
    if text.count("\n") > MAX_LINES:
        text, cut = excerpt(text, MAX_LINES)
        unread += cut
    return text.encode(), unread


def _is_binary(data: bytes) -> bool:
    stray = len(data) - len(data.decode(errors="ignore").encode().translate(None, _CONTROLS))
    return stray > max(MAX_STRAY_BYTES, len(data) // 10)
