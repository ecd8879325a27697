"""Write into a tree, following no link: a candidate's changes, or a lane."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from bench.core.candidate import Change
from bench.sandbox import as_owner
from bench.workspace import nofollow
from bench.workspace.blobs import CHUNK, Blobs
from bench.workspace.trees import Entry


def apply(root: int, changes: Mapping[str, Change], blobs: Blobs) -> None:
    """Make each change at its key, a path relative to `root`.

    A change touches only its own path. So what the path policy kept in a folder is never lost with the folder:
    deleting it then does nothing, and replacing it fails.
    """
    inner_first = sorted(changes, reverse=True)
    for path in inner_first:
        if changes[path].kind != "mode":
            _clear(root, path, changes[path].kind)
    for path in reversed(inner_first):
        change = changes[path]
        if change.kind in ("write", "link", "directory"):
            with parent(root, path, replace=False) as (folder, name):
                if change.kind == "write":
                    with blobs.open(change.digest) as content:
                        make_file(folder, name, content, change.mode & 0o777)
                elif change.kind == "link":
                    make_link(folder, name, change.target)
                else:
                    make_folder(folder, name, replace=False)
    for path in inner_first:  # last, because a folder's mode may lock it
        if changes[path].kind in ("mode", "directory"):
            _set_mode(root, path, changes[path].mode)


def write_entries(root: int, entries: Iterable[Entry], at: str = "", mtime: int | None = None) -> None:
    """Write the entries under the relative folder `at`, replacing whatever is in their way. Folders are merged."""
    with ExitStack() as stack:
        current, folder = None, root
        for entry in entries:
            path = f"{at}/{entry.path}" if at else entry.path
            above, _, name = path.rpartition("/")
            if above != current:
                stack.close()
                current, (folder, _) = above, stack.enter_context(parent(root, path, replace=True))
            if entry.kind == "directory":
                make_folder(folder, name, replace=True)
                continue
            if nofollow.look(folder, name):
                nofollow.remove(folder, name)
            if entry.kind == "link":
                make_link(folder, name, entry.target)
            else:
                with entry.open() as content:
                    make_file(folder, name, content, entry.mode)
            if mtime is not None:
                os.utime(name, (mtime, mtime), dir_fd=folder, follow_symlinks=False)


@contextmanager
def parent(root: int, path: str, replace: bool) -> Iterator[tuple[int, str]]:
    """The folder that the path is in, made if it is missing, and the path's last name."""
    *names, last = nofollow.split(path)
    with ExitStack() as stack:
        folder = root
        for name in names:
            make_folder(folder, name, replace)
            folder = stack.enter_context(nofollow.held(folder, name))
            nofollow.unlock(folder, 0o700)
        yield folder, last


def _clear(root: int, path: str, kind: str) -> None:
    *names, name = nofollow.split(path)
    with ExitStack() as stack:
        folder = root
        for step in names:
            if not _is_folder(folder, step):
                return
            folder = stack.enter_context(nofollow.held(folder, step))
        try:
            with as_owner():
                if not _is_folder(folder, name):
                    os.unlink(name, dir_fd=folder)
                elif kind != "directory":
                    os.rmdir(name, dir_fd=folder)
        except OSError as error:
            if error.errno != errno.ENOENT and (error.errno, kind) != (errno.ENOTEMPTY, "delete"):
                raise


def _is_folder(folder: int, name: str) -> bool:
    info = nofollow.look(folder, name)
    return info is not None and stat.S_ISDIR(info.st_mode)


def make_folder(folder: int, name: str, replace: bool) -> None:
    if _is_folder(folder, name):
        return
    if replace:
        nofollow.remove(folder, name)
    with as_owner():
        os.mkdir(name, dir_fd=folder)
    with nofollow.held(folder, name) as made:
        nofollow.chmod(made, 0o755)  # whatever the umask


def make_file(folder: int, name: str, content: BinaryIO, mode: int) -> None:
    with as_owner(), open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        while chunk := content.read(CHUNK):
            file.write(chunk)
        os.fchmod(file.fileno(), mode)


def make_link(folder: int, name: str, target: str) -> None:
    with as_owner():
        os.symlink(target, name, dir_fd=folder)


def _set_mode(root: int, path: str, mode: int) -> None:
    *names, name = nofollow.split(path)
    with nofollow.entered(root, names) as folder:
        kind, bits = (stat.S_IFDIR, 0o7777) if _is_folder(folder, name) else (stat.S_IFREG, 0o777)
        with nofollow.held(folder, name, kind) as handle:
            nofollow.chmod(handle, mode & bits)
