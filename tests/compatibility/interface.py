"""The public interface, as plain data. It is found by looking, so that it can be taken from any release."""

import argparse
import dataclasses
import importlib
import inspect
import re
import typing
from unittest import mock

from bench import api, cli
from bench.core.places import PACKAGE

MODULES = ("bench.api", "bench.core.text", "bench.formats.fields", "bench.guest.candidate")


def is_public(member):
    return not member.startswith("_") and member != "grants"  # a helper of AgentOptions, which the manual never named


def flags():
    """The flags of each command, and of each of its actions."""
    found = {}

    def note(name, parser):
        found[name] = sorted(flag for action in parser._actions for flag in action.option_strings)
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for inner, each in action.choices.items():
                    note(f"{name} {inner}", each)

    for name in cli.COMMANDS:
        with mock.patch.object(argparse.ArgumentParser, "print_help", lambda parser, name=name: note(name, parser)):
            try:
                cli.parse([name, "--help"])
            except SystemExit:
                continue
    return found


def members(value):
    """A function's parameters, or a class's fields and then its other members, in order."""
    if not inspect.isclass(value):
        return list(inspect.signature(value).parameters) if inspect.isfunction(value) else []
    fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    return fields or [name for name in vars(value) if not name.startswith("_")]


def mentioned(value):
    """The project's classes that a function's signature, or a class's fields and methods, name."""
    holders = [value]
    if inspect.isclass(value):
        made_by_callers = value.__name__ != "Episode"
        own = (
            each for name, each in vars(value).items() if is_public(name) or (name == "__init__" and made_by_callers)
        )
        holders += [getattr(each, "fget", getattr(each, "__func__", each)) for each in own]
    holders = [each for each in holders if each is value or inspect.isfunction(each)]
    pending = [hint for holder in holders for hint in typing.get_type_hints(holder).values()]
    while pending:
        hint = pending.pop()
        pending += hint if isinstance(hint, list) else typing.get_args(hint)
        if inspect.isclass(hint) and hint.__module__.startswith("bench."):
            yield hint


def reachable():
    """All that `bench.api` exports, and every class that it takes or returns."""
    found, pending = set(), [getattr(api, name) for name in api.__all__]
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += mentioned(value)
    return found


def names():
    found = {f"{value.__module__}:{value.__name__}": value for value in reachable()}
    for module in map(importlib.import_module, MODULES):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
            found[f"{module.__name__}:{name}"] = getattr(module, name)
    for package in ("agents", "formats", "results", "run"):
        for name, value in vars(importlib.import_module(f"bench.{package}")).items():
            if inspect.isclass(value) and value in found.values():
                found[f"bench.{package}:{name}"] = value
    for name, value in list(found.items()):
        for member, method in vars(value).items() if inspect.isclass(value) and name.startswith("bench.api") else ():
            if inspect.isfunction(method) and is_public(member):
                found[f"{name}.{member}"] = method
    found["bench.api:Scorer.__init__"] = api.Scorer.__init__
    return {name: members(value) for name, value in sorted(found.items())}


def describe():
    manual = "".join(page.read_text("utf-8") for page in (PACKAGE.parent / "docs").glob("*.md"))
    paths = {f"scripts/{script.name}" for script in (PACKAGE.parent / "scripts").glob("*.py")}
    paths |= set(re.findall(r"`(bench/[\w/.]+)`", manual))
    return {"flags": flags(), "names": names(), "paths": sorted(paths)}
