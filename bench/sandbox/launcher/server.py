"""The fork server: a fresh interpreter with one thread and no secrets, of which every sandbox is a child."""

import contextlib
import gc
import importlib
import os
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

    harness, ended = socket.socket(fileno=channel), init.watch_children()
    inits: dict[int, bool] = {}  # whether each has a pid namespace, which dies with it
    poll = select.poll()
    poll.register(channel, select.POLLIN)
    poll.register(ended, select.POLLIN)
    try:
        while True:
            if ended not in dict(poll.poll()):
                sock, spec, _ = messages.accept(harness)
                with sock:
                    if pid := _launch(sock, spec):
                        inits[pid] = bool(spec["namespaces"])
                continue
            for pid, status in init.reap(ended):
                if not inits.pop(pid, True) and status:  # an init was killed, so its processes are now ours
                    leftovers.kill_descendants(keep=inits)
    except EOFError:
        pass  # the harness has closed us, or has been killed
    finally:
        leftovers.kill_descendants()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        leftovers.remove(scratch)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(scratch))  # unless another run is using it


def _launch(sock: socket.socket, spec: Message) -> int | None:
    level = namespaces if spec["namespaces"] else plain
    try:
        pid, inherited = level.fork(spec)
    except OSError as error:
        _report(sock, error)
        return None
    if pid:
        return int(pid)
    try:
        facts, handles = level.enter(spec, inherited)
        messages.send(sock, {**facts, "handles": list(handles)}, list(handles.values()))
        init.serve(sock, spec)
    except BaseException as error:
        _report(sock, error)
    finally:
        os._exit(1)


def _report(sock: socket.socket, error: BaseException) -> None:
    if isinstance(error, OSError):
        text = f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    else:
        text = repr(error)
    with contextlib.suppress(OSError):
        messages.send(sock, {"error": text})
