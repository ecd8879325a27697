"""Runs inside a task's test runner, in a blind run: writes down what rewritten tests observe.

Each rewritten file loads this one, on the task's own Python, which may be as old as 3.5. It shares a process with the
candidate's code, so that code can write any line it likes. It holds no expected value for that code to find.
"""

import os
import sys
from collections import Counter, abc
from contextlib import suppress
from datetime import datetime, timezone
from itertools import islice
from json import dumps
from os import write  # tests may replace `os.write` with a mock
from types import CodeType, FunctionType
from typing import Any, Callable
from zlib import crc32

LOG = "blind.log"  # beside this file. A line is the JSON of [test, site, what, value].
MAX_HITS = 1000  # that are written, of one site in one test
MAX_FAILURES = 100  # after which a site raises, as it may be all that ends a loop
MAX_PARTS = 200000  # of one value; a character counts as a twentieth
MAX_STATE_PARTS = 500  # of one object's attributes, which may lead to anything
MAX_NESTING = 3  # of objects within objects, and of containers that are searched for an operand
MAX_MEMBERS = 10000  # that are taken from an iterator
MAX_PROBED = 20  # items of one container

_HEAP_TYPE = 1 << 9
_WRONG = (("assertEqual", (1, 2)), ("assertTrue", (0,)), ("assertIn", (1, ())), ("fail", ()))


class _Encoder:
    """Plain data by value. Any other object by its *views*: the ways in which it may stand for a value."""

    def __init__(self, parts: int) -> None:
        self.left = parts
        self.classes = set()  # type: Any
        self._entered = set()  # type: Any

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        self.left -= 1 + (len(value) // 20 if issubclass(kind, (str, bytes, bytearray)) else 0)
        if self.left < 0:
            raise ValueError("too large")
        if value is None or issubclass(kind, (int, float, str)):
            return value
        if issubclass(kind, (bytes, bytearray, memoryview)):
            return {"bytes": bytes(value).decode("latin-1")}
        if id(value) in self._entered:  # a container that holds itself
            return {"object": {}}
        if issubclass(kind, (list, tuple, dict, set, frozenset)):
            self._entered.add(id(value))
            items = self.items(value, depth)
            self._entered.remove(id(value))
            return items
        self.classes.add(kind)
        views = {}
        for name, view in (("repr", _repr), ("text", _text), ("number", _number), ("hash", _hash)):
            with suppress(Exception):
                views[name] = self.encode(view(value))
        if depth < MAX_NESTING:
            with suppress(Exception):
                views["items"] = self._nested(value, depth, self.left)
            with suppress(Exception):
                views["state"] = self._nested(_state(value), depth, min(self.left, MAX_STATE_PARTS))
        return {"object": views}

    def _nested(self, value: Any, depth: int, parts: int) -> Any:
        """A view that is too large takes nothing from the rest."""
        inner = _Encoder(parts)
        items = inner.items(value, depth + 1)
        self.left -= parts - inner.left
        return items

    def items(self, value: Any, depth: int) -> Any:
        if isinstance(value, abc.Iterator) or len(value) > self.left:
            raise ValueError("would be used up, or is too large")
        if isinstance(value, abc.Mapping):
            return {"map": [[self.encode(key, depth), self.encode(each, depth)] for key, each in value.items()]}
        items = [self.encode(each, depth) for each in value]
        return {"set": items} if isinstance(value, abc.Set) else items


def _repr(value: Any) -> str:
    return _without_address(repr(value))


def _text(value: Any) -> str:
    return _without_address(str(value))


def _without_address(text: str) -> str:
    if " at 0x" in text:
        raise ValueError("says nothing of the value")
    return text


def _number(value: Any) -> Any:
    if isinstance(value, complex):
        return [value.real, value.imag] if value.imag else value.real
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=timezone.utc)).timestamp()
    return float(value.__float__())


def _hash(value: Any) -> int:
    """Equal objects share it, however differently they print."""
    if hash(value) == object.__hash__(value):
        raise ValueError("says nothing of the value")
    return hash(value)


