"""A trial that the caller drives, one command at a time: what a training loop needs."""

import errno
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.core.candidate import Ending
from bench.core.closing import Closing
from bench.core.errors import BenchError, Fault, InputError, is_ours, require
from bench.core.options import TIMEOUT
from bench.core.verdict import Verdict
from bench.trial import Trial


@dataclass(frozen=True)
class CommandResult:
    output: str  # standard output and error together
    returncode: int  # negative: ended by that signal
    stopped: str | None = None  # "timeout", "output_limit", "closed", or the episode's `stopped`


class Episode(Closing):
    """Made by `Scorer.start`. Calls from several threads take turns, but `close` does not wait for a command."""

    def __init__(self, trial: Trial, on_close: Callable[["Episode"], None]) -> None:
        self._trial, self._on_close = trial, on_close
        self._pid, self._lock, self._closed = os.getpid(), threading.Lock(), False
        self._begin_step()

    @property
    def instruction(self) -> str:
        """Of the current step."""
        return self._trial.instruction

    @property
    def stopped(self) -> str | None:
        """Why the step cannot go on, such as "agent_timeout". Then `run` and `write` do nothing; call `finish`."""
        return self._trial.stop_reason

    def run(self, command: str, timeout: float | None = None) -> CommandResult:
        """Run a command in a new shell, in the workspace. What it leaves in the background lives on."""
        require("command", command, str)
        TIMEOUT.check(timeout, "timeout")
        with self._turn() as trial:
            if not self.stopped:
                with trial.guard():
                    result = trial.shell(command, timeout)
                    stopped = "closed" if self._closed else result.stopped
                    return CommandResult(result.stdout.decode(errors="replace"), result.returncode, stopped)
            return CommandResult("", -signal.SIGKILL, self.stopped)

    def write(self, path: str | os.PathLike[str], content: str | bytes) -> None:
        """Make or replace a file, and the folders above it."""
        require("content", content, str, bytes, bytearray)
        name, data = _path(path), content.encode(errors="replace") if isinstance(content, str) else content
        with self._turn() as trial:
            if self.stopped:
                return
            try:
                trial.workspace.write(trial.workspace.resolve(name), data)
            except OSError as error:
                if error.errno != errno.ENOSPC and not is_ours(error):
                    raise InputError(ascii(name), f"cannot be written: {error.strerror}") from None
                with trial.guard():
                    raise Fault.of(error, "disk_limit") from None

    def read(self, path: str | os.PathLike[str]) -> bytes:
        """A file's content, up to the task's limit on a command's output."""
        name = _path(path)
        with self._turn() as trial:
            megabytes, data = trial.task.brief.limits.output_mb, None
            if not trial.error:
                resolved = trial.workspace.resolve(name)
                with trial.guard():
                    data = trial.workspace.read(resolved, megabytes << 20)
            if data is None:
                problem = f"the episode ended in {self.stopped}" if trial.error else f"no file of up to {megabytes} MB"
                raise InputError(ascii(name), f"cannot be read: {problem}")
            return data

    def finish(self, answer: str = "") -> Verdict | None:
        """End the step. After the last one, grade the work and close. Before that, begin the next, and return None."""
        require("answer", answer, str)
        with self._turn() as trial:
            trial.submit(Ending(answer=answer))
            if not trial.finished:
                self._begin_step()
                return None
            verdict = trial.grade()
            if self._closed:  # which killed any server that was being graded
                raise BenchError("the episode was closed while it was being graded")
        self.close()
        return verdict

    def close(self) -> None:
        """Kill whatever still runs, and drop the work."""
        if os.getpid() == self._pid:
            self._closed = True
            self._trial.interrupt()
            with self._lock:
                self._trial.close()
            self._on_close(self)

    def _begin_step(self) -> None:
        with self._trial.guard():
            self._trial.write_prompt()

    @contextmanager
    def _turn(self) -> Iterator[Trial]:
        if os.getpid() != self._pid:
            raise BenchError("this episode belongs to the process that started it; start another one here")
        with self._lock:
            if self._closed:
                raise BenchError("this episode is closed; start another one")
            yield self._trial


def _path(path: str | os.PathLike[str]) -> str:
    require("path", path, str, os.PathLike)
    name = os.fsdecode(path)
    if "\0" in name or name.encode(errors="ignore").decode() != name:
        raise InputError(ascii(name), "is not a possible path")
    if name.endswith("/"):
        raise InputError(ascii(name), "names a folder; give a file's path")
    return name
