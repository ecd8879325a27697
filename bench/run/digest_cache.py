"""The digests of mounted files, kept from run to run so that a file is read again only if it has changed."""

import json
import os
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from bench.core import places
from bench.results import files

MIN_BYTES = 1 << 20  # a smaller mount is read more quickly than its cache is kept

# A file that changes twice within one tick of its file system's clock has one ctime for both. In nanoseconds:
_FINE_TICK, _COARSE_TICK = 50_000_000, 2_000_000_000


def digest(path: Path, skip: Container[str]) -> str:
    """The same as `files.digest`. The kernel sets a file's ctime at each change, and no program can set it back."""
    cache = places.home() / "digests" / files.sha256(os.fsencode(path))
    known: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):  # missing, or still being written
        known = dict(json.loads(cache.read_bytes()))
    current: dict[str, str] = {}
    sizes = []

    def of_file(name: str) -> str:
        now, status = time.time_ns(), os.lstat(name)
        state = f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        found = known.get(state) or files.file_digest(name)
        if now - status.st_ctime_ns > (_FINE_TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK):
            current[state] = found
            sizes.append(status.st_size)
        return found

    whole = files.digest(path, skip, of_file)
    if current != known and sum(sizes) >= MIN_BYTES:
        with suppress(OSError):  # the cache only saves time
            cache.parent.mkdir(mode=0o700, exist_ok=True)
            cache.write_bytes(files.encode(current))
    return whole
