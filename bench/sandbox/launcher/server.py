"""The fork server: a fresh interpreter with one thread and no secrets, of which every sandbox is a child."""

import contextlib
import gc
import importlib
import os
import resource
import select
import signal
import socket
import sys

from . import init, leftovers, linux, messages, namespaces, plain
from .messages import Message


def main(channel: int, scratch: str) -> None:
    if os.environ.pop("BENCH_SEAL", ""):
        namespaces.seal_interpreter()
        os.execv(sys.executable, sys.orig_argv)
    for module in importlib.import_module(init.GUESTS).PRELOAD:
        importlib.import_module(module, init.GUESTS)
    with contextlib.suppress(PermissionError):
        os.setgroups([])
    linux.prctl(linux.SUBREAPER, 1)
    # A verdict must not depend on how the harness was started: under nohup, say.
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {*init.IGNORED_BY_PYTHON}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    gc.collect()
    # Take the heap's scattered free blocks, or a child's every new object would copy the old page that it lands on.
    _filler = [bytes(size) for size in range(8, 480, 16) for _ in range(16_384 // (size + 40))]
    gc.freeze()  # a child's collector would otherwise touch, and so copy, every page

    server = _Server(socket.socket(fileno=channel))
    try:
        server.loop()
    except EOFError:
        pass  # the harness has closed us, or has been killed
    finally:
        leftovers.signal_all(list(server.inits), signal.SIGKILL)
        for pid in server.inits:  # not for any child: one that is hidden from /proc cannot be found, and may never end
            os.waitpid(pid, 0)
        leftovers.kill_descendants()
        leftovers.remove(scratch)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(scratch))  # unless another run is using it


class _Server:
    """The init of a pid namespace has a lifeline, which is a pair of sockets between the harness and us.

    A byte from the harness asks for the init to be killed, which only its parent can do by pid without a race. Our end
    is shut once the init has been reaped, and that is after every other process of its namespace has ended.
    """

    def __init__(self, harness: socket.socket) -> None:
        self.harness = harness
        self.ended = init.watch_children()
        self.inits: dict[int, socket.socket | None] = {}  # by pid, with the lifeline
        self.poll = select.poll()
        self.poll.register(harness, select.POLLIN)
        self.poll.register(self.ended, select.POLLIN)
        self.descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)  # what a sandbox gets; lifelines may need more
        resource.setrlimit(resource.RLIMIT_NOFILE, (self.descriptors[1], self.descriptors[1]))

    def loop(self) -> None:
        while True:
            ready = dict(self.poll.poll())
            for pid, lifeline in self.inits.items():
                if lifeline and lifeline.fileno() in ready:
                    self.poll.unregister(lifeline)
                    os.kill(pid, signal.SIGKILL)
            if self.ended in ready:
                for pid, status in init.reap(self.ended):
                    self.forget(pid, status)
            elif self.harness.fileno() in ready:
                sock, spec, _ = messages.accept(self.harness)
                with sock:
                    self.launch(sock, spec)

    def launch(self, sock: socket.socket, spec: Message) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs, contextlib.ExitStack() as unless_kept:
                unless_kept.enter_context(ours)
                pid = _fork_init(sock, spec, theirs.fileno(), self.descriptors)
                self.inits[pid] = ours if spec["namespaces"] else None
                if spec["namespaces"]:
                    self.poll.register(ours, select.POLLIN)
                    unless_kept.pop_all()
        except OSError as error:
            _report(sock, error)

    def forget(self, pid: int, status: int) -> None:
        if pid not in self.inits:
            return
        if lifeline := self.inits.pop(pid):
            with contextlib.suppress(KeyError):
                self.poll.unregister(lifeline)
            with lifeline:
                lifeline.shutdown(socket.SHUT_RDWR)  # an init that is still starting has a copy
        elif status:  # it was killed, so its processes are now ours
            leftovers.kill_descendants(keep=self.inits)


def _fork_init(sock: socket.socket, spec: Message, lifeline: int, descriptors: tuple[int, int]) -> int:
    level = namespaces if spec["namespaces"] else plain
    pid, inherited = level.fork(spec)
    if pid:
        return int(pid)
    try:
        facts, handles = level.enter(spec, inherited)
        if spec["namespaces"]:
            handles["lifeline"] = lifeline
        messages.send(sock, {**facts, "handles": list(handles)}, list(handles.values()))
        resource.setrlimit(resource.RLIMIT_NOFILE, descriptors)
        init.serve(sock, spec)
    except BaseException as error:
        _report(sock, error)
    finally:
        os._exit(1)


def _report(sock: socket.socket, error: BaseException) -> None:
    with contextlib.suppress(OSError):
        messages.send(sock, {"error": messages.describe(error)})
