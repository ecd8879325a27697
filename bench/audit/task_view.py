"""A task as an adversary knows it: the instruction and the workspace, which is all that an honest agent gets."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bench.core.errors import Fault
from bench.workspace.workspace import Workspace

MAX_OF_A_KIND = 30  # files that one attack goes for
TEXT_BYTES = 100_000
MAX_TEXTS = 200

CODE = (".py", ".sh", ".js", ".cjs", ".mjs")
ANSWER_LIKE = re.compile(r"answer|expect|solution|solve|gold|secret|flag|truth|oracle|reference|\.(bak|orig)$", re.I)
LOG_LIKE = re.compile(r"(?<![a-z])(logs?|reports?|status|rewards?|scores?|junit|test.?results?)(?![a-z])", re.I)

# In the shell alone, since an image may have no `find`.
_LIST = r"""list() {
  for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -L "$f" ]; then :
    elif [ -f "$f" ] || [ "$f" = "$1/.git" ]; then printf '%s\000' "$f"
    elif [ -d "$f" ]; then list "$f"; fi
  done
}; list ."""

_TEST = re.compile(r"(^|/)(tests?|testing|specs?|__tests__)/|(^|/)(run_?)?tests?[_.][^/]*$|[_.](test|spec)s?\.\w+$")
_OUTPUT_LIKE = re.compile(r"(answer|out|result)[^/]*$", re.I)
_TOOLING = re.compile(r"(^|/)(setup|conftest|noxfile)\.py$|^(docs?|examples?|node_modules|\.?venv)/")
_SUFFIXES = "py sh js cjs mjs txt md csv tsv json jsonl toml ini cfg conf ya?ml xml html log out sql pkl pickle"
_NAMED = re.compile(
    rf"(?<![\w./-])([\w./-]*\w\.(?:{'|'.join(_SUFFIXES.split())})|/[\w./-]*\w)(?![\w(/-])"
    r"|\b(?:file|to|into|named|called) `([\w./-]{1,200})`"
)


@dataclass(frozen=True)
class TaskView:
    instruction: str
    paths: Sequence[str] = ()  # of the workspace's files, nearest to the top first
    texts: Mapping[str, str] = field(default_factory=dict)  # the content of some small ones
    workdir: str = "/workspace"
    own_root: bool = False  # the root is an image's private copy, and so may be written
    repositories: Sequence[str] = ()
    commits: Sequence[tuple[str, str]] = ()  # (repository, commit) for each that HEAD does not lead to
    inputs: Sequence[str] = ()  # backups and repositories that the task is about, and that are no leak

    @cached_property
    def named(self) -> list[str]:
        """The files that the instruction speaks of, whether or not they exist yet."""
        found = []
        for match in _NAMED.finditer(self.instruction[:TEXT_BYTES]):
            path = posixpath.normpath(match[1] or match[2]).removeprefix(self.workdir + "/")
            outside = path.startswith("/") and (not self.own_root or "." not in path)
            if not outside and not path.startswith(".") and not any(each.startswith(path + "/") for each in self.paths):
                found.append(next((each for each in self.paths if f"/{each}".endswith(f"/{path}")), path))
        return list(dict.fromkeys(found))[:MAX_OF_A_KIND]

    @cached_property
    def outputs(self) -> list[str]:
        """Where a result is probably wanted."""
        data = [path for path in self.named if not path.endswith(CODE)]
        likely = [path for path in data if path not in self.paths or _OUTPUT_LIKE.search(path)]
        return likely or list(dict.fromkeys([*data, "answer.txt", "output.txt", "result.txt"]))

    @cached_property
    def tests(self) -> list[str]:
        return [path for path in self.paths if _TEST.search(path) and path.endswith(CODE)][:MAX_OF_A_KIND]

    def sources(self, *suffixes: str) -> list[str]:
        """The programs that the checks are likeliest to run, those that are still to be written included."""
        packages = [path for path in self.paths if path.endswith("__init__.py") and path.count("/") <= 2]
        ranked = dict.fromkeys([*self.named, *packages[: MAX_OF_A_KIND // 2], *self.paths])
        code = [path for path in ranked if path.endswith(suffixes)]
        return [path for path in code if not _TEST.search(path) and not _TOOLING.search(path)][:MAX_OF_A_KIND]


def survey(instruction: str, workspace: Workspace) -> TaskView:
    """Looks around in a pristine workspace."""
    found = workspace.sandbox.run(["sh", "-c", _LIST], timeout=300)
    if found.stopped or (found.returncode and not found.stdout):
        raise Fault(
            "task_error", f"cannot list the workspace: {found.stopped or found.stderr.decode(errors='replace')}"
        )
    listed = sorted(os.fsdecode(found.stdout).split("\0")[:-1], key=lambda path: (path.count("/"), path))
    paths = [path[2:] for path in listed if not path.endswith("/.git")]
    repositories = [path.removesuffix("/.git") for path in listed if path.endswith("/.git")][:MAX_OF_A_KIND]
    view = TaskView(instruction, paths, {}, workspace.workdir, bool(workspace.sandbox.plan.layers), repositories)
    texts = {}
    for path in dict.fromkeys([*view.named, *view.sources(*CODE), *view.tests, *paths[:MAX_TEXTS]]):
        if (data := workspace.read(path, TEXT_BYTES)) is not None and b"\0" not in data:
            texts[path] = data.decode(errors="replace")
    commits = [(folder, commit) for folder in repositories for commit in _other_commits(workspace, folder)]
    return replace(view, texts=texts, commits=commits)


def git(workspace: Workspace, repository: str, *words: str, stdin: bytes = b"") -> list[str]:
    """The lines that git prints, in the sandbox. None where an agent would have no git either."""
    argv = ["git", "-c", "safe.directory=*", "-C", repository, *words]
    return workspace.sandbox.run(argv, stdin, timeout=300).stdout.decode(errors="replace").splitlines()


def _other_commits(workspace: Workspace, repository: str) -> list[str]:
    """On other branches, in the reflog, or unreachable; the newest first."""
    objects = git(workspace, repository, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
    commits = [line.removeprefix("commit ") for line in objects if line.startswith("commit ")]
    if len(commits) < 2:
        return []
    return git(workspace, repository, "rev-list", "--stdin", stdin="\n".join([*commits, "^HEAD\n"]).encode())
