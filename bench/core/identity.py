"""What of a dataclass goes into a digest. Stored runs and set-up layers are found by these, so they must never move."""

import dataclasses
from typing import Any

from bench.core.task import DefaultProcesses

# Each class's name and fields in the first release. Never edit a row: a new field needs only a default.
_RELEASED = {
    "Brief": "public environment limits git hosts",
    "Copy": "tree dest",
    "Environment": "image workdir copy user env setup fixed_paths",
    "Item": "text must step",
    "Judged": "items rubric",
    "Limits": "agent_seconds verify_seconds memory_mb disk_mb processes output_mb",
    "Policy": "rules allow unprotect ignore on_protected",
    "Price": "input output cached cache_write",
    "Run": "argv cwd user env discard online",
    "Script": "command parser env environment artifacts",
    "Shared": "command parser must_pass must_not_break report environment",
    "Solution": "files patch script support env answer lenient",
    "Split": "checker imports",
    "Step": "instruction checks fresh",
}
_RENAMED = {"SetupCommand": "Run"}


def name(value: object) -> str:
    return _RENAMED.get(type(value).__name__, type(value).__name__)


def fields(value: Any) -> dict[str, Any]:
    """The released fields, in their order, and then each later one that does not have its default."""
    found = {field: getattr(value, field) for field in _RELEASED.get(name(value), "").split()}
    if isinstance(found.get("processes"), DefaultProcesses):
        found["processes"] = 256  # the default of the first release
    for field in dataclasses.fields(value):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.name not in found and getattr(value, field.name) != default:
            found[field.name] = getattr(value, field.name)
    return found
