"""The checker's table of objects that have crossed: what it has lent the candidate, and its handles."""

from __future__ import annotations

from types import BuiltinMethodType, MethodType

from . import mirror, proxies, values, wire
from .freedoms import freedoms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_CLASSES = 10_000
_CATCH_FAILURES = (BaseException, Exception, AssertionError)


class Objects:
    def __init__(self, worker: proxies.Remote) -> None:
        self.table = mirror.Table(-1)
        self._worker = worker
        self._uses: dict[int, str] = {}  # the one thing that the candidate may do with an object of the test's
        self._methods: dict[object, object] = {}  # each `log.append` is a new object, and yet the same callback
        self._lent_as: dict[int, set[str]] = {}  # for each container, the freedoms that a change to it uses
        self._narrowed: dict[type, type] = {}  # what stands for a class that would catch the test's failures
        self._classes = 0
        self._bare: Any = None  # the stand-in for `object` itself
        self._sweep_at = 64

    def encode(self, message: object, arguments: tuple[object, ...] = ()) -> bytes:
        added: list[int] = []
        positions = {id(argument): position for position, argument in enumerate(arguments)}
        place, position = freedoms.place(), 0

        def refer(value: object) -> tuple[Any, ...] | None:
            nonlocal position
            position = positions.get(id(value), position)  # what is inside an argument follows it
            return self._refer(value, f"change {place} {position}", added)

        try:
            return wire.encode(message, refer)
        except BaseException:
            for number in added:  # never sent, so never known
                self.table.remove(number)
            raise

    def use_of(self, value: object) -> str | None:
        return self._uses.get(self.table.number(value) or 0)

    def _refer(self, value: Any, freedom: str, added: list[int]) -> tuple[Any, ...] | None:
        """`freedom` is the one that the candidate needs to change the value."""
        kind = type(value)
        if kind is proxies.Module:
            return self._refer(proxies.behind(value), freedom, added)
        if kind in (MethodType, BuiltinMethodType):
            value = self._methods.setdefault(value, value)
        number = self.table.number(value)
        base = mirror.base_of(kind)
        if number is not None and (number > 0 or base is None):
            return ("known", number)
        if base not in (None, *mirror.MUTABLE) or values.take_apart(value):
            return None
        if name := mirror.name_of(value):
            return ("named", *name)
        if base and freedom in freedoms.withheld:
            return None  # so the candidate gets a copy
        if number is None:
            number = self.table.add(value)
            added.append(number)
        if base:  # sent whole each time, since the test may have changed it
            self._lent_as.setdefault(number, set()).add(freedom)
            return ("lent", number, base.__name__, mirror.contents(value))
        if isinstance(value, Exception | SystemExit | GeneratorExit):
            return ("error", number, kind, value.args)
        if isinstance(value, type) and issubclass(value, BaseException):
            return ("class", number, value.__name__, tuple(b for b in value.__bases__ if issubclass(b, BaseException)))
        if callable(value):
            self._uses[number] = "call"
            name = getattr(value, "__name__", None)
            return ("callback", number, name if type(name) is str else kind.__name__)
        if hasattr(kind, "__next__"):
            self._uses[number] = "next"
            return ("stream", number, kind.__name__)
        return ("token", number, kind.__name__)

    def resolve(self, *fields: Any) -> Any:
        """Builds only stand-ins and allowed exceptions, and finds only what the test has handed over."""
        match fields:
            case ("known", int(number)):
                self._worker.copies.forget(self.table.objects[number])
                return self.table.objects[number]
            case ("named", str(module), str(name)):
                return self._narrow(_named(module, name))
            case (str(what), int(number), *rest) if type(number) is int and number > 0:
                if number not in self.table.objects:
                    return self.table.put(number, self._build(what, rest))
        raise wire.WireError("an object that is described wrongly")

    def _narrow(self, found: Any) -> Any:
        """With `Refused = Exception`, the test's `except Refused` would catch its own `self.fail()`."""
        if found not in _CATCH_FAILURES or freedoms.use(f"catch {found.__name__}"):
            return found
        return self._narrowed.setdefault(found, type(found.__name__, (found,), {}))

    def _build(self, what: str, fields: list[Any]) -> Any:
        match fields:
            case (str(module), str(name), tuple(bases), tuple(specials)) if what == "class":
                self._classes += 1
                if self._classes > MAX_CLASSES:
                    raise wire.WireError(f"more than {MAX_CLASSES:,} classes")
                bases = tuple(map(_class, bases))
                if all(map(_is_base, bases)):
                    return proxies.stand_in(module, name, bases, mirror.SPECIALS.intersection(specials), self._worker)
            case (kind,) if what == "object" and kind is object:
                self._bare = self._bare or self._build("class", ["builtins", "object", (), ()])
                return object.__new__(self._bare)
            case (kind,) if what == "object" and _is_stand_in(kind):
                return object.__new__(kind)
            case (kind, value) if what == "value" and _is_stand_in(kind):
                base = mirror.base_of(kind)
                if type(value) is base and base in mirror.MUTABLE:
                    return mirror.refill(base.__new__(kind), mirror.contents(value))
                if type(value) is base:
                    return base.__new__(kind, value)
            case (kind, tuple(args), dict(attributes), cause) if what == "error" and may_raise(_class(kind)):
                error = mirror.make_error(self._narrowed.get(_class(kind), _class(kind)), args, attributes)
                if cause is not None:
                    error.__cause__ = cause
                return error
        raise wire.WireError("an object that is described wrongly")

    def update(self, changed: tuple[Any, ...], dropped: tuple[Any, ...]) -> None:
        """Changes in place what the candidate changed in place."""
        if not changed and not dropped:
            return
        try:
            before = {number: _fingerprint(self.table.objects[number]) for number, _ in changed}
            containers = [mirror.refill(self.table.objects[number], tuple(items)) for number, items in changed]
            for number in before:
                if _fingerprint(self.table.objects[number]) != before[number]:
                    for freedom in self._lent_as.get(number, ()):
                        freedoms.use(freedom)
            for number in dropped:
                if number > 0 or mirror.base_of(type(self.table.objects[number])) not in mirror.MUTABLE:
                    raise ValueError
                self.table.remove(number)
                self._lent_as.pop(number, None)
        except (ValueError, TypeError, LookupError):
            raise wire.WireError("a change to something that the test did not lend") from None
        # A change can name containers, and so tie them in a cycle. Encoding them finds that, within bounds.
        wire.encode(containers, lambda value: None if mirror.base_of(type(value)) else ())

    def sweep(self) -> tuple[int, ...]:
        """Now and then, forgets the handles that the test no longer holds, so that the worker can too."""
        if len(self.table.objects) < self._sweep_at:
            return ()
        unused = tuple(number for number in self.table.objects if number > 0 and self.table.is_unused(number))
        for number in unused:
            self.table.remove(number)
        self._sweep_at = 64 + 2 * len(self.table.objects)
        return unused


