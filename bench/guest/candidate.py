"""The candidate, as a Python checker sees it with `import candidate`.

files       Path: a frozen snapshot of the workspace, taken before any of the candidate's code ran
answer      str: the agent's final text
evaluation  Path: the task's evaluation lane
"""

from __future__ import annotations

import os

from . import remote
from .harness import Error, harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, Sequence, Union

    Word = Union[str, os.PathLike[str]]

__all__ = ["Completed", "Error", "call", "report_fraction", "run", "serve"]


class Completed:
    """A command that has ended. If it was killed for running out of time, `returncode` is -9."""

    def __init__(self, args: list[str], returncode: int, stdout: bytes, stderr: bytes, timed_out: bool) -> None:
        self.args = args
        self.returncode = returncode
        self.stdout = stdout
        self.stderr = stderr
        self.timed_out = timed_out

    def __repr__(self) -> str:
        return "Completed(" + ", ".join(f"{name}={value!r:.2000}" for name, value in vars(self).items()) + ")"


def run(
    argv: Sequence[Word], stdin: bytes | str = b"", timeout: float = 10, env: Mapping[str, str] | None = None
) -> Completed:
    """Runs a command in the candidate's sandbox, in its workspace."""
    words = _words(argv)
    data = stdin.encode() if isinstance(stdin, str) else bytes(memoryview(stdin))
    return Completed(words, *harness().ask("run", words, data, float(timeout), _variables(env)))


def call(target: str, /, *args: object, **kwargs: object) -> Any:
    """Calls "module:function" in the candidate's sandbox, with plain data in and out."""
    module, _, function = target.partition(":")
    if not module or not function:
        raise ValueError(f'the target must look like "module:function", not {target!r}')
    return remote.worker().call(module, function, args, kwargs)


def report_fraction(fraction: float) -> None:
    """Says how much of the work is right, from 0 to 1, in case the check fails. The last call counts."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"the fraction must be from 0 to 1, not {fraction!r}")
    harness().ask("report_fraction", float(fraction))


class serve:
    """While in this context, a server of the candidate's answers on the checker's 127.0.0.1:port."""

    def __init__(
        self, argv: Sequence[Word], port: int = 8000, timeout: float = 10, env: Mapping[str, str] | None = None
    ) -> None:
        if not 0 < port < 65536:
            raise ValueError(f"the port must be from 1 to 65535, not {port}")
        self.port = int(port)
        self.url = f"http://127.0.0.1:{port}"
        self._request = (_words(argv), self.port, float(timeout), _variables(env))

    def __enter__(self) -> serve:
        harness().ask("serve", *self._request)
        return self

    def __exit__(self, *_: object) -> None:
        harness().ask("unserve", self.port)


def __getattr__(name: str) -> Any:
    """Made on demand: many checkers need none of these, and pathlib is slow to import."""
    if name == "answer":
        with open(os.environ["BENCH_ANSWER_FILE"], encoding="utf-8", newline="") as file:
            return file.read()
    if name in ("files", "evaluation"):
        from pathlib import Path

        return Path(os.environ["BENCH_CANDIDATE" if name == "files" else "BENCH_EVALUATION"])
    names = ", ".join(["files", "answer", "evaluation", *__all__])
    raise AttributeError(f"module 'candidate' has no {name!r}; it has {names}")


def _words(argv: Sequence[Word]) -> list[str]:
    if isinstance(argv, (str, bytes)) or not argv:
        raise TypeError(f'argv must be a list of words, like ["sh", "-c", "..."], not {argv!r}')
    words = [os.fsdecode(word) for word in argv]
    if any("\0" in word for word in words):
        raise ValueError("a word of a command cannot hold NUL")
    return words


def _variables(env: Mapping[str, str] | None) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in (env or {}).items()}
