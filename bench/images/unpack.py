"""Turn a layer's archive into a folder that overlayfs can stack. Nothing in the archive can land outside it.

Every file belongs to the one id behind the sandboxes. Devices, FIFOs and files' set-id bits are left out.
"""

import os
import stat
from contextlib import ExitStack
from pathlib import Path
from tarfile import TarInfo
from typing import BinaryIO, cast

from bench.core.errors import InputError
from bench.images.image import Layer
from bench.images.stream import TarStream, decompressed
from bench.sandbox import as_owner, owner
from bench.workspace import apply, links, nofollow
from bench.workspace.nofollow import OPAQUE

WHITEOUT = ".wh."
EMPTIED = ".wh..wh..opq"


class LinkLeavesLayer(InputError):
    """A hard link to a file that is not in the same archive."""


def measure(file: BinaryIO, where: object) -> Layer:
    """Read the whole archive, and refuse it now if it could not be unpacked later."""
    size, files = 0, set()
    with decompressed(file, where) as plain:
        stream = TarStream(plain, where)
        for path, member in stream.members():
            size += -(-max(member.size, 1) // 4096) * 4096
            if member.islnk() and stream.path(member.linkname) not in files:
                problem = f"{path!r} is a hard link to a file that is not in its layer; do not use it"
                raise LinkLeavesLayer(where, problem)
            if not member.isdir():
                files.add(path)
    return Layer(stream.digest, size)


def unpack(file: BinaryIO, layer: Layer, folder: Path, where: object) -> None:
    folder.mkdir()
    folder.chmod(0o755)
    os.chown(folder, *owner())
    with nofollow.opened(folder) as root, decompressed(file, where) as plain, ExitStack() as inside:
        stream, current, parent = TarStream(plain, where), None, root
        for path, member in stream.members():
            above, _, name = path.rpartition("/")
            if above != current:
                inside.close()
                current, (parent, _) = above, inside.enter_context(apply.parent(root, _real(root, path), replace=True))
            if name.startswith(WHITEOUT):
                _white_out(parent, name)
            else:
                _place(stream, member, root, parent, name)
    if stream.digest != layer.digest:
        raise InputError(where, "does not match its digest; get a fresh bundle, or `image rm` and get its images again")


def _real(root: int, path: str) -> str:
    """An entry may lie behind a link in its own layer. That link is read with the layer as "/"."""
    above, _, name = path.rpartition("/")
    return f"{links.in_image(root, '/' + above)}/{name}".lstrip("/")


def _white_out(parent: int, name: str) -> None:
    """A whiteout hides what is in the layers below, never what is in its own."""
    hidden = name.removeprefix(WHITEOUT)
    if name == EMPTIED:
        with nofollow.unlocked(parent, 0o700):
            os.setxattr(nofollow.named(parent), OPAQUE, b"y")
    elif hidden in ("", ".", "..") or hidden.startswith(WHITEOUT):
        return
    elif (found := nofollow.look(parent, hidden)) is None:
        with as_owner():
            os.mknod(hidden, stat.S_IFCHR, 0, dir_fd=parent)
    elif stat.S_ISDIR(found.st_mode):
        with nofollow.held(parent, hidden) as handle:
            _white_out(handle, EMPTIED)


def _place(stream: TarStream, member: TarInfo, root: int, parent: int, name: str) -> None:
    found = nofollow.look(parent, name)
    if member.isdir():
        apply.make_folder(parent, name, replace=True)
        with nofollow.held(parent, name) as handle:
            nofollow.chmod(handle, member.mode & 0o3777 | 0o500)
            if found and stat.S_ISCHR(found.st_mode):  # whited out, then made again
                _white_out(handle, EMPTIED)
        return
    source = _real(root, stream.path(member.linkname)) if member.islnk() else ""
    if source and source == _real(root, stream.path(member.name)):
        return  # tar writes a file that it was given twice as a link to itself
    if found:
        nofollow.remove(parent, name)
    if member.islnk():
        *above, last = nofollow.split(source)
        with nofollow.entered(root, above) as folder, as_owner():
            if nofollow.look(folder, last):  # else it was a device
                os.link(last, name, src_dir_fd=folder, dst_dir_fd=parent, follow_symlinks=False)
    elif member.issym():
        apply.make_link(parent, name, member.linkname)
    elif member.isreg():
        apply.make_file(parent, name, cast(BinaryIO, stream.tar.extractfile(member)), member.mode & 0o777 | 0o400)
        os.utime(name, (member.mtime, member.mtime), dir_fd=parent, follow_symlinks=False)  # .pyc files go by it
