"""File contents, stored once each under their SHA-256."""

from __future__ import annotations

import hashlib
import io
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from bench.core.errors import HostError, InputError

CHUNK = 1 << 18
SMALL = 1 << 14  # bytes; a smaller content is not worth sharing with other stores
DIGEST = re.compile("[0-9a-f]{64}")

_placing = threading.Lock()


class Blobs:
    def __init__(self, folder: Path, holders: dict[str, Blobs] | None = None, in_memory: int = 0) -> None:
        """Stores that are given the same `holders` keep what they have in common as hard links to one file.

        The first `in_memory` small contents are not written to the folder.
        """
        self.folder = Path(folder)
        self._holders = {} if holders is None else holders
        self._in_memory = in_memory
        self._held: dict[str, bytes] = {}

    def hold(self, data: bytes) -> str:
        """Like `put`, in memory alone: grading must add nothing to a stored candidate."""
        digest = sha256_of([data])
        self._held[digest] = data
        return digest

    def put(self, data: bytes) -> str:
        return self.put_file(io.BytesIO(data), len(data))

    def put_file(self, file: BinaryIO, size: int) -> str:
        """Store the next `size` bytes of the file, and no more even if it has grown."""
        try:
            if size < SMALL:
                data = file.read(size)
                if len(self._held) < self._in_memory:
                    return self.hold(data)
                digest = sha256_of([data])
                with suppress(FileExistsError, FileNotFoundError):  # the long way deals with both
                    with open(f"{self.folder}/{digest}", "xb") as out:
                        out.write(data)
                    return digest
                file = io.BytesIO(data)
            return self._put_whole(file, size)
        except OSError as error:
            raise HostError(
                f"cannot write to {self.folder}: {error.strerror}; free space or use another --out"
            ) from None

    def open(self, digest: str) -> BinaryIO:
        """The content, once it has been checked against its name."""
        return io.BytesIO(self._held[digest]) if digest in self._held else self._stored(digest)

    def read(self, digest: str) -> bytes:
        with self.open(digest) as file:
            return file.read()

    def move(self, folder: Path) -> None:
        with _placing:  # or another store could look for a content in the old place, and keep a second copy
            self.folder = self.folder.rename(folder)

    def _put_whole(self, file: BinaryIO, size: int) -> str:
        partial = self.folder / f".{os.getpid()}-{threading.get_ident()}"
        hashed, left = hashlib.sha256(), size
        self.folder.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as out:
            while chunk := file.read(min(left, CHUNK)):
                hashed.update(chunk)
                out.write(chunk)
                left -= len(chunk)
        digest = hashed.hexdigest()
        path = self.folder / digest
        with _placing:
            holder = self._holders.get(digest)
            if holder is None and not os.path.lexists(path):
                partial.rename(path)
                if size >= SMALL:
                    self._holders[digest] = self
                return digest
            with suppress(OSError):  # it may have gone, and some file systems have no hard links
                os.link((holder or self).folder / digest, path, follow_symlinks=False)
        try:
            self._stored(digest).close()
        except InputError:
            partial.replace(path)
            self._holders[digest] = self
        else:
            partial.unlink()
        return digest

    def _stored(self, digest: str) -> BinaryIO:
        if not DIGEST.fullmatch(digest):
            raise InputError(self.folder, f"{digest[:70]!r} is not a SHA-256; the stored candidate is damaged")
        path = f"{self.folder}/{digest}"
        if not os.path.isfile(path):
            raise InputError(path, "is missing; copy the whole run folder")
        file = open(path, "rb", buffering=0)  # noqa: SIM115
        if checksum(file) != digest:
            file.close()
            raise InputError(path, "does not match its digest; restore it from a copy of the run")
        file.seek(0)
        return file


def checksum(file: BinaryIO) -> str:
    hashed = hashlib.sha256()
    while chunk := file.read(CHUNK):
        hashed.update(chunk)
    return hashed.hexdigest()


def sha256_of(chunks: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()
