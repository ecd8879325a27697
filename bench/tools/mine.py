"""Make a task's folder: from given files, or from a bug fix in the operator's repository."""

import os
import re
import shlex
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import formats
from bench.core.errors import BenchError, InputError, require
from bench.core.option import Option
from bench.core.options import ModelOptions, RunOptions
from bench.core.task import HOST, Brief, Environment, Shared, Step, Task, Variables
from bench.runtime import Runtime
from bench.tools import bugfix, languages, measuring
from bench.tools.bugfix import Fix, Unusable
from bench.tools.drafting import Drafter
from bench.tools.languages import Dependencies
from bench.tools.recipe import SETUP, Recipe
from bench.verify.parsers import GENERAL

_PRINTED = {"go test": "go", "cargo test": "cargo", "jest": "jest", "vitest": "vitest", "tap": "tap"}


def task_from_files(folder: Path, files: Mapping[str, str]) -> None:
    with _making(folder):
        for name, text in files.items():
            _write(folder / name, text.encode(), b"100755" if text.startswith("#!") else b"100644")


def task_from_fix(
    folder: str | os.PathLike[str],
    commit: str,
    repo: str | os.PathLike[str] = ".",
    *,
    test_command: str | None = None,
    parser: str | None = None,
    image: str = HOST,
    options: RunOptions | None = None,
    setup: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    model: ModelOptions | None = None,
) -> Task:
    """Write the task of a commit that fixes a bug and tests the fix. The tests are run before it and after it."""
    for name, value in (("folder", folder), ("repo", repo)):
        require(name, value, str, os.PathLike)
    require("commit", commit, str)
    require("test_command", test_command, str, type(None))
    require("image", image, str)
    require("options", options, RunOptions, type(None))
    require("setup", setup, list, tuple)
    require("env", env, dict, type(None))
    require("model", model, ModelOptions, type(None))
    Option("parser", str, "", "", choices=GENERAL).check(parser, "parser")
    options, variables = options or RunOptions(), tuple((env or {}).items())
    drafter = Drafter(model, options.images.ca_file) if model else None
    miner = Miner(repository(os.fspath(repo)), options, test_command, parser, image, tuple(setup), variables, drafter)
    try:
        recipe = miner.make(Path(folder), commit)
    except Unusable as error:
        if error.output:
            options.notice(error.output)
        raise InputError(error.where, error.problem) from None
    if recipe.fix.is_merge:
        options.notice(f"{commit} is a merge commit, so the fix is all that it changes against its first parent.")
    return formats.load([str(Path(folder).absolute())])[0]


