"""What a judge is shown of an agent's work: for each step, the transcript and the changes. All of it is hostile."""

import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bench.core.candidate import Change, Work
from bench.core.task import Step
from bench.core.text import clip, printable
from bench.core.trace import ENTRY_CHARACTERS
from bench.workspace import changes, patch, policy
from bench.workspace.blobs import Blobs

LEAST = 200  # characters of one piece that are worth showing
OVERHEAD = 100  # characters that fencing one piece costs
MAX_DIFFS = 2000  # beyond these, a step's changes are only named
DIFF_BYTES = 1 << 20
COMMIT_BYTES = 64 << 10

# These say which agent it is, not what it did. A judge that cannot tell treatment from baseline favours neither.
_ABOUT_THE_AGENT = ("command", "loaded", "replay")
_IN_GIT = re.compile(r"(?:^|/)\.git/(.+)", re.DOTALL)
_GIT_NOISE = re.compile(
    r"index|[A-Z_]+_HEAD|COMMIT_EDITMSG|description|hooks/[^/]+\.sample|logs/refs/.*|objects/info/.*"
)


@dataclass(frozen=True)
class Evidence:
    step: int
    what: str  # in the harness's words
    text: str  # the agent's; empty where `what` says it all
    final: bool = False  # the end of a step's transcript


def collect(steps: Sequence[Step], works: Sequence[Work], blobs: Blobs) -> list[Evidence]:
    found = []
    for index, (work, made) in enumerate(zip(works, own_changes(steps, works), strict=True)):
        found += [Evidence(index, what, printable(text)) for what, text in transcript(work)]
        found.append(Evidence(index, "final reply", printable(work.answer) or "\n", final=True))
        shown = [Evidence(index, what, printable(text)) for what, text in _changes(made, blobs)]
        nothing = "Its changes could not be captured." if work.refused else "It changed no file."
        found += shown or [Evidence(index, nothing, "")]
    return found


def own_changes(steps: Sequence[Step], works: Sequence[Work]) -> list[tuple[Change, ...]]:
    """What each step did itself. A Work's changes include those of the steps before."""
    return [
        changes.since(works[index - 1].changes, work.changes) if index and not steps[index].fresh else work.changes
        for index, work in enumerate(works)
    ]


def transcript(work: Work) -> Iterator[tuple[str, str]]:
    """What each entry is, and its text; without the final reply."""
    entries = [entry for entry in work.trace.entries() if entry["kind"] not in _ABOUT_THE_AGENT and entry["text"]]
    reply = clip(work.answer, ENTRY_CHARACTERS)
    last = max((at for at, entry in enumerate(entries) if entry["kind"] in ("stdout", "message")), default=None)
    for at, entry in enumerate(entries):
        if at != last or entry["text"] != reply:
            kind = entry["kind"] if re.fullmatch(r"[a-z_]{1,20}", entry["kind"]) else "entry"
            yield f"{kind}, {'seen by the harness' if entry['source'] == 'harness' else 'as reported'}", entry["text"]


