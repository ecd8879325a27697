"""The image store: `images/` and `setups/` hold small records, and `layers/` the archives that they share.

A bundle has the same layout in one tar archive, and is read where it lies.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from bench.core import places
from bench.core.errors import InputError
from bench.core.places import bundle_path
from bench.images import names
from bench.images.archive import Archive
from bench.images.image import Image, Layer, fingerprint

MARK = "bench-bundle.json"
FORMAT = 1


class SetupLayer(NamedTuple):
    """What one set-up step left."""

    layer: Layer
    on: tuple[str, ...]  # the digests of the layers below it
    whole: bool  # it had a network, and was refused no host


def image_file(name: str) -> str:
    return f"images/{fingerprint(str(names.parse(name)))}.json"


def setup_file(key: str) -> str:
    return f"setups/{key}.json"


def layer_file(digest: str) -> str:
    return f"layers/{digest}"


class ImageStore:
    """The one in $BENCH_HOME, and behind it the bundle, which is $BENCH_BUNDLE unless one is given."""

    def __init__(self, bundle: Path | None = None) -> None:
        self.folder = places.home() / "store"
        self.bundle = bundle_path(bundle)
        self._own = Archive(self.folder)
        self._sources = [self._own, *([open_bundle(self.bundle)] if self.bundle else [])]

    def image(self, name: str) -> Image | None:
        source = self.source(image_file(name))
        return read_image(source, image_file(name))[1] if source else None

    def own(self, name: str) -> Image:
        """An image that is in the store itself, and not only in the bundle."""
        self._require(name)
        return read_image(self._own, image_file(name))[1]

    def images(self) -> dict[str, Image]:
        found = (read_image(source, file) for source in reversed(self._sources) for file in source.below("images"))
        return dict(sorted(dict(found).items()))

    def setup_layer(self, key: str) -> SetupLayer | None:
        source = self.source(setup_file(key))
        return read_setup_layer(source, setup_file(key)) if source else None

    def source(self, file: str) -> Archive | None:
        return next((source for source in self._sources if source.has(file)), None)

    def open(self, file: str) -> BinaryIO:
        return (self.source(file) or self._own).open(file)

    def size(self, file: str) -> int:
        return (self.source(file) or self._own).size(file)

    def layer_files(self) -> set[str]:
        return {file for source in self._sources for file in source.below("layers")}

    @contextmanager
    def adding(self) -> Iterator[Transaction]:
        """All that is added arrives when the block ends, or else none of it does."""
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(exist_ok=True)
        with suppress(OSError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            self._sweep()
        with self._locked(fcntl.LOCK_SH), tempfile.TemporaryDirectory(prefix="incoming-", dir=self.folder) as folder:
            yield Transaction(Path(folder), self._own)
            for part in ("layers", "setups", "images"):  # a record only after what it names
                for file in Path(folder, part).glob("*"):
                    (self.folder / part).mkdir(exist_ok=True)
                    file.replace(self.folder / part / file.name)

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            self._require(name)
        for name in names:
            (self.folder / image_file(name)).unlink(missing_ok=True)

    def forget(self, setups: Iterable[str]) -> None:
        """Remove these records of set-up. Their layers go with the next `prune`."""
        for file in setups:
            (self.folder / file).unlink(missing_ok=True)

    def prune(self, setups: bool = False) -> set[str]:
        """Remove the set-up of images that are gone, or all set-up, and then unused layers. Returns those in use."""
        if not self.folder.is_dir():
            return set()
        with self._locked(fcntl.LOCK_EX):
            self._sweep()
            stacks = {tuple(layer.digest for layer in image.layers) for image in self.images().values()} | {()}
            steps = {file: read_setup_layer(self._own, file) for file in self._own.below("setups")}
            for file, setup in sorted(steps.items(), key=lambda item: len(item[1].on)):
                if setup.on in stacks and not setups:
                    stacks.add((*setup.on, setup.layer.digest))
                else:
                    (self.folder / file).unlink()
            used = {digest for stack in stacks for digest in stack}
            for file in set(self._own.below("layers")) - set(map(layer_file, used)):
                (self.folder / file).unlink()
        return used

    def _require(self, name: str) -> None:
        if not self._own.has(image_file(name)):
            raise InputError(name, "is not in the store; `python -m bench image list` shows what is")

    def _sweep(self) -> None:
        """With the store to ourselves, whatever is incoming was left by a process that was killed."""
        for folder in self.folder.glob("incoming-*"):
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        with (self.folder.parent / "store.lock").open("a+b") as lock:
            fcntl.flock(lock, how)
            yield


class Transaction:
    def __init__(self, folder: Path, store: Archive) -> None:
        self.folder, self._store = folder, store
        for part in ("layers", "setups", "images"):
            (folder / part).mkdir()

    def known(self) -> dict[str, Layer]:
        """The layers of the store's own images, by digest."""
        images = (read_image(self._store, file)[1] for file in self._store.below("images"))
        layers = {layer.digest: layer for image in images for layer in image.layers}
        return {digest: layer for digest, layer in layers.items() if self._store.has(layer_file(digest))}

    def open(self, layer: Layer) -> BinaryIO:
        """A layer that was added here, or that the store has."""
        added = self.folder / layer_file(layer.digest)
        return added.open("rb") if added.is_file() else self._store.open(layer_file(layer.digest))

    def layer(self, file: Path, layer: Layer) -> None:
        """Take over a file in `folder` that has been measured. It replaces the store's, which may be damaged."""
        with file.open("rb") as written:
            os.fsync(written.fileno())
        file.replace(self.folder / layer_file(layer.digest))

    def image(self, name: str, image: Image) -> None:
        self._record(image_file(name), {"name": str(names.parse(name)), **asdict(image)})

    def setup_layer(self, key: str, setup: SetupLayer) -> None:
        self._record(setup_file(key), setup._asdict())

    def _record(self, file: str, record: Any) -> None:
        with (self.folder / file).open("w", encoding="ascii") as out:
            json.dump(record, out)
            out.flush()
            os.fsync(out.fileno())


def open_bundle(path: Path) -> Archive:
    if not path.is_file():
        raise InputError(path, "no such bundle; `python -m bench prepare SOURCE --bundle FILE` writes one")
    archive = Archive(path)
    if not archive.has(MARK):
        raise InputError(path, "is not a bundle; for an image use `python -m bench image import NAME PATH`")
    if archive.json(MARK) != {"format": FORMAT}:
        raise InputError(path, "was written by another version of bench; use the same one on both machines")
    return archive


def read_image(source: Archive, file: str) -> tuple[str, Image]:
    with _reading(source, file) as record:
        return str(record["name"]), Image.of(record)


def read_setup_layer(source: Archive, file: str) -> SetupLayer:
    with _reading(source, file) as record:
        return SetupLayer(Layer.of(record["layer"]), tuple(record["on"]), bool(record["whole"]))


@contextmanager
def _reading(source: Archive, file: str) -> Iterator[Any]:
    try:
        yield source.json(file)
    except (KeyError, TypeError, ValueError):
        raise InputError(source.label, f"{file} is damaged; remove it, and get the image again") from None
