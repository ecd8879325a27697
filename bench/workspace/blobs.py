"""File contents, stored once each under their SHA-256."""

import hashlib
import io
import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from bench.core.errors import HostError, InputError

CHUNK = 1 << 18
_DIGEST = re.compile("[0-9a-f]{64}")


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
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
        partial = self.folder / f".{os.getpid()}-{threading.get_ident()}"
        hashed = hashlib.sha256()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as out:
                while chunk := file.read(min(size, CHUNK)):
                    hashed.update(chunk)
                    out.write(chunk)
                    size -= len(chunk)
            # Renaming over a file makes ext4 flush it, which costs more than the rest of a small trial.
            if self._sound(hashed.hexdigest()):
                partial.unlink()
            else:
                partial.replace(self.folder / hashed.hexdigest())
        except OSError as error:
            raise HostError(
                f"cannot write to {self.folder}: {error.strerror}; free space or use another --out"
            ) from None
        return hashed.hexdigest()

    def open(self, digest: str) -> BinaryIO:
        """The content, once it has been checked against its name."""
        return io.BytesIO(self._held[digest]) if digest in self._held else self._stored(digest)

    def _stored(self, digest: str) -> BinaryIO:
        if not _DIGEST.fullmatch(digest):
            raise InputError(self.folder, f"{digest[:70]!r} is not a SHA-256; the stored candidate is damaged")
        path = self.folder / digest
        if not path.is_file():
            raise InputError(path, "is missing; copy the whole run folder")
        file = path.open("rb")
        if checksum(file) != digest:
            file.close()
            raise InputError(path, "does not match its digest; restore it from a copy of the run")
        file.seek(0)
        return file

    def read(self, digest: str) -> bytes:
        with self.open(digest) as file:
            return file.read()

    def _sound(self, digest: str) -> bool:
        try:
            self._stored(digest).close()
        except InputError:
            return False
        return True


def checksum(file: BinaryIO) -> str:
    return sha256_of(iter(lambda: file.read(CHUNK), b""))


def sha256_of(chunks: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.hexdigest()
