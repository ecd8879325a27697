"""`image import`: a `docker save` archive, an OCI layout, a root tarball or a folder."""

import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench.core import places
from bench.core.errors import InputError
from bench.images import intake, names, oci
from bench.images.archive import Archive
from bench.images.image import Image, Layer
from bench.images.store import MARK, Transaction
from bench.images.stream import decompressed, is_compressed

_LABELS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_MOUNTED = ("proc/", "sys/", "dev/")  # in a folder that is in use as a root, these hold the running machine


def read(transaction: Transaction, name: str, path: Path) -> Image:
    """Add the layers at the path. Where it holds several images, `name` picks one."""
    if not path.exists():
        raise InputError(path, "no such file or folder")
    archive = Archive(path if path.is_dir() else _seekable(transaction, path), path)
    if archive.has(MARK):
        raise InputError(path, "is a bundle; use `python -m bench image load FILE`")
    if archive.has("oci-layout") or (archive.has("manifest.json") and not archive.has_any("bin", "usr")):
        with oci.well_formed(path):
            return (_from_layout if archive.has("oci-layout") else _from_docker)(transaction, name, archive)
    if not archive.has_any("bin", "usr"):
        raise InputError(path, "is no image archive, and no root either: it has neither bin/ nor usr/ at its top")
    if path.is_dir():
        return Image((_from_folder(transaction, path),))
    with (path if path.is_file() else archive.path).open("rb") as file:
        return Image((intake.from_archive(transaction, file, path),))


def _seekable(transaction: Transaction, path: Path) -> Path:
    """The path of the archive as a plain file. It may have come compressed, or through a pipe."""
    with path.open("rb") as file:
        if path.is_file() and not is_compressed(file):
            return path
        with decompressed(file, path) as plain, (transaction.folder / "archive").open("wb") as out:
            shutil.copyfileobj(plain, out)
    return transaction.folder / "archive"


def _from_folder(transaction: Transaction, path: Path) -> Layer:
    own = os.path.relpath(places.home().resolve(), path.resolve())
    try:
        return intake.from_folders(transaction, {"": str(path)}, path, lambda at: at == own or at.startswith(_MOUNTED))
    except PermissionError as error:
        where = os.path.normpath(error.filename)
        raise InputError(where, "cannot be read; have its owner make a tar of the folder, and import that") from None


def _from_docker(transaction: Transaction, name: str, archive: Archive) -> Image:
    entries = archive.json("manifest.json")
    entry = _pick(name, entries, [each.get("RepoTags") or [] for each in entries], archive)[0]
    digest = "sha256:" + Path(entry["Config"]).stem.removeprefix("sha256:")
    config = oci.document(lambda *_: archive.open(entry["Config"]), "blobs", digest, archive.label)
    layers = [(partial(archive.open, layer), None) for layer in entry["Layers"]]
    return oci.assemble(transaction, config, layers, archive.label)


def _from_layout(transaction: Transaction, name: str, archive: Archive) -> Image:
    entries = archive.json("index.json")["manifests"]
    tags = [
        [notes[label] for label in _LABELS if label in notes]
        for notes in (each.get("annotations", {}) for each in entries)
    ]
    index = {"manifests": _pick(name, entries, tags, archive)}
    return oci.take(
        transaction, index, lambda _, digest: archive.open(f"blobs/sha256/{oci.sha256(digest)}"), archive.label
    )


def _pick(name: str, entries: Sequence[Any], tags: Sequence[Sequence[str]], archive: Archive) -> Sequence[Any]:
    """The entries of one image, which has one for each platform."""
    if len({tuple(each) for each in tags}) == 1 and (len(entries) == 1 or "platform" in entries[0]):
        return entries
    for matches in (partial(names.same, name), names.parse(name).reference.__eq__):
        if found := [entry for entry, own in zip(entries, tags, strict=True) if any(map(matches, own))]:
            return found
    choices = ", ".join(sorted({tag for each in tags for tag in each})[:12]) or "none has a name"
    raise InputError(archive.label, f"holds {len(entries)} images; give the name or the tag of one ({choices})")