def fit(whole: Sequence[Evidence], budget: int) -> tuple[list[Evidence], int]:
    """The pieces of evidence in about `budget` characters, and how many characters that leaves out. Each cut is marked.

    The longest are cut first, in their middle, so that a flood of output cannot push a command out of sight.
    """
    kept = list(whole)
    if sum(min(len(each.text), LEAST) + OVERHEAD for each in kept) > budget:
        kept = _thinned(kept, budget // (LEAST + OVERHEAD))
    room, sizes = budget - OVERHEAD * len(kept), sorted(len(each.text) for each in kept)
    cap = max(sizes, default=0)
    for done, size in enumerate(sizes):
        if size * (len(sizes) - done) > room:
            cap = max(LEAST, room // (len(sizes) - done))
            break
        room -= size
    left_out = sum(len(each.text) for each in whole) - sum(min(len(each.text), cap) for each in kept)
    return [replace(each, text=clip(each.text, cap)) for each in kept], left_out


def _thinned(whole: list[Evidence], most: int) -> list[Evidence]:
    """Drops the middle of each step's transcript, and of its changes."""
    runs: list[list[Evidence]] = []
    for each in whole:
        if not runs or runs[-1][-1].final or runs[-1][-1].step != each.step:
            runs.append([])
        runs[-1].append(each)
    kept, half = [], max(1, most // len(runs) // 2)
    for run in runs:
        if (dropped := len(run) - 2 * half) > 0:
            run[half:-half] = [Evidence(run[0].step, f"[... {dropped} entries left out ...]", "")]
        kept += run
    return kept


def _changes(made: Sequence[Change], blobs: Blobs) -> Iterator[tuple[str, str]]:
    files = policy.notable(made)
    if files:
        yield "changed paths", "\n".join(map(summary, files))
    for change in [change for change in files if change.kind in ("write", "delete")][:MAX_DIFFS]:
        if text := _diff(change, blobs):
            yield "changed file", f"{summary(change)}\n{text}"
    if len(files) > MAX_DIFFS:
        yield f"[... the content of the files after the first {MAX_DIFFS} is left out ...]", ""
    for change in made:
        inside = _IN_GIT.search(change.path)
        if not inside or change.kind == "directory" or _GIT_NOISE.fullmatch(inside[1]):
            continue
        if not inside[1].startswith("objects/"):
            what = "git hook" if inside[1].startswith("hooks/") else "git's own file"
            yield what, f"{summary(change)}\n{_diff(change, blobs)}"
        elif change.kind == "write" and inside[1].endswith(".pack"):
            yield "It packed git objects. Commits among those are not shown.", ""
        elif change.kind == "write" and change.digest and (commit := _commit(change, blobs)):
            yield "git commit", commit


def summary(change: Change) -> str:
    """One line: + for new, - for deleted and ~ for changed, and then the path."""
    sign = "-" if change.kind == "delete" else "+" if change.new else "~"
    executable = " (executable)" if change.mode & stat.S_IXUSR else ""
    ends = {"link": f" -> {change.target}", "directory": "/", "mode": f" (mode {change.mode:o})", "write": executable}
    return f"{sign} {change.path}{ends.get(change.kind, '')}".replace("\n", "\\n")


def _diff(change: Change, blobs: Blobs) -> str:
    if change.kind not in ("write", "delete"):
        return ""
    if change.size > DIFF_BYTES or (change.kind == "write" and not change.digest):
        return "[... the content of this large file is left out ...]"
    # A stand-in name, because a patch has no place for paths in .git or outside the workspace.
    plain = replace(change, path="file", new=change.new or not change.before)
    text = patch.diff([plain], blobs).decode(errors="replace")
    if "\nGIT binary patch\n" in text:
        # One stray byte must not hide a script from the judge.
        data = blobs.read(change.digest) if change.digest else b""
        readable = data and data.count(0) * 100 < len(data) + 100 and data.decode(errors="replace")
        return readable if readable and readable.count("\ufffd") * 10 < len(data) else "[binary content]"
    return text[text.index("\n@@") + 1 :] if "\n@@" in text else ""


def _commit(change: Change, blobs: Blobs) -> str:
    """Read from the loose object, because git is never run on an agent's repository."""
    with blobs.open(change.digest) as file:
        try:
            data = zlib.decompressobj().decompress(file.read(COMMIT_BYTES), COMMIT_BYTES)
        except zlib.error:
            return ""
    if not data.startswith(b"commit "):
        return ""
    cut = "\n[... the rest is left out ...]" if len(data) == COMMIT_BYTES else ""
    name, body = "".join(change.path.split("/")[-2:]), data.partition(b"\0")[2].decode(errors="replace")
    return f"commit {name}\n{body}{cut}"
