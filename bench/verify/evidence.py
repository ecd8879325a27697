"""What a judge is shown of an agent's work: for each step, the transcript and the changes. All of it is hostile."""

import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bench.core.candidate import Change, Work
from bench.core.excerpts import excerpt, shares
from bench.core.task import Step
from bench.core.text import clip, printable
from bench.core.trace import ENTRY_CHARACTERS
from bench.workspace import changes, diffs, listing, policy
from bench.workspace.blobs import CHUNK, Blobs

LEAST = 200  # characters of one piece that are worth showing
FENCE = 55  # characters that fencing one piece costs
MAX_PIECES = 2000  # files or commits that are read for one section
MAX_BYTES = 16 << 20  # that are read for one section
COMMIT_BYTES = 16 << 10

# These say which agent it is, not what it did. A judge that cannot tell treatment from baseline favours neither.
_ABOUT_THE_AGENT = ("command", "loaded", "replay")
_IN_GIT = re.compile(r"(?:^|/)\.git/(.+)", re.DOTALL)
_GIT_OBJECT = re.compile(r"objects/[0-9a-f]{2}/[0-9a-f]{38,62}")
_GIT_UNREAD = re.compile(r"objects/.*|hooks/[^/]+\.sample", re.DOTALL)


@dataclass(frozen=True)
class Evidence:
    what: str  # in the harness's words
    text: str = ""  # the agent's; empty where `what` says it all
    left_out: int = 0  # characters that this stands for but does not show, as `what` or a note in `text` says

    @property
    def frame(self) -> int:
        """The characters that it takes beside its text."""
        return len(self.what) + FENCE


@dataclass(frozen=True)
class Section:
    """Pieces of one kind. They share a part of the budget, so a flood of them crowds out no other kind."""

    step: int
    pieces: Sequence[Evidence]


def collect(steps: Sequence[Step], works: Sequence[Work], blobs: Blobs) -> list[Section]:
    found = []
    for index, (work, made) in enumerate(zip(works, own_changes(steps, works), strict=True)):
        said = [transcript(work), [Evidence("final reply", work.answer or "\n")]]
        done = [pieces for pieces in _changes(made, work, blobs) if pieces]
        nothing = Evidence("Its changes could not be captured." if work.refused else "It changed no file.")
        for pieces in filter(None, said + (done or [[nothing]])):
            found.append(Section(index, [replace(each, text=printable(each.text)) for each in pieces]))
    return found


def own_changes(steps: Sequence[Step], works: Sequence[Work]) -> list[tuple[Change, ...]]:
    """What each step did itself. A Work's changes include those of the steps before."""
    return [
        changes.since(works[index - 1].changes, work.changes) if index and not steps[index].fresh else work.changes
        for index, work in enumerate(works)
    ]


def transcript(work: Work) -> list[Evidence]:
    """Without the final reply."""
    entries = [entry for entry in work.trace.entries() if entry["kind"] not in _ABOUT_THE_AGENT and entry["text"]]
    reply = clip(work.answer, ENTRY_CHARACTERS)
    last = max((at for at, entry in enumerate(entries) if entry["kind"] in ("stdout", "message")), default=None)
    found = []
    for at, entry in enumerate(entries):
        if at != last or entry["text"] != reply:
            kind = entry["kind"] if re.fullmatch(r"[a-z_]{1,20}", entry["kind"]) else "entry"
            source = "seen by the harness" if entry["source"] == "harness" else "as reported"
            found.append(Evidence(f"{kind}, {source}", entry["text"], entry.get("left_out", 0)))
    return found


def fit(whole: Sequence[Section], budget: int) -> list[Section]:
    """The evidence in about `budget` characters, shared fairly among the sections and then within each."""
    sizes = [sum(each.frame + len(each.text) for each in section.pieces) for section in whole]
    rooms = shares(sizes, budget)
    return [replace(section, pieces=_fitted(section.pieces, room)) for section, room in zip(whole, rooms, strict=True)]


def _fitted(pieces: Sequence[Evidence], room: int) -> list[Evidence]:
    pieces = _thinned(pieces, room)
    limits = shares([len(each.text) for each in pieces], room - sum(each.frame for each in pieces))
    fitted = []
    for each, limit in zip(pieces, limits, strict=True):
        text, cut = excerpt(each.text, max(LEAST, limit))
        fitted.append(Evidence(each.what, text, each.left_out + cut))
    return fitted


def _thinned(pieces: Sequence[Evidence], room: int) -> Sequence[Evidence]:
    """Drops pieces from the middle until each of the others can have enough room to be worth showing."""
    kept = 0
    for at in sorted(range(len(pieces)), key=lambda at: min(at, len(pieces) - 1.5 - at)):
        room -= pieces[at].frame + min(LEAST, len(pieces[at].text))
        if room < 0 and kept:
            break
        kept += 1
    start, end = kept // 2, len(pieces) - (kept + 1) // 2
    if start == end:
        return pieces
    count = sum(len(each.text or each.what) + each.left_out for each in pieces[start:end])
    return [*pieces[:start], _gap(f"{end - start} entries", count), *pieces[end:]]


