"""A run as the terminal shows it: a line for each trial, a closing table, and the exit status."""

from __future__ import annotations

import shlex
import signal
import time
from types import TracebackType
from typing import TYPE_CHECKING, Any

from bench.cli import terminal
from bench.cli.terminal import count, duration, say
from bench.core.errors import HostError
from bench.core.text import clip
from bench.core.verdict import REASONS
from bench.results import Key, Record, Run, causes, scores, tries
from bench.results.folder import PRIVATE, REPORT
from bench.results.trial_files import WITHHELD

if TYPE_CHECKING:  # `report` shows scores too, and needs no sandbox
    from bench.run.activity import Activity

MAX_ROWS = 40  # of the closing grid; the report has all
MAX_CAUSES = 10  # failing tests that are listed, and as many checklist items
MAX_TASKS = 3  # that are named for one cause


class RunDisplay:
    """Give its `hooks` to `run.execute`, inside a `with`."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._run: Run | None = None
        self._active: dict[Key, Activity] = {}
        self._progress = terminal.ProgressBar(under_way=self._under_way)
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

    @property
    def hooks(self) -> dict[str, Any]:
        return {"on_start": self.start, "on_trial": self.watch, "on_record": self.record}

    def watch(self, activity: Activity) -> None:
        self._active[activity.key] = activity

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
        self._active.pop(record.key, None)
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
        if self._wants_detail(record):
            self._show_detail(record, self._run.detail(record).strip())

    def close(self, run: Run) -> int:
        say()
        if len(run.agents) > 1 and len({key.task for key in run.planned}) <= MAX_ROWS:
            terminal.table(scores.grid(run.records(), run.planned))
            say()
        show_scores(run, self._verbose)
        say(f"\nDone in {duration(time.monotonic() - self._started)}. Results: {run.folder}")
        say(f"Report: {run.folder / REPORT}")
        if not self._verbose and run.summary["failed"] + run.summary["errors"]:
            say(f"What the checks printed: {run.folder / PRIVATE}")
        folder = shlex.quote(str(run.folder))
        if not self._verbose and run.summary["failed"] and any(record.causes for record in run.records()):
            say(f"Failures by test and checklist item: python -m bench report {folder} --private")
        if any("no_judge" in agent["reasons"] for agent in run.summary["agents"].values()):
            say(f"Grade the ungraded with: python -m bench regrade {folder} --judge-model NAME")
        if run.summary["errors"] and (spent := tries.out_of_tries(run)):
            say(terminal.one_line(spent))
        if run.summary["errors"] and tries.remaining(run) and run.manifest["arguments"][:1] == ["run"]:
            say(f"Retry the errors with: python -m bench run --resume --out {folder}")
        return status(run)

    def _under_way(self) -> list[list[str]]:
        rows = []
        for key, activity in self._active.copy().items():
            who = [key.agent[:20]] if self._run and len(self._run.agents) > 1 else []
            attempt = f" #{key.attempt}" if self._attempts > 1 else ""
            steps, cost = activity.steps, activity.cost_usd
            doing = "(grading)" if activity.trial.finished else " ".join(activity.command[:1000].split())
            elapsed = duration(time.monotonic() - activity.started)
            spent = [count(steps, "step") if steps else "", f"${cost:.4f}" if cost else ""]
            rows.append([key.task[-32:] + attempt, *who, elapsed, *spent, doing])
        return rows

    def _show_detail(self, record: Record, detail: str) -> None:
        if not detail:
            return
        # An error or a crash is the operator's to fix, and a hundred trials tend to meet the same one.
        if not self._verbose and (record.outcome == "error" or record.judge is None):
            detail = clip(detail.partition("\n")[0], 500)
            if detail in self._explained:
                return
            self._explained.add(detail)
        self._progress.say("\n".join(f"    | {line}" for line in clip(detail, 4000).splitlines()), "quiet")

    def _wants_detail(self, record: Record) -> bool:
        assert self._run
        if record.outcome == "error" or record.judge is not None or (self._verbose and record.outcome != "passed"):
            return True
        # Where the trace is withheld, as a reference's is, the agent's words may quote hidden data.
        return record.reason == "agent_exit" and all(e["text"] != WITHHELD for e in self._run.trace(record)["errors"])


def show_scores(run: Run, private: bool = False) -> None:
    """The closing table, and why trials did not pass. With `private`, also by test and by checklist item."""
    terminal.table(scores.table(run.summary))
    _show_causes(run, private)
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


def _show_causes(run: Run, private: bool) -> None:
    if run.summary["passed"] == run.summary["total"]:
        return
    found = causes.group(run, private)

    def line(cause: causes.Cause, what: str) -> str:
        who = f"{cause.agent}: " if len(run.agents) > 1 else ""
        tasks = [task for task, _ in cause.tasks.most_common()]
        return f"{terminal.one_line(f'{who}{cause.trials} {what}')}: {_listed(tasks, MAX_TASKS)}"

    for cause in (each for agent in run.agents for each in found if (each.kind, each.agent) == (causes.REASON, agent)):
        say("  " + line(cause, f"{cause.name} ({REASONS.get(cause.name, ('', 'unknown'))[1]})"), "quiet")
    for kind, heading in ((causes.TEST, "By failing test:"), (causes.ITEM, "By checklist item:")):
        if own := [each for each in found if each.kind == kind]:
            more = [f"and {len(own) - MAX_CAUSES:,} more"] if len(own) > MAX_CAUSES else []
            say("\n    ".join([f"  {heading}", *(line(each, each.name) for each in own[:MAX_CAUSES]), *more]))


def _listed(names: list[str], most: int = 10) -> str:
    return terminal.one_line(", ".join(names[:most]) + (", ..." if len(names) > most else ""))


def status(run: Run) -> int:
    summary = run.summary
    if summary["errors"] or not summary["total"]:
        return 2
    return 1 if summary["failed"] or summary["violations"] else 0
