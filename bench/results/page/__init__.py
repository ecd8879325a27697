"""report.html: one file, which loads nothing.

All that comes from a run goes in as JSON, which the script only ever puts into text nodes. The page's content
security policy lets no other script run and nothing load, in case that fails.
"""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.core.verdict import REASONS
from bench.results import files
from bench.results.folder import Run
from bench.results.page.details import details, legible

TEXT_BUDGET = 30_000_000  # characters of transcripts and diffs for the page, shared equally among its trials
LEAST, MOST = 2000, 400_000  # for one trial


def render(run: Run, summary: dict[str, Any], private: bool = False) -> Iterator[bytes]:
    """The same run always gives the same bytes. With `private`, the page quotes from private/."""
    page, style, script = (Path(__file__).with_name(f"report.{kind}").read_bytes() for kind in ("html", "css", "js"))
    policy = b"default-src 'none'; style-src %s; script-src %s; base-uri 'none'" % (_pinned(style), _pinned(script))
    head, _, tail = page.replace(b"{policy}", policy).replace(b"{style}", style).partition(b"{data}")
    yield head
    budget = max(LEAST, min(MOST, TEXT_BUDGET // max(1, len(run.planned))))
    tasks = {name: place for place, name in enumerate(dict.fromkeys(key.task for key in run.planned))}
    agents = {name: place for place, name in enumerate(run.agents)}
    trials: list[tuple[object, ...]] = []
    for record in run.records():
        if record.task in tasks and record.agent in agents:
            yield _data(f"trial-{len(trials)}", details(run, record, budget, private))
            where = (tasks[record.task], agents[record.agent], record.attempt)
            trials.append((*where, record.outcome, record.reason, len(record.denials), len(record.violations)))
    about = {name: run.manifest.get(name) for name in ("id", "version", "started", "isolation", "controls", "agents")}
    overview = {
        **about,
        "title": title(run),
        "parent": run.manifest.get("parent"),
        "shard": run.manifest.get("shard"),
        "private": private,
        "summary": summary,
        "reasons": {reason: meaning for reason, (_, meaning) in REASONS.items()},
        "labels": run.agents,
        "tasks": [(name, run.manifest["tasks"][name].get("title", "")) for name in tasks],
    }
    yield _data("overview", legible(overview))
    yield _data("trials", trials)
    yield tail.replace(b"{script}", script)


def title(run: Run) -> str:
    paths = run.manifest.get("source", {}).get("paths")
    return "bench" if paths is None else ", ".join(Path(path).name for path in paths) or "starter"


def _data(name: str, value: object) -> bytes:
    # With no "<" in it, nothing in the data can end the element or start a comment.
    text = files.encode(value).replace(b"<", b"\\u003c")
    return b'<script type="application/json" id="%s">%s</script>' % (name.encode(), text)


def _pinned(content: bytes) -> bytes:
    return b"'sha256-%s'" % base64.b64encode(hashlib.sha256(content).digest())
