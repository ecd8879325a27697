"""A command in a sandbox, as the harness sees it."""

import contextlib
import os
import select
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass

from bench.core.closing import Closing
from bench.sandbox import forks
from bench.sandbox.conditions import Conditions
from bench.sandbox.launcher import messages

_CHUNK = 1 << 16
_LONGEST_POLL = 86_400.0
_KILLED = (-9, -15, 128 + 9, 128 + 15)  # SIGKILL and SIGTERM, also as a shell reports them


@dataclass(frozen=True)
class Result:
    returncode: int  # negative: ended by that signal
    stdout: bytes
    stderr: bytes
    stopped: str | None = None  # "timeout", "output_limit", or the sandbox's breach


class Process(Closing):
    def __init__(self, sock: socket.socket, conditions: Conditions) -> None:
        self._socket, self._conditions = sock, conditions
        self._killed_by_us = False
        self.returncode: int | None = None
        self.lost = False  # the sandbox ended first

    def fileno(self) -> int:
        """Readable once the command has ended."""
        return self._socket.fileno()

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit status, or None if the command still runs after `timeout` seconds."""
        if self.returncode is None and readable(self._socket.fileno(), timeout):
            try:
                self.returncode = int(messages.receive(self._socket)[0]["status"])
            except EOFError:
                self.returncode, self.lost = -signal.SIGKILL, True
            if self.returncode in _KILLED and not self.lost and not self._killed_by_us:
                self._conditions.killed = True
        return self.returncode

    def kill(self) -> None:
        """Kill the command and its process group. What left that group lives until the sandbox stops."""
        self.wait(0)
        self._killed_by_us = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self.wait(0)  # to note how it ended, if it has
        self._socket.close()


def readable(fd: int, timeout: float | None) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(None if timeout is None else min(max(timeout, 0), 20 * _LONGEST_POLL) * 1000))


class Pipes(Closing):
    """A command's standard streams: feeds one, and collects the others up to a limit."""

    def __init__(self, stdin: bytes, *, merge: bool, limit: int) -> None:
        self._input, self._room = memoryview(stdin), limit
        feed, out = forks.pipe(), forks.pipe()
        err = out if merge else forks.pipe()
        self.theirs = [feed[0], out[1], err[1]]
        for fd in self.theirs:
            os.fchmod(fd, 0o666)  # or another uid could not open /dev/stdout
        self._feed, self._stdout, self._stderr = feed[1], out[0], None if merge else err[0]
        self._output = {out[0]: bytearray(), err[0]: bytearray()}
        self._open = {self._feed, *self._output, *self.theirs}
        self._poll = select.poll()
        for fd in (self._feed, *self._output):
            os.set_blocking(fd, False)
            self._poll.register(fd, select.POLLOUT if fd == self._feed else select.POLLIN)

    def pump(self, process: Process, time_left: Callable[[], float]) -> str | None:
        """Until the command ends, or must be stopped: then says why."""
        self._close(*self.theirs)
        self._poll.register(process, select.POLLIN)
        while self._room >= 0:
            left = time_left()
            if left <= 0:
                return "timeout"
            for fd, _ in self._poll.poll(min(left, _LONGEST_POLL) * 1000):
                if fd == process.fileno():
                    return None
                if fd == self._feed:
                    self._write()
                else:
                    self._read(fd, _CHUNK)
        return "output_limit"

    def finish(self) -> tuple[bytes, bytes, list[int]]:
        """Standard output and error, and the pipes that something in the background still holds."""
        for fd in self._output:
            # What the command wrote fits in the pipe. Anything past that comes from the background.
            for size in (1 << 20, 1):
                if fd in self._open:
                    self._read(fd, size)
        stderr = b"" if self._stderr is None else bytes(self._output[self._stderr])
        return bytes(self._output[self._stdout]), stderr, [fd for fd in self._output if fd in self._open]

    @property
    def overflowed(self) -> bool:
        return self._room < 0

    def close(self) -> None:
        self._close(*self._open)

    def _write(self) -> None:
        try:
            self._input = self._input[os.write(self._feed, self._input[:_CHUNK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input = memoryview(b"")
        if not self._input:
            self._poll.unregister(self._feed)
            self._close(self._feed)

    def _read(self, fd: int, size: int) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(fd, size)
            self._output[fd] += data[: max(self._room, 0)]
            self._room -= len(data)
            if not data:
                self._poll.unregister(fd)
                self._close(fd)

    def _close(self, *fds: int) -> None:
        for fd in self._open.intersection(fds):
            self._open.remove(fd)
            forks.close(fd)
