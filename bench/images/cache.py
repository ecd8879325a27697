"""Layers unpacked on demand into one bounded folder, which several processes may share.

Each layer has a lock file beside it. Users of the layer hold it shared; it records the size, and its time is the
last use. Room is made by removing the layers that have gone unused longest, never one that is held.
"""

import errno
import fcntl
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bench.core import places
from bench.core.errors import HostError
from bench.core.options import ImageOptions
from bench.images.image import Layer, format_size, total
from bench.images.store import ImageStore, layer_file
from bench.sandbox import remove


class Cache:
    def __init__(self, store: ImageStore, folder: Path, gigabytes: float = ImageOptions.scratch_gb) -> None:
        self._store, self._folder, self._max = store, folder, int(gigabytes * 1e9)
        self._over = False

    def path(self, layer: Layer) -> str:
        return str(self._folder / layer.digest)

    def check(self, name: str, layers: Sequence[Layer]) -> None:
        if total(layers) > self._max:
            sizes = f"{format_size(total(layers))} unpacked, and {format_size(self._max)} is allowed"
            raise HostError(f"{name} takes {sizes}; raise --scratch-gb")

    @contextmanager
    def hold(self, layers: Sequence[Layer]) -> Iterator[None]:
        """The layers are at their paths while the block runs."""
        if layers:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with ExitStack() as stack:
                for layer in layers:
                    os.utime(stack.enter_context(self._locked(layer.digest, fcntl.LOCK_SH)))
                for layer in layers:
                    if not os.path.isdir(self.path(layer)):
                        self._unpack(layer)
                yield
        finally:
            if self._over:
                with suppress(BlockingIOError), self._locked("all", fcntl.LOCK_EX | fcntl.LOCK_NB):
                    self._trim(0)

    def keep_only(self, digests: Collection[str]) -> None:
        if self._folder.is_dir():
            with self._locked("all", fcntl.LOCK_EX):
                for digest in set(self._sizes()).difference(digests):
                    self._evict(digest)

    def _unpack(self, layer: Layer) -> None:
        from bench.images.unpack import unpack

        partial = self._folder / "partial"
        with self._locked("all", fcntl.LOCK_EX):
            if os.path.isdir(self.path(layer)):
                return
            source = self._store.source(layer_file(layer.digest))
            try:
                self._clear()
                self._trim(layer.size)
                with self._store.open(layer_file(layer.digest)) as file:
                    unpack(file, layer, partial, f"{source and source.label}: layer {layer.digest[:12]}")
                (self._folder / f"{layer.digest}.lock").write_text(str(layer.size), "ascii")
                partial.rename(self.path(layer))
            except OSError as error:
                needs = " with user xattrs" if error.errno in (errno.EOPNOTSUPP, errno.EPERM) else ""
                remedy = f"give --scratch a folder on a local disk{needs} that has {format_size(layer.size)} free"
                raise HostError(f"cannot unpack a layer in {self._folder}: {error.strerror}; {remedy}") from None
            finally:
                self._clear()

    def _trim(self, room: int) -> None:
        sizes = self._sizes()
        used = sum(sizes.values()) + room
        for digest, size in sizes.items():
            if used > self._max and self._evict(digest):
                used -= size
        self._over = used > self._max

    def _sizes(self) -> dict[str, int]:
        """Of the unpacked layers, the longest unused first."""
        locks = [lock for lock in self._folder.glob("*.lock") if lock.with_suffix("").is_dir()]
        return {lock.stem: int(lock.read_bytes() or 0) for lock in sorted(locks, key=lambda lock: lock.stat().st_mtime)}

    def _evict(self, digest: str) -> bool:
        with suppress(BlockingIOError), self._locked(digest, fcntl.LOCK_EX | fcntl.LOCK_NB):
            self._clear()
            (self._folder / digest).rename(self._folder / "partial")  # so that half a layer never has its name
            self._clear()
            return True
        return False

    def _clear(self) -> None:
        if (self._folder / "partial").exists():
            remove(str(self._folder / "partial"))

    @contextmanager
    def _locked(self, name: str, how: int) -> Iterator[int]:
        with (self._folder / f"{name}.lock").open("a+b") as lock:
            fcntl.flock(lock, how)
            try:
                yield lock.fileno()
            finally:
                if how & fcntl.LOCK_EX:  # closing is not enough while a forked child has the file open too
                    fcntl.flock(lock, fcntl.LOCK_UN)


def default_folder() -> Path:
    return places.home() / "unpacked"
