"""A commit that fixed a bug, taken apart into the files of a task."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.core.candidate import Change
from bench.core.errors import InputError
from bench.core.tree import Commit
from bench.workspace import commits, patch, policy
from bench.workspace.project import DOCUMENTATION


@dataclass(frozen=True)
class Fix:
    base: Commit
    fixed: Commit
    message: str
    tests: dict[str, patch.Side]  # that the commit adds or changes
    solution: bytes  # all its other changes, as a patch
    protected: tuple[str, ...]  # the paths in the solution that the default policy would drop
    paths: dict[str, commits.Row]  # the files after it
    added: frozenset[str]  # those of them that were not there before
    is_merge: bool

    def matching(self, pattern: str) -> list[str]:
        return [path for path in self.paths if re.fullmatch(pattern, path)]

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Those of the files that are there. A fix may add a dependency, so they are read as it leaves them."""
        rows = [self.paths[path] for path in paths if path in self.paths and self.paths[path].mode != commits.LINK]
        content = commits.objects(self.fixed, [row.oid for row in rows]) if rows else {}
        return {row.path: content[row.oid][1] for row in rows}


class Unusable(InputError):
    """A commit makes no task. `cause` says why in a few words. If `lasts` is false, another try may work."""

    def __init__(self, commit: str, cause: str, problem: str, lasts: bool = True, output: str = "") -> None:
        super().__init__(f"--fix {commit}", problem)
        self.cause, self.lasts, self.output = cause, lasts, output


def read(repo: Path, name: str) -> Fix:
    fixed = Commit(repo, resolve(repo, name))
    header, _, message = commits.objects(fixed, [fixed.commit])[fixed.commit][1].partition(b"\n\n")
    parents = re.findall(rb"^parent (\w+)$", header, re.MULTILINE)
    if not parents:
        problem = "is the first commit, so there is no state before it; name a later one"
        raise Unusable(name, "the first commit", problem)
    base = Commit(repo, resolve(repo, parents[0].decode()))
    old, new = _files(base), _files(fixed)
    changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    content = commits.objects(fixed, [files[path].oid for files in (old, new) for path in changed if path in files])

    def side(row: commits.Row | None) -> patch.Side | None:
        return row and patch.Side(b"%o" % row.mode, content[row.oid][1])

    testing = {path for path in changed if is_test(path)}
    tests = {path: after for path in sorted(testing) if (after := side(new.get(path)))}
    others = [path for path in changed if path not in testing]
    if not tests or not others:
        lack = "nothing but tests" if tests else "no test"
        merge = "is a merge commit, and against its first parent " if parents[1:] else ""
        problem = f"{merge}changes {lack}; name a commit that has both a fix and a test of it"
        raise Unusable(name, f"changes {lack}", problem)
    return Fix(
        base,
        fixed,
        re.sub(r"(?mi)^[a-z-]+-(by|id|on): .*\n?", "", message.decode(errors="replace")).strip(),
        tests,
        b"".join(patch.between(os.fsencode(path), side(old.get(path)), side(new.get(path))) for path in others),
        tuple(path for path in others if _is_in_rule_sets(path, *policy.TOOLING)),
        new,
        frozenset(new.keys() - old.keys()),
        len(parents) > 1,
    )


def is_test(path: str) -> bool:
    return _is_in_rule_sets(path, "tests") or path.rpartition("/")[2] == "conftest.py"


def is_source(path: str) -> bool:
    return not (is_test(path) or _is_in_rule_sets(path, *policy.TOOLING) or DOCUMENTATION.search(path))


def resolve(repo: Path, name: str) -> str:
    try:
        return commits.resolve(Commit(repo, name))
    except InputError:
        if commits.is_shallow(repo):
            raise InputError(repo, f"is a shallow clone, and lacks {name}; run `git fetch --unshallow`") from None
        raise


def _files(commit: Commit) -> dict[str, commits.Row]:
    return {row.path: row for row in commits.rows(commit) if row.mode not in (commits.FOLDER, commits.SUBMODULE)}


def _is_in_rule_sets(path: str, *sets: str) -> bool:
    return policy.protects(sets, Change(path, "write", new=True))
