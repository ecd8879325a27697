"""The system calls that the standard library lacks. No other module uses ctypes."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
from collections.abc import Iterable

NAMESPACES = {
    "user": 0x10000000,
    "mount": 0x00020000,
    "pid": 0x20000000,
    "net": 0x40000000,
    "ipc": 0x08000000,
    "uts": 0x04000000,
    "cgroup": 0x02000000,
}
READ_ONLY, NO_SUID, NO_DEVICES, NO_EXEC = 1, 2, 4, 8  # the same bits for mount() and mount_setattr()
REMOUNT, BIND, MOVE, RECURSIVE, UNBINDABLE, PRIVATE = 0x20, 0x1000, 0x2000, 0x4000, 0x20000, 0x40000
PARENT_DEATH_SIGNAL, DUMPABLE, SECUREBITS, SUBREAPER, NO_NEW_PRIVS = 1, 4, 28, 36, 38
CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, NET_BIND_SERVICE, SYS_CHROOT = 0, 1, 3, 4, 5, 10, 18

MACHINE = os.uname().machine if hasattr(os, "uname") else ""
MACHINES = ("x86_64", "aarch64")

# The number on x86_64 and on aarch64; -1 where there is no such call. From 424 on they are the same everywhere.
# fmt: off
_NUMBERS = {
    "acct": (163, 89), "add_key": (248, 217), "bpf": (321, 280), "chown": (92, -1), "clone": (56, 220),
    "delete_module": (176, 106), "fanotify_init": (300, 262), "fchown": (93, 55), "fchownat": (260, 54),
    "finit_module": (313, 273), "init_module": (175, 105), "ioctl": (16, 29), "kexec_file_load": (320, 294),
    "kexec_load": (246, 104), "keyctl": (250, 219), "lchown": (94, -1), "memfd_create": (319, 279),
    "mount": (165, 40), "msgget": (68, 186), "open_by_handle_at": (304, 265), "perf_event_open": (298, 241),
    "pivot_root": (155, 41), "quotactl": (179, 60), "reboot": (169, 142), "request_key": (249, 218),
    "semget": (64, 190), "setgid": (106, 144), "setgroups": (116, 159), "setns": (308, 268),
    "setregid": (114, 143), "setresgid": (119, 149), "setresuid": (117, 147), "setreuid": (113, 145),
    "setuid": (105, 146), "shmget": (29, 194), "socket": (41, 198), "swapoff": (168, 225), "swapon": (167, 224),
    "syslog": (103, 116), "umount2": (166, 39), "unshare": (272, 97), "userfaultfd": (323, 282),
    "connect": (42, 203), "socketpair": (53, 199), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "prlimit64": (302, 261), "setpriority": (141, 140), "ioprio_set": (251, 30), "sched_setaffinity": (203, 122),
    "sched_setscheduler": (144, 119), "sched_setparam": (142, 118), "sched_setattr": (314, 274),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "shmat": (30, 196), "shmctl": (31, 195), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
} | {name: (number, number) for name, number in {
    "io_uring_setup": 425, "open_tree": 428, "move_mount": 429, "fsopen": 430, "fsconfig": 431, "fsmount": 432,
    "fspick": 433, "clone3": 435, "mount_setattr": 442, "memfd_secret": 447, "open_tree_attr": 467,
    "landlock_create_ruleset": 444, "landlock_add_rule": 445, "landlock_restrict_self": 446, "setxattrat": 463,
    "close_range": 436,
}.items()}
# fmt: on

_CWD, _EMPTY_PATH, _RECURSIVELY = -100, 0x1000, 0x8000

# PyDLL keeps the interpreter lock during a call, as a fork needs.
_libc = ctypes.PyDLL(None, use_errno=True) if os.name == "posix" else ctypes.pythonapi


def number(name: str, machine: str = MACHINE) -> int:
    return _NUMBERS[name][MACHINES.index(machine)]


def _call(function: str, what: str, *args: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*[ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args])
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{what}: {os.strerror(code)}")
    return result


def _syscall(name: str, what: str, *args: int | bytes | None) -> int:
    return _call("syscall", f"{name} {what}".rstrip(), number(name), *args)


def fork_into(namespaces: Iterable[str]) -> int:
    """Like os.fork, but the child starts in new namespaces. The caller must have no other thread."""
    ctypes.pythonapi.PyOS_BeforeFork()
    pid = -1
    try:
        pid = _syscall("clone", "new namespaces", sum(NAMESPACES[n] for n in namespaces) | signal.SIGCHLD, 0, 0, 0, 0)
    finally:
        (ctypes.pythonapi.PyOS_AfterFork_Parent if pid else ctypes.pythonapi.PyOS_AfterFork_Child)()
    return pid


def unshare(*namespaces: str) -> None:
    _syscall("unshare", " ".join(sorted(namespaces)), sum(NAMESPACES[name] for name in namespaces))


def map_ids(pid: int | str, inside: tuple[int, int], outside: tuple[int, int]) -> None:
    """Give a new user namespace exactly one uid and one gid."""
    maps = {"setgroups": "deny", "uid_map": f"{inside[0]} {outside[0]} 1", "gid_map": f"{inside[1]} {outside[1]} 1"}
    for name, text in maps.items():
        write(f"/proc/{pid}/{name}", text)


def write(path: str, text: str) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    try:
        os.write(fd, text.encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(fd)


def mount(source: str, dest: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    what = f"{kind or source} on {dest}"
    _syscall("mount", what, os.fsencode(source), os.fsencode(dest), kind.encode(), flags, options.encode() or None)


def clone_tree(path: str) -> int:
    """A detached copy of the mounts at `path`, to be attached later, in any namespace."""
    return _syscall("open_tree", path, _CWD, os.fsencode(path), 1 | os.O_CLOEXEC | _RECURSIVELY)


def restrict_tree(tree: int, flags: int) -> None:
    _set_attributes(tree, flags, propagation=PRIVATE)


def shift_ids(tree: int, user_namespace: int) -> None:
    _set_attributes(tree, 0x100000, user_namespace=user_namespace)


def _set_attributes(tree: int, attributes: int, propagation: int = 0, user_namespace: int = 0) -> None:
    request = struct.pack("4Q", attributes, 0, propagation, user_namespace)
    _syscall("mount_setattr", "", tree, b"", _EMPTY_PATH | _RECURSIVELY, request, len(request))


def attach(tree: int, dest: str) -> None:
    from_fd, follow_links = 0x04, 0x10
    _syscall("move_mount", dest, tree, b"", _CWD, os.fsencode(dest), from_fd | follow_links)


def pivot_root() -> None:
    """Make the current folder the root. The old one stays on top of it until `detach_old_root`."""
    _syscall("pivot_root", "", b".", b".")


def detach_old_root() -> None:
    _syscall("umount2", "the old root", b".", 2)


def close_from(first: int) -> None:
    """Close every descriptor from this one up. Some builds of os.closerange would try a million numbers."""
    try:
        _syscall("close_range", "", first, 0xFFFFFFFF, 0)
    except (OSError, ValueError):  # before Linux 5.9, or on a machine whose numbers we lack
        os.closerange(first, max(map(int, os.listdir("/proc/self/fd"))) + 1)


def raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up, running


def prctl(option: int, value: int, argument: int = 0) -> None:
    _call("prctl", f"prctl {option}", option, value, argument, 0, 0)


def limit_capabilities(keep: tuple[int, ...], *, ambient: bool = False) -> None:
    """Give up every capability but `keep`, for good. Ambient ones last through exec under any uid."""
    for capability in range(64):
        if capability not in keep and _libc.prctl(24, capability, 0, 0, 0) < 0:  # PR_CAPBSET_DROP
            break
    mask = sum(1 << capability for capability in keep)
    sets = struct.pack("6I", mask, mask, mask if ambient else 0, 0, 0, 0)
    _call("capset", "capset", struct.pack("Ii", 0x20080522, 0), sets)
    for capability in keep if ambient else ():
        prctl(47, 2, capability)  # PR_CAP_AMBIENT_RAISE


def install_filter(program: bytes) -> None:
    address = ctypes.cast(ctypes.c_char_p(program), ctypes.c_void_p).value
    _call("prctl", "seccomp", 22, 2, struct.pack("HP", len(program) // 8, address), 0, 0)


def landlock_version() -> int:
    """0 where there is none."""
    try:
        return _syscall("landlock_create_ruleset", "", None, 0, 1)
    except OSError:
        return 0


def landlock_create(governed: bytes) -> int:
    return _syscall("landlock_create_ruleset", "", governed, len(governed), 0)


def landlock_allow(ruleset: int, beneath: bytes) -> None:
    _syscall("landlock_add_rule", "", ruleset, 1, beneath, 0)


def landlock_restrict(ruleset: int) -> None:
    _syscall("landlock_restrict_self", "", ruleset, 0)
    os.close(ruleset)


def flush_file_system(fd: int) -> None:
    """Through a library object of its own, which lets other threads run meanwhile."""
    if ctypes.CDLL(None, use_errno=True).syncfs(fd) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def set_file_ids(uid: int, gid: int) -> tuple[int, int]:
    """Act on files as these ids, in this thread alone. Returns the ids that it had."""
    return _libc.setfsuid(uid), _libc.setfsgid(gid)
