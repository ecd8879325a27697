"""Experiments on one task, with no record kept: run its reference, change the work, and see whether that passes."""

import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from bench.agents import reference
from bench.agents.solution import SUPPORT
from bench.core.candidate import Candidate, Ending, Work
from bench.core.closing import Closing
from bench.core.errors import Fault
from bench.core.task import Judged, Task
from bench.core.tree import EMPTY, Inline
from bench.core.verdict import REASONS
from bench.permissions import Permissions
from bench.runtime import Runtime
from bench.trial import Trial
from bench.workspace.blobs import Blobs

ANSWER = ""  # among the paths of files, this stands for the agent's final text
MAX_BYTES = 2 << 20  # a larger file is not read
TIME_FACTOR = 3  # times as long as the reference took, after which an experiment is taken to loop for ever


class Controls(Closing):
    def __init__(self, task: Task, runtime: Runtime, permissions: Permissions) -> None:
        self.task, self.blobs = task, runtime.workspaces.scratch_blobs()
        self._runtime, self._permissions = runtime, permissions
        # An experiment may spend no money on a judge.
        self.possible = not permissions.missing_hosts(task) and not any(isinstance(c, Judged) for c in task.checks)
        self._untried = self.possible and task.reference is not None
        self._solution: Work | None = None

    def close(self) -> None:
        shutil.rmtree(self.blobs.folder, ignore_errors=True)

    def solution(self) -> Work | None:
        """The reference's work, if that passes by itself. It does not where the checks need a live server."""
        if self._untried:
            self._untried, started = False, time.monotonic()
            work = self.solve()
            produced = time.monotonic()
            if self.passes(work):
                self._solution = work
                self._shorten_limits(produced - started, time.monotonic() - produced)
        return self._solution

    def solve(self, prepare: Callable[[Trial], object] = lambda trial: None) -> Work:
        """Run the reference, in a workspace that `prepare` has changed."""
        return self._produce(lambda trial: self._run_reference(trial, prepare))

    def written(self, files: Mapping[str, str]) -> Work:
        """The work of an agent that writes these files."""

        def act(trial: Trial) -> Ending:
            trial.write(Inline.of(files))
            return Ending()

        return self._produce(act)

    def needs(self, *command: str) -> bool:
        """Whether the reference passes, but not once this command has taken something out of its workspace."""
        return self.solution() is not None and not self.passes(self.solve(lambda trial: trial.run(command)))

    def printed(self, *command: str) -> str:
        """What a command prints after the reference has run, if it succeeds."""
        outputs = [""]

        def act(trial: Trial) -> Ending:
            ending = self._run_reference(trial, lambda trial: None)
            if len(trial.steps) == len(self.task.steps) - 1:
                done = trial.run(command)
                outputs.append(done.stdout.decode(errors="replace") if done.returncode == 0 else "")
            return ending

        self._produce(act)
        return outputs[-1]

    def passes(self, work: Work) -> bool:
        with self._runtime.start(self.task) as trial:
            trial.restore(Candidate((work,) * len(self.task.steps)), self.blobs)
            verdict = trial.grade()
        if verdict.reason == "host_error":
            raise Fault(verdict.reason, REASONS[verdict.reason][1])  # its detail may quote hidden data
        return verdict.outcome == "passed"

    def edited(self, work: Work, texts: Mapping[str, str]) -> Work:
        """The same work, with other content at some of its paths."""
        changes = []
        for change in work.changes:
            if change.path in texts:
                data = texts[change.path].encode(errors="replace")
                mode = change.mode if change.kind == "write" else 0o644
                change = replace(change, kind="write", mode=mode, digest=self.blobs.put(data), size=len(data))
            changes.append(change)
        return Work(tuple(changes), Ending(answer=texts.get(ANSWER, work.answer)))

    def _run_reference(self, trial: Trial, prepare: Callable[[Trial], object]) -> Ending:
        if not trial.steps:
            if self.task.reference and self.task.reference.support != EMPTY:  # before a command opens the sandbox
                trial.mount(self.task.reference.support, SUPPORT)
            prepare(trial)
        return reference().act(trial)

    def _produce(self, act: Callable[[Trial], Ending]) -> Work:
        with self._runtime.start(self.task, self._permissions, self.blobs) as trial:
            trial.produce(act)
        if trial.error and trial.error.reason == "host_error":
            raise Fault("host_error", REASONS["host_error"][1])
        return Work(trial.steps[-1].changes, Ending(answer=trial.steps[-1].answer)) if trial.steps else Work()

    def _shorten_limits(self, agent_seconds: float, verify_seconds: float) -> None:
        limits = self.task.brief.limits
        limits = replace(
            limits,
            agent_seconds=min(limits.agent_seconds, 5 + round(TIME_FACTOR * agent_seconds)),
            verify_seconds=min(limits.verify_seconds, 1 + round(TIME_FACTOR * verify_seconds)),
        )
        self.task = replace(self.task, brief=replace(self.task.brief, limits=limits))


def only(work: Work, paths: Iterable[str]) -> Work:
    kept = set(paths)
    changes = tuple(change for change in work.changes if change.path in kept)
    return Work(changes, Ending(answer=work.answer if ANSWER in kept else ""))


def without(work: Work, paths: Iterable[str]) -> Work:
    return only(work, {ANSWER, *(change.path for change in work.changes)}.difference(paths))


def text_at(work: Work, path: str, blobs: Blobs) -> str | None:
    """None unless the work writes a text of moderate size there."""
    if path == ANSWER:
        return work.answer
    digests = [change.digest for change in work.changes if change.path == path and change.kind == "write"]
    return read_text(digests[0], blobs) if digests else None


def read_text(digest: str, blobs: Blobs) -> str | None:
    if not digest:
        return None
    with blobs.open(digest) as file:
        data = file.read(MAX_BYTES + 1)
    try:
        return data.decode() if len(data) <= MAX_BYTES and b"\0" not in data else None
    except UnicodeDecodeError:
        return None