def _gap(what: str, characters: int) -> Evidence:
    return Evidence(f"[... {what} left out: {characters} characters ...]", left_out=characters)


def _weight(unread: Sequence[Change], blobs: Blobs) -> int:
    """A byte that is not read counts as a character."""
    return sum(len(change.path) + diffs.size(change, blobs) for change in unread)


def _changes(made: Sequence[Change], work: Work, blobs: Blobs) -> Iterator[list[Evidence]]:
    """The pieces of each section, with the agent's own edits first."""
    files = policy.notable(made)
    arranged = listing.arrange(files)
    if arranged.own:
        yield [Evidence("changed paths", "\n".join(map(listing.line, arranged.own)))]
    for group in arranged.groups:
        yield _files("changed file", group, blobs)
    yield [_folder(folder, blobs) for folder in arranged.folders]
    yield _files("file in a crowded folder", arranged.crowds, blobs)
    shown = {change.path for change in files}
    yield from _git_and_caches([change for change in made if change.path not in shown], work, blobs)


def _folder(folder: listing.Folder, blobs: Blobs) -> Evidence:
    if folder.opened:
        return Evidence("folder", folder.line)
    return Evidence("folder whose files are left out", folder.line, _weight(folder.changes, blobs))


def _files(what: str, group: Sequence[Change], blobs: Blobs) -> list[Evidence]:
    found = []
    for diff in diffs.readable(group[:MAX_PIECES], blobs, MAX_BYTES):
        text = f"{listing.line(diff.change)}\n{diff.hunks}"
        found.append(Evidence(f"{what} ({diff.note})" if diff.note else what, text, diff.unread))
    if unread := group[MAX_PIECES:]:
        found.append(_gap(f"{len(unread)} more files", _weight(unread, blobs)))
    return found


def _git_and_caches(made: Sequence[Change], work: Work, blobs: Blobs) -> Iterator[list[Evidence]]:
    """Git's index, its trees and its copies of the workspace's files are passed over: they only mirror the work."""
    commits, copies, hooks, others, unread = [], [], [], [], []
    for change in made:
        match = _IN_GIT.search(change.path)
        name = match[1] if match else ""
        kind, size = _object(change, blobs) if _GIT_OBJECT.fullmatch(name) else ("", 0)
        if change.kind == "directory" or name == "index" or kind == "tree":
            continue
        if kind == "commit":
            commits.append((change, size))
        elif kind == "blob":
            copies.append((change, size))
        elif not name or _GIT_UNREAD.fullmatch(name):
            unread.append(change)
        elif name.startswith("hooks/"):
            hooks.append(change)
        else:
            others.append(change)
    yield [_commit(change, size, blobs) for change, size in commits[:MAX_PIECES]]
    yield _files("git hook", hooks, blobs)
    yield _files("git's own file", others, blobs)
    gaps = []
    if more := commits[MAX_PIECES:]:
        gaps.append(_gap(f"{len(more)} more commits", sum(size for _, size in more)))
    if only_in_git := _not_in_workspace(copies, work, blobs):
        gaps.append(_gap(f"{len(only_in_git)} versions of files that only git holds", sum(only_in_git)))
    if unread:
        what = f"{len(unread)} files of tools' caches and of git's store, with any packed commits,"
        gaps.append(_gap(what, _weight(unread, blobs)))
    yield gaps


def _not_in_workspace(copies: Sequence[tuple[Change, int]], work: Work, blobs: Blobs) -> list[int]:
    """The sizes of those of git's copies that no changed file matches, such as what was committed on another branch."""
    sizes = {size for _, size in copies}
    present = set()
    for change in work.changes:
        if change.digest and change.size in sizes:
            with blobs.open(change.digest) as file:
                hashed = hashlib.sha1(b"blob %d\0" % change.size, usedforsecurity=False)
                while chunk := file.read(CHUNK):
                    hashed.update(chunk)
            present.add(hashed.hexdigest())
    return [size for change, size in copies if _object_id(change) not in present]


def _object_id(change: Change) -> str:
    return "".join(change.path.split("/")[-2:])


def _object(change: Change, blobs: Blobs) -> tuple[str, int]:
    """The type and the size that a loose object declares."""
    header = re.match(rb"([a-z]+) (\d{1,10})\0", _inflated(change, blobs, 32))
    return (header[1].decode(), int(header[2])) if header else ("", 0)


def _commit(change: Change, size: int, blobs: Blobs) -> Evidence:
    body = _inflated(change, blobs, COMMIT_BYTES).partition(b"\0")[2]
    unread = max(0, size - len(body))
    what = f"git commit (its last {unread} bytes are left out)" if unread else "git commit"
    return Evidence(what, f"commit {_object_id(change)}\n{body.decode(errors='replace')}", unread)


def _inflated(change: Change, blobs: Blobs, max_bytes: int) -> bytes:
    """The start of a loose object. It is read here, because git is never run on an agent's repository."""
    if not change.digest:
        return b""
    with blobs.open(change.digest) as file:
        try:
            return zlib.decompressobj().decompress(file.read(COMMIT_BYTES), max_bytes)
        except zlib.error:
            return b""
