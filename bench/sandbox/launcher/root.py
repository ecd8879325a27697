"""Builds a sandbox's file system, inside its new mount namespace.

Everything from the host is first held as a detached tree, and attached only after the host's root is gone. So no
link in an image can make us create or mount anything outside.
"""

import contextlib
import os
import stat
from collections.abc import Iterator

from . import linux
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
    """All that comes from the host: a name, the path, and the mount's attributes."""
    if spec["store"]:
        yield "store", spec["store"], _PLAIN
    for index, volume in enumerate(spec["volumes"]):
        for depth, layer in enumerate(volume["layers"]):
            yield f"layer {index} {depth}", layer, _PLAIN | linux.READ_ONLY
    for index, mount in enumerate(spec["mounts"]):
        if system or not mount["system"]:
            yield f"mount {index}", mount["source"], _PLAIN | linux.READ_ONLY
    for device in _DEVICES if system else ():
        yield device, f"/dev/{device}", linux.NO_SUID | linux.READ_ONLY


def build(spec: Message, trees: dict[str, int]) -> tuple[list[str], dict[str, int]]:
    """Returns the paths that were made as mount points, and the harness's handles on the volumes."""
    # All that can be written lives in one store, which is the quota. Any folder will do to mount it on.
    if spec["store"]:
        linux.attach(trees["store"], "/tmp")
    else:
        megabytes = spec["limits"]["disk_mb"]
        linux.mount("bench", "/tmp", "tmpfs", _PLAIN, f"size={megabytes}m,nr_inodes={megabytes * 256 + 64}")
    os.chdir("/tmp")
    handles = {"store": os.open(".", _FOLDER)}
    image = None
    for index, volume in enumerate(spec["volumes"]):
        trees[f"volume {index}"] = _volume(index, volume, trees, handles)
        if volume["path"] == "/":
            image = trees[f"volume {index}"]

    made: list[str] = []
    _change_root(image, made)
    _devices(trees, made)
    for action, path, argument in spec["root"]:
        if action == "attach":
            _make(path, made, folder=stat.S_ISDIR(os.fstat(trees[argument]).st_mode))
            linux.attach(trees[argument], path)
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
    linux.make_read_only("/dev")
    if image is None:
        linux.make_read_only("/")
    return made, handles


def _volume(index: int, volume: Message, trees: dict[str, int], handles: dict[str, int]) -> int:
    """Set a volume up in the store. The sandbox gets a second mount of it, so the harness's has no submounts."""
    name, path = str(index), volume["path"]
    os.mkdir(name)
    if volume["layers"]:
        layers = [f"{name}.{depth}" for depth in range(len(volume["layers"]))]
        for folder in (*layers, f"{name}.upper", f"{name}.work", f"{name}.base"):
            os.mkdir(folder)
        for depth, layer in enumerate(layers):
            linux.attach(trees[f"layer {index} {depth}"], layer)
        lower = "userxattr,lowerdir=" + ":".join(layers)
        linux.mount("bench", name, "overlay", _PLAIN, f"{lower},upperdir={name}.upper,workdir={name}.work,volatile")
        if len(layers) > 1:
            linux.mount("bench", f"{name}.base", "overlay", _PLAIN | linux.READ_ONLY, lower)
        handles[f"upper {path}"] = os.open(f"{name}.upper", _FOLDER)
        handles[f"base {path}"] = os.open(f"{name}.base" if len(layers) > 1 else layers[0], _FOLDER)
    handles[f"root {path}"] = os.open(name, _FOLDER)
    return linux.clone_tree(name, linux.READ_ONLY | linux.NO_EXEC if volume["frozen"] else 0)


def _change_root(image: int | None, made: list[str]) -> None:
    os.mkdir("root")
    if image is None:
        linux.mount("bench", "root", "tmpfs", _PLAIN, "mode=755")
    else:
        linux.attach(image, "root")
    os.chdir("root")
    linux.pivot_root()
    if os.path.islink("/proc"):
        raise OSError(0, "the image's /proc is a link")
    _make("/proc", made)
    linux.mount("proc", "/proc", "proc", _PLAIN | linux.NO_EXEC)  # allowed only while the host's is still there
    linux.detach_old_root()
    os.chdir("/")


def _devices(trees: dict[str, int], made: list[str]) -> None:
    _make("/dev", made)
    linux.mount("bench", "/dev", "tmpfs", linux.NO_SUID, "mode=755")
    for device in _DEVICES:
        os.mknod(f"/dev/{device}")
        linux.attach(trees[device], f"/dev/{device}")
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    linux.mount("devpts", "/dev/pts", "devpts", linux.NO_SUID | linux.NO_EXEC, "ptmxmode=0666,mode=620,max=64")


def _make(path: str, made: list[str], *, folder: bool = True) -> None:
    if not os.access(path, os.F_OK, effective_ids=True):
        _make(os.path.dirname(path), made)
        (os.mkdir if folder else os.mknod)(path)
        made.append(path)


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
