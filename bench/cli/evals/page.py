"""One suite's result as a Markdown page. Whatever an agent or a judge wrote stays text in it."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from bench.cli.gate import is_baseline
from bench.core.candidate import Work
from bench.core.task import Task
from bench.core.text import printable
from bench.core.verdict import REASONS
from bench.results import Record, Run, candidates, files
from bench.results.markdown import fence, span
from bench.results.secrets import Secrets
from bench.verify import evidence, judged
from bench.workspace import changes, listing, policy

_GRADES = {"passed": "pass", "failed": "fail"}


def names(folder: Path, stem: str, suffix: str = "") -> Iterator[Path]:
    """The name, and then those to fall back on, so that a rerun loses no earlier result."""
    yield folder / f"{stem}{suffix}"
    yield from (folder / f"{stem}-{number}{suffix}" for number in itertools.count(2))


def stem(stamp: str, record: Record, run: Run) -> str:
    """The first attempt of the one agent that is being tested has the plain name."""
    parts = [stamp, record.task]
    if [label for label in run.agents if not is_baseline(label)] != [record.agent]:
        parts.append(re.sub(r"[^\w.-]", "_", record.agent)[:32])
    if record.attempt > 1:
        parts.append(f"attempt-{record.attempt}")
    return "-".join(parts)


def save(folder: Path, stem: str, text: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = next(path for path in names(folder, stem, ".md") if not os.path.lexists(path))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return path


def render(task: Task, record: Record, run: Run, root: Path, stamp: str, command: str | None, secrets: Secrets) -> str:
    """Its paths start at `root`, whichever folder the run was started in."""
    folder = os.path.relpath(run.folder, root)
    detail = run.detail(record)
    # The judge's part comes last, after whatever the checks printed.
    _, has_grade, judges_part = f"\n{detail}".rpartition(f"\n{judged.GRADE}")
    said = judges_part.split("\n") if has_grade and record.judge and record.outcome != "error" else []
    missing = [line.removeprefix(judged.MISSING) for line in said if line.startswith(judged.MISSING)]
    notes = [line.removeprefix(judged.NOTE) for line in said if line.startswith(judged.NOTE)]
    if record.reason not in ("passed", "judge_partial"):
        notes.append(f"({REASONS[record.reason][1]})")
    grade = "partial" if record.reason == "judge_partial" else _GRADES.get(record.outcome, record.outcome)
    config = run.manifest["agents"][record.agent]["config"]
    if command is None or len(run.agents) > 1:
        command = record.agent
    facts = [
        f"- Suite: {_code(os.path.relpath(task.origins[0], root))}",
        f"- Fixture: {_code(os.path.relpath(task.origins[1], root))}",
        f"- Run: {stamp}, recorded in {_code(folder)}",
        f"- Agent: {_code(secrets.hide(command))}",
        f"- Plugin: {_code(config['plugin']) if 'plugin' in config else 'none was added'}",
        f"- **Grade: {grade}**",
        f"- Note: {_plain(' '.join(notes))}",
    ]
    parts = [f"# {printable(task.title or task.id)}", "\n".join(facts), "## What was missing"]
    parts.append(
        "\n".join(f"- {_plain(each)}" for each in missing) or ("Nothing was named." if said else "Not judged.")
    )
    if record.detail:
        parts += ["## Grading", f"It may quote hidden data, so it is in {_code(f'{folder}/{record.detail}')}."]
    return "\n\n".join([*parts, *_work(task, record, _steps(record, run, secrets), run, folder)]) + "\n"


def _steps(record: Record, run: Run, secrets: Secrets) -> tuple[Work, ...]:
    """Secrets go before anything is clipped or escaped, after which they could not be found."""
    if not record.candidate:
        return ()
    return candidates.decode(files.encode(secrets.hide(candidates.plain(run.candidate(record)[0])))).steps


def _work(task: Task, record: Record, works: tuple[Work, ...], run: Run, folder: str) -> Iterator[str]:
    several = len(task.steps) > 1
    yield "## Files the agent created or changed"
    for number, made in enumerate(changes.by_step(works, [step.fresh for step in task.steps]), 1):
        hooks = [change for change in made if ".git/hooks/" in change.path and not change.path.endswith(".sample")]
        arranged = listing.arrange(policy.notable(made))
        lines = "\n".join([*map(listing.line, (*arranged.own, *hooks)), *(each.line for each in arranged.folders)])
        yield (f"Step {number}:\n\n" if several else "") + (_fenced(lines) if lines else "None.")
    if works:
        words = ["python", "-m", "bench", "shell", folder, task.id]
        words += ["--agent", record.agent] if len(run.agents) > 1 else []
        words += ["--attempt", str(record.attempt)] if record.attempt > 1 else []
        yield "To look at them: " + _code(shlex.join(words))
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
