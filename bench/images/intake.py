"""Bring one layer into the store, checked and compressed."""

import gzip
import hashlib
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import BinaryIO, cast

from bench.core.errors import InputError
from bench.images import hardlinks
from bench.images.image import Layer
from bench.images.store import Transaction
from bench.images.stream import decompressed, is_compressed, is_zstd
from bench.images.unpack import EMPTIED, WHITEOUT, LinkLeavesLayer, measure
from bench.workspace.blobs import CHUNK
from bench.workspace.nofollow import MAX_DEPTH, OPAQUE


def from_archive(transaction: Transaction, file: BinaryIO, where: object) -> Layer:
    _receive(transaction, file, where, None)
    return _keep(transaction, where)


def from_image(
    transaction: Transaction, file: BinaryIO, where: object, sha256: str | None, digest: str, below: Sequence[Layer]
) -> Layer:
    """`sha256` is what the file's bytes should come to as they are, and `digest` once they are uncompressed."""
    _receive(transaction, file, where, sha256)
    try:
        layer = _keep(transaction, where)
        found = layer.digest
    except LinkLeavesLayer:
        original = (transaction.folder / "layer").replace(transaction.folder / "original")
        layers: list[hardlinks.Opener] = [partial(transaction.open, each) for each in below]
        layers.append(lambda: original.open("rb"))
        with (transaction.folder / "layer").open("wb") as raw, _compressing(raw) as out:
            found = hardlinks.fill(layers, out, transaction.folder, where)
        layer = _keep(transaction, where)
    if found != digest:
        raise InputError(where, "does not match its digest; get a fresh copy")
    return layer


def from_folders(
    transaction: Transaction,
    folders: Mapping[str, str],
    where: object,
    skip: Callable[[str], bool],
    upper: bool = False,
) -> Layer:
    with (transaction.folder / "layer").open("wb") as raw, _compressing(raw) as out:
        _pack(out, folders, skip, upper)
    return _keep(transaction, where)


def _receive(transaction: Transaction, file: BinaryIO, where: object, sha256: str | None) -> None:
    path, hashed = transaction.folder / "layer", hashlib.sha256()
    with path.open("wb") as raw, raw if is_compressed(file) else _compressing(raw) as out:
        while chunk := file.read(CHUNK):
            hashed.update(chunk)
            out.write(chunk)
    if sha256 not in (None, hashed.hexdigest()):
        raise InputError(where, "does not match its digest, so it is cut short or damaged; get a fresh copy")
    with path.open("rb") as received:
        if is_zstd(received):  # the machine that gets it in a bundle may be unable to read that
            path.unlink()
            with decompressed(received, where) as plain, path.open("wb") as raw, _compressing(raw) as out:
                shutil.copyfileobj(plain, out, CHUNK)


def _compressing(raw: BinaryIO) -> BinaryIO:
    return cast(BinaryIO, gzip.GzipFile("", "wb", 1, raw, mtime=0))


def _keep(transaction: Transaction, where: object) -> Layer:
    with (transaction.folder / "layer").open("rb") as file:
        layer = measure(file, where)
    transaction.layer(transaction.folder / "layer", layer)
    return layer


def _pack(out: BinaryIO, folders: Mapping[str, str], skip: Callable[[str], bool], upper: bool = False) -> None:
    """Write folders in which nothing runs as a layer's archive. No link is followed.

    `folders` maps a path in the layer ("" is its root) to the folder with its content.
    `upper`: they are overlays' upper folders, which are ours to unlock, and whose deletions become whiteouts.
    """
    first_names: dict[tuple[int, int], str] = {}
    with tarfile.open(fileobj=out, mode="w|", format=tarfile.PAX_FORMAT) as tar:
        pending = [(path, f"{source}/") for path, source in folders.items()]
        while pending:
            path, source = pending.pop()
            info = os.lstat(source)
            kind, inode = stat.S_IFMT(info.st_mode), (info.st_dev, info.st_ino)
            member = tarfile.TarInfo(path or ".")
            member.mode, member.mtime = stat.S_IMODE(info.st_mode), int(info.st_mtime)
            if upper and kind in (stat.S_IFDIR, stat.S_IFREG) and member.mode & 0o500 != 0o500:
                os.chmod(source, member.mode | 0o500)
            if kind == stat.S_IFDIR:
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
                if upper and OPAQUE in os.listxattr(source):
                    tar.addfile(tarfile.TarInfo(f"{path}/{EMPTIED}"))
                if path.count("/") <= MAX_DEPTH:  # one more than a layer may have, so that it is refused by name
                    inner = ((f"{path}/{name}".lstrip("/"), f"{source}/{name}") for name in os.listdir(source))
                    pending += sorted((each for each in inner if not skip(each[0])), reverse=True)
            elif kind == stat.S_IFCHR and upper:
                above, slash, name = path.rpartition("/")
                tar.addfile(tarfile.TarInfo(f"{above}{slash}{WHITEOUT}{name}"))
            elif kind == stat.S_IFLNK:
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(source)
                tar.addfile(member)
            elif kind == stat.S_IFREG and info.st_nlink > 1 and first_names.setdefault(inode, path) != path:
                member.type, member.linkname = tarfile.LNKTYPE, first_names[inode]
                tar.addfile(member)
            elif kind == stat.S_IFREG:
                member.size = info.st_size
                with open(source, "rb") as file:
                    tar.addfile(member, file)
