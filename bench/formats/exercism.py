"""Exercism's Python exercises, which are also the Python part of Aider's polyglot benchmark. Verified split."""

import os
from pathlib import Path, PurePosixPath

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Brief, Limits, Solution, Split, Step, Task
from bench.core.text import read_bytes, read_json, read_text
from bench.core.tree import Inline
from bench.formats.fields import Fields
from bench.formats.left_out import LeftOut

CONFIG = ".meta/config.json"
DOCS = ("introduction.md", "instructions.md", "instructions.append.md")
LANGUAGES = {"cpp": "cpp", "go": "go", "java": "java", "js": "javascript", "rs": "rust"}  # Aider's others, by ending
LIMITS = Limits(verify_seconds=180)  # as in Aider's benchmark

REQUEST = """\
# Your task

Solve this exercise in {files}, with Python's standard library alone. Hidden unit tests import the functions \
and classes that are there now, so keep their names.
"""


def matches(path: Path) -> bool:
    return (path / CONFIG).is_file()


def load(path: Path, options: SourceOptions) -> list[Task]:
    config = Fields(read_json(path / CONFIG), path / CONFIG)
    files = config.table("files")
    if files.texts("solution") and not any(name.endswith(".py") for name in files.texts("solution")):
        raise LeftOut(_language(files.texts("solution")), Path(os.path.abspath(path)).name)
    stubs, tests = _read(path, files, "solution"), _read(path, files, "test")
    # A module that supports the tests may be listed among them, or not at all.
    support = {file.name: read_bytes(file) for file in sorted(path.glob("*.py")) if file.name not in {**stubs, **tests}}
    given = _read(path, files, "editor") if files.texts("editor") else {}
    imports = tuple(name.removesuffix(".py").replace("/", ".") for name in stubs if name.endswith(".py"))
    checks = tuple(Split(name, imports) for name in [name for name in tests if name.endswith("_test.py")] or tests)
    instruction = [_instructions(path), REQUEST.format(files=", ".join(stubs))]
    return [
        Task(
            id=Path(os.path.abspath(path)).name,
            family="terminal_task",
            brief=Brief(Inline.of(stubs | given), limits=LIMITS),
            steps=(Step("\n\n".join(instruction), checks),),
            hidden=Inline.of(support | tests),
            reference=_reference(path, files, list(stubs)),
            title=config.text("blurb", ""),
        )
    ]


def _language(solution: tuple[str, ...]) -> str:
    endings = [PurePosixPath(name).suffix[1:] for name in solution]
    return next((LANGUAGES[ending] for ending in endings if ending in LANGUAGES), endings[0] or "other")


def _read(path: Path, files: Fields, key: str) -> dict[str, bytes]:
    if not (names := files.texts(key)):
        raise files.error(key, "is missing or empty; list the exercise's files there")
    for name in names:
        if name.startswith("/") or ".." in PurePosixPath(name).parts or not os.path.isfile(path / name):
            raise files.error(key, f"{name!r} is not a file in the exercise's folder; correct or remove it")
    return {os.path.normpath(name): read_bytes(path / name) for name in names}


def _instructions(path: Path) -> str:
    if not (path / ".docs/instructions.md").is_file():
        raise InputError(path / ".docs/instructions.md", "is missing; an exercise needs its instructions")
    return "\n\n".join(read_text(path / ".docs" / name).strip() for name in DOCS if (path / ".docs" / name).is_file())


def _reference(path: Path, files: Fields, stubs: list[str]) -> Solution | None:
    """Each example takes the place of the solution file at the same position."""
    key = next((key for key in ("example", "exemplar") if files.texts(key)), None)
    return Solution(Inline.of(dict(zip(stubs, _read(path, files, key).values(), strict=False)))) if key else None
