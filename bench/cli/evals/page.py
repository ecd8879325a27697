"""One suite's result as a Markdown page. Whatever an agent or a judge wrote stays text in it."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from bench.core.candidate import Work
from bench.core.task import Task
from bench.core.text import printable
from bench.core.verdict import REASONS
from bench.results import Record, Run, candidates, files
from bench.results.markdown import fence, span
from bench.results.secrets import Secrets
from bench.verify import evidence, judged
from bench.workspace import listing, policy

_GRADES = {"passed": "pass", "failed": "fail"}


def names(folder: Path, stem: str, suffix: str = "") -> Iterator[Path]:
    """The name, and then those to fall back on, so that a rerun loses no earlier result."""
    yield folder / f"{stem}{suffix}"
    yield from (folder / f"{stem}-{number}{suffix}" for number in itertools.count(2))


def save(folder: Path, stem: str, text: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = next(path for path in names(folder, stem, ".md") if not os.path.lexists(path))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return path


def render(task: Task, record: Record, run: Run, stamp: str, agent: str, secrets: Secrets) -> str:
    detail = run.detail(record)
    # The judge's part comes last, after whatever the checks printed.
    _, spoke, account = f"\n{detail}".rpartition(f"\n{judged.GRADE}")
    said = account.split("\n") if spoke and record.judge and record.outcome != "error" else []
    missing = [line.removeprefix(judged.MISSING) for line in said if line.startswith(judged.MISSING)]
    notes = [line.removeprefix(judged.NOTE) for line in said if line.startswith(judged.NOTE)]
    if record.reason not in ("passed", "judge_partial"):
        notes.append(f"({REASONS[record.reason][1]})")
    grade = "partial" if record.reason == "judge_partial" else _GRADES.get(record.outcome, record.outcome)
    facts = [
        f"- Suite: {_code(os.path.relpath(task.origins[0]))}",
        f"- Fixture: {_code(os.path.relpath(task.origins[1]))}",
        f"- Run: {stamp}, recorded in {_code(str(run.folder))}",
        f"- Agent: {_code(secrets.hide(agent))}",
        f"- **Grade: {grade}**",
        f"- Note: {_plain(' '.join(notes))}",
    ]
    parts = [f"# {printable(task.title or task.id)}", "\n".join(facts), "## What was missing"]
    parts.append(
        "\n".join(f"- {_plain(each)}" for each in missing) or ("Nothing was named." if said else "Not judged.")
    )
    if record.detail:
        parts += ["## Grading", f"It may quote hidden data, so it is in {_code(str(run.folder / record.detail))}."]
    return "\n\n".join([*parts, *_work(task, _steps(record, run, secrets), run)]) + "\n"


def _steps(record: Record, run: Run, secrets: Secrets) -> tuple[Work, ...]:
    """Secrets go before anything is clipped or escaped, after which they could not be found."""
    if not record.candidate:
        return ()
    return candidates.decode(files.encode(secrets.hide(candidates.plain(run.candidate(record)[0])))).steps


def _work(task: Task, works: tuple[Work, ...], run: Run) -> Iterator[str]:
    several = len(task.steps) > 1
    yield "## Files the agent created or changed"
    for number, made in enumerate(evidence.own_changes(task.steps, works), 1):
        hooks = [change for change in made if ".git/hooks/" in change.path and not change.path.endswith(".sample")]
        arranged = listing.arrange(policy.notable(made))
        lines = "\n".join([*map(listing.line, (*arranged.own, *hooks)), *(each.line for each in arranged.folders)])
        yield (f"Step {number}:\n\n" if several else "") + (_fenced(lines) if lines else "None.")
    if works:
        yield "To look at them: " + _code(shlex.join(["python", "-m", "bench", "shell", str(run.folder), task.id]))
    for number, step in enumerate(task.steps, 1):
        yield f"## Prompt {number}" if several else "## Prompt"
        yield _fenced(step.instruction)
    yield "## Transcript"
    for number, work in enumerate(works, 1):
        entries = [f"[{each.what}]\n{each.text.rstrip()}" for each in evidence.transcript(work)]
        status = "" if work.ending.exit_status is None else f", exit status {work.ending.exit_status}"
        yield f"--- step {number} --- {work.ending.reason}{status}"
        yield _fenced("\n\n".join([*entries, f"[final reply]\n{work.answer}"]))


def _fenced(text: str) -> str:
    ticks = fence(text, 3)
    return f"{ticks}text\n{printable(text).rstrip()}\n{ticks}"


def _code(text: str) -> str:
    return span(" ".join(printable(text).splitlines()))


def _plain(text: str) -> str:
    """No link, image, tag or fence."""
    return re.sub(r"([\\`<\[~]|^[#>])", r"\\\1", printable(text))
