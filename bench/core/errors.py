"""The two ways in which things go wrong: a command cannot run, or one trial ends early."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Sequence


class BenchError(Exception):
    """A command cannot go on. The message is one line that gives the cause and the remedy."""


class InputError(BenchError):
    """A file, flag or path that the user gave is wrong. `where` is the file (and line or field), or the flag."""

    def __init__(self, where: object, problem: str) -> None:
        super().__init__(f"{where}: {problem}")
        self.where = str(where)
        self.problem = problem

    def __reduce__(self) -> tuple[object, ...]:
        """A process pool sends a worker's exception to its parent, and hangs or breaks if it cannot be rebuilt."""
        return type(self), (self.where, self.problem)


class HostError(BenchError):
    """This machine cannot do what was asked of it."""


class Fault(Exception):
    """Ends one trial, never the run. `reason` is a key of `verdict.REASONS`, which says whose fault it is."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.detail = detail

    @classmethod
    def of(cls, error: OSError, reason: str) -> Fault:
        """For an error in handling what an agent left. The harness running out of something is not its doing."""
        name = error.filename2 or error.filename
        cause = f"{name!r}: {error.strerror}" if name else str(error.strerror)
        return cls("host_error" if is_ours(error) else reason, cause)


def is_ours(error: OSError) -> bool:
    """Whether the harness ran out of something or its disk failed, as opposed to an agent causing the error."""
    return error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO, errno.EDQUOT)


def require(name: str, value: object, *kinds: type) -> None:
    """For the arguments of the API."""
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds).replace("NoneType", "None")
        raise InputError(name, f"must be {wanted}, not {type(value).__name__}")


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the choices."""
    import difflib

    names = sorted(known)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"did you mean {nearest[0]!r}?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def named(where: str, setting: str) -> str:
    """A setting as the user wrote it: a flag if `where` is like "--" or "--judge-", else a key in a file's table."""
    return where + (setting.replace("_", "-") if where.startswith("--") else setting)


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
