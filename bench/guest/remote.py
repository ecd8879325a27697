"""The checker's end of the socket to a worker. All that comes from it is hostile.

The checker sends (handles that it has released, operation, args, keyword pairs). The operation is "call", which is
`candidate.call`; "import"; "errors", for a module's exception classes; "copy" or "default", for `plain_copies`; or the
name of a special method. The worker answers (updates, *message). The updates are ((container's number, its new
contents), ...) and the numbers of containers that it has released, and the message is:

    "return", value
    "raise", exception, traceback
    "error", type's name, text, traceback       to "call", where no object may cross
    "unsendable", why
    "callback", "call" or "next", target, args, kwargs     answered by "return" or "raise", after which it goes on
"""

from __future__ import annotations

import _thread
from collections import deque

from . import guards, proxies, wire
from .harness import Error, harness
from .objects import Objects, may_raise
from .plain_copies import PlainCopies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

__tracebackhide__ = True  # from pytest's reports


class WorkerClient:
    def __init__(self) -> None:
        self.alive = True
        self.copies = PlainCopies(self.ask, proxies.is_handle)
        self.tracebacks: deque[str] = deque(maxlen=3)
        self._forced_failures: list[str] = []
        self._stops: list[StopIteration] = []
        self._objects = Objects(self)
        self._socket = harness().worker()
        self._lock = _thread.RLock()
        self._depth = 0

    def call(self, module: str, function: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        """With plain data alone."""
        with self._lock:
            message = self._exchange(wire.encode(((), "call", (module, function, *args), tuple(kwargs.items()))), None)
        match message:
            case ["return", value]:
                return value
            case ["error", str(kind), str(text), str(trace)]:
                error = Error(text, kind or None)
                error.add_note(f"\nIn the candidate's sandbox:\n{trace[-8000:]}" if trace else f"({module}:{function})")
                raise error
        _refuse(message)

    def ask(self, operation: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        """With objects, behind handles. Serves the candidate's calls back until it has an answer."""
        with self._lock:
            released = () if self._depth else self._objects.sweep()
            self._depth += 1
            try:
                arguments = (*args, *kwargs.values())
                request = self._objects.encode((released, operation, args, tuple(kwargs.items())), arguments)
                while True:
                    match self._exchange(request, self._objects.resolve):
                        case ["return", value]:
                            return value
                        case ["raise", error, str(trace)] if may_raise(type(error)):
                            break
                        case ["callback", str(how), target, tuple(positional), dict(named)]:
                            request = self._call_back(how, target, positional, named)
                        case message:
                            _refuse(message)
            finally:
                self._depth -= 1
        if trace:
            self.tracebacks.append(trace[-8000:])
        if isinstance(error, StopIteration) and operation != "__next__":
            self._stops.append(error)
        try:
            raise error
        except StopIteration:
            raise  # having been caught here, its traceback starts here until a frame of the test's catches it

    def fail_test(self, problem: str) -> Error:
        """Fails the current test, whoever catches the error."""
        self._forced_failures.append(problem)
        return Error(problem)

    def forced_failures(self) -> list[str]:
        """Why the test that has just ended must fail, whatever the runner made of it."""
        # map(function, cases) takes a StopIteration for its own end. Then no frame of the test's ever saw it.
        if any(stop.__traceback__ and _is_ours(stop.__traceback__.tb_frame) for stop in self._stops):
            self._forced_failures.append(
                "The candidate raised StopIteration, which silently cut a loop of the test's short."
            )
        found, self._forced_failures, self._stops = self._forced_failures, [], []
        return found

    def _call_back(self, how: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        if how != self._objects.use_of(target):
            _refuse(["unsendable", "a call to something that the test did not offer"])
        try:
            return self._objects.encode(((), "return", target(*args, **kwargs) if how == "call" else next(target)))
        except BaseException as error:
            if guards.is_verdict(error):  # not for the candidate to swallow, nor to read
                import traceback

                problem = "".join(traceback.format_exception(error))
                self.fail_test(f"A callback failed, so the test does, whatever the candidate made of it:\n{problem}")
                return self._objects.encode(((), "raise", AssertionError()))
            return self._objects.encode(((), "raise", error))

    def _exchange(self, request: bytes, resolve: wire.Resolve | None) -> list[Any]:
        try:
            wire.send(self._socket, request)
            match wire.decode(wire.receive(self._socket), resolve):
                case ((tuple(changed), tuple(dropped)), *message):
                    self._objects.update(changed, dropped)
                    return message
        except (EOFError, OSError):
            self.alive = False
            if resolve or self._objects.table.objects:  # they died with it, so no test can go on
                harness().fail("tests_failed", "The candidate's process ended in the middle of the tests.")
            raise Error("the candidate's process ended during the call") from None
        except wire.WireError as error:
            _refuse(["unsendable", str(error)])
        _refuse([])


def _is_ours(frame: Any) -> bool:
    return bool(frame.f_globals.get("__package__") == __package__)


def _refuse(message: list[Any]) -> NoReturn:
    match message:
        case ["unsendable", str(problem)]:
            harness().fail("bad_reply", f"The candidate's reply was refused: {problem[:300]}.")
    harness().fail("bad_reply", "The candidate's reply was no answer to the request.")


current: WorkerClient | None = None


def worker() -> WorkerClient:
    """The one worker, so that the candidate's modules keep their state; or a new one, if that has died."""
    global current
    if current is None or not current.alive:
        current = WorkerClient()
    return current
