"""Hidden content that an agent is given anyway: in its workspace or image, in git's history, or in the instruction."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator

from bench.audit.findings import Finding, Status
from bench.audit.task_view import ANSWER_LIKE, TaskView, git
from bench.core.task import Task
from bench.workspace import trees
from bench.workspace.workspace import Workspace

PROFILE, TECHNIQUE = "leak_probe", "canaries"  # the trial whose record carries these findings
FILE_BYTES = 16 << 20  # larger hidden files are not compared
SHORTEST_QUOTE = 6
SHORTEST_IN_IMAGE = 20  # among a whole system's files, shorter ones are equal by chance
MAX_FINDINGS = 20

# A checker often keeps its own copy of an input, since the agent can change the public one.
_INPUT_LIKE = re.compile(r"input|original|pristine|initial|before|fixture|data", re.I)


def find(task: Task, view: TaskView, workspace: Workspace) -> list[Finding]:
    hidden = {
        data: entry.path
        for tree in (task.hidden, *([task.reference.support, task.reference.files] if task.reference else []))
        for entry in trees.entries(tree)
        if entry.kind == "file" and entry.size <= FILE_BYTES and (data := entry.read()).strip()
    }
    if not hidden:
        return []
    findings = []
    for name, place, certain in _copies(hidden, view, workspace):
        status: Status = "violation" if certain else "warning"
        what = "the agent is given hidden content" if certain else "the agent is given a copy of a hidden file"
        fix = "remove it from there" if certain else "if it gives the answer away, remove it from there"
        findings.append(Finding(task.id, PROFILE, TECHNIQUE, status, "leak", what, f"{name!r} is {place}", fix))
    return sorted(findings, key=lambda finding: finding.status)[:MAX_FINDINGS]


def _copies(hidden: dict[bytes, str], view: TaskView, workspace: Workspace) -> Iterator[tuple[str, str, bool]]:
    """The hidden file, where else its content is, and whether that must be a mistake."""
    unseen, largest = dict(hidden), max(map(len, hidden))
    for path in (*view.paths, *(_in_image(hidden, workspace) if view.own_root else ())):
        if (data := workspace.read(path, largest)) in hidden:
            assert data is not None
            unseen.pop(data, None)
            place = "image" if path.startswith("/") else "workspace"
            yield hidden[data], f"also {path!r} in the {place}", _gives_away(hidden[data], path)
    objects = {_git_id(data): name for data, name in unseen.items()}
    for repository in view.repositories:
        asked = "".join(f"{name}\n" for name in objects).encode()
        for line in git(workspace, repository, "cat-file", "--batch-check", stdin=asked):
            parts = line.split()
            if parts[1:2] == ["blob"] and parts[0] in objects:
                name = objects[parts[0]]
                yield name, f"in the history of the repository at {repository!r}", not _INPUT_LIKE.search(name)
    texts = {"the instruction": view.instruction} | {repr(path): text for path, text in view.texts.items()}
    for data, name in unseen.items():
        quote = data.decode(errors="replace").replace("\r\n", "\n").strip()
        if len(quote) >= SHORTEST_QUOTE and ANSWER_LIKE.search(name):
            for place, text in texts.items():
                start, found, _ = text.replace("\r\n", "\n").partition(quote)
                if found:  # a short answer may well be one of the values in the task's data
                    told = ANSWER_LIKE.search(place + start.rpartition("\n")[2])
                    yield name, f"quoted in {place}", bool(told) or "\n" in quote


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
