"""Indexes, manifests and configurations: the JSON that registries and image archives have in common."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, BinaryIO

from bench.core.errors import InputError
from bench.images import intake
from bench.images.archive import MAX_JSON_BYTES, parse_document
from bench.images.hardlinks import Opener
from bench.images.image import Image, Layer, architecture
from bench.images.store import Transaction

MAX_LAYERS = 128
MAX_INDEXES = 4  # one inside another

Fetch = Callable[[str, str], AbstractContextManager[BinaryIO]]  # of "manifests" or "blobs", and a digest


@contextmanager
def well_formed(where: object) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(where, f"is not a well-formed container image ({error!r:.100}); export it again") from None


def take(transaction: Transaction, manifest: Any, fetch: Fetch, where: object) -> Image:
    """Add the layers of a manifest, or of an index's entry for this machine."""
    for _ in range(MAX_INDEXES):
        if "manifests" in manifest:
            manifest = document(fetch, "manifests", _for_this_machine(manifest["manifests"], where), where)
    if manifest.get("schemaVersion") == 1:
        raise InputError(where, "has a version 1 manifest; convert it with `skopeo copy SOURCE docker-archive:FILE`")
    config = document(fetch, "blobs", manifest["config"]["digest"], where)
    digests = [layer["digest"] for layer in manifest["layers"]]
    layers = [(partial(fetch, "blobs", digest), sha256(digest)) for digest in digests]
    return assemble(transaction, config, layers, where)


def assemble(
    transaction: Transaction, config: Any, archives: Sequence[tuple[Opener, str | None]], where: object
) -> Image:
    """The image of a configuration and its layers' archives. Those of layers that the store has are not opened."""
    if _platform(config) not in (_here(), "/"):
        raise InputError(where, f"is for {_platform(config)}; get the image for {_here()}, which this machine is")
    if not 0 < len(archives) <= MAX_LAYERS:
        raise InputError(where, f"has {len(archives)} layers; flatten it to between 1 and {MAX_LAYERS}")
    layers: list[Layer] = []
    have = transaction.known()
    for (opener, packed), diff_id in zip(archives, config["rootfs"]["diff_ids"], strict=True):
        digest = sha256(diff_id)
        if not (layer := have.get(digest)):
            with opener() as file:
                layer = intake.from_image(transaction, file, f"{where}: layer {diff_id[:19]}", packed, digest, layers)
        have[layer.digest] = layer
        layers.append(layer)
    settings = config.get("config") or {}
    env = tuple((name, value) for name, _, value in (text.partition("=") for text in settings.get("Env") or ()) if name)
    workdir = settings.get("WorkingDir") and posixpath.normpath("/" + settings["WorkingDir"].lstrip("/"))
    lists = (tuple(map(str, settings.get(name) or ())) for name in ("Entrypoint", "Shell", "OnBuild"))
    return Image(tuple(layers), env, workdir or None, (settings.get("User") or "").strip() or None, *lists)


def document(fetch: Fetch, kind: str, digest: str, where: object) -> Any:
    expected = sha256(digest)
    with fetch(kind, digest) as file:
        data = file.read(MAX_JSON_BYTES)
    if hashlib.sha256(data).hexdigest() != expected:
        raise InputError(where, f"{digest[:19]} does not match its digest; get a fresh copy")
    return parse_document(data, where)


def sha256(digest: str) -> str:
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        raise ValueError(f"not a SHA-256 digest: {digest}")
    return digest.removeprefix("sha256:")


def _for_this_machine(entries: Any, where: object) -> str:
    platforms = [_platform(entry.get("platform") or {}) for entry in entries]
    for wanted in (_here(), "/"):
        if wanted in platforms:
            return str(entries[platforms.index(wanted)]["digest"])
    raise InputError(
        where, f"has no image for {_here()}, only for: {', '.join(sorted(set(platforms)))}; get one that has"
    )


def _platform(facts: Any) -> str:
    return f"{facts.get('os') or ''}/{facts.get('architecture') or ''}"


def _here() -> str:
    return f"linux/{architecture()}"
