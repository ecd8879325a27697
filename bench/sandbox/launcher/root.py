"""Builds a sandbox's file system, inside its new mount namespace.

Each part first gets its flags apart from the others: as a detached mount, or else in a staging folder. The parts are
then put in place from within a chroot that has no /proc yet. So no link in an image can make us create or mount
anything outside.
"""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping

from . import linux, mounts
from .messages import Message

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_PLAIN = linux.NO_SUID | linux.NO_DEVICES
_FOLDER = os.O_RDONLY | os.O_DIRECTORY


def sources(spec: Message, *, system: bool = True) -> Iterator[tuple[str, str, int]]:
    """All that comes from the host: its name in the staging folder, its path, and the mount's flags."""
    yield from _of_volumes(spec)
    for index, mount in enumerate(spec["mounts"]):
        if system or not mount["system"]:
            yield f"mount {index}", mount["source"], _PLAIN | linux.READ_ONLY
    for device in _DEVICES if system else ():
        yield device, f"/dev/{device}", linux.NO_SUID | linux.READ_ONLY


def _of_volumes(spec: Message) -> Iterator[tuple[str, str, int]]:
    if spec["store"]:
        yield "store", spec["store"], _PLAIN
    for index, volume in enumerate(spec["volumes"]):
        for depth, layer in enumerate(volume["layers"]):
            yield f"{index}.{depth}", layer, _PLAIN | linux.READ_ONLY


def open_sources(spec: Message, trees: dict[str, int]) -> dict[str, int]:
    """Add each source to `trees`, as a detached mount. Returns, as open paths, those for which the kernel refuses."""
    paths = {}
    for name, source, _ in sources(spec):
        if name not in trees:
            try:
                trees[name] = linux.clone_tree(source)
            except OSError:
                paths[name] = os.open(source, os.O_PATH)
    return paths


def build(spec: Message, paths: Mapping[str, int], trees: Mapping[str, int]) -> tuple[list[str], dict[str, int]]:
    """Returns the paths that were made as mount points, and the harness's handles on the volumes."""
    detached = _stage(spec, paths, trees)
    if not spec["store"]:  # all that can be written lives in one store, which is the quota
        megabytes = spec["limits"]["disk_mb"]
        os.mkdir("store")
        linux.mount("bench", "store", "tmpfs", _PLAIN, f"size={megabytes}m,nr_inodes={megabytes * 256 + 64}")
    handles = {"store": os.open("store", _FOLDER)}
    top = "root"
    for index, volume in enumerate(spec["volumes"]):
        _volume(index, volume, handles)
        if volume["path"] == "/":
            top = f"volume {index}"
    if top == "root":
        os.mkdir(top)
        linux.mount("bench", top, "tmpfs", _PLAIN, "mode=755")

    old_root, new_root = os.open("/", os.O_PATH), os.open(top, os.O_PATH)
    os.chroot(top)  # the current folder stays outside, so a relative path names a part and an absolute one its place
    made = _assemble(spec["root"], detached)
    if top == "root":
        mounts.add_flags("/", linux.READ_ONLY)
    os.fchdir(old_root)
    os.chroot(".")
    os.fchdir(new_root)
    linux.pivot_root()
    linux.detach_old_root()
    os.chdir("/")
    return made, handles


def _stage(spec: Message, paths: Mapping[str, int], trees: Mapping[str, int]) -> dict[str, int]:
    """Give each source its flags. Returns those that can stay detached; the rest are in the staging folder.

    That folder becomes the current one. Any folder will do to put it on.
    """
    linux.mount("bench", "/tmp", "tmpfs", _PLAIN)
    linux.mount("", "/tmp", flags=linux.UNBINDABLE)  # or a source that holds /tmp would bring it along
    os.chdir("/tmp")
    detached, used_by_path = {}, {name for name, _, _ in _of_volumes(spec)}
    for name, source, flags in sources(spec):
        is_restricted = name in trees and mounts.restrict_detached(trees[name], flags)
        if is_restricted and name not in used_by_path:
            detached[name] = trees[name]
            continue
        fd = trees[name] if name in trees else paths[name]
        try:
            (os.mkdir if os.path.isdir(fd) else os.mknod)(name)
            if name in trees:
                linux.attach(fd, name)
            else:
                mounts.bind(f"/proc/self/fd/{fd}", name)
            if not is_restricted:
                mounts.restrict(name, flags)
        except OSError as error:
            raise OSError(error.errno, error.strerror, source) from None
    return detached


