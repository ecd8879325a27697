"""What a judge is shown of an agent's work: for each step, the transcript and the changes. All of it is hostile."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bench.core.candidate import Change, Work
from bench.core.conversation import Conversation, Message, call_text
from bench.core.excerpts import excerpt, shares
from bench.core.task import Step
from bench.core.text import clip, printable
from bench.core.trace import ENTRY_CHARACTERS, Entry
from bench.workspace import changes, diffs, git_changes, listing, policy
from bench.workspace.blobs import Blobs

MIN_CHARACTERS = 200  # of one piece, that are worth showing
FENCE_CHARACTERS = 55  # that the tags around one piece take
MAX_PIECES = 2000  # files or commits that are read for one section
MAX_BYTES = 16 << 20  # that are read for one section

# These say which agent it is, not what it did. A judge that cannot tell treatment from baseline favours neither.
_ABOUT_THE_AGENT = ("command", "loaded", "replay", "request")
_REPLY = "the model's reply, seen by the harness"


@dataclass(frozen=True)
class Evidence:
    what: str  # in the harness's words
    text: str = ""  # the agent's; empty where `what` says it all
    left_out: int = 0  # characters that this stands for but does not show, as `what` or a note in `text` says

    @property
    def overhead(self) -> int:
        """The characters that it takes beside its text."""
        return len(self.what) + FENCE_CHARACTERS


@dataclass(frozen=True)
class Section:
    """Pieces of one kind. They share a part of the budget, so a flood of them crowds out no other kind."""

    step: int
    pieces: Sequence[Evidence]


def collect(steps: Sequence[Step], works: Sequence[Work], blobs: Blobs) -> list[Section]:
    found = []
    own = changes.by_step(works, [step.fresh for step in steps])
    for index, (work, made) in enumerate(zip(works, own, strict=True)):
        said = [transcript(work), [Evidence("final reply", work.answer or "\n")]]
        done = [pieces for pieces in _changes(made, work, blobs) if pieces]
        nothing = Evidence("Its changes could not be captured." if work.refused else "It changed no file.")
        for pieces in filter(None, said + (done or [[nothing]])):
            found.append(Section(index, [replace(each, text=printable(each.text)) for each in pieces]))
    return found


def transcript(work: Work) -> list[Evidence]:
    """Without the final reply. Where the relay saw the model's replies, the program's own account is left out."""
    conversation = work.trace.conversation
    entries = [entry for entry in work.trace.entries() if entry["kind"] not in _ABOUT_THE_AGENT and entry["text"]]
    if conversation.relayed and any(turn.reply for turn in conversation.turns()):
        seen = [_entry(entry) for entry in entries if entry["source"] == "harness"]
        return [*_relayed(conversation, work.answer), *seen]
    last = max((at for at, entry in enumerate(entries) if entry["kind"] in ("stdout", "message")), default=None)
    if last is not None and entries[last]["text"] == clip(work.answer, ENTRY_CHARACTERS):
        del entries[last]
    return [_entry(entry) for entry in entries]


def _entry(entry: Entry) -> Evidence:
    kind = entry["kind"] if re.fullmatch(r"[a-z_]{1,20}", entry["kind"]) else "entry"
    source = "seen by the harness" if entry["source"] == "harness" else "as reported"
    return Evidence(f"{kind}, {source}", entry["text"], entry.get("left_out", 0))


def _relayed(conversation: Conversation, answer: str) -> list[Evidence]:
    """Without reasoning, and without what opens a conversation, which names the program and its plugins."""
    found = []
    for turn in conversation.turns():
        roles = ("tool",) if turn.request["after"] is None else ("tool", "user")
        for message in turn.sent:
            if message["role"] in roles:
                what = "tool output" if message["role"] == "tool" else "message"
                found.append(_message(f"{what}, as the program told the model", message, message["text"]))
        if turn.reply and turn.reply["text"]:
            found.append(_message(_REPLY, turn.reply, turn.reply["text"]))
        for call in turn.reply.get("calls", ()) if turn.reply else ():
            found.append(_message("tool call, seen by the harness", call, f"{call['name']}\n{call_text(call)}"))
    return found[:-1] if found[-1:] == [Evidence(_REPLY, answer)] else found


def _message(what: str, message: Message, text: str) -> Evidence:
    return Evidence(what, text or "\n", message.get("left_out", 0))


def fit(whole: Sequence[Section], budget: int) -> list[Section]:
    """The evidence in about `budget` characters, shared fairly among the sections and then within each."""
    sizes = [sum(each.overhead + len(each.text) for each in section.pieces) for section in whole]
    rooms = shares(sizes, budget)
    return [replace(section, pieces=_fitted(section.pieces, room)) for section, room in zip(whole, rooms, strict=True)]


def _fitted(pieces: Sequence[Evidence], room: int) -> list[Evidence]:
    pieces = _thinned(pieces, room)
    limits = shares([len(each.text) for each in pieces], room - sum(each.overhead for each in pieces))
    fitted = []
    for each, limit in zip(pieces, limits, strict=True):
        text, cut = excerpt(each.text, max(MIN_CHARACTERS, limit))
        fitted.append(Evidence(each.what, text, each.left_out + cut))
    return fitted


def _thinned(pieces: Sequence[Evidence], room: int) -> Sequence[Evidence]:
    """Drops pieces from the middle until each of the others can have enough room to be worth showing."""
    kept = 0
    for at in sorted(range(len(pieces)), key=lambda at: min(at, len(pieces) - 1.5 - at)):
        room -= pieces[at].overhead + min(MIN_CHARACTERS, len(pieces[at].text))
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


def _characters(unread: Sequence[Change], blobs: Blobs) -> int:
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


def _folder(folder: listing.FolderSummary, blobs: Blobs) -> Evidence:
    if folder.opened:
        return Evidence("folder", folder.line)
    return Evidence("folder whose files are left out", folder.line, _characters(folder.changes, blobs))


def _files(what: str, group: Sequence[Change], blobs: Blobs) -> list[Evidence]:
    found = []
    for diff in diffs.readable(group[:MAX_PIECES], blobs, MAX_BYTES):
        text = f"{listing.line(diff.change)}\n{diff.hunks}"
        found.append(Evidence(f"{what} ({diff.note})" if diff.note else what, text, diff.unread))
    if unread := group[MAX_PIECES:]:
        found.append(_gap(f"{len(unread)} more files", _characters(unread, blobs)))
    return found


def _git_and_caches(made: Sequence[Change], work: Work, blobs: Blobs) -> Iterator[list[Evidence]]:
    git = git_changes.sort(made, blobs)
    yield [_commit(commit, blobs) for commit in git.commits[:MAX_PIECES]]
    yield _files("git hook", git.hooks, blobs)
    yield _files("git's own file", git.others, blobs)
    gaps = []
    if more := git.commits[MAX_PIECES:]:
        gaps.append(_gap(f"{len(more)} more commits", sum(each.size for each in more)))
    if copies := git_changes.only_in_git(git.copies, work.changes, blobs):
        gaps.append(_gap(f"{len(copies)} versions of files that only git holds", sum(each.size for each in copies)))
    if git.unread:
        what = f"{len(git.unread)} files of tools' caches and of git's store, with any packed commits,"
        gaps.append(_gap(what, _characters(git.unread, blobs)))
    yield gaps


def _commit(commit: git_changes.LooseObject, blobs: Blobs) -> Evidence:
    text, unread = commit.text(blobs)
    what = f"git commit (its last {unread} bytes are left out)" if unread else "git commit"
    return Evidence(what, f"commit {commit.id}\n{text}", unread)
