"""One archive to carry across an air gap: the part of the store that some tasks need, each layer once."""

import io
import json
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from bench.core.errors import InputError
from bench.images import intake
from bench.images.store import FORMAT, MARK, ImageStore, layer_file, open_bundle, read_image, read_setup_layer


def check(path: Path) -> None:
    """Refuse, before the long work, a place where no bundle can go or where one would replace something else."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(path, "its folder is missing or not writable; choose another place for the bundle")
    if os.path.lexists(path):
        try:
            open_bundle(path)
        except InputError:
            raise InputError(path, "exists, and is not a bundle; remove it, or choose another name") from None


def write(store: ImageStore, files: Iterable[str], path: Path) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as out:
            with tarfile.open(fileobj=out, mode="w") as tar:
                mark = json.dumps({"format": FORMAT}).encode()
                _add(tar, MARK, io.BytesIO(mark), len(mark))
                for name in sorted(set(files)):
                    with store.open(name) as file:
                        _add(tar, name, file, store.size(name))
            out.flush()
            os.fsync(out.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(store: ImageStore, path: Path) -> list[str]:
    """Copy all of a bundle into the store, checking every layer. Returns the names of its images."""
    archive = open_bundle(path)
    images = dict(read_image(archive, file) for file in archive.below("images"))
    steps = {Path(file).stem: read_setup_layer(archive, file) for file in archive.below("setups")}
    layers = {layer for image in images.values() for layer in image.layers} | {each.layer for each in steps.values()}
    with store.adding() as transaction:
        for layer in sorted(layers):
            where = f"{path}: layer {layer.digest[:12]}"
            with archive.open(layer_file(layer.digest)) as file:
                if intake.from_archive(transaction, file, where) != layer:
                    raise InputError(where, "does not match its digest; get a fresh copy")
        for name, image in images.items():
            transaction.image(name, image)
        for key, setup in steps.items():
            transaction.setup_layer(key, setup)
    return sorted(images)


def _add(tar: tarfile.TarFile, name: str, file: BinaryIO, size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size = size
    tar.addfile(member, file)
