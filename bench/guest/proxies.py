"""Stand-ins for the candidate's modules, classes and objects. Each of their operations is a request to the worker.

An instance of a stand-in class is a handle. If the candidate's class derives from a plain type, so does its stand-in,
and the instance also holds the base value: all that reads or compares it then stays on this side.
"""

from __future__ import annotations

import sys
from collections import abc
from types import GeneratorType, ModuleType

from . import guards, mirror, plain_copies, values
from .freedoms import freedoms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Protocol

    class Remote(Protocol):
        """What a stand-in needs of `remote.WorkerClient`."""

        copies: plain_copies.PlainCopies

        def ask(self, operation: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any: ...

        def fail_test(self, problem: str) -> Exception: ...


__tracebackhide__ = True  # from pytest's reports

# Other special names are how runners and libraries ask an object to steer them, as with __unittest_skip__.
_DESCRIPTIVE = ("__name__", "__qualname__", "__version__", "__annotations__", "__slots__", "__members__", "__file__")
_MUTATORS = frozenset().union(
    ("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "popitem", "setdefault", "update"),
    ("add", "discard", "difference_update", "intersection_update", "symmetric_difference_update"),
    ("__setitem__", "__delitem__", "__iadd__", "__imul__", "__ior__", "__iand__", "__isub__", "__ixor__"),
)
_READERS = (*mirror.COMPARISONS, "__hash__", "__bool__", "__contains__")


class Interrupt(BaseException):
    """The candidate's KeyboardInterrupt. A real one would stop the runner."""


def is_handle(value: object) -> bool:
    """Whether this is the candidate's own, with no plain data in it."""
    return isinstance(value, Class) or (isinstance(type(value), Class) and not mirror.base_of(type(value)))


def _worker(proxy: Any) -> Remote:
    kind: Any = proxy if isinstance(proxy, Class) else type(proxy)
    worker: Remote = kind.__bench_worker__
    return worker


def _ask(name: str, proxy: Any, /, *args: object, **kwargs: object) -> Any:
    return _worker(proxy).copies.carry_out(name, proxy, args, kwargs)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: _ask(name, self, *args, **kwargs)


def _operator(name: str) -> Callable[..., Any]:
    def operate(self: Any, other: object, *more: object) -> Any:
        harmless = is_handle(other) or (name == "__getitem__" and type(other) is int)
        if not harmless and guards.is_comparing(sys._getframe(1), name):
            problem = f"the candidate's {type(self).__name__} cannot be compared with plain data"
            raise _worker(self).fail_test(f"{problem}: that would show it the expected value")
        return _ask(name, self, other, *more)

    return operate


def _comparison(name: str) -> Callable[..., Any]:
    def compare(self: Any, other: object) -> Any:
        if is_handle(other):
            return _ask(name, self, other)
        return NotImplemented  # so it is unequal and has no order; and mock.ANY still gets its turn

    return compare


def _truth(self: Any) -> bool:
    freedoms.decisions += 1
    return _ask("__bool__", self) is True


def _contains(self: Any, item: object) -> bool:
    """The item is an expected value, so it is looked for here, among all that the candidate says it holds."""
    if is_handle(item):
        return _ask("__contains__", self, item) is True
    if not hasattr(type(self), "__iter__") and not hasattr(type(self), "__getitem__"):
        raise _worker(self).fail_test(
            f"`in` needs {type(self).__name__} to be iterable: asking it would show it the item"
        )
    return any(each is item or each == item for each in self)


def _exit(self: Any, kind: object, error: BaseException | None, frames: Any) -> bool:
    """A context manager neither reads a failed assertion, nor swallows an error to jump over one."""
    if error is None:
        _ask("__exit__", self, None, None, None)
        return False
    if guards.is_verdict(error):
        _ask("__exit__", self, AssertionError, AssertionError(), None)
        return False
    swallowed = _ask("__exit__", self, kind, error, None)
    return not is_handle(swallowed) and bool(swallowed) and not guards.skips_assertion(sys._getframe(1), frames)


def _get(self: Any, name: str) -> Any:
    frame = sys._getframe(1)
    if name == "__name__" and guards.is_unittest(frame):  # which asks just before a call that must raise
        return type(self).__name__
    _refuse_attribute(name, frame)
    return _unless_forewarned(_ask("__getattr__", self, name), name)


def _refuse_attribute(name: str, frame: FrameType) -> None:
    if name.startswith("__") and name.endswith("__") and name not in _DESCRIPTIVE:
        raise AttributeError(f"{name} does not cross from the candidate's sandbox")
    if guards.is_assertion(frame):  # as assertSetEqual would, to call first.difference(expected)
        raise AttributeError(f"an assertion cannot use {name!r} of an object of the candidate's")


def _unless_forewarned(value: object, name: str) -> Any:
    """A test that asks for an exception class is about to expect one."""
    forewarned = freedoms.in_test and mirror.is_catchable(value)
    if forewarned and not freedoms.use(f"lookup {freedoms.place()}", decides=False):
        raise AttributeError(f"{name} was not there when its module was imported, as the reference's was")
    return value


def _change(operation: str) -> Callable[..., None]:
    def change(self: Any, name: str, *value: object) -> None:
        shared = isinstance(self, Class) or any(each.__name__ == "module" for each in type(self).__mro__)
        if shared or guards.is_patching(sys._getframe(1)):
            raise _worker(self).fail_test(
                f"{name!r} cannot be patched: the candidate's code runs in another process. "
                "Pass the replacement as an argument, or verify this task with `command` in place of `checker`"
            )
        _ask(operation, self, name, *value)

    return change


class _Attribute:
    """Forwards a name that a lookup would otherwise find on this side."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return _ask("__getattr__", owner if instance is None else instance, self._name)


class Class(type):
    """The type of stand-ins. They mirror the candidate's bases, so isinstance and `except` need no request."""

    __call__ = _forward("__call__")
    __getattr__ = _get
    __setattr__ = _change("__setattr__")
    __delattr__ = _change("__delattr__")
    __iter__ = _forward("__iter__")  # these three are for enums
    __len__ = _forward("__len__")
    __getitem__ = _forward("__getitem__")

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> Any:
        raise TypeError(f"{name} cannot derive from a class of the candidate's, which lives in another process")

    def __bool__(cls) -> bool:
        return True


_EVERY: dict[str, Any] = {
    "__getattr__": _get,
    **{name: _forward(name) for name in ("__repr__", "__str__", "__format__")},
}
_OBJECTS: dict[str, Any] = {
    "__setattr__": _change("__setattr__"),
    "__delattr__": _change("__delattr__"),
    "__copy__": lambda self: _worker(self).ask("import", ("copy",), {}).copy(self),
    "__deepcopy__": lambda self, memo: _worker(self).ask("import", ("copy",), {}).deepcopy(self),
    **{name: _forward(name) for name in ("__dir__", "__hash__")},
    **{name: _Attribute(name) for name in ("__doc__", "__dict__")},
    **{name: _comparison(name) for name in mirror.COMPARISONS},
    "__bool__": _truth,
}
_SPECIALS: dict[str, Any] = {
    **{name: _forward(name) for name in mirror.SPECIALS},
    **{name: _operator(name) for name in (*mirror.OPERATORS, "__getitem__")},
    "__contains__": _contains,
    "__exit__": _exit,
}


def stand_in(module: str, name: str, bases: tuple[type, ...], specials: frozenset[str], worker: Remote) -> Any:
    # A subclass of date or Decimal is an object like any other: its stand-in must not claim a value.
    bases = tuple(base for base in bases if isinstance(base, Class) or issubclass(base, (BaseException, *values.BASES)))
    namespace = {"__module__": module, "__bench_worker__": worker, **_EVERY}
    if any(issubclass(base, BaseException) for base in bases):
        # Runners compare, hash and set attributes of exceptions as they report them, even from a mixin.
        local = (*mirror.COMPARISONS, "__hash__", "__setattr__", "__delattr__")
        namespace |= {each: getattr(BaseException, each) for each in local} | {"__bool__": lambda self: True}
    else:
        namespace |= _OBJECTS | {special: _SPECIALS[special] for special in specials}
    plain = next(filter(None, map(mirror.base_of, bases)), None)
    if plain:
        namespace |= _value_methods(plain, own=module.partition(".")[0] not in sys.stdlib_module_names)
    if (module, name) == ("builtins", "generator"):
        namespace["__class__"] = GeneratorType
    kind = type.__new__(Class, name[:200], bases, namespace)
    if module == "collections.abc" and name in ("Sequence", "MutableSequence", "Mapping", "MutableMapping", "Set"):
        getattr(abc, name).register(kind)
    return kind


def _value_methods(base: Any, own: bool) -> dict[str, Any]:
    """The base type's own ways to read a value. A change is made by the candidate, and comes back as updates."""
    names = [name for name in dir(base) if name in _READERS or name in mirror.SPECIALS or not name.startswith("__")]
    namespace = {name: next(vars(each)[name] for each in base.__mro__ if name in vars(each)) for name in names}
    for name in names if own else ():
        if name in plain_copies.DECIDING | plain_copies.READING or not name.startswith("__"):
            namespace[name] = _CountedMethod(namespace[name])
    namespace.setdefault("__bool__", lambda self: base.__len__(self) > 0)
    namespace.setdefault("__contains__", None)
    for name in _MUTATORS.intersection(names) if base in mirror.MUTABLE else ():
        namespace[name] = _SPECIALS.get(name) or _Attribute(name)
    if base is tuple:  # common names for the fields of a named tuple
        namespace |= {name: _Field(name) for name in ("count", "index")}
    return namespace


class _CountedMethod:
    """A plain type's method on a class that derives from it. Using it counts as the `handle` freedom.

    Where the reference has such a class, a candidate may then have one that does not derive from a plain type.
    """

    def __init__(self, descriptor: Any) -> None:
        self._descriptor = descriptor

    def __get__(self, instance: object, owner: type) -> Any:
        freedoms.use(f"handle {freedoms.place()}", decides=False)
        return self._descriptor.__get__(instance, owner)


class _Field(_Attribute):
    def __get__(self, instance: object, owner: type) -> Any:
        found = super().__get__(instance, owner)
        return getattr(tuple, self._name).__get__(instance, owner) if callable(found) else found


class Module(ModuleType):
    """What `import` gives. The import system keeps its own attributes here; all others are the candidate's.

    Its `loader_state` is a handle, and the module's exception classes, which were fetched at once.
    """

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return _starred(behind(self), sys._getframe(1).f_globals)
        _refuse_attribute(name, sys._getframe(1))
        handle, errors = vars(self)["__spec__"].loader_state
        if name in errors:
            return errors[name]
        return _unless_forewarned(_worker(handle).ask("__getattr__", (handle, name), {}), name)

    def __setattr__(self, name: str, value: object) -> None:
        if guards.is_importing(sys._getframe(1)):
            super().__setattr__(name, value)
        else:
            setattr(behind(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(behind(self), name)

    def __dir__(self) -> list[str]:
        return dir(behind(self))


def behind(module: Module) -> Any:
    return vars(module)["__spec__"].loader_state[0]


def _starred(handle: Any, importer: dict[str, Any]) -> list[str]:
    """The names for `import *`. The candidate picks them, so none may replace what the test or its runner relies on."""
    try:
        names = _ask("__getattr__", handle, "__all__")
    except AttributeError:
        names = [name for name in dir(handle) if not name.startswith("_")]
    names = [name for name in names if type(name) is str and name not in importer and not guards.is_hook(name)]
    if clashes := [name for name in names if hasattr(sys.modules["builtins"], name)]:
        raise ImportError(f"`import *` would let the candidate replace the built-in {clashes[0]!r}; import it by name")
    return names
