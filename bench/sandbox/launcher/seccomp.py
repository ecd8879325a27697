"""The system-call filter: a list of rules, compiled to classic BPF."""

import errno
import socket
import struct
from collections.abc import Iterable

from . import linux

Instruction = tuple[int, int, int, int]  # operation, jump if true, jump if false, operand
Rule = tuple[str, list[Instruction]]  # a system call, and the code that decides it

_LOAD, _JUMP, _EQUAL, _AT_LEAST, _ANY_BIT, _RETURN = 0x20, 0x05, 0x15, 0x35, 0x45, 0x06
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)

# New namespaces and mounts would undo the sandbox; the rest is kernel surface that no task needs.
_FORBIDDEN = """mount umount2 pivot_root unshare setns open_tree open_tree_attr move_mount fsopen fsconfig fsmount
    fspick mount_setattr open_by_handle_at keyctl add_key request_key bpf perf_event_open userfaultfd fanotify_init
    io_uring_setup kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff reboot syslog
    acct quotactl"""
# Memory that no process is charged for, so that only a cgroup can count it.
_UNCOUNTED = "memfd_secret msgget semget"
# With one uid these can only fail, and package managers stop when they do.
_IMITATED = "chown fchown lchown fchownat setuid setgid setreuid setregid setresuid setresgid setgroups"
_PUSH_TO_TERMINAL = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX


def _fail(code: int) -> Instruction:
    return (_RETURN, 0, 0, 0x00050000 | code)


def answer(names: str, code: int) -> list[Rule]:
    """These calls do nothing, and return this errno; 0 is success."""
    return [(name, [_fail(code)]) for name in names.split()]


def refuse_bits(name: str, argument: int, bits: int) -> Rule:
    return name, [(_LOAD, 0, 0, 16 + 8 * argument), (_ANY_BIT, 0, 1, bits), _fail(errno.EPERM), _ALLOW]


def _choose(argument: int, values: tuple[int, ...], match: Instruction, other: Instruction) -> list[Instruction]:
    tests = [(_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)]
    return [(_LOAD, 0, 0, 16 + 8 * argument), *tests, other, match]


def allow_only(name: str, argument: int, values: tuple[int, ...], code: int = errno.EPERM) -> Rule:
    return name, _choose(argument, values, _ALLOW, _fail(code))


def rules(*, counted: bool, imitate_root: bool) -> list[Rule]:
    """What every sandbox gets. `counted`: a cgroup counts its memory."""
    # Other families, such as vsock, are not confined by a network namespace.
    families = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    return [
        ("ioctl", _choose(1, _PUSH_TO_TERMINAL, _fail(errno.EPERM), _ALLOW)),
        ("prlimit64", _choose(0, (1,), _fail(errno.EPERM), _ALLOW)),  # a CPU limit would kill the init, as a host can
        refuse_bits("clone", 0, sum(linux.NAMESPACES.values())),
        allow_only("socket", 0, families, errno.EAFNOSUPPORT),
        *answer("clone3", errno.ENOSYS),  # its flags are out of a filter's sight; libc falls back to clone
        *answer(_FORBIDDEN, errno.EPERM),
        *answer("" if counted else _UNCOUNTED, errno.ENOSYS),
        *answer(_IMITATED if imitate_root else "", 0),
    ]


def among_the_hosts_processes() -> list[Rule]:
    """What a sandbox with no namespaces could otherwise do to its user's other processes, and Landlock allows."""
    own_only = ("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr")
    return [
        *(allow_only(name, 0, (0,)) for name in own_only),
        *answer("setpriority ioprio_set setxattr lsetxattr fsetxattr setxattrat", errno.EPERM),
        *answer("shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl", errno.ENOSYS),
        *answer("mq_open mq_unlink", errno.ENOSYS),
    ]


def on_the_hosts_network(may_listen: bool) -> list[Rule]:
    """For one command in a sandbox with no network namespace: it can start no connection, and send no datagram."""
    streams = tuple(socket.SOCK_STREAM | a | b for a in (0, socket.SOCK_CLOEXEC) for b in (0, socket.SOCK_NONBLOCK))
    # Type, then protocol: SCTP is a stream too, and can connect in other ways.
    tcp = _choose(1, streams, (_JUMP, 0, 0, 0), _fail(errno.EACCES)) + allow_only("", 2, (0, socket.IPPROTO_TCP))[1]
    return [
        ("socket", tcp if may_listen else [_fail(errno.EACCES)]),
        allow_only("socketpair", 1, streams),  # a pair of datagram sockets can be aimed elsewhere
        *answer("connect", errno.EACCES),
        *(refuse_bits(name, at, socket.MSG_FASTOPEN) for name, at in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3))),
    ]


def assemble(table: Iterable[Rule], machine: str = linux.MACHINE) -> bytes:
    """The first rule for a call decides it. Calls with no rule are allowed, and those of any other ABI refused."""
    program = [
        (_LOAD, 0, 0, 4),
        (_EQUAL, 1, 0, _ARCHITECTURES[machine]),
        _fail(errno.ENOSYS),
        (_LOAD, 0, 0, 0),
        (_AT_LEAST, 0, 1, 0x40000000),  # x32
        _fail(errno.ENOSYS),
    ]
    for name, decision in table:
        if (number := linux.number(name, machine)) >= 0:
            program += [(_EQUAL, 0, len(decision), number), *decision]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, _ALLOW])
