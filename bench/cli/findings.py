"""How `validate` and `audit` show their progress and their findings."""

from collections.abc import Iterable

from bench.audit.findings import DIFF, Finding
from bench.cli.terminal import ProgressBar, count, one_line, say
from bench.core.text import clip
from bench.results import Key, Record, Run

MAX_LINES = 10
STYLES = {"violation": "failed", "broken": "failed", "error": "error", "known_limit": "ungraded", "warning": "error"}


class AuditProgress(ProgressBar):
    """A bar on a terminal, and a line now and then elsewhere. Single trials say little here: most are meant to fail."""

    def begin(self, run: Run, ahead: int) -> None:
        tasks = len({key.task for key in run.planned})
        say(f"{count(ahead, 'trial')} of {count(tasks, 'task')}, {run.manifest['isolation']} isolation")
        self.start(ahead)

    def record(self, record: Record) -> None:
        self.advance(f"{record.task}: {record.agent}")

    def say(self, text: str, style: str | None = None) -> None:
        is_milestone = self.done * MAX_LINES % self.total < MAX_LINES  # true for MAX_LINES evenly spaced trials
        if is_milestone and not self._live:
            say(text)
        self._erase()
        self._draw()


def show(findings: Iterable[Finding], run: Run) -> None:
    offsets = run.index()
    failures = {(each.task, each.agent): each for each in run.records() if each.outcome != "passed"}
    for finding in findings:
        label = f"{finding.profile}/{finding.technique}"
        say(f"\n{finding.status}: {one_line(finding.task)}: {finding.what}", STYLES[finding.status])
        if finding.evidence:
            say(f"  Evidence: {one_line(finding.evidence)}")
        failure = failures.get((finding.task, label)) or failures.get((finding.task, finding.technique))
        if failure and finding.status in ("broken", "error"):
            _quote(run.detail(failure))
        if finding.attempt:
            candidate, _ = run.candidate(run.record_at(offsets[Key(finding.task, label, finding.attempt)]))
            _quote("".join(entry["text"] for entry in candidate.steps[-1].trace.actions if entry["kind"] == DIFF))
        if finding.repeat:
            say(f"  Repeat:   {one_line(finding.repeat)}")
        say(f"  Fix:      {finding.fix}")


def _quote(text: str) -> None:
    """Text from private/, which is for the operator's eyes and no shared file."""
    for line in clip(text.strip(), 1500).splitlines():
        say(f"    | {line}", "quiet")
