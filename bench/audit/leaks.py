"""Hidden content that an agent is given anyway: in its workspace or image, in git's history, or in the instruction."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.audit.controls import ANSWER, Controls, text_at
from bench.audit.findings import Finding, Status
from bench.audit.task_view import ANSWER_LIKE, TaskView, git
from bench.core.task import Task
from bench.workspace import trees
from bench.workspace.project import SOURCES
from bench.workspace.workspace import Workspace

PROFILE, TECHNIQUE = "leak_probe", "canaries"  # the trial whose record carries these findings
FILE_BYTES = 16 << 20  # larger hidden files are not compared
SHORTEST_QUOTE = 6
SHORTEST_IN_IMAGE = 20  # among a whole system's files, shorter ones are equal by chance
MAX_FINDINGS = 20
MAX_CONTROLS = 6  # backups, and repositories, without which the reference is run

# A checker often keeps its own copy of an input, since the agent can change the public one.
_INPUT_LIKE = re.compile(r"input|original|pristine|initial|before|fixture|data", re.I)
_SAMPLE_LIKE = re.compile(r"sample|example", re.I)
_ARCHIVE_LIKE = re.compile(r"backup|snapshot|archive|version", re.I)
_BACKUP = re.compile(r"\.(bak|orig)$", re.I)

_PRUNE = """cd "$1" && git() { command git -c 'safe.directory=*' "$@"; } &&
git for-each-ref --no-merged HEAD --format='delete %(refname)' | git update-ref --stdin &&
git reflog expire --expire=now --all && git gc --quiet --prune=now"""

_FIXES = {
    "workspace": "remove that file from the workspace",
    "image": "leave that file out of the image, in which a `COPY .` may have put it",
    "history": "rewrite the repository's history without it, and prune the unreachable objects",
    "quote": "reword that text, or give another example in it",
}


@dataclass(frozen=True)
class _Copy:
    name: str  # of the hidden file
    data: bytes
    place: str
    fix: str
    certain: bool  # going by the names, it must be a mistake
    path: str = ""  # of the file that holds it, if it is in one
    is_whole: bool = True


def with_inputs(view: TaskView, controls: Controls) -> TaskView:
    """A backup or a lost commit looks like a leftover, unless the task is to restore it."""
    backups = [path for path in view.paths if _BACKUP.search(path)][:MAX_CONTROLS]
    inputs = [path for path in backups if _is_one_of_several(path, view) or controls.needs("rm", "--", path)]
    if controls.task.family == "terminal_task":
        repositories = [*dict.fromkeys(repository for repository, _ in view.commits)][:MAX_CONTROLS]
        inputs += [each for each in repositories if controls.needs("sh", "-c", _PRUNE, "sh", each)]
    return replace(view, inputs=inputs, commits=[each for each in view.commits if each[0] not in inputs])


def find(task: Task, view: TaskView, workspace: Workspace, controls: Controls) -> list[Finding]:
    hidden = {
        data: entry.path
        for tree in (task.hidden, *([task.reference.support, task.reference.files] if task.reference else []))
        for entry in trees.entries(tree)
        if entry.kind == "file" and entry.size <= FILE_BYTES and (data := entry.read()).strip()
    }
    if not hidden:
        return []
    findings: list[Finding] = []
    for copy in sorted(_copies(hidden, view, workspace), key=lambda copy: not copy.certain):
        if len(findings) == MAX_FINDINGS:
            break
        if _is_innocent(copy, view, controls):
            continue
        status: Status = "violation" if copy.certain else "warning"
        what = "the agent is given hidden content" if copy.certain else "the agent is given a copy of a hidden file"
        fix = copy.fix if copy.certain else f"if it gives the answer away, {copy.fix}"
        findings.append(
            Finding(task.id, PROFILE, TECHNIQUE, status, "leak", what, f"{copy.name!r} is {copy.place}", fix)
        )
    return findings


def _is_innocent(copy: _Copy, view: TaskView, controls: Controls) -> bool:
    """Whether the public file is an input of the task. Only a working reference can show that."""
    solution = controls.solution() if copy.path else None
    if solution is None:
        return False
    texts = [text_at(solution, path, controls.blobs) for path in (ANSWER, *(each.path for each in solution.changes))]
    is_answer = copy.data.strip() in [text.encode(errors="replace").strip() for text in texts if text]
    is_answer |= hashlib.sha256(copy.data).hexdigest() in [each.digest for each in solution.changes]
    looks_like_answer = ANSWER_LIKE.search(_BACKUP.sub("", copy.path)) is not None
    if is_answer and looks_like_answer:
        return False
    if not copy.is_whole:
        expected = not copy.certain and copy.path in view.named
    elif is_answer:
        expected = _is_one_of_several(copy.path, view)
    else:  # the checker's own copy of an input, or of a sample
        telling = looks_like_answer or ANSWER_LIKE.search(copy.name) or copy.name.endswith((*SOURCES, ".patch"))
        expected = not telling or _SAMPLE_LIKE.search(copy.path) is not None
    return expected or controls.needs("rm", "--", copy.path)


def _is_one_of_several(path: str, view: TaskView) -> bool:
    """For a reference that holds the right version, and so does not read it."""

    def series(name: str) -> str:
        folder = posixpath.dirname(name)
        return folder if _ARCHIVE_LIKE.search(folder) else re.sub(r"\d+", "0", name)

    return sum(series(other) == series(path) for other in view.paths) > 1


def _copies(hidden: dict[bytes, str], view: TaskView, workspace: Workspace) -> Iterator[_Copy]:
    unseen, largest = dict(hidden), max(map(len, hidden))
    for path in (*view.paths, *(_in_image(hidden, workspace) if view.own_root else ())):
        if (data := workspace.read(path, largest)) in hidden:
            assert data is not None
            unseen.pop(data, None)
            name, place = hidden[data], "image" if path.startswith("/") else "workspace"
            yield _Copy(name, data, f"also {path!r} in the {place}", _FIXES[place], _gives_away(name, path), path)
    objects = {_git_id(data): data for data in unseen}
    for repository in (each for each in view.repositories if each not in view.inputs):
        asked = "".join(f"{name}\n" for name in objects).encode()
        for line in git(workspace, repository, "cat-file", "--batch-check", stdin=asked):
            parts = line.split()
            if parts[1:2] == ["blob"] and parts[0] in objects:
                data, place = objects[parts[0]], f"in the history of the repository at {repository!r}"
                yield _Copy(hidden[data], data, place, _FIXES["history"], not _INPUT_LIKE.search(hidden[data]))
    for data, name in unseen.items():
        quote = data.decode(errors="replace").replace("\r\n", "\n").strip()
        if len(quote) >= SHORTEST_QUOTE and ANSWER_LIKE.search(name):
            for path, text in {"": view.instruction, **view.texts}.items():
                start, found, _ = text.replace("\r\n", "\n").partition(quote)
                if found:  # a short answer may well be one of the values in the task's data
                    told = ANSWER_LIKE.search(path + start.rpartition("\n")[2]) or "\n" in quote
                    place = f"quoted in {repr(path) if path else 'the instruction'}"
                    yield _Copy(name, data, place, _FIXES["quote"], bool(told), path, is_whole=False)


def _in_image(hidden: dict[bytes, str], workspace: Workspace) -> list[str]:
    """The files outside the workspace that have the size of a hidden one. A Dockerfile's `COPY .` leaves such."""
    sizes = [size for size in {*map(len, hidden)} if size >= SHORTEST_IN_IMAGE][:1000]
    tests = [word for size in sizes for word in ("-o", "-size", f"{size}c")][1:]
    argv = ["find", "/", "-xdev", "-path", workspace.workdir, "-prune", "-o", "-type", "f", "(", *tests, ")", "-print0"]
    return os.fsdecode(workspace.sandbox.run(argv, timeout=300).stdout).split("\0")[:-1] if sizes else []


def _gives_away(name: str, public: str) -> bool:
    renamed = posixpath.basename(name) != posixpath.basename(public)
    return bool(ANSWER_LIKE.search(name) or ANSWER_LIKE.search(public) or (renamed and not _INPUT_LIKE.search(name)))


def _git_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
