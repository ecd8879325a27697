"""How a project's tests are run, and its dependencies installed. Each language is a module with these names:

`checks(fix)` gives commands that may run the commit's tests, the likeliest first, or none for another language's.
`dependencies(fix)` gives what installs them, or None for a project of another language.
"""

from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType

from bench.core.task import Variables

LANGUAGES = ("python", "javascript", "go", "rust")


@dataclass(frozen=True)
class Dependencies:
    """Neither `command` nor `files` changes with the project's code, so tasks share the layer that they make."""

    command: str = ""
    files: dict[str, bytes] = field(default_factory=dict)  # all that the command needs of the project
    downloads: bool = True  # the command is useless without a network
    program: str = ""  # that the tests need, and that bench's own Python does not bring
    env: Variables = ()  # for the task
    compiles: bool = False


def modules() -> list[ModuleType]:
    return [import_module(f"{__name__}.{name}") for name in LANGUAGES]