def _state(value: Any) -> Any:
    """The attributes that a dataclass compares, or those of an object that has nothing else."""
    if hasattr(type(value), "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(value)
        return {each.name: getattr(value, each.name) for each in fields if each.compare}
    kinds = type(value).__mro__[:-1]
    if any(vars(kind).get("__slots__") or not kind.__flags__ & _HEAP_TYPE for kind in kinds) or not vars(value):
        raise ValueError("holds more, or nothing")
    return dict(vars(value))


def _equals_anything(value: Any, depth: int = 0) -> bool:
    with suppress(Exception):
        if type(value) in (list, tuple, dict) and depth < MAX_NESTING:
            items = islice(value.values() if isinstance(value, dict) else value, MAX_PROBED)
            return any(_equals_anything(each, depth + 1) for each in items)
        return type(value).__module__ != "builtins" and (value == object()) is True
    return False


def _can_fail(case: Any) -> bool:
    """Whether unittest's assertions still work, on which those of other files are built."""
    for name, arguments in _WRONG if hasattr(case, "failureException") else ():
        with suppress(Exception):
            getattr(case, name)(*arguments)
            return False
    return True


def _asserting_code(assertion: Any) -> Any:
    """A checksum, and then the files, of an assertion function and all that it may leave the asserting to."""
    function = getattr(assertion, "__func__", assertion)
    if type(function) is not FunctionType:
        return None
    classes = type(getattr(assertion, "__self__", None)).__mro__
    found, pending = set(), [function]
    while pending:
        function = pending.pop()
        if function not in found:
            found.add(function)
            pending += _delegates(function, classes)
    codes = {each.__code__ for each in found}
    return [sum({crc32(code.co_code) for code in codes}), *sorted({code.co_filename for code in codes})]


def _delegates(function: Any, classes: Any) -> Any:
    """What it wraps, and what it names that is an assertion or is in its own module. A class stands for its methods."""
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if type(each) is CodeType]
    module, named = function.__globals__, [vars(function).get("__wrapped__")]
    for name in {name for code in codes for name in code.co_names}:
        for value in (scope[name] for scope in (module, *map(vars, classes)) if name in scope):
            value = value.__func__ if type(value) in (staticmethod, classmethod) else value
            if issubclass(type(value), type):
                own = [kind for kind in value.__mro__ if kind.__module__ == module.get("__name__")]
                named += [each for kind in own for each in vars(kind).values()]
            elif type(value) is FunctionType and (value.__globals__ is module or "assert" in name):
                named.append(value)
    return [each for each in named if type(each) is FunctionType]


