"""What the processes of a split check print, kept within a bound."""

import contextlib
import os
import threading
from collections.abc import Iterator

from bench.sandbox import forks
from bench.sandbox.process import readable

KEPT_BYTES = 16_000  # of the start, and as many of the end
_PIPE_BYTES = 1 << 16
_LARGEST_PIPE = 1 << 20  # to which a process can enlarge one


class Log:
    """So that no writer blocks, its owner must `read` whichever of `pipes` is ready, or else call `follow`."""

    def __init__(self, title: str) -> None:
        self.pipes: list[int] = []
        self._title = title
        self._head = b""
        self._tail = b""
        self._size = 0
        self._lock = threading.Lock()
        self._readers: list[threading.Thread] = []

    def add(self, data: bytes) -> None:
        with self._lock:
            room = KEPT_BYTES - len(self._head)
            self._head += data[:room]
            self._tail = (self._tail + data[room:])[-KEPT_BYTES:]
            self._size += len(data)

    @contextlib.contextmanager
    def pipe(self) -> Iterator[int]:
        """A descriptor to start a process with."""
        source, sink = forks.pipe()
        self.pipes.append(source)
        try:
            os.fchmod(sink, 0o666)  # or another uid could not open /dev/stdout
            yield sink
        finally:
            forks.close(sink)

    def read(self, source: int) -> None:
        if data := os.read(source, _PIPE_BYTES):
            self.add(data)
        else:
            self.pipes.remove(source)
            forks.close(source)

    def follow(self) -> None:
        """Hand the pipes to threads, before a wait for something else."""
        while self.pipes:
            reader = threading.Thread(target=self._drain, args=(self.pipes[-1],), daemon=True)
            reader.start()
            self.pipes.pop()
            self._readers.append(reader)

    def close(self) -> None:
        """Once the writers are dead. Without a sandbox one may have escaped, so nothing waits for it for long."""
        while self.pipes:
            source = self.pipes.pop()
            if readable(source, 0):
                self.add(os.read(source, _LARGEST_PIPE))
            forks.close(source)
        for reader in self._readers:
            reader.join(1)

    def text(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {missing} bytes left out ...]\n".encode() if missing else b""
        text = (self._head + gap + self._tail).decode(errors="replace").rstrip()
        return f"--- {self._title} ---\n{text}" if text else ""

    def _drain(self, source: int) -> None:
        while data := os.read(source, _PIPE_BYTES):
            self.add(data)
        forks.close(source)
