"""A run as the terminal shows it: a line for each trial, a closing table, and the exit status."""

from __future__ import annotations

import shlex
import signal
import time
from types import TracebackType

from bench.cli import terminal
from bench.cli.terminal import count, duration, say
from bench.core.errors import HostError
from bench.core.text import clip
from bench.core.verdict import REASONS
from bench.results import Record, Run, scores, tries
from bench.results.folder import PRIVATE, REPORT
from bench.results.trial_files import WITHHELD

MAX_ROWS = 40  # of the closing grid; the report has all


class RunDisplay:
    """Give its `start` and `record` to `run.execute`, inside a `with`."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._run: Run | None = None
        self._progress = terminal.Progress()
        self._explained: set[str] = set()
        self._started = time.monotonic()

    def __enter__(self) -> RunDisplay:
        # A scheduler's SIGTERM gets the same orderly end as Ctrl-C.
        self._handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        return self

    def __exit__(self, kind: type[BaseException] | None, _: object, __: TracebackType | None) -> None:
        signal.signal(signal.SIGTERM, self._handler)
        self._progress.close()
        if kind in (KeyboardInterrupt, HostError) and self._run:
            kept = f"{self._run.summary['total']} of {count(len(self._run.planned), 'trial')}"
            terminal.notice(f"Stopped. {kept} are kept in {self._run.folder}")
            if self._run.manifest["arguments"][:1] == ["run"]:
                terminal.notice(f"Go on with: python -m bench run --resume --out {shlex.quote(str(self._run.folder))}")

    def start(self, run: Run, ahead: int) -> None:
        self._run, total = run, len(run.planned)
        tasks = {key.task for key in run.planned}
        self._widths = min(48, max(map(len, tasks))), min(32, max(map(len, run.agents)))
        self._attempts = max(key.attempt for key in run.planned)
        done = f", {total - ahead} of them done before" if ahead < total else ""
        say(
            f"{count(total, 'trial')}{done}: {count(len(tasks), 'task')}, {count(len(run.agents), 'agent')}, "
            f"{run.manifest['isolation']} isolation"
        )
        self._progress.start(total, total - ahead)

    def record(self, record: Record) -> None:
        assert self._run
        cells = [record.outcome.ljust(8), record.task.ljust(self._widths[0]), record.agent.ljust(self._widths[1])]
        if self._attempts > 1:
            cells.append(f"#{record.attempt}".ljust(len(str(self._attempts)) + 1))
        cells.append(duration(record.seconds).rjust(7))
        if record.outcome != "passed":
            cells.append(record.reason)
        if record.ending not in (None, "finished", record.reason):
            cells.append(f"({record.ending})")
        for noun, found in (("denial", record.denials), ("violation", record.violations)):
            cells += [count(len(found), noun)] if found else []
        self._progress.advance("  ".join(cells), record.outcome)
        if self._wants_detail(record) and (detail := self._run.detail(record).strip()):
            # An error or a crash is the operator's to fix, and a hundred trials tend to meet the same one.
            if not self._verbose and (record.outcome == "error" or record.judge is None):
                detail = clip(detail.partition("\n")[0], 500)
                if detail in self._explained:
                    return
                self._explained.add(detail)
            self._progress.say("\n".join(f"    | {line}" for line in clip(detail, 4000).splitlines()), "quiet")

    def close(self, run: Run) -> int:
        say()
        if len(run.agents) > 1 and len({key.task for key in run.planned}) <= MAX_ROWS:
            terminal.table(scores.grid(run.records(), run.planned))
            say()
        show_scores(run)
        say(f"\nDone in {duration(time.monotonic() - self._started)}. Results: {run.folder}")
        say(f"Report: {run.folder / REPORT}")
        if not self._verbose and run.summary["failed"] + run.summary["errors"]:
            say(f"What the checks printed: {run.folder / PRIVATE}")
        folder = shlex.quote(str(run.folder))
        if any("no_judge" in agent["reasons"] for agent in run.summary["agents"].values()):
            say(f"Grade the ungraded with: python -m bench regrade {folder} --judge-model NAME")
        if run.summary["errors"] and (spent := tries.out_of_tries(run)):
            say(terminal.one_line(spent))
        if run.summary["errors"] and tries.remaining(run) and run.manifest["arguments"][:1] == ["run"]:
            say(f"Retry the errors with: python -m bench run --resume --out {folder}")
        return status(run)

    def _wants_detail(self, record: Record) -> bool:
        assert self._run
        if record.outcome == "error" or record.judge is not None or (self._verbose and record.outcome != "passed"):
            return True
        # Where the trace is withheld, as a reference's is, the agent's words may quote hidden data.
        return record.reason == "agent_exit" and all(e["text"] != WITHHELD for e in self._run.trace(record)["errors"])


def show_scores(run: Run) -> None:
    """The closing table. A column appears only where it has something to say."""
    agents = run.summary["agents"]
    terminal.table(scores.table(run.summary))
    for label, each in agents.items():
        for reason, trials in sorted(each["reasons"].items(), key=lambda item: -item[1]):
            if reason != "passed":
                who = f"{label}: " if len(agents) > 1 else ""
                say(f"  {who}{trials} {reason} ({REASONS.get(reason, ('', 'unknown'))[1]})", "quiet")
    if excluded := run.summary["excluded"]:
        say(f"  Not in the score, {count(len(excluded), 'excluded task')}: {_listed(excluded)}")
    if broken := run.summary.get("reference_failed"):
        say(f"  The reference fails here too on {count(len(broken), 'task')}: {_listed(broken)}")
        say("  A failure there says nothing of the agent, so `of sound tasks` leaves them out. See `bench validate`.")
    dropped = run.summary.get("reference_dropped", {})
    for task, paths in list(dropped.items())[:10]:
        say(f"  The reference of {terminal.one_line(task)} failed, and these changes were dropped: {_listed(paths)}")
    if dropped:
        say("  If a task asks for such a change, allow it with --unprotect GLOB.")
    if unprotected := run.summary.get("unprotected"):
        say(f"  Graded with --unprotect, which lets in changes to: {_listed(unprotected)}")


def _listed(names: list[str]) -> str:
    return terminal.one_line(", ".join(names[:10]) + (", ..." if len(names) > 10 else ""))


def status(run: Run) -> int:
    summary = run.summary
    if summary["errors"] or not summary["total"]:
        return 2
    return 1 if summary["failed"] or summary["violations"] else 0