@dataclass(frozen=True)
class Miner:
    """Makes tasks of one repository's commits. Threads can share one."""

    repo: Path
    options: RunOptions
    test_command: str | None = None
    parser: str | None = None
    image: str = HOST
    setup: tuple[str, ...] = ()
    env: Variables = ()
    drafter: Drafter | None = None
    _building: threading.Lock = field(default_factory=threading.Lock)  # so that a shared layer is built once
    _programs: dict[str, bool] = field(default_factory=dict)  # whether a sandbox has each

    def make(self, folder: Path, commit: str) -> Recipe:
        """Raises Unusable, and then leaves nothing."""
        with _making(folder):
            fix = bugfix.read(self.repo, commit)
            checks, dependencies = self.language(fix, commit)
            _write(folder / "instruction.md", f"{fix.message or 'Fix the bug.'}\n".encode())
            _write(folder / "hidden/solution.patch", fix.solution)
            _write_all(folder / "evaluation", fix.tests, commit)
            recipe = self._measured(folder, Recipe(fix, checks[0], dependencies, self.image, self.env), checks, commit)
            task = self._configure(folder, recipe)
            if self.drafter:
                _write(folder / "instruction.md", self.drafter.draft(task, fix, commit).encode(errors="replace"))
            return recipe

    def write_config(self, folder: Path, recipe: Recipe, final: Path | None = None) -> None:
        """`final` is where the folder is about to be moved."""
        # A task that is kept in the repository goes on working wherever that is cloned.
        real = (final or folder).resolve()
        where = os.path.relpath(self.repo, real) if real.is_relative_to(self.repo) else str(self.repo)
        _write(folder / "task.toml", recipe.text(where).encode(errors="replace"))

    def language(self, fix: Fix, commit: str) -> tuple[list[Shared], Dependencies]:
        """The project's language is that of the commit's tests. Raises Unusable if those cannot be run here."""
        try:
            modules = sorted(languages.modules(), key=lambda module: not module.checks(fix))
            checks = [check for module in modules for check in module.checks(fix)]
            dependencies = modules[0].dependencies(fix) if checks else None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            problem = f"has a manifest or a lock file that cannot be read ({error}); name another commit"
            raise Unusable(commit, "its manifest cannot be read", problem) from None
        if command := self.test_command:
            evident = next((name for name in ("pytest", "unittest") if name in command), "junit")
            printed = [name for word, name in _PRINTED.items() if re.search(rf"\b{word}\b", command)]
            names = [self.parser] if self.parser else [evident, *printed]
            checks = [Shared(("sh", "-c", command), name) for name in names]
        if not checks:
            problem = "changes no test that we know how to run; give --test-command"
            raise Unusable(commit, "needs --test-command", problem)
        if dependencies and dependencies.program and not (self.test_command or self.setup):
            self._require(dependencies.program, commit)
        return checks, dependencies or Dependencies()

    def _require(self, program: str, commit: str) -> None:
        if program not in self._programs:
            task = Task(program, "terminal_task", Brief(environment=Environment(self.image)), (Step(""),))
            with Runtime.open([task], self.options) as runtime, runtime.start(task) as trial:
                self._programs[program] = trial.run(["sh", "-c", 'command -v "$0"', program]).returncode == 0
        if not self._programs[program]:
            found = shutil.which(program)
            folder = shlex.quote(str(Path(found).resolve().parent.parent)) if found else "DIR"
            problem = f"its tests need {program}, which a sandbox lacks; name an installation with --toolchain {folder}"
            raise Unusable(commit, f"needs {program}", problem, lasts=False)

    def _measured(self, folder: Path, bare: Recipe, checks: Sequence[Shared], commit: str) -> Recipe:
        """The recipe with its lists of tests, and with the first set-up under which those tests start."""
        images, dependencies = self.options.images, bare.dependencies
        is_possible = bool(images.hosts or images.private_hosts) or not dependencies.downloads
        proposed = (dependencies.command,) if dependencies.command and is_possible else ()
        setup = self.setup or proposed
        # A command that works only on the whole workspace gets a layer for each task.
        recipes = [replace(bare, setup=setup), replace(bare, setup=setup, shares=False)] if setup else []
        if not self.setup and not (setup and dependencies.downloads):
            recipes.append(bare)
        failures = []
        for recipe in recipes:
            try:
                task = self._configure(folder, recipe)
                with self._runtime(task, commit) as runtime:
                    return replace(recipe, check=measuring.measured(task, recipe.fix, checks, commit, runtime))
            except Unusable as error:
                if error.lasts:
                    raise
                failures.append(error)
        first, problem = failures[0], failures[0].problem
        if not setup and dependencies.command:
            problem += f"; add --allow-host HOST for this set-up, or give --setup: {dependencies.command}"
        raise Unusable(commit, first.cause, problem, False, first.output)

    def _runtime(self, task: Task, commit: str) -> Runtime:
        with self._building:
            runtime = Runtime.open([task], replace(self.options, images=replace(self.options.images, preparing=True)))
            with runtime.closed_on_error():
                try:
                    runtime.set_up(task)
                except BenchError as error:
                    if not task.brief.environment.setup:
                        raise
                    problem = str(error).removeprefix(f"{task.id}: ")
                    raise Unusable(commit, "its set-up fails", problem, lasts=False) from None
        return runtime

    def _configure(self, folder: Path, recipe: Recipe) -> Task:
        shutil.rmtree(folder / SETUP, ignore_errors=True)
        if recipe.setup and recipe.shares:
            files = {path: (b"100644", data) for path, data in recipe.dependencies.files.items()}
            _write_all(folder / SETUP, files, recipe.fix.fixed.commit)
        self.write_config(folder, recipe)
        return formats.load([str(folder.absolute())])[0]


def _write_all(folder: Path, files: Mapping[str, tuple[bytes, bytes]], commit: str) -> None:
    for name, (mode, data) in files.items():
        # A stranger's commit can hold paths that git would never check out.
        parts = name.split("/")
        steps = [folder.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
        if {"", ".", "..", ".git"}.intersection(map(str.lower, parts)) or any(map(os.path.islink, steps)):
            problem = f"has the path {name!r}, which git would refuse; do not use it"
            raise Unusable(commit, "has a path that git refuses", problem)
        _write(folder / name, data, mode)


def repository(name: str) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(name)))
    if os.path.isdir(path):
        for folder in (path, *path.parents):
            if os.path.exists(folder / ".git") or all(os.path.exists(folder / part) for part in ("HEAD", "objects")):
                return folder
    raise InputError(f"--repo {name}", "is not a git repository; give the path of a local clone")


@contextmanager
def _making(folder: Path) -> Iterator[None]:
    """Takes only a new or an empty folder, and leaves no half of a task behind."""
    existed = os.path.lexists(folder)
    try:
        if existed and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(folder, "already exists; choose another name")
    except OSError as error:
        raise InputError(folder, f"cannot be read: {error.strerror}") from None
    try:
        yield
    except BaseException as error:
        for path in list(folder.iterdir()) if existed else [folder]:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        if isinstance(error, OSError):
            raise InputError(folder, f"cannot be written: {error.strerror}; choose another place") from None
        raise


def _write(path: Path, data: bytes, mode: bytes = b"100644") -> None:
    """`mode` is as git spells it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode == b"120000":
        os.symlink(data, path)
    else:
        path.write_bytes(data)
        path.chmod(int(mode[3:], 8))
