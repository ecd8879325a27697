"""Read a layer's archive from start to end, whatever its compression, and learn its digest on the way."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from bench.core.errors import InputError
from bench.images import zstd
from bench.workspace import nofollow
from bench.workspace.blobs import CHUNK

MAX_MEMBERS = 5_000_000

_CODECS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ\0": lzma}
_DAMAGED = "is not a tar archive, or is cut short or damaged; get a fresh copy"


def is_compressed(file: BinaryIO) -> bool:
    return _head(file).startswith(tuple(_CODECS)) or is_zstd(file)


def is_zstd(file: BinaryIO) -> bool:
    return bool(zstd.MAGIC.match(_head(file)))


def _head(file: BinaryIO) -> bytes:
    return cast(io.BufferedReader, file).peek(8)


@contextmanager
def decompressed(file: BinaryIO, where: object) -> Iterator[BinaryIO]:
    """Also turns whatever shows that the archive is damaged into an InputError."""
    codec = next((codec for magic, codec in _CODECS.items() if _head(file).startswith(magic)), None)
    try:
        if is_zstd(file):
            with zstd.opened(file, where) as plain:
                yield plain
        else:
            yield codec.open(file) if codec else file
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, ValueError, OverflowError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's complaint, not a codec's
            raise
        raise InputError(where, _DAMAGED) from None


class TarStream:
    """`members()` once, to its end; then `digest` is the SHA-256 of the whole uncompressed archive."""

    def __init__(self, plain: BinaryIO, where: object) -> None:
        self.digest = ""
        self._plain, self._where = plain, where
        self._hashed = hashlib.sha256()
        self._length = self._last_data = 0
        self._padding = 2 * tarfile.BLOCKSIZE  # some tools end a layer right after its last byte of data

    def members(self) -> Iterator[tuple[str, tarfile.TarInfo]]:
        """Each member with its path, which is relative and cannot leave a folder."""
        with tarfile.open(fileobj=cast(BinaryIO, self), mode="r|", bufsize=1 << 14) as self.tar:
            for number, member in enumerate(iter(self.tar.next, None)):
                if number >= MAX_MEMBERS:
                    raise InputError(self._where, f"has more than {MAX_MEMBERS:,} entries; split it into layers")
                self.tar.members.clear()  # type: ignore[attr-defined]
                if path := self.path(member.name):
                    yield path, member
            end = self.tar.offset
        while self.read(CHUNK):
            pass
        if self._last_data > end:  # tarfile takes a damaged header for the end
            raise InputError(self._where, _DAMAGED)
        self.digest = self._hashed.hexdigest()

    def path(self, name: str) -> str:
        path = "/".join(part for part in name.split("/") if part not in ("", "."))
        try:
            return path and "/".join(nofollow.split(path))
        except OSError as error:
            raise InputError(self._where, f"has the entry {name[:200]!r}, {error.strerror}; do not use it") from None

    def read(self, size: int) -> bytes:
        data = self._plain.read(size)
        self._hashed.update(data)
        if used := len(data.rstrip(b"\0")):
            self._last_data = self._length + used
        self._length += len(data)
        if not data:
            data, self._padding = bytes(self._padding), 0
        return data
