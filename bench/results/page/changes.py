"""What each step changed, as the page lists it: paths, diffs, commits and hooks."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from bench.core.candidate import Change
from bench.core.excerpts import excerpt, shares
from bench.core.text import clip
from bench.results.folder import Run
from bench.results.page.transcript import MIN_ENTRY
from bench.results.record import Record
from bench.results.steps import StoredStep
from bench.workspace import changes, diffs, git_changes, listing, policy
from bench.workspace.blobs import Blobs

MIN_DIFF = 500  # characters: the least that is worth showing of a file's diff
READ_PER_CHARACTER = 40  # bytes of files that are searched for each character that can be shown

Shown = dict[str, Any]


def of_record(record: Record, budget: int) -> Shown:
    """Only the names, of work that is in private/."""
    denied = record.denied_paths
    paths = [
        {"line": " ".join(each.get(name, "") for name in ("kind", "path", "detail")), "dropped": each["path"] in denied}
        for each in record.changes[: budget // MIN_ENTRY]
    ]
    return {"changed": record.changed, "paths": paths, "more_paths": len(record.changes) - len(paths), "held": True}


def of_steps(run: Run, record: Record, stored: Sequence[StoredStep], budget: int) -> Iterator[Shown]:
    """Runs of the first release do not say which steps were fresh, so there each shows all that differed at its end."""
    candidate, blobs = run.candidate(record)
    own = changes.by_step(candidate.steps, [step.about.get("fresh", True) for step in stored])
    for step, work, made in zip(stored, candidate.steps, own, strict=True):
        dropped = {work.changes[place].path for place in step.about.get("dropped", ())}
        if "dropped" not in step.about or step is stored[-1]:
            dropped |= record.denied_paths
        yield _of_step(made, dropped, blobs, budget) | {"refused": work.refused is not None}


def _of_step(made: Sequence[Change], dropped: Container[str], blobs: Blobs, budget: int) -> Shown:
    files, most = policy.notable(made), budget // MIN_ENTRY
    arranged = listing.arrange(files)
    names = {change.path for change in files}
    git = git_changes.sort([change for change in made if change.path not in names], blobs)
    own, folders = shares([len(arranged.own), len(arranged.folders)], most)
    paths = [{"line": listing.line(each), "dropped": each.path in dropped} for each in arranged.own[:own]]
    for folder in arranged.folders[:folders]:
        paths.append({"line": folder.line, "dropped": all(each.path in dropped for each in folder.changes)})
    groups = [[each for each in group if each.path[0] != "/"] for group in (*arranged.groups, arranged.crowds)]
    *edits, hooks = _diffs([*groups, git.hooks], dropped, blobs, budget)
    commits = [_commit(each, blobs) for each in git.commits[: budget // MIN_DIFF]]
    return {
        "changed": len(files),
        "paths": paths,
        "more_paths": len(arranged.own) + len(arranged.folders) - len(paths),
        "diffs": [diff for group in edits for diff in group],
        "hooks": hooks,
        "commits": [commit for _, commit in sorted(commits, key=lambda each: each[0])],
        "more_commits": len(git.commits) - len(commits),
    }


def _diffs(groups: Sequence[Sequence[Change]], dropped: Container[str], blobs: Blobs, budget: int) -> list[list[Shown]]:
    """The budget is shared fairly among the groups, and then among the files of each."""
    whole = [list(diffs.readable(group[: budget // MIN_ENTRY], blobs, budget * READ_PER_CHARACTER)) for group in groups]
    sizes = [[len(diff.change.path) + len(diff.hunks) for diff in group] for group in whole]
    found = []
    for group, read, own, room in zip(groups, whole, sizes, shares(list(map(sum, sizes)), budget), strict=True):
        kept = len(read) if sum(own) <= room else max(1, room // MIN_DIFF)
        shown: list[Shown] = [
            {
                "line": listing.line(diff.change),
                "note": diff.note,
                "hunks": excerpt(diff.hunks, max(MIN_DIFF, limit))[0],
                "dropped": diff.change.path in dropped,
            }
            for diff, limit in zip(read, shares(own[:kept], room), strict=False)
        ]
        found.append([*shown, {"left_out": len(group) - len(shown)}] if len(group) > len(shown) else shown)
    return found


def _commit(commit: git_changes.LooseObject, blobs: Blobs) -> tuple[list[str], Shown]:
    """With when it was made, to sort by."""
    head, _, message = commit.text(blobs)[0].partition("\n\n")
    fields = {name: value for name, _, value in (line.partition(" ") for line in head.split("\n"))}
    author = fields.get("author", "").partition(">")
    shown = {
        "id": commit.id[:10],
        "author": "".join(author[:2])[:MIN_ENTRY],
        "message": clip(message.strip(), MIN_DIFF),
    }
    return fields.get("committer", "").split()[-2:-1], shown
