"""A sandbox's first process. It starts commands for the harness, reports how they end, and reaps orphans."""

import contextlib
import errno
import fcntl
import importlib
import os
import resource
import select
import signal
import socket
import sys
import termios
from collections.abc import Iterator
from typing import NoReturn

from . import leftovers, linux, messages, seccomp
from .messages import Message

GUESTS = "_bench_guest"  # what `bench.guest` is called inside, where it must not shadow a candidate's modules

ALL_DEAD = b"!"  # an init's last word; one that ends without it was killed

_ALL_CHILDREN = 0x40000000  # __WALL: also those cloned to send no signal when they end
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def set_limits(spec: Message) -> None:
    limits = {resource.RLIMIT_CORE: 0}
    if spec["store"]:
        limits[resource.RLIMIT_FSIZE] = spec["limits"]["disk_mb"] << 20
    if spec["process_rlimit"]:
        limits[resource.RLIMIT_NPROC] = spec["limits"]["processes"] + 1
    elif (allowed := resource.getrlimit(resource.RLIMIT_NPROC)[0]) != resource.RLIM_INFINITY:
        # It counts all of the user's processes. Until the watchdog ends a fork bomb, a quarter is left for the harness.
        limits[resource.RLIMIT_NPROC] = allowed * 3 // 4
    for kind, value in limits.items():
        hard = resource.getrlimit(kind)[1]
        value = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(kind, (value, value))
    linux.prctl(linux.DUMPABLE, 0)  # so that nothing inside can trace us, or open our descriptors


def watch_children() -> int:
    """A descriptor that becomes readable when a child ends."""
    ended, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return ended


def reap(ended: int) -> Iterator[tuple[int, int]]:
    os.read(ended, 4096)
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            yield child[0], os.waitstatus_to_exitcode(child[1])


def serve(harness: socket.socket, spec: Message) -> NoReturn:
    """Until the harness hangs up, which it also does by dying."""
    signal.set_wakeup_fd(-1)
    os.closerange(3, harness.fileno())
    linux.close_from(harness.fileno() + 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # pid 1 gets only the signals that it handles
    sys.modules[GUESTS].__path__ = [spec["guests"]]
    try:
        _Init(harness).loop()
    finally:
        with contextlib.suppress(OSError):
            _kill_all(spec)
            harness.send(ALL_DEAD)
        os._exit(0)


def _kill_all(spec: Message) -> None:
    """Returns once nothing else in the sandbox is alive."""
    if spec["scoped_signals"]:
        leftovers.signal_all([-1], signal.SIGKILL)
    elif not spec["landlock"]:  # which hides /proc from us, so that the harness has to find them
        leftovers.kill_descendants()
    with contextlib.suppress(ChildProcessError):  # the kernel's word that we have no child left
        while True:
            os.waitid(os.P_ALL, 0, os.WEXITED | _ALL_CHILDREN)


class _Init:
    def __init__(self, harness: socket.socket) -> None:
        self.harness = harness
        self.ended = watch_children()
        self.sockets: dict[int, socket.socket] = {}  # by the pid of each running command
        self.poll = select.poll()
        self.poll.register(harness, select.POLLIN)
        self.poll.register(self.ended, select.POLLIN)

    def loop(self) -> None:
        while True:
            fd = self.poll.poll()[0][0]  # one at a time: handling it may close the others
            if fd == self.harness.fileno():
                self.handle(*messages.accept(self.harness))
            elif fd == self.ended:
                for pid, status in reap(self.ended):
                    if sock := self.sockets.pop(pid, None):
                        with contextlib.suppress(KeyError):
                            self.poll.unregister(sock)
                        _answer(sock, {"status": status})
            elif pids := [pid for pid, sock in self.sockets.items() if sock.fileno() == fd]:
                self.poll.unregister(fd)  # the harness hung up on this command
                leftovers.signal_all([-pids[0], pids[0]], signal.SIGKILL)
            elif not os.read(fd, 1 << 16):
                self.poll.unregister(fd)
                os.close(fd)

    def handle(self, sock: socket.socket, request: Message, fds: list[int]) -> None:
        match request["do"]:
            case "spawn":
                self.spawn(sock, request, fds)
            case "socket":
                with contextlib.suppress(OSError), socket.socket(request["family"]) as made:
                    return _answer(sock, {}, made.fileno())
                _answer(sock, {})
            case "signal":
                leftovers.signal_all(request["pids"], request["number"])
                _answer(sock, {})
            case "drain":  # the output of what a command left running, which a closed pipe would kill
                for fd in fds:
                    self.poll.register(fd, select.POLLIN)
                sock.close()

    def spawn(self, sock: socket.socket, request: Message, received: list[int]) -> None:
        # Above the numbers that they are to get, so that placing one never overwrites another.
        fds = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, len(received)) for fd in received]
        messages.close_all(received)
        try:
            os.chdir(request["cwd"])
            pid = _posix_spawn(request, fds) or os.fork() or _become(request, fds)
        except (OSError, ValueError) as error:
            _answer(sock, {"status": _explain(error, fds[2])})
        else:
            self.sockets[pid] = sock
            self.poll.register(sock, select.POLLIN)
        finally:
            messages.close_all(fds)


