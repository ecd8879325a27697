"""Write into a tree, following no link: a candidate's changes, or a lane."""

import errno
import os
import posixpath
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from typing import BinaryIO

from bench.core.candidate import Change
from bench.sandbox import as_owner
from bench.workspace import nofollow
from bench.workspace.blobs import CHUNK, Blobs, checksum
from bench.workspace.trees import Entry

_WITH_MODE = ("mode", "directory")  # kinds of change whose mode is set afterwards


def apply(root: int, changes: Mapping[str, Change], blobs: Blobs) -> None:
    """Make each change at its key, a path relative to `root`.

    A change touches only its own path. So what the path policy kept in a folder is never lost with the folder:
    deleting it then does nothing, and replacing it fails.
    """
    changes = {**changes, **_first_names(root, changes)}
    inner_first = sorted(changes, reverse=True)
    _remove_bytecode(root, changes)
    replaced = [path for path in inner_first if changes[path].kind not in ("mode", "time")]
    for above, paths in _by_folder(replaced):
        with _existing(root, above) as folder:
            for path, name in paths:
                _clear(folder, name, changes[path].kind)
    written: dict[tuple[str, str, int], str] = {}  # so a hard link leads only to a file that was written here
    for _, paths in _by_folder(path for path in reversed(replaced) if changes[path].kind != "delete"):
        with parent(root, paths[0][0], replace=False) as (folder, _):
            for path, name in paths:
                change = changes[path]
                first = written.setdefault((change.same_as or path, change.digest, change.mode), path)
                if first != path and change.kind == "write":
                    _make_hard_link(folder, name, root, first)
                else:
                    _make(folder, name, change, blobs)
    # Last, because a folder's mode may lock it.
    dated = {path for path, change in changes.items() if change.mtime is not None}
    for above, paths in _by_folder(each for each in inner_first if each in dated or changes[each].kind in _WITH_MODE):
        with _existing(root, above) as folder:
            for path, name in paths:
                if changes[path].kind in _WITH_MODE:
                    _set_mode(root, path, changes[path].mode)
                _set_time(folder, name, changes[path].mtime)


def _by_folder(paths: Iterable[str]) -> Iterator[tuple[list[str], list[tuple[str, str]]]]:
    """Each run of paths that lie in one folder, so that the way there is walked once: its names, and theirs."""
    for above, alike in groupby(((path, nofollow.split(path)) for path in paths), key=lambda each: each[1][:-1]):
        yield above, [(path, names[-1]) for path, names in alike]


def _first_names(root: int, changes: Mapping[str, Change]) -> dict[str, Change]:
    """Writes of the pristine files that hard links were made to, since an overlay's lower file keeps its own number.

    Only one that holds just what its link holds is written again, so no protected file changes, or shows, by this.
    """
    found = {}
    for path, change in {each.same_as: each for each in changes.values() if each.same_as}.items():
        own = changes.get(path)
        if change.kind == "write" and (own is None or own.kind in ("mode", "time")):
            with suppress(OSError):
                *names, name = nofollow.split(path)
                with nofollow.entered(root, names) as folder, nofollow.open_file(folder, name) as file:
                    info = os.fstat(file.fileno())
                    mode = own.mode if own and own.kind == "mode" else info.st_mode & 0o777
                    if (info.st_size, mode) == (change.size, change.mode) and checksum(file) == change.digest:
                        found[path] = change
    return found


def _make(folder: int, name: str, change: Change, blobs: Blobs) -> None:
    if change.kind == "write":
        with blobs.open(change.digest) as content:
            make_file(folder, name, content, change.mode & 0o777)
    elif change.kind == "link":
        make_link(folder, name, change.target)
    elif change.kind == "fifo":
        with as_owner():
            os.mkfifo(name, dir_fd=folder)
        with nofollow.held(folder, name, stat.S_IFIFO) as handle:
            nofollow.chmod(handle, change.mode & 0o777)
    else:
        make_folder(folder, name, replace=False)


def _make_hard_link(folder: int, name: str, root: int, other: str) -> None:
    *names, last = nofollow.split(other)
    with nofollow.entered(root, names) as source, as_owner():
        os.link(last, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)


def _remove_bytecode(root: int, changes: Mapping[str, Change]) -> None:
    """Python runs an old .pyc in place of a source that has its size and time, and a candidate can choose both."""
    modules = defaultdict(set)
    for path, change in changes.items():
        if path.endswith(".py") and change.mtime is not None:
            above, name = posixpath.split(path)
            modules[posixpath.join(above, "__pycache__")].add(name.partition(".")[0])
    for cache, stems in modules.items():
        with _existing(root, nofollow.split(cache)) as folder:
            for name in os.listdir(nofollow.named(folder)) if folder is not None else ():
                if name.partition(".")[0] in stems and f"{cache}/{name}" not in changes:
                    _clear(folder, name, "delete")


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
            if replace:  # a candidate's mode must not hide a lane
                nofollow.unlock(folder, 0o500)
            stack.enter_context(nofollow.unlocked(folder, 0o700))
        yield folder, last


@contextmanager
def _existing(root: int, names: Sequence[str]) -> Iterator[int | None]:
    """The folder that the names lead to, unlocked meanwhile. None if they lead to anything else."""
    with ExitStack() as stack:
        folder = root
        for name in names:
            if not _is_folder(folder, name):
                yield None
                return
            folder = stack.enter_context(nofollow.held(folder, name))
            stack.enter_context(nofollow.unlocked(folder, 0o700))
        yield folder


def _clear(folder: int | None, name: str, kind: str) -> None:
    info = nofollow.look(folder, name)
    if info is None:
        return
    try:
        with as_owner():
            if not stat.S_ISDIR(info.st_mode):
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
    with as_owner():
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            while chunk := content.read(CHUNK):
                while chunk:  # a disk that is filling up takes a part, and refuses only the next write
                    chunk = chunk[os.write(fd, chunk) :]
            os.fchmod(fd, mode)
        finally:
            os.close(fd)


def make_link(folder: int, name: str, target: str) -> None:
    with as_owner():
        os.symlink(target, name, dir_fd=folder)


def _set_mode(root: int, path: str, mode: int) -> None:
    *names, name = nofollow.split(path)
    with nofollow.entered(root, names) as folder:
        kind, bits = (stat.S_IFDIR, 0o7777) if _is_folder(folder, name) else (stat.S_IFREG, 0o777)
        with nofollow.held(folder, name, kind) as handle:
            nofollow.chmod(handle, mode & bits)


def _set_time(folder: int | None, name: str, mtime: int | None) -> None:
    """The path is missing if it is a new folder, and the policy dropped all that was in it."""
    if mtime is not None and nofollow.look(folder, name):
        with as_owner():
            os.utime(name, ns=(mtime, mtime), dir_fd=folder, follow_symlinks=False)
