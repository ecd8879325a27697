"""Grading for a training loop: single candidates and whole episodes, with nothing recorded."""

import os
import threading
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from bench.agents.solution import apply_solution
from bench.core.closing import Closing
from bench.core.errors import BenchError, InputError, require, suggest
from bench.core.judge import Judge
from bench.core.options import AgentOptions, RunOptions, say_nothing
from bench.core.task import Solution, Task
from bench.core.tree import Inline
from bench.core.verdict import Verdict
from bench.episode import Episode
from bench.permissions import Permissions
from bench.run.calibration import Calibrator
from bench.runtime import Runtime
from bench.verify import assurance


class Scorer(Closing):
    """Threads can share one. A forked or an unpickled copy starts sandboxes of its own when it is first used.

    Of `agent`, an episode gets the mounts, variables and hosts.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        options: RunOptions | None = None,
        judge: Judge | None = None,
        *,
        agent: AgentOptions | None = None,
    ) -> None:
        require_tasks(tasks)
        require("options", options, RunOptions, type(None))
        require("agent", agent, AgentOptions, type(None))
        require_judge(judge)
        options = options or RunOptions()
        # A copy may be used from another working folder.
        block, toolchains = (tuple(map(Path.absolute, paths)) for paths in (options.block, options.toolchains))
        self._options = replace(options, block=block, toolchains=toolchains)
        self._tasks, self._judge, self._agent = {task.id: task for task in tasks}, judge, agent or AgentOptions()
        self._closed = False
        self._by_pid: dict[int, _Resources] = {}  # a child keeps its parent's too, so that nothing of them is finalised
        self._resources()

    def score(
        self,
        task: Task | str,
        *,
        files: Mapping[str, str | bytes] | None = None,
        patch: str | bytes | None = None,
        answer: str = "",
    ) -> Verdict:
        """Write `files` in the task's workspace, apply `patch`, and grade that with `answer` as the final text."""
        chosen = self._task(task)
        require("files", files, Mapping, type(None))
        require("patch", patch, str, bytes, bytearray, type(None))
        require("answer", answer, str)
        for path, content in (files or {}).items():
            require("each path in files", path, str)
            require(f"files[{path!r:.100}]", content, str, bytes, bytearray)
        runtime = self._resources()[1]
        # The names may be a model's. A bad one is its failure, and must not end a training loop.
        if not _fit_together(files or {}):
            return Verdict.of("apply_failed", "none", "a file's path leads out of the workspace, or through another")
        contents = Inline.of({path: _bytes(content) for path, content in (files or {}).items()})
        solution = Solution(contents, _bytes(patch) if patch else None, answer=answer, lenient=True)
        return runtime.start(chosen).complete(lambda trial: apply_solution(solution, trial))

    def start(self, task: Task | str) -> Episode:
        """Begin an attempt that the caller carries out. The task's time runs from now."""
        chosen = self._task(task)
        own, runtime = self._resources()
        own.permissions.require_hosts([chosen], runtime.warn)
        episode = Episode(runtime.start(chosen, own.permissions), partial(self._forget, own))
        own.episodes.add(episode)
        if self._closed:  # by another thread, meanwhile
            episode.close()
        return episode

    def close(self) -> None:
        """End this process's episodes and sandboxes. Copies in other processes go on."""
        self._closed = True
        if own := self._by_pid.get(os.getpid()):
            own.close()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_options": replace(self._options, notice=say_nothing), "_by_pid": {}}

    def _forget(self, own: "_Resources", episode: Episode) -> None:
        """As a method, so that an open episode keeps its Scorer from being collected."""
        own.episodes.discard(episode)

    def _task(self, task: Task | str) -> Task:
        require("task", task, Task, str)
        name = task if isinstance(task, str) else task.id
        if name not in self._tasks:
            raise InputError(ascii(name), f"is not one of this Scorer's tasks; {suggest(name, self._tasks)}")
        return self._tasks[name]

    def _resources(self) -> tuple["_Resources", Runtime]:
        """This process's. A runtime whose fork server has died is replaced."""
        own = self._by_pid.get(os.getpid())
        if own is None:
            own = self._by_pid.setdefault(os.getpid(), _Resources(Permissions.of(self._agent)))
            weakref.finalize(self, own.close)
        with own.lock:
            if self._closed:
                raise BenchError("this Scorer is closed; make another one")
            if own.runtime and not own.runtime.host.is_up:
                own.runtime.close()
                own.runtime = None
            own.runtime = own.runtime or self._open(own.permissions)
            return own, own.runtime

    def _open(self, permissions: Permissions) -> Runtime:
        tasks = list(self._tasks.values())
        # A child that is forked while another thread imports a module would wait for that import for ever.
        for kind in {assurance(check) for task in tasks for check in task.checks}:
            import_module(f"bench.verify.{kind}")
        runtime = Runtime.open(tasks, self._options, self._judge)
        with runtime.closed_on_error():
            runtime.check_grading(tasks)
            runtime.check_permissions(permissions, "an episode")
            Calibrator(runtime, not self._options.no_calibration)
        return runtime


class _Resources:
    """What one process holds for a Scorer."""

    def __init__(self, permissions: Permissions) -> None:
        self.permissions, self.lock, self._pid = permissions, threading.Lock(), os.getpid()
        self.runtime: Runtime | None = None
        self.episodes: set[Episode] = set()

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self.lock:
            runtime, self.runtime = self.runtime, None
        if runtime:
            runtime.close()  # first, so that no episode is kept waiting by its checks
        for episode in self.episodes.copy():
            episode.close()


def require_tasks(tasks: Sequence[Task]) -> None:
    require("tasks", tasks, Collection)
    for task in tasks:
        require("each of tasks", task, Task)


def require_judge(judge: Judge | None) -> None:
    if judge is not None and not hasattr(judge, "ask"):
        raise InputError("judge", f"must be what `judge()` returns, not {type(judge).__name__}")


def _bytes(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else bytes(content)


def _fit_together(files: Mapping[str, object]) -> bool:
    return all(
        path.isprintable()
        and not {"", ".", ".."} & set(path.split("/"))
        and not any(str(parent) in files for parent in Path(path).parents)
        for path in files
    )
