"""report.html: one file, which loads nothing.

All that comes from a run goes in as JSON, which the script only ever puts into text nodes. The page's content
security policy lets no other script run and nothing load, in case that fails.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.core.text import clip
from bench.core.verdict import REASONS
from bench.results import causes, files
from bench.results.folder import Run
from bench.results.page.details import details, legible

TEXT_BUDGET = 30_000_000  # characters of transcripts and diffs for the page, shared equally among its trials
MIN_SHARE, MAX_SHARE = 2000, 400_000  # for one trial
SCRIPTS = ("common", "address", "scores", "audit", "causes", "grid", "steps", "trial", "main")  # joined in this order

_ABOUT = ("id", "version", "started", "isolation", "controls", "agents", "parent", "shard")


def render(
    run: Run, summary: dict[str, Any], private: bool = False, problems: Sequence[str] = (), detached: bool = False
) -> Iterator[bytes]:
    """The same run always gives the same bytes. With `private`, the page quotes from private/.

    `problems` are those that `integrity` finds. A `detached` page does not lie in the run's folder, and so names it.
    """
    page, style = _asset("report.html"), _asset("report.css")
    script = b'"use strict";\n' + b"\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    policy = b"default-src 'none'; style-src %s; script-src %s; base-uri 'none'" % (_csp_hash(style), _csp_hash(script))
    head, _, tail = page.replace(b"{policy}", policy).replace(b"{style}", style).partition(b"{data}")
    yield head
    tasks = {name: place for place, name in enumerate(dict.fromkeys(key.task for key in run.planned))}
    yield from _trials(run, tasks, private)
    overview = {
        **{name: run.manifest.get(name) for name in _ABOUT},
        "title": title(run),
        "folder": str(run.folder.absolute()) if detached else run.manifest.get("folder"),
        "detached": detached,
        "private": private,
        "problems": problems[:10],
        "is_audit": run.is_audit or "audit" in summary,
        "summary": summary,
        "reasons": {reason: meaning for reason, (_, meaning) in REASONS.items()},
        "outcomes": {reason: outcome for reason, (outcome, _) in REASONS.items()},
        "labels": run.agents,
        "tasks": [(name, run.manifest["tasks"][name].get("title", "")) for name in tasks],
    }
    yield _data("overview", legible(overview))
    yield tail.replace(b"{script}", script)


def _trials(run: Run, tasks: dict[str, int], private: bool) -> Iterator[bytes]:
    """Each trial's details, which are read only when it is opened, and then the list of all."""
    agents = {name: place for place, name in enumerate(run.agents)}
    trials: list[tuple[object, ...]] = []
    instructed: set[str] = set()
    named: dict[tuple[str, str], int] = {}  # the place of each hidden cause
    for record in run.records():
        if record.task not in tasks or record.agent not in agents:
            continue
        shown = details(run, record, _share(len(run.planned)), private)
        instructions = shown.pop("instructions", [])
        if any(instructions) and record.task not in instructed:
            instructed.add(record.task)
            longest = _share(len(tasks) * len(instructions))
            yield _data(f"task-{tasks[record.task]}", [clip(text, longest) for text in instructions])
        yield _data(f"trial-{len(trials)}", shown)
        own = [named.setdefault(cause, len(named)) for cause in causes.hidden(run, record)] if private else []
        where = (tasks[record.task], agents[record.agent], record.attempt)
        verdict = (record.outcome, record.reason, record.score)
        trials.append((*where, *verdict, len(record.denials), len(record.violations), own))
    yield _data("trials", trials)
    yield _data("hidden-causes", legible(list(named)))


def _share(among: int) -> int:
    return max(MIN_SHARE, min(MAX_SHARE, TEXT_BUDGET // max(1, among)))


def _asset(name: str) -> bytes:
    return Path(__file__).with_name(name).read_bytes()


def title(run: Run) -> str:
    paths = run.manifest.get("source", {}).get("paths")
    return "bench" if paths is None else ", ".join(Path(path).name for path in paths) or "starter"


def _data(name: str, value: object) -> bytes:
    # With no "<" in it, nothing in the data can end the element or start a comment.
    text = files.encode(value).replace(b"<", b"\\u003c")
    return b'<script type="application/json" id="%s">%s</script>' % (name.encode(), text)


def _csp_hash(content: bytes) -> bytes:
    return b"'sha256-%s'" % base64.b64encode(hashlib.sha256(content).digest())
