"""The levels without namespaces, `landlock` and `process`: volumes are plain folders, and the init is a subreaper."""

import contextlib
import os

from . import init, landlock, linux, seccomp
from .messages import Message

_NO_SETUID_FIXUP = 4


def fork(spec: Message) -> tuple[int, dict[str, int]]:
    return os.fork(), {}


def enter(spec: Message, trees: dict[str, int]) -> tuple[Message, dict[str, int]]:
    os.setsid()
    linux.prctl(linux.SUBREAPER, 1)
    if spec["cgroup"]:
        linux.write(f"{spec['cgroup']}/cgroup.procs", str(os.getpid()))
    if spec["owner"][0] != os.geteuid():
        _leave_root(*spec["owner"])
    elif spec["landlock"]:
        linux.limit_capabilities(())
    os.chdir(spec["store"])
    handles = {"store": os.open(".", os.O_RDONLY), "proc": os.open("/proc", os.O_RDONLY)}
    handles["top"] = os.open("/", os.O_PATH)
    for index, volume in enumerate(spec["volumes"]):
        os.mkdir(str(index))
        handles[f"root {volume['path']}"] = os.open(str(index), os.O_RDONLY)
    init.set_limits(spec)
    linux.prctl(linux.NO_NEW_PRIVS, 1)
    if spec["landlock"]:
        landlock.confine(spec)
    if spec["seccomp"]:
        rules = seccomp.rules(counted=bool(spec["cgroup"]), imitate_root=False)
        linux.install_filter(seccomp.assemble([*seccomp.among_the_hosts_processes(), *rules]))
    return {"made": [], "pid": os.getpid()}, handles


def _leave_root(uid: int, gid: int) -> None:
    """Take the unprivileged uid. With no mounts to bring them near, Python and the store may lie in folders that
    only root can enter, so the right to pass file modes stays."""
    with contextlib.suppress(PermissionError):
        linux.prctl(linux.SECUREBITS, _NO_SETUID_FIXUP)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    with contextlib.suppress(PermissionError):
        linux.limit_capabilities((linux.DAC_OVERRIDE,), ambient=True)
        return
    linux.limit_capabilities(())