class Recorder:
    def __init__(self) -> None:
        self._log = os.open(os.path.join(os.path.dirname(__file__), LOG), os.O_WRONLY | os.O_APPEND)
        self._hits = Counter()  # type: Any
        self._taken = {}  # type: Any
        self._is_sighted = False
        self.name = ""  # of the test under way

    def note(self, site: str, what: str, value: Any) -> None:
        key = (self.name, site, what)
        is_failure = what == "held" and not value
        self._hits[key, is_failure] += 1
        if is_failure and self._hits[key, True] > MAX_FAILURES:
            raise AssertionError("too many failures")
        if self._hits[key, is_failure] > MAX_HITS:
            return
        try:
            line = dumps([*key, _Encoder(MAX_PARTS).encode(value)])
        except Exception:
            line = dumps([*key, {"object": {}}])
        write(self._log, (line + "\n").encode())

    # A site whose expected value is hidden

    def see(self, site: str, value: Any) -> Any:
        self.note(site, "seen", value)
        return value

    def see_items(self, site: str, value: Any) -> Any:
        return self.see(site, list(value))

    def see_members(self, site: str, value: Any) -> Any:
        """To read on in an iterator may block, so one that the reference gives is left alone, and its site open."""
        members = list(value) if isinstance(value, abc.Mapping) else value
        if isinstance(value, abc.Iterable) and not isinstance(value, abc.Sized) and not self._is_sighted:
            _, members = self._taken.setdefault(id(value), (value, []))
            with suppress(Exception):
                members.extend(islice(value, MAX_MEMBERS - len(members)))
        self.see(site, members)
        return value

    def see_truth(self, site: str, value: Any) -> Any:
        return self.see(site, bool(self.operand(site, value)))

    def see_classes(self, site: str, error: Any) -> Any:
        self.see(site, [kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"])
        return error

    def expect(self, site: str, value: Any) -> None:
        """Only in calibration."""
        self._is_sighted = True
        self.note(site, "expected", value)
        encoder = _Encoder(MAX_PARTS)
        with suppress(Exception):
            encoder.encode(value)
        for kind in encoder.classes:
            self.note(site, "class in", getattr(sys.modules.get(kind.__module__), "__file__", None))

    # A site that is evaluated here

    def held(self, site: str, condition: Any) -> None:
        self.note(site, "held", bool(self.operand(site, condition)))

    def operand(self, site: str, value: Any) -> Any:
        if _equals_anything(value):
            self.note(site, "anything", True)
        return value

    def call(self, site: str, assertion: Callable[..., Any]) -> Callable[..., None]:
        assertion = self.watch(site, assertion)

        def called(*arguments: Any, **keywords: Any) -> None:
            try:
                assertion(*arguments, **keywords)
            except AssertionError:
                return self.note(site, "held", False)
            self.note(site, "held", True)

        return called

    # A site whose failure may be caught, and so is raised as usual

    def require(self, site: str, condition: Any) -> None:
        if not self.operand(site, condition):
            raise AssertionError

    def watch(self, site: str, assertion: Callable[..., Any]) -> Callable[..., Any]:
        owner = getattr(assertion, "__self__", None)
        is_helper = owner is None or hasattr(owner, "failureException")  # no method of the candidate's own objects
        if is_helper and self._hits[(self.name, site, "code"), False] < MAX_HITS:
            self.note(site, "code", _asserting_code(assertion))

        def watched(*arguments: Any, **keywords: Any) -> Any:
            return assertion(*[self.operand(site, each) for each in arguments], **keywords)

        return watched

    # What `raises` blocks are rewritten to

    def is_a(self, error: Any, kinds: Any) -> bool:
        return isinstance(error, kinds)

    def finds(self, text: str, pattern: Any) -> bool:
        return pattern is None or __import__("re").search(pattern, text) is not None

    # Blocks

    def test(self, site: str, function: str, case: Any = None) -> "_Test":
        name = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
        if function not in name:
            name = case.id() if hasattr(case, "failureException") else function
        return _Test(self, site, name, case)

    def any_case(self, site: str, function: str, case: Any = None) -> "_Test":
        """A test whose parameters the candidate's code supplies, under one name for all of them."""
        test = self.test(site, function, case)
        test.name = test.name.partition("[")[0]
        return test

    def subtest(self, site: str) -> "_Test":
        return _Test(self, site, self.name, None)

    def catch(self) -> "_Catch":
        return _Catch()


class _Test:
    """A test, or a subtest, holds if it reaches its end."""

    def __init__(self, recorder: Recorder, site: str, name: str, case: Any) -> None:
        self._recorder, self._site, self.name, self._case = recorder, site, name, case

    def __enter__(self) -> None:
        self._outer, self._recorder.name = self._recorder.name, self.name

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if kind is None or kind.__name__ not in ("SkipTest", "Skipped", "UnsatisfiedAssumption"):
            self._recorder.note(self._site, "held", kind is None and _can_fail(self._case))
        self._recorder.name = self._outer


class _Catch:
    """Inside a `raises` block that takes any exception. It raises one if the code did not, so that the test goes on."""

    def __enter__(self) -> "_Catch":
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self.error = error
        if kind is None:
            raise Exception("nothing was raised")

    @property
    def text(self) -> str:
        return "" if self.error is None else str(self.error)

    @property
    def text_and_notes(self) -> str:
        return "\n".join([self.text, *getattr(self.error, "__notes__", ())])
