"""Make a task's folder: from given files, or from a bug fix in the operator's repository."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bench import formats
from bench.core.errors import InputError, require
from bench.core.option import Option
from bench.core.options import RunOptions
from bench.core.task import HOST, Shared, Task
from bench.core.text import clip
from bench.core.tree import Commit
from bench.runtime import Runtime
from bench.tools import bugfix
from bench.verify import shared
from bench.verify.parsers import GENERAL
from bench.verify.submission import Submission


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
) -> Task:
    """Write the task of a commit that fixes a bug and tests the fix. The tests are run before it and after it."""
    for name, value in (("folder", folder), ("repo", repo)):
        require(name, value, str, os.PathLike)
    require("commit", commit, str)
    require("test_command", test_command, str, type(None))
    require("image", image, str)
    require("options", options, RunOptions, type(None))
    Option("parser", str, "", "", choices=GENERAL).check(parser, "parser")
    folder, repo = Path(folder), _repository(os.fspath(repo))
    # A task that is kept in the repository goes on working wherever that is cloned.
    where = os.path.relpath(repo, folder.resolve()) if folder.resolve().is_relative_to(repo) else str(repo)

    def configure(check: Shared) -> Task:
        _write(folder / "task.toml", bugfix.config(fix, check, where, image).encode(errors="replace"))
        return formats.load([str(folder.absolute())])[0]

    with _making(folder):
        fix = bugfix.read(repo, commit)
        checks = bugfix.guesses(fix)
        if test_command:
            evident = next((name for name in ("pytest", "unittest") if name in test_command), "junit")
            checks = [Shared(("sh", "-c", test_command), parser or evident)]
        if not checks:
            raise InputError("--test-command", "is needed for these tests; give a command that writes a JUnit report")
        _write(folder / "instruction.md", f"{fix.message or 'Fix the bug.'}\n".encode())
        _write(folder / "hidden/solution.patch", fix.solution)
        for name, (mode, data) in fix.tests.items():
            # A stranger's commit can hold paths that git would never check out.
            parts = name.split("/")
            steps = [folder.joinpath("evaluation", *parts[:end]) for end in range(1, len(parts) + 1)]
            if {"", ".", "..", ".git"}.intersection(map(str.lower, parts)) or any(map(os.path.islink, steps)):
                raise InputError(f"--fix {commit}", f"has the path {name!r}, which git would refuse; do not use it")
            _write(folder / "evaluation" / name, data, mode)
        return configure(_measured(configure(checks[0]), fix, checks, commit, options or RunOptions()))


def _measured(task: Task, fix: bugfix.Fix, checks: Sequence[Shared], name: str, options: RunOptions) -> Shared:
    """The first check in which the commit turns a test to passing, with its lists of tests filled in."""
    outputs = []
    with Runtime.open([task], options) as runtime:

        def passing(check: Shared, commit: Commit) -> list[str]:
            at = replace(task, brief=replace(task.brief, public=commit))
            result, report = shared.observe(
                check, Submission(at, (), (), runtime.workspaces.scratch_blobs(), runtime.workspaces)
            )
            output = (result.stdout + result.stderr).decode(errors="replace")
            outputs.append(f"$ {shlex.join(check.command)}  # at {commit.commit[:12]}\n{clip(output, 2000).strip()}")
            return sorted(test for test, status in report.tests.items() if status == "passed")

        for check in checks:
            if after := passing(check, fix.fixed):
                before = set(passing(check, fix.base))
                if turned := tuple(test for test in after if test not in before):
                    return replace(check, must_pass=turned, must_not_break=tuple(sorted(before.intersection(after))))
    options.notice("\n".join(outputs))
    remedy = "check the commit, --test-command, and that the dependencies are installed (see --image)"
    raise InputError(f"--fix {name}", f"no test fails before it and passes after it; {remedy}")


def _repository(name: str) -> Path:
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