def may_raise(kind: object) -> bool:
    """Also the test's own exception classes, if it handed them over; but none that a test runner gives a meaning."""
    if not isinstance(kind, type) or not issubclass(kind, BaseException) or issubclass(kind, KeyboardInterrupt):
        return False
    real = [each for each in kind.__mro__ if not isinstance(each, proxies.Class)]
    return not any(each.__module__.partition(".")[0] in ("unittest", "_pytest") for each in real)


def _fingerprint(container: object) -> bytes:
    """Its plain values, and which objects it holds. Comparing those would ask the candidate."""
    return wire.encode(mirror.contents(container), lambda value: None if values.take_apart(value) else (id(value),))


def _named(module: str, name: str) -> Any:
    if (module, name) == ("builtins", "KeyboardInterrupt"):
        return proxies.Interrupt
    found = mirror.named(module, name)
    return Exception if found is None else found  # such as an exception that only the candidate's Python has


def _class(kind: object) -> Any:
    """A base, or an exception's type: a stand-in, or the name of a class that both sides have."""
    match kind:
        case (str(module), str(name)) if type(kind) is tuple:
            return _named(module, name)
    return kind


def _is_base(kind: object) -> bool:
    return _is_stand_in(kind) or may_raise(kind) or mirror.name_of(kind) is not None


def _is_stand_in(kind: object) -> bool:
    return type(kind) is proxies.Class