def _answer(sock: socket.socket, body: Message, *fds: int) -> None:
    with sock, contextlib.suppress(OSError):
        messages.send(sock, body, fds)


def _posix_spawn(request: Message, fds: list[int]) -> int | None:
    """Far quicker than a fork. None where it cannot do all that is asked."""
    if request["guest"] or request["terminal"] or request["sockets"] != "any":
        return None
    places = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(fds)]
    argv, env = request["argv"], request["env"]
    program = _find(argv[0], env)
    try:
        return os.posix_spawn(program, argv, env, file_actions=places, setsid=True, setsigdef=IGNORED_BY_PYTHON)
    except NotImplementedError:  # a Python that was built against an old C library has no `setsid`
        return None


def _find(program: str, env: dict[str, str]) -> str:
    for folder in [] if "/" in program else env.get("PATH", "").split(":"):
        path = os.path.join(folder, program)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    if "/" not in program:
        raise FileNotFoundError(errno.ENOENT, "command not found", program)
    return program


def _explain(error: Exception, stderr: int) -> int:
    """Say why a command could not start, and return the status that a shell would."""
    text = f"{error.filename or 'bench'}: {error.strerror}" if isinstance(error, OSError) else f"bench: {error}"
    with contextlib.suppress(OSError):
        os.write(stderr, os.fsencode(text[:1000]) + b"\n")
    return 127 if isinstance(error, FileNotFoundError) else 126


def _become(request: Message, fds: list[int]) -> NoReturn:
    """In a fork of the init: turn into a guest, or into a command that needs more than posix_spawn can do."""
    status = 1
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, fd in enumerate(fds):
            os.dup2(fd, number)
        linux.close_from(len(fds))
        if request["terminal"]:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if request["sockets"] != "any":
            linux.install_filter(seccomp.assemble(seccomp.on_the_hosts_network(request["sockets"] == "listen")))
        if not request["guest"]:
            for number in IGNORED_BY_PYTHON:
                signal.signal(number, signal.SIG_DFL)
            try:
                os.execve(_find(request["argv"][0], request["env"]), request["argv"], request["env"])
            except (OSError, ValueError) as error:
                os._exit(_explain(error, 2))
        status = _run_guest(request)
    finally:
        os._exit(status & 0xFF)


def _run_guest(request: Message) -> int:
    linux.prctl(linux.DUMPABLE, 1)  # as an exec would
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.clear()
    os.environ.update(request["env"])
    try:
        return int(importlib.import_module(f"{GUESTS}.{request['guest']}").main(request["argv"]) or 0)
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return end.code or 0
        print(end.code, file=sys.stderr)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
    return 1