def _volume(index: int, volume: Message, handles: dict[str, int]) -> None:
    """Set a volume up in the store. The sandbox gets a second mount of it, so the harness's has no submounts."""
    name, path = f"store/{index}", volume["path"]
    os.mkdir(name)
    if volume["layers"]:
        layers = [f"{index}.{depth}" for depth in range(len(volume["layers"]))]
        for folder in (f"{name}.upper", f"{name}.work", f"{index}.base"):
            os.mkdir(folder)
        lower = "userxattr,lowerdir=" + ":".join(layers)
        linux.mount("bench", name, "overlay", _PLAIN, f"{lower},upperdir={name}.upper,workdir={name}.work,volatile")
        if len(layers) > 1:
            linux.mount("bench", f"{index}.base", "overlay", _PLAIN | linux.READ_ONLY, lower)
        handles[f"upper {path}"] = os.open(f"{name}.upper", _FOLDER)
        handles[f"base {path}"] = os.open(f"{index}.base" if len(layers) > 1 else layers[0], _FOLDER)
    handles[f"root {path}"] = os.open(name, _FOLDER)
    os.mkdir(f"volume {index}")
    mounts.bind(name, f"volume {index}")
    if volume["frozen"]:
        mounts.add_flags(f"volume {index}", linux.READ_ONLY | linux.NO_EXEC)


def _assemble(operations: list[list[str]], detached: Mapping[str, int]) -> list[str]:
    if os.path.islink("/proc"):
        raise OSError(0, "the image's /proc is a link")
    made: list[str] = []
    _make("/proc", made)
    _devices(detached, made)
    for action, path, argument in operations:
        if action == "attach":
            _mount_point(path, made, folder=os.path.isdir(detached.get(argument, argument)))
            _attach(argument, path, detached)
        elif action == "hide":
            _hide(path)
        elif action == "folder":
            _make(path, made)
        elif action == "write":
            _make(os.path.dirname(path), made)
            linux.write(path, argument)
        elif not os.path.lexists(path):  # a link, which a mount may have brought already
            _make(os.path.dirname(path), made)
            os.symlink(argument, path)
            made.append(path)
    mounts.add_flags("/dev", linux.READ_ONLY)
    linux.mount("proc", "/proc", "proc", _PLAIN | linux.NO_EXEC)  # allowed only while the host's is still there
    return made


def _devices(detached: Mapping[str, int], made: list[str]) -> None:
    _mount_point("/dev", made)
    linux.mount("bench", "/dev", "tmpfs", linux.NO_SUID, "mode=755")
    for device in _DEVICES:
        os.mknod(f"/dev/{device}")
        _attach(device, f"/dev/{device}", detached)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    linux.mount("devpts", "/dev/pts", "devpts", linux.NO_SUID | linux.NO_EXEC, "ptmxmode=0666,mode=620,max=64")


def _attach(part: str, path: str, detached: Mapping[str, int]) -> None:
    if part in detached:
        linux.attach(detached[part], path)
    else:
        mounts.move(part, path)


def _mount_point(path: str, made: list[str], *, folder: bool = True) -> None:
    if not _make(path, made, folder=folder) and os.path.samefile(path, "/"):
        raise OSError(0, f"the image's {path} is a link to /")


def _make(path: str, made: list[str], *, folder: bool = True) -> bool:
    """Whether it was missing."""
    try:
        os.stat(path)
    except FileNotFoundError:
        _make(os.path.dirname(path), made)
        (os.mkdir if folder else os.mknod)(path)
        made.append(path)
        return True
    return False


def _hide(path: str) -> None:
    # What we cannot reach, with every capability, no process in the sandbox can.
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        try:
            mode = os.lstat(path).st_mode
        except PermissionError:
            return
        if stat.S_ISDIR(mode):
            linux.mount("bench", path, "tmpfs", _PLAIN | linux.READ_ONLY, "mode=555")
        else:
            linux.mount("/dev/null", path, flags=linux.BIND)
