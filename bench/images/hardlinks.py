"""A layer that hard-links to files of the layers below, written again with copies of them.

Layers are unpacked one by one and shared between images, so each must stand alone.
"""

import shutil
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from tarfile import TarInfo
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple, cast

from bench.core.errors import InputError
from bench.images.stream import TarStream, decompressed
from bench.images.unpack import EMPTIED, WHITEOUT
from bench.workspace import links

Opener = Callable[[], AbstractContextManager[BinaryIO]]
Folder = dict[str, Any]  # each name has a Folder or an Member


class Member(NamedTuple):
    """Anything but a folder."""

    layer: int
    number: int  # in that layer's archive
    header: TarInfo


def fill(layers: Sequence[Opener], out: BinaryIO, scratch: Path, where: object) -> str:
    """Write the last of the layers. Returns the digest that it had before."""
    targets = _targets(layers, where)
    with TemporaryDirectory(dir=scratch) as folder:
        copies = {entry: Path(folder, str(number)) for number, entry in enumerate(set(targets.values()))}
        for layer in {entry.layer for entry in copies}:
            wanted = {entry.number: path for entry, path in copies.items() if entry.layer == layer}
            for number, (_, member, stream) in enumerate(_members(layers[layer], where)):
                if number in wanted:
                    with wanted[number].open("wb") as copy:
                        if member.isreg():
                            shutil.copyfileobj(cast(BinaryIO, stream.tar.extractfile(member)), copy)
        first_names: dict[Member, str] = {}
        written: dict[str, Member | None] = {}  # an archive may use a name again
        with tarfile.open(fileobj=out, mode="w|", format=tarfile.PAX_FORMAT) as tar:
            for number, (path, member, stream) in enumerate(_members(layers[-1], where)):
                target = targets.get(number)
                if target is None:
                    tar.addfile(_header(path, member), stream.tar.extractfile(member) if member.isreg() else None)
                elif target in first_names and written[first_names[target]] == target:
                    member.linkname = first_names[target]
                    tar.addfile(_header(path, member))
                else:
                    first_names[target] = path
                    with copies[target].open("rb") as content:
                        tar.addfile(_header(path, target.header), content)
                written[path] = target
    return stream.digest


def _targets(layers: Sequence[Opener], where: object) -> dict[int, Member]:
    """For each link that leaves the last layer, by its number, the entry that the stacked layers have there."""
    root: Folder = {}
    targets = {}
    for layer, opener in enumerate(layers):
        last = layer == len(layers) - 1
        members = [(path, member) for path, member, _ in _members(opener, where)]
        if not last:  # the last may move a file, by linking to it and then hiding it
            for path, _ in members:
                _white_out(root, path)
        own = set()
        for number, (path, member) in enumerate(members):
            entry = _find(root, member.linkname) if member.islnk() else Member(layer, number, member)
            if not isinstance(entry, Member):
                raise InputError(where, f"{path!r} is a hard link to a file that no layer has; do not use it")
            if last and member.islnk() and _plain(member.linkname) not in own:
                targets[number] = entry
            _put(root, path, entry)
            own.add(path)
    return targets


def _members(opener: Opener, where: object) -> Iterator[tuple[str, TarInfo, TarStream]]:
    with opener() as file, decompressed(file, where) as plain:
        stream = TarStream(plain, where)
        for path, member in stream.members():
            yield path, member, stream


def _header(path: str, member: TarInfo) -> TarInfo:
    """With no more than unpacking reads."""
    header = TarInfo(path)
    header.mode, header.mtime, header.linkname = member.mode, member.mtime, member.linkname
    header.type, header.size = (tarfile.REGTYPE, member.size) if member.isreg() else (member.type, 0)
    return header


def _plain(path: str) -> str:
    return "/".join(name for name in path.split("/") if name not in ("", "."))


def _at(root: Folder, path: str) -> Folder | Member | None:
    found: Folder | Member | None = root
    for name in filter(None, path.split("/")):
        found = found.get(name) if isinstance(found, dict) else None
    return found


def _find(root: Folder, path: str) -> Folder | Member | None:
    """Through the links among its folders: /lib is often /usr/lib."""

    def target(folder: str) -> str | None:
        found = _at(root, folder)
        return found.header.linkname if isinstance(found, Member) and found.header.issym() else None

    above, _, name = _plain(path).rpartition("/")
    folder = links.resolve(above, target, rooted=True)
    return None if folder is None else _at(root, f"{folder}/{name}")


def _put(root: Folder, path: str, entry: Member) -> None:
    *above, name = path.split("/")
    if name.startswith(WHITEOUT):
        return
    folder = root
    for step in [*above, name] if entry.header.isdir() else above:
        if not isinstance(folder.get(step), dict):
            folder[step] = {}
        folder = folder[step]
    if not entry.header.isdir():
        folder[name] = entry


def _white_out(root: Folder, path: str) -> None:
    above, _, name = path.rpartition("/")
    if name.startswith(WHITEOUT) and isinstance(folder := _at(root, above), dict):
        if name == EMPTIED:
            folder.clear()
        folder.pop(name.removeprefix(WHITEOUT), None)
