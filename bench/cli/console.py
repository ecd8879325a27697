"""Joins the user's standard streams to one command in a sandbox.

The sandbox never gets our own descriptors: through a terminal it could type into the user's shell, and through a file
it could reopen what was only meant to be read. It gets a pty or pipes of its own, and the bytes are copied.
"""

import contextlib
import fcntl
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator, Sequence

from bench.sandbox import Sandbox

CHUNK = 65536


def attach(sandbox: Sandbox, argv: Sequence[str]) -> int:
    """Runs the command until it exits, stops the sandbox, and returns the command's exit status."""
    return _on_terminal(sandbox, argv) if os.isatty(0) and os.isatty(1) else _on_pipes(sandbox, argv)


def _on_pipes(sandbox: Sandbox, argv: Sequence[str]) -> int:
    (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
    try:
        return _run(sandbox, argv, (their_in, their_out, their_err), our_in, {our_out: 1, our_err: 2})
    finally:
        os.close(our_out)
        os.close(our_err)


def _on_terminal(sandbox: Sandbox, argv: Sequence[str]) -> int:
    ours, theirs = os.openpty()
    sandbox.env.setdefault("TERM", os.environ.get("TERM", "xterm"))
    try:
        with _mirrored(ours):
            return _run(sandbox, argv, (theirs,) * 3, os.dup(ours), {ours: 1})
    finally:
        os.close(ours)


@contextlib.contextmanager
def _mirrored(pty: int) -> Iterator[None]:
    """Meanwhile our terminal passes every key on, Ctrl-C included, and the pty follows its size."""

    def resize(*_: object) -> None:
        fcntl.ioctl(pty, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))

    modes = termios.tcgetattr(0)
    handler = signal.signal(signal.SIGWINCH, resize)
    resize()
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
        signal.signal(signal.SIGWINCH, handler)


def _run(sandbox: Sandbox, argv: Sequence[str], theirs: tuple[int, ...], feed: int, outputs: dict[int, int]) -> int:
    try:
        for fd in set(theirs):
            os.fchmod(fd, 0o666)  # or another uid could not open /dev/stdout
        process = sandbox.spawn(list(argv), fds=theirs, terminal=os.isatty(feed))
    finally:
        for fd in set(theirs):
            os.close(fd)
    # A thread, because a command that does not read its input must not hold up its output.
    threading.Thread(target=_feed, args=(feed,), daemon=True).start()
    ended = process.fileno()
    while ended not in (ready := select.select([ended, *outputs], [], [])[0]):
        for source in ready:
            if not _copy(source, outputs[source]):
                del outputs[source]
    status = process.wait(None)
    process.close()
    sandbox.stop()
    for source, sink in outputs.items():
        while select.select([source], [], [], 0)[0] and _copy(source, sink):
            pass
    if status is None:
        return 1
    return status if status >= 0 else 128 - status  # as a shell reports a signal


def _feed(sink: int) -> None:
    with contextlib.suppress(OSError):
        while _copy(0, sink):
            pass
    os.close(sink)


def _copy(source: int, sink: int) -> bool:
    """Moves one chunk. False at the end, which a pty reports as an error."""
    try:
        data = os.read(source, CHUNK)
    except OSError:
        return False
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(sink, rest) :]
    return bool(data)
