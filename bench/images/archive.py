"""Files by name, from a folder or straight out of an uncompressed tar archive. Safe for threads."""

import io
import json
import posixpath
from pathlib import Path
from typing import Any, BinaryIO

from bench.core.errors import InputError

MAX_JSON_BYTES = 16 << 20


class Archive:
    def __init__(self, path: Path, label: object = None) -> None:
        self.path, self.label = path, label or path
        self._members = _index(path, self.label) if path.is_file() else None

    def has(self, name: str) -> bool:
        name = _plain(name)
        return (self.path / name).is_file() if self._members is None else name in self._members

    def has_any(self, *folders: str) -> bool:
        if self._members is None:
            return any((self.path / folder).is_dir() for folder in folders)
        return any(name.partition("/")[0] in folders for name in self._members)

    def below(self, folder: str) -> list[str]:
        if self._members is None:
            return sorted(f"{folder}/{path.name}" for path in (self.path / folder).glob("*"))
        return sorted(name for name in self._members if name.startswith(f"{folder}/"))

    def open(self, name: str) -> BinaryIO:
        if not self.has(name):
            raise InputError(self.label, f"lacks {name}; it is incomplete, so get a fresh copy")
        if self._members is None:
            return (self.path / _plain(name)).open("rb")
        return io.BufferedReader(_Slice(self.path, *self._members[_plain(name)]))

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size if self._members is None else self._members[name][1]

    def json(self, name: str) -> Any:
        with self.open(name) as file:
            return parse_document(file.read(MAX_JSON_BYTES), f"{self.label}: {name}")


def parse_document(data: bytes, where: object) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise InputError(where, f"is not JSON of at most {MAX_JSON_BYTES >> 20} MiB; get a fresh copy") from None


def _plain(name: str) -> str:
    return posixpath.normpath("/" + name).lstrip("/")


def _index(path: Path, label: object) -> dict[str, tuple[int, int]]:
    import tarfile

    places, aliases = {}, {}
    try:
        with tarfile.open(path, "r:") as tar:
            for member in tar:
                name = _plain(member.name)
                if member.isreg():
                    places[name] = (member.offset_data, member.size)
                elif member.issym():  # how `docker save` writes a layer that two images share
                    aliases[name] = _plain(posixpath.join(posixpath.dirname(name), member.linkname))
            end = tar.offset
    except (tarfile.TarError, ValueError):
        end = None
    with path.open("rb") as file:
        file.seek(end or 0)
        if end is None or file.read(512) != bytes(512):  # tarfile takes a cut between two members for the end
            raise InputError(label, "is not a tar archive, or is cut short or damaged; get a fresh copy")
    return places | {name: places[target] for name, target in aliases.items() if target in places}


class _Slice(io.RawIOBase):
    def __init__(self, path: Path, start: int, size: int) -> None:
        self._file, self._left = path.open("rb"), size
        self._file.seek(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
