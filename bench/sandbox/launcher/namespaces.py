"""The `namespaces` level: become pid 1 of new namespaces, build the root, and give up every privilege."""

import contextlib
import functools
import os
import signal
import socket
import sys

from . import init, linux, messages, mounts, root, seccomp
from .messages import Message

_IMITATION_OF_ROOT = (
    linux.CHOWN,
    linux.DAC_OVERRIDE,
    linux.FOWNER,
    linux.FSETID,
    linux.KILL,
    linux.NET_BIND_SERVICE,
    linux.SYS_CHROOT,
)


def fork(spec: Message) -> tuple[int, dict[str, int]]:
    """Like os.fork. The child returns once its ids are mapped, with the trees that only the server could open."""
    _filter(bool(spec["cgroup"]), spec["imitate_root"])  # compiled here, so that children inherit it
    trees: dict[str, int] = {}
    wait, go = os.pipe()
    pid = -1
    try:
        if spec["owner"][0] != os.geteuid():
            _open_as_root(spec, trees)
        pid = linux.fork_into(name for name in spec["namespaces"] if name != "cgroup")
        if pid == 0:
            os.close(go)
            if not os.read(wait, 1):
                os._exit(1)
            return 0, trees
        linux.map_ids(pid, spec["user"], spec["owner"])
        if spec["cgroup"]:
            linux.write(f"{spec['cgroup']}/cgroup.procs", str(pid))
        os.write(go, b"!")
        return pid, {}
    finally:
        if pid:
            messages.close_all([wait, go, *trees.values()])


def enter(spec: Message, trees: dict[str, int]) -> tuple[Message, dict[str, int]]:
    """Runs in the child. Returns what the harness needs to know, and the descriptors that it needs to hold."""
    linux.unshare("cgroup")  # only now, in the cgroup that it should see as the root
    linux.mount("", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    paths = root.open_sources(spec, trees)
    uid, gid = spec["user"]
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    linux.prctl(linux.PARENT_DEATH_SIGNAL, signal.SIGKILL)  # after the change of uid, which would clear it

    made, handles = root.build(spec, paths, trees)
    socket.sethostname("bench")
    if "net" in spec["namespaces"]:
        linux.raise_loopback()
    handles["proc"] = os.open("/proc", os.O_RDONLY)
    handles["top"] = os.open("/", os.O_PATH)
    with contextlib.suppress(FileNotFoundError):
        handles["shm"] = os.open("/proc/sysvipc/shm", os.O_RDONLY)

    init.set_limits(spec)
    linux.limit_capabilities(_IMITATION_OF_ROOT if spec["imitate_root"] else ())
    linux.prctl(linux.NO_NEW_PRIVS, 1)
    if spec["seccomp"]:
        linux.install_filter(_filter(bool(spec["cgroup"]), spec["imitate_root"]))
    return {"made": made, "pid": 1}, handles


def seal_interpreter() -> None:
    """Put this Python's executable on a read-only mount, for the server to exec it again from there.

    A forked guest can reach the server's executable as /proc/self/exe, on the host's own mount, and could change
    the mode of a Python that belongs to the same user.
    """
    executable, ids = os.path.realpath(sys.executable), (os.geteuid(), os.getegid())
    linux.unshare("user", "mount")
    linux.map_ids("self", ids, ids)
    mounts.bind(executable, executable)
    mounts.add_flags(executable, linux.READ_ONLY)


def refusal() -> str:
    """What the kernel says to the least that a sandbox needs, or nothing if it agrees. For a throw-away process."""
    ids = (os.geteuid(), os.getegid())
    try:
        linux.unshare(*linux.NAMESPACES.keys() - {"net"})
        linux.map_ids("self", ids, ids)
        if os.fork():  # only a child is in the new pid namespace, so it answers
            os.wait()
            os._exit(0)
        linux.mount("proc", "/proc", "proc", linux.NO_SUID | linux.NO_DEVICES | linux.NO_EXEC)
    except OSError as error:
        return messages.describe(error)
    return ""


@functools.cache
def _filter(counted: bool, imitate_root: bool) -> bytes:
    return seccomp.assemble(seccomp.rules(counted=counted, imitate_root=imitate_root))


def _open_as_root(spec: Message, trees: dict[str, int]) -> None:
    """Root hands a sandbox what its unprivileged uid could not reach, readable as it is for the files' owner."""
    shifted = {f"mount {index}" for index, mount in enumerate(spec["mounts"]) if not mount["system"]}
    for name, source, _ in root.sources(spec, system=False):
        try:
            trees[name] = linux.clone_tree(source)
        except OSError:
            return  # root in a container, or an older kernel: the child tries for itself
        status = os.fstat(trees[name])
        if name in shifted and status.st_uid != spec["owner"][0]:
            with contextlib.suppress(OSError):  # not every file system can; then only what anyone may read is readable
                linux.shift_ids(trees[name], _id_shift((status.st_uid, status.st_gid), tuple(spec["owner"])))


@functools.cache
def _id_shift(stored: tuple[int, int], seen: tuple[int, int]) -> int:
    """A user namespace that serves only as a mapping of ids."""
    pid = linux.fork_into(["user"])
    if pid == 0:
        linux.prctl(linux.PARENT_DEATH_SIGNAL, signal.SIGKILL)
        signal.pause()
        os._exit(0)
    try:
        linux.map_ids(pid, stored, seen)
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    finally:
        os.kill(pid, signal.SIGKILL)
