"""Write files into an image that is being built, as Docker's COPY and ADD do.

A link on the way to a folder is followed, with the image as "/": /lib is often /usr/lib. None is followed by the
kernel, so none leads to the host. Nothing runs in a sandbox while it is read or written here.
"""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from io import BufferedReader, RawIOBase
from typing import BinaryIO, cast

from bench.core.errors import Fault
from bench.core.task import Copy, CopyFrom
from bench.core.tree import Folder
from bench.images.stream import TarStream, decompressed
from bench.sandbox import Sandbox, as_owner
from bench.workspace import apply, links, nofollow, trees


def copy(step: Copy, sandbox: Sandbox) -> None:
    writer, dest = Writer(sandbox), step.dest
    writer.make_folder(dest)
    for entry in trees.entries(step.tree):
        path = posixpath.join(dest, entry.path)
        if entry.kind == "directory":
            writer.make_folder(path)
        elif entry.kind == "link":
            writer.make_link(path, entry.target)
        elif step.extract:
            with BufferedReader(cast(RawIOBase, entry.open())) as archive:
                _extract(archive, entry.path, writer, dest)
        else:
            if isinstance(step.tree, Folder) and step.tree.path.is_file() and writer.is_folder(path):
                path = posixpath.join(path, entry.path)  # `COPY tool /opt/tool`, where that is a folder
            with entry.open() as content:
                writer.make_file(path, content, entry.mode)


def copy_from(source: Sandbox, step: CopyFrom, sandbox: Sandbox) -> None:
    writer, image = Writer(sandbox), source.view("/").base
    assert image is not None
    paths = [path for pattern in step.patterns for path in _matching(image, pattern)]
    into = step.dest.endswith("/") or len(paths) > 1 or writer.is_folder(step.dest)
    for path in paths:
        *above, name = links.in_image(image, path).split("/")[1:]
        with nofollow.entered(image, above) as folder:
            found = nofollow.look(folder, name or ".")
            is_file = found is not None and not stat.S_ISDIR(found.st_mode)
            dest = posixpath.join(step.dest, posixpath.basename(path)) if into and is_file else step.dest
            writer.copy(folder, name or ".", posixpath.normpath(dest), step.mode, top=True)


def _matching(image: int, pattern: str) -> list[str]:
    """A wildcard may match nothing. A plain path must be there."""
    paths = [""]
    for wanted in filter(None, pattern.split("/")):
        paths = [
            f"{path}/{name}"
            for path in paths
            for name in _names(image, path)
            if name == wanted or fnmatchcase(name, wanted.replace("[^", "[!"))
        ]
    if not paths and not set(pattern) & set("*?["):
        raise Fault("task_error", f"the image or stage that it copies from has no {pattern}")
    return [path or "/" for path in paths]


def _names(image: int, path: str) -> list[str]:
    names = list(filter(None, links.in_image(image, path).split("/")))
    with suppress(OSError), nofollow.entered(image, names) as folder:
        return sorted(os.listdir(nofollow.named(folder)))
    return []


def _extract(archive: BinaryIO, where: str, writer: "Writer", dest: str) -> None:
    modes = {}
    with decompressed(archive, where) as plain:
        stream = TarStream(plain, where)
        for name, member in stream.members():
            path = posixpath.join(dest, name)
            if member.isdir():
                writer.make_folder(path)
                modes[path] = member.mode
            elif member.issym():
                writer.make_link(path, member.linkname)
            elif member.islnk():
                writer.make_hard_link(path, posixpath.join(dest, stream.path(member.linkname)))
            elif member.isreg():
                writer.make_file(path, cast(BinaryIO, stream.tar.extractfile(member)), member.mode, member.mtime)
    for path, mode in reversed(modes.items()):
        writer.make_folder(path, mode)


class Writer:
    """Takes absolute paths in a sandbox's image, and makes the folders on the way. Raises OSError."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._root = sandbox.view("/").root

    def is_folder(self, path: str) -> bool:
        with suppress(OSError), nofollow.entered(self._root, self._names(path)):
            return True
        return False

    def make_folder(self, path: str, mode: int | None = None) -> None:
        with self._folder(path) as folder:
            if mode is not None:
                nofollow.chmod(folder, mode & 0o7777)

    def make_link(self, path: str, target: str) -> None:
        with self._vacated(path) as (folder, name):
            apply.make_link(folder, name, target)

    def make_hard_link(self, path: str, other: str) -> None:
        above, old = posixpath.split(other)
        if path != other:
            with self._folder(above) as source, self._vacated(path) as (folder, name), as_owner():
                os.link(old, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)

    def make_file(self, path: str, content: BinaryIO, mode: int, mtime: float | None = None) -> None:
        with self._vacated(path) as (folder, name):
            apply.make_file(folder, name, content, mode & 0o777)
            if mtime is not None:
                os.utime(name, (mtime, mtime), dir_fd=folder, follow_symlinks=False)

    def copy(self, folder: int, name: str, path: str, mode: int | None = None, top: bool = False) -> None:
        """Copy what has this name in another tree's folder. A `top` folder that is there already keeps its mode."""
        found = os.stat(name, dir_fd=folder, follow_symlinks=False)
        new_mode = found.st_mode if mode is None else mode
        if stat.S_ISLNK(found.st_mode):
            self.make_link(path, os.readlink(name, dir_fd=folder))
        elif stat.S_ISREG(found.st_mode):
            with nofollow.open_file(folder, name) as content:
                self.make_file(path, content, new_mode, found.st_mtime)
        elif stat.S_ISDIR(found.st_mode):
            keeps_mode = top and self.is_folder(path)
            self.make_folder(path)
            with nofollow.entered(folder, [name]) as inner:
                for child in os.listdir(nofollow.named(inner)):
                    self.copy(inner, child, posixpath.join(path, child), mode)
            self.make_folder(path, None if keeps_mode else new_mode)

    def _names(self, path: str) -> list[str]:
        real = links.in_image(self._root, path).strip("/")
        return nofollow.split(real) if real else []

    @contextmanager
    def _folder(self, path: str) -> Iterator[int]:
        with ExitStack() as stack:
            folder = self._root
            for name in self._names(path):
                stack.enter_context(nofollow.unlocked(folder, 0o700))
                apply.make_folder(folder, name, replace=True)
                folder = stack.enter_context(nofollow.held(folder, name))
            yield folder

    @contextmanager
    def _vacated(self, path: str) -> Iterator[tuple[int, str]]:
        """The folder that the path is in, and its last name, which nothing there has any more."""
        above, name = posixpath.split(path)
        with self._folder(above) as folder, nofollow.unlocked(folder, 0o700):
            nofollow.remove(folder, name)
            yield folder, name
