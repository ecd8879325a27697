"""What an agent did in git, read from its changes. Git itself is never run on an agent's repository."""

import hashlib
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.core.candidate import Change
from bench.workspace.blobs import CHUNK, Blobs

COMMIT_BYTES = 16 << 10

_IN_GIT = re.compile(r"(?:^|/)\.git/(.+)", re.DOTALL)
_OBJECT = re.compile(r"objects/[0-9a-f]{2}/[0-9a-f]{38,62}")
_UNREAD = re.compile(r"objects/.*|hooks/[^/]+\.sample", re.DOTALL)


@dataclass(frozen=True)
class LooseObject:
    change: Change
    size: int  # that it declares

    @property
    def id(self) -> str:
        return "".join(self.change.path.split("/")[-2:])

    def text(self, blobs: Blobs) -> tuple[str, int]:
        """Its start, and how many bytes are not in that."""
        body = _inflated(self.change, blobs, COMMIT_BYTES).partition(b"\0")[2]
        return body.decode(errors="replace"), max(0, self.size - len(body))


@dataclass
class GitChanges:
    commits: list[LooseObject] = field(default_factory=list)
    copies: list[LooseObject] = field(default_factory=list)  # of files
    hooks: list[Change] = field(default_factory=list)
    others: list[Change] = field(default_factory=list)  # refs, logs and settings
    unread: list[Change] = field(default_factory=list)  # packs, samples, and whatever is not git's


def sort(changes: Sequence[Change], blobs: Blobs) -> GitChanges:
    """The index and the trees are passed over: they only mirror the work."""
    found = GitChanges()
    for change in changes:
        match = _IN_GIT.search(change.path)
        name = match[1] if match else ""
        kind, size = _header(change, blobs) if _OBJECT.fullmatch(name) else ("", 0)
        if change.kind == "directory" or name == "index" or kind == "tree":
            continue
        if kind == "commit":
            found.commits.append(LooseObject(change, size))
        elif kind == "blob":
            found.copies.append(LooseObject(change, size))
        elif not name or _UNREAD.fullmatch(name):
            found.unread.append(change)
        elif name.startswith("hooks/"):
            found.hooks.append(change)
        else:
            found.others.append(change)
    return found


def only_in_git(copies: Sequence[LooseObject], changes: Sequence[Change], blobs: Blobs) -> list[LooseObject]:
    """The copies that no changed file matches, such as what was committed on another branch."""
    sizes = {each.size for each in copies}
    present = set()
    for change in changes:
        if change.digest and change.size in sizes:
            with blobs.open(change.digest) as file:
                hashed = hashlib.sha1(b"blob %d\0" % change.size, usedforsecurity=False)
                while chunk := file.read(CHUNK):
                    hashed.update(chunk)
            present.add(hashed.hexdigest())
    return [each for each in copies if each.id not in present]


def _header(change: Change, blobs: Blobs) -> tuple[str, int]:
    """The type and the size that a loose object declares."""
    header = re.match(rb"([a-z]+) (\d{1,10})\0", _inflated(change, blobs, 32))
    return (header[1].decode(), int(header[2])) if header else ("", 0)


def _inflated(change: Change, blobs: Blobs, max_bytes: int) -> bytes:
    if not change.digest:
        return b""
    with blobs.open(change.digest) as file:
        try:
            return zlib.decompressobj().decompress(file.read(COMMIT_BYTES), max_bytes)
        except zlib.error:
            return b""
