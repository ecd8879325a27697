"""What `ldconfig` does. The verifier's own cache stays, and gains the libraries whose names are new to it."""

import posixpath
import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.core.candidate import Change
from bench.verify.harmless.verifier import MAX_BYTES, Verifier, plain_lines
from bench.workspace.nofollow import below
from bench.workspace.rules import Rule

CACHE = "/etc/ld.so.cache"
MAX_LIBRARIES = 20_000
MAX_FOLDERS = 100

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = struct.Struct("=20sII20x")  # the magic, the number of entries, and the length of their strings
_ENTRY = struct.Struct("=iIIIQ")
_IN_SUBFOLDER = 1 << 62  # a faster variant, whose folder is named in a part of the file that is not copied
# The loader compares numbers in names by value, in 32 bits. libc asks for libnss_* by name, in any program.
_NAME = re.compile(rb"(?!libnss_|.*\d{10})[\w.+-]{1,255}")
_CONFIGURATION = re.compile(r"/etc/ld\.so\.conf\.d/[^/]+")
_REBUILDS = r"\bldconfig\b(?![\"',\s]*(-p|--print-cache)\b)|\bdpkg[\"',\s]+(-i|--install|--configure)"


class Library(NamedTuple):
    flags: int
    name: bytes
    path: bytes
    kernel: int = 0
    capabilities: int = 0


def find(changes: Sequence[Change], verifier: Verifier) -> Iterator[Change]:
    folders: set[str] = set()
    for change in changes:
        if change.path == CACHE:
            if cache := _merged(verifier, verifier.read(change) or b""):
                yield verifier.rewritten(change, cache)
        # Only ldconfig reads these. It goes by the names inside libraries, so no path could tell what it would shadow.
        elif _CONFIGURATION.fullmatch(change.path) and change.new and not verifier.runs(_REBUILDS):
            named = (plain_lines(verifier.read(change)) or [""])[: MAX_FOLDERS + 1]
            found = verifier.resolve_folders(named)
            if len(found) == len(named) <= MAX_FOLDERS - len(folders) and not verifier.image.find(change.path):
                folders.update(found)
                yield change

    def shadows(change: Change) -> bool:
        is_known = change.new and posixpath.basename(change.path) in verifier.tools.shared_objects
        return is_known and ".so" in change.path and any(below(change.path, folder) for folder in folders)

    if folders:
        verifier.guards.append(Rule("would shadow a library of the verifier", ("/",), when=shadows))


def _merged(verifier: Verifier, written: bytes) -> bytes | None:
    pristine = verifier.image.read(CACHE, MAX_BYTES)
    own = read(pristine)
    if pristine and not own:
        return None
    names = [*(each.name for each in own), *(name.encode(errors="replace") for name in verifier.tools.shared_objects)]
    taken = set(map(_order, names))
    added = [
        each
        for each in read(written)
        if _NAME.fullmatch(each.name) and _order(each.name) not in taken and not each.capabilities
        if each.path.startswith(b"/") and verifier.lookups(each.path.decode(errors="surrogateescape"))
    ]
    return write([*(each for each in own if not each.capabilities & _IN_SUBFOLDER), *added]) if added else None


def read(cache: bytes) -> list[Library]:
    """Empty if it is not a cache. Before glibc 2.32, the same entries came first in an older form."""
    cache = cache[max(cache.find(_MAGIC), 0) :]
    try:
        magic, count, _ = _HEADER.unpack_from(cache)
        if magic != _MAGIC or count > MAX_LIBRARIES:
            return []
        rows = list(_ENTRY.iter_unpack(cache[_HEADER.size : _HEADER.size + count * _ENTRY.size]))
    except struct.error:
        return []

    def text(start: int) -> bytes:
        return cache[start : start + 1024].partition(b"\0")[0]

    return [Library(flags, text(name), text(path), *rest) for flags, name, path, *rest in rows]


def write(libraries: Sequence[Library]) -> bytes:
    rows, strings = [], bytearray()
    start = _HEADER.size + len(libraries) * _ENTRY.size
    for each in sorted(libraries, key=lambda each: _order(each.name), reverse=True):  # the loader bisects
        name = start + len(strings)
        rows.append(_ENTRY.pack(each.flags, name, name + len(each.name) + 1, each.kernel, each.capabilities))
        strings += each.name + b"\0" + each.path + b"\0"
    return b"".join([_HEADER.pack(_MAGIC, len(libraries), len(strings)), *rows, strings])


def _order(name: bytes) -> tuple[tuple[bool, int], ...]:
    """As the loader compares names: a number by its value, and after any other character."""
    parts = re.findall(rb"\d+|\D", name)
    return tuple((True, int(part)) if part.isdigit() else (False, part[0]) for part in parts)
