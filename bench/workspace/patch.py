"""Changes as a patch that `git apply` takes, made without running git."""

import base64
import difflib
import hashlib
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bench.core.candidate import Change
from bench.workspace.blobs import Blobs

_FILE, _PROGRAM, _LINK = b"100644", b"100755", b"120000"
_MAX_COMPARISONS = 25_000_000  # of old lines with new; beyond that, the stretch between is replaced whole


class Side(NamedTuple):
    mode: bytes  # as git spells it
    data: bytes


def diff(changes: Iterable[Change], blobs: Blobs) -> bytes:
    """The changes to the workspace's files. Folders, the root and modes but "executable" have no place in a patch.

    A file whose old content was too large to keep gets a line that says so, which `git apply` passes over.
    """
    notes: list[bytes] = []
    parts: list[bytes] = []
    for change in changes:
        path = os.fsencode(change.path)
        if change.kind == "time" or change.path.startswith("/") or b".git" in path.lower().split(b"/"):
            continue
        was = git_mode(change.before_mode) if not change.new and not stat.S_ISDIR(change.before_mode) else None
        if change.kind == "mode":
            if was:
                parts.append(between(path, Side(was, b""), Side(git_mode(change.mode), b"")))
        elif was and not change.before:
            notes.append(b"# Left out, as its old content was not kept: %s\n" % _quote(path))
        else:
            old, new = Side(was, blobs.read(change.before)) if was else None, _after(change, blobs)
            parts.append(between(path, old, new))
    return b"".join(notes + parts)


def between(path: bytes, old: Side | None, new: Side | None) -> bytes:
    """The patch for one path."""
    if old and new and (old.mode == _LINK) != (new.mode == _LINK):
        return between(path, old, None) + between(path, None, new)
    return b"" if old == new else b"".join(_file(path, old, new))


def git_mode(mode: int) -> bytes:
    return _LINK if stat.S_ISLNK(mode) else _PROGRAM if mode & stat.S_IXUSR else _FILE


def _after(change: Change, blobs: Blobs) -> Side | None:
    if change.kind == "link":
        return Side(_LINK, os.fsencode(change.target))
    return Side(git_mode(change.mode), blobs.read(change.digest)) if change.kind == "write" else None


def _file(path: bytes, old: Side | None, new: Side | None) -> Iterator[bytes]:
    a, b = _quote(b"a/" + path), _quote(b"b/" + path)
    yield b"diff --git %s %s\n" % (a, b)
    if old and new:
        if old.mode != new.mode:
            yield b"old mode %s\nnew mode %s\n" % (old.mode, new.mode)
    elif side := old or new:
        yield b"%s file mode %s\n" % (b"deleted" if old else b"new", side.mode)
    before, after = old.data if old else b"", new.data if new else b""
    if before == after and old and new:
        return
    unchanged_mode = b" " + old.mode if old and new and old.mode == new.mode else b""
    yield b"index %s..%s%s\n" % (_object_id(old), _object_id(new), unchanged_mode)
    if not (_is_text(before) and _is_text(after)):
        yield b"GIT binary patch\n"
        yield from _literal(after)
        yield from _literal(before)
    elif before != after:
        end = b"\t\n" if b" " in path else b"\n"
        yield b"--- " + (a + end if old else b"/dev/null\n") + b"+++ " + (b + end if new else b"/dev/null\n")
        yield from hunks(before, after)


def _is_text(data: bytes) -> bool:
    """Only UTF-8 counts, so that every patch can travel as a string in JSON."""
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def _quote(path: bytes) -> bytes:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], path)
    return path if escaped == path else b'"%s"' % escaped


def _object_id(side: Side | None) -> bytes:
    if side is None:
        return b"0" * 40
    return hashlib.sha1(b"blob %d\0%s" % (len(side.data), side.data), usedforsecurity=False).hexdigest().encode()


def _literal(data: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        length = ord("A") + len(chunk) - 1 if len(chunk) <= 26 else ord("a") + len(chunk) - 27
        yield b"%c%s\n" % (length, base64.b85encode(chunk, pad=True))
    yield b"\n"


def _lines(data: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


class LineMatcher(difflib.SequenceMatcher[bytes]):
    """Searches only between the common start and the common end, and only if that is affordable."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, (), ())
        self.old, self.new = old, new

    def get_opcodes(self) -> list[Any]:
        old, new = self.old, self.new
        head = _common(old, new)
        tail = _common(old[head:][::-1], new[head:][::-1])
        old_end, new_end = len(old) - tail, len(new) - tail
        middle: list[Any] = [("replace", 0, old_end - head, 0, new_end - head)]
        if (old_end - head) * (new_end - head) <= _MAX_COMPARISONS:
            middle = difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
        shifted = [(tag, *(line + head for line in lines)) for tag, *lines in middle]
        return [("equal", 0, head, 0, head), *shifted, ("equal", old_end, len(old), new_end, len(new))]


def _common(old: list[bytes], new: list[bytes]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def hunks(before: bytes, after: bytes) -> Iterator[bytes]:
    old, new = _lines(before), _lines(after)
    for group in LineMatcher(old, new).get_grouped_opcodes():
        yield b"@@ -%s +%s @@\n" % (_range(group[0][1], group[-1][2]), _range(group[0][3], group[-1][4]))
        for tag, old_start, old_end, new_start, new_end in group:
            yield from _marked(b" " if tag == "equal" else b"-", old[old_start:old_end])
            if tag != "equal":
                yield from _marked(b"+", new[new_start:new_end])


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"
