"""Serves the checker's requests in the candidate's sandbox, on the task's own Python (3.8 or later).

Nothing here is a control: the candidate's code can rewrite all of it, and the checker trusts none of it.
`remote` describes the messages.
"""

from __future__ import annotations

import _thread
import operator
import os
import socket
import sys

from . import mirror, wire
from .exports import Exports, default_of, exception_classes, plain_copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

SOCKET_FD = 3

_BUILT_IN: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*mirror.COMPARISONS, "__contains__", "__getitem__")},
    **{f"__{each.__name__}__": each for each in (getattr, setattr, delattr, dir, repr, str, format, hash, bool, len)},
    "__iter__": iter,
    "copy": plain_copy,
    "default": default_of,
    "errors": exception_classes,
}


def main(args: Sequence[str]) -> int:
    os.set_inheritable(SOCKET_FD, False)
    sys.dont_write_bytecode = True
    Worker(socket.socket(fileno=SOCKET_FD)).serve()
    return 0


class Worker:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._exports = Exports(self._call_back)
        self._pid = os.getpid()
        self._inherited = set(sys.modules)
        self._folders = [os.getcwd(), os.path.abspath("src")]
        sys.path[:0] = [*self._folders, *filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
        # Free only while the checker waits, so that the candidate's threads call back one at a time, and only then.
        self._turn = _thread.RLock()

    def serve(self) -> None:
        self._turn.acquire()
        while True:
            request = self._receive()
            self._turn.release()
            reply = self._carry_out(*request)
            self._turn.acquire()
            del request  # or the test's containers would look as if the candidate had kept them
            self._send(*reply)

    def _call_back(self, how: str, target: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._turn:
            self._send("callback", how, target, args, kwargs)
            while True:
                what, *fields = self._receive()
                if what == "return":
                    return fields[0]
                if what == "raise":
                    raise fields[0]
                self._send(*self._carry_out(what, *fields))

    def _carry_out(self, what: str, args: tuple[Any, ...], pairs: tuple[tuple[str, Any], ...]) -> tuple[Any, ...]:
        kwargs = dict(pairs)
        try:
            if what == "import":
                return ("return", self._load(*args))
            if what == "call":
                module, function, *rest = args
                return ("plain", operator.attrgetter(function)(self._load(module))(*rest, **kwargs))
            if what == "__call__":
                return ("return", args[0](*args[1:], **kwargs))
            if what in _BUILT_IN:
                return ("return", _BUILT_IN[what](*args))
            return ("return", getattr(args[0], what)(*args[1:]))
        except BaseException as error:
            # These two are how iteration ends and how hasattr says no: too frequent for a traceback.
            expected = {"__next__": StopIteration, "__getattr__": AttributeError}.get(what)
            trace = "" if type(error) is expected else _traceback(error)
            if what == "call":
                return ("error", type(error).__name__, f"{type(error).__name__}: {error}", trace)
            return ("raise", error, trace)

    def _load(self, name: str) -> Any:
        """A module in the workspace wins over one of that name which this process happens to have loaded."""
        top = name.partition(".")[0]
        if top in self._inherited:
            self._inherited.remove(top)
            if any(os.path.exists(f"{at}/{top}{end}") for at in self._folders for end in (".py", "/__init__.py")):
                sys.modules.pop(top, None)
        __import__(name)
        return sys.modules[name]

    def _send(self, what: str, *fields: Any) -> None:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        if os.getpid() != self._pid:  # the candidate forked, and both sides came back
            os._exit(0)
        try:
            if what == "plain":
                data = wire.encode((((), ()), "return", *fields))
            else:
                data = wire.encode((self._exports.updates(), what, *fields), self._exports.refer)
        except wire.NotPlain as error:
            data = wire.encode((((), ()), "error", "", f"in the result, {error}", ""))
        except wire.WireError as error:
            data = wire.encode((((), ()), "unsendable", str(error)))
        wire.send(self._socket, data)

    def _receive(self) -> list[Any]:
        try:
            released, *message = wire.decode(wire.receive(self._socket), self._exports.resolve)
        except (EOFError, ConnectionError):
            os._exit(0)
        self._exports.release(released)
        return message  # type: ignore[no-any-return]


def _traceback(error: BaseException) -> str:
    """Printed by the interpreter, because importing traceback would double the cost of a failed check."""
    import io

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    stderr, sys.stderr = sys.stderr, io.StringIO()
    try:
        sys.__excepthook__(type(error), error.with_traceback(frames), frames)
        return sys.stderr.getvalue()[-8000:]
    finally:
        sys.stderr = stderr
