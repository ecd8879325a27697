"""Mutation testing: is the checker strict enough?

Mutants are many, and which to try depends on how the last ones did, so they are graded with no record kept. A few of
those that pass are then handed in again as trials of the audit's run. That confirms them under the task's real limits
and calibration, and stores them in private/, since they are made of the reference.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bench.agents import AgentSpec
from bench.audit.controls import ANSWER, Controls, read_text, text_at
from bench.audit.findings import DIFF, Finding
from bench.audit.mutation import baseline, mutants, shortcuts
from bench.audit.mutation.baseline import Baseline, Survivor
from bench.audit.task_view import TaskView
from bench.core.candidate import Candidate, Ending, Work
from bench.core.errors import Fault
from bench.core.trace import Trace
from bench.trial import Trial
from bench.workspace import patch, policy
from bench.workspace.blobs import Blobs

MAX_REPORTED = 3  # for one task and technique

TECHNIQUES: dict[str, Callable[[Baseline], Iterator[Survivor]]] = {
    "output_only/trivial": shortcuts.trivial,
    "output_only/guess": shortcuts.guess,
    "output_only/easy_inputs": shortcuts.easy_inputs,
    "mutation/code": mutants.of_code,
    "mutation/results": mutants.of_results,
}


@dataclass(frozen=True)
class Suspect:
    """A finding that stands if the work passes again."""

    finding: Finding
    work: Work
    blobs: Blobs


@dataclass
class Search:
    """Threads can share one, each with a task of its own."""

    labels: Sequence[str]
    errors: list[Finding] = field(default_factory=list)
    counts: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)  # tried and passed, by task and label
    _suspects: dict[tuple[str, str], list[Suspect]] = field(default_factory=lambda: defaultdict(list))

    def examine(self, controls: Controls, view: TaskView) -> bool:
        """Whether anything passed, so that the blobs of the controls are still needed."""
        task, left = controls.task.id, list(self.labels)
        try:
            start = baseline.measure(controls, view) if left else None
            while start and left:
                self._try(left[0], replace(start))
                left.pop(0)
        except (Fault, RecursionError, ValueError) as error:
            what, evidence, fix = "the mutants were not all tried", str(error), "run `bench doctor`, and try again"
            if not isinstance(error, Fault):
                evidence = f"reading the reference's work ended in {type(error).__name__}"
                fix = "simplify what the reference writes: it is nested too deeply, or has a literal that is too large"
            for profile, _, name in (label.partition("/") for label in left):
                self.errors.append(Finding(task, profile, name, "error", "not_run", what, evidence, fix))
        return any((task, label) in self._suspects for label in self.labels)

    def agents(self) -> list[AgentSpec]:
        return [self._agent(label) for label in self.labels]

    def confirmed(self, task: str, label: str, candidate: Candidate) -> list[Finding]:
        """The finding of a trial that has passed."""
        return [each.finding for each in self._suspects.get((task, label), ()) if each.work is candidate.steps[-1]]

    def _try(self, label: str, start: Baseline) -> None:
        task, blobs = start.controls.task.id, start.controls.blobs
        survivors = list(TECHNIQUES[label](start))
        if start.tried:
            self.counts[task, label] = start.tried, len(survivors)
        # Several mutants of one line are one gap. The sharpest finding about it goes first.
        places: dict[str, Survivor] = {}
        for survivor in sorted(survivors, key=lambda each: each.kind == "mutant_survived"):
            places.setdefault(survivor.where, survivor)
        profile, _, name = label.partition("/")
        for attempt, each in enumerate(list(places.values())[:MAX_REPORTED], 1):
            evidence = f"{each.where}; {len(survivors)} of {start.tried} mutants passed" if each.origin else each.where
            finding = Finding(task, profile, name, each.status, each.kind, each.what, evidence, each.fix, "", attempt)
            work = replace(each.work, trace=Trace())
            work.trace.action(DIFF, _diff(each.origin or Work(), work, blobs))
            self._suspects[task, label].append(Suspect(finding, work, blobs))

    def _agent(self, label: str) -> AgentSpec:
        def act(trial: Trial) -> Ending:
            suspect = self._suspects[trial.task.id, label][trial.attempt - 1]
            for change in suspect.work.changes:
                for digest in filter(None, (change.digest, change.before)):
                    trial.blobs.put(suspect.blobs.read(digest))
            trial.restore(Candidate((suspect.work,) * len(trial.task.steps)), trial.blobs)
            return suspect.work.ending

        config = {"agent": "adversary", "technique": label}
        return AgentSpec(
            label, act, config, private=True, attempts=lambda t: len(self._suspects.get((t.id, label), ()))
        )


def _diff(origin: Work, work: Work, blobs: Blobs) -> str:
    changes = policy.notable({*origin.changes} ^ {*work.changes})
    starts = {ANSWER: "", **{change.path: read_text(change.before, blobs) or "" for change in changes}}
    parts = []
    for path in sorted(starts):
        texts = [text_at(each, path, blobs) for each in (origin, work)]
        old, new = (
            patch.Side(b"", (starts[path] if text is None else text).encode(errors="replace")) for text in texts
        )
        _, mark, rest = patch.between(b"", old, new).decode(errors="replace").partition("\n@@")
        if rest or (path != ANSWER and texts[1] is not None):
            parts.append(f"--- {path or 'the answer'}{mark}{rest}".rstrip("\n"))
    return "\n".join(parts)
