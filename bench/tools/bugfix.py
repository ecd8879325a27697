"""A commit that fixed a bug, taken apart into the files of a task."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.core.candidate import Change
from bench.core.errors import InputError
from bench.core.task import HOST, Shared
from bench.core.tree import Commit
from bench.workspace import commits, globs, patch, policy


@dataclass(frozen=True)
class Fix:
    base: Commit
    fixed: Commit
    message: str
    tests: dict[str, patch.Side]  # that the commit adds or changes
    solution: bytes  # all its other changes, as a patch
    protected: tuple[str, ...]  # the paths in the solution that the default policy would drop
    sources: str | None  # the folder that holds the Python packages, if that is not the top


def read(repo: Path, name: str) -> Fix:
    fixed = Commit(repo, commits.resolve(Commit(repo, name)))
    header, _, message = commits.objects(fixed, [fixed.commit])[fixed.commit][1].partition(b"\n\n")
    if not (parent := re.search(rb"^parent (\w+)$", header, re.MULTILINE)):
        raise InputError(f"--fix {name}", "is the first commit, so there is no state before it; name a later one")
    base = Commit(repo, parent[1].decode())
    old, new = _files(base), _files(fixed)
    changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    content = commits.objects(fixed, [files[path].oid for files in (old, new) for path in changed if path in files])

    def side(row: commits.Row | None) -> patch.Side | None:
        return row and patch.Side(b"%o" % row.mode, content[row.oid][1])

    testing = {path for path in changed if _is(path, "tests") or path.rpartition("/")[2] == "conftest.py"}
    tests = {path: after for path in sorted(testing) if (after := side(new.get(path)))}
    others = [path for path in changed if path not in testing]
    if not tests or not others:
        lack = "nothing but tests" if tests else "no test"
        raise InputError(f"--fix {name}", f"changes {lack}; name a commit that has both a fix and a test of it")
    return Fix(
        base,
        fixed,
        re.sub(r"(?mi)^[a-z-]+-(by|id|on): .*\n?", "", message.decode(errors="replace")).strip(),
        tests,
        b"".join(patch.between(os.fsencode(path), side(old.get(path)), side(new.get(path))) for path in others),
        tuple(path for path in others if _is(path, *policy.TOOLING)),
        next((top for top in ("src", "lib") if any(re.fullmatch(rf"{top}/.*\.py", path) for path in old)), None),
    )


def guesses(fix: Fix) -> list[Shared]:
    """Commands that may run the commit's tests, the likeliest first."""
    python = [path for path in fix.tests if re.search(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$", path)]
    node = [path for path in fix.tests if path.endswith((".js", ".cjs", ".mjs"))]
    found = [Shared(("python3", "-m", runner, *python), runner) for runner in ("pytest", "unittest") if python]
    if all(b"unittest" in fix.tests[path].data and b"pytest" not in fix.tests[path].data for path in python):
        found.reverse()  # then the task needs nothing installed
    if node:
        found.append(Shared(("node", "--test", "--test-reporter=junit", *node), "junit"))
    return found


def config(fix: Fix, check: Shared, repo: str, image: str = HOST) -> str:
    """The text of task.toml."""
    environment = [] if image == HOST else [f"image = {_string(image)}"]
    if fix.sources:
        environment.append(f'env = {{ PYTHONPATH = "{fix.sources}" }}')
    tables = {
        "source": [f"repo = {_string(repo)}", f'commit = "{fix.base.commit}"  # the parent of {fix.fixed.commit[:12]}'],
        "environment": environment,
        "policy": _list("unprotect", [globs.escape(path) for path in fix.protected]),
        "verify": [
            f"command = [{', '.join(map(_string, check.command))}]",
            f'parser = "{check.parser}"',
            *_list("must_pass", check.must_pass),
            *_list("must_not_break", check.must_not_break),
        ],
    }
    body = ["\n".join([f"[{name}]", *lines]) for name, lines in tables.items() if lines]
    return "\n\n".join(['family = "repo_patch"', *body]) + "\n"


def _files(commit: Commit) -> dict[str, commits.Row]:
    return {row.path: row for row in commits.rows(commit) if row.mode not in (commits.FOLDER, commits.SUBMODULE)}


def _is(path: str, *sets: str) -> bool:
    return policy.protects(sets, Change(path, "write", new=True))


def _list(key: str, items: Sequence[str]) -> list[str]:
    return [f"{key} = [", *(f"    {_string(item)}," for item in items), "]"] if items else []


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
