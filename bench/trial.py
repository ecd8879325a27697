"""One attempt at one task. The trial owns the sandbox, the deadline and the network; its caller does the work.

The caller runs commands and submits, once for each step of the task, and then grades. An agent is such a caller, and so
are `bench shell`, the audit and a training loop.
"""

from __future__ import annotations

import math
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bench.core import machine
from bench.core.candidate import Candidate, Change, Ending, OnUsage, Work
from bench.core.closing import Closing
from bench.core.deadline import Deadline
from bench.core.errors import BenchError, Fault
from bench.core.outages import Outages
from bench.core.task import Script, Step, Task
from bench.core.text import clip
from bench.core.trace import Trace
from bench.core.tree import EMPTY, Stack, Tree
from bench.core.verdict import REASONS, Observation, Verdict, weakest
from bench.permissions import Permissions
from bench.sandbox import Result, Sandbox
from bench.verify import assurance, calibration, steps
from bench.verify.calibration import Calibration
from bench.verify.graders import Graders
from bench.verify.submission import Submission
from bench.workspace.blobs import Blobs
from bench.workspace.factory import WorkspaceFactory
from bench.workspace.workspace import Workspace

if TYPE_CHECKING:
    from bench.network.relay import Relay

BASH = 'exec "$(command -v bash || echo sh)" "$0"'
# Most .bashrc files return at once unless the shell is interactive. So an interactive one reads it, and hands on its
# variables and functions, without its greetings, its aliases or whatever else it does.
_BASH_WITH_RC = f"""if [ -f ~/.bashrc ] && command -v bash >/dev/null; then
    bash -ic 'unset HISTFILE; cd "$1"; (export -p; shopt -p extglob; declare -f) >|"$0"' "$0.rc" "$PWD" >/dev/null 2>&1
    exec bash -c '. "$0.rc" 2>/dev/null; . "$0"' "$0"
fi
{BASH}"""
SETUP_SECONDS = 1800  # for each command that sets up a step
MAX_RELAY_WAIT = 1800  # seconds; a program that can make its provider fail must not live for ever by that


@dataclass(frozen=True)
class Services:
    """What a trial uses of its runtime."""

    workspaces: WorkspaceFactory
    graders: Graders
    outages: Outages
    on_usage: OnUsage
    ask_judge: Callable[[str], str] | None
    calibrate: Callable[[], Calibration] | None  # None in a trial of the reference itself
    is_blind: bool  # whether a shared check's pass is put to the blind run
    judge_relay: Callable[[Trace, Deadline], Relay] | None = None


class Trial(Closing):
    """Made by `Runtime.start`. One thread drives it at a time; any other may call `interrupt`."""

    def __init__(
        self, task: Task, services: Services, permissions: Permissions, blobs: Blobs | None, attempt: int, timed: bool
    ) -> None:
        self.task, self.attempt = task, attempt
        self.outages, self.on_usage = services.outages, services.on_usage  # for a caller that asks a model
        self.steps: list[Work] = []  # those that are submitted
        self.error: Verdict | None = None  # set if a fault has ended the trial before its grading
        self.graded = False  # its checks came to a verdict of their own
        self.calibration: Calibration | None = None  # set if a verdict depended on it
        self.calibration_seconds = 0.0  # spent waiting for it, which is no part of the trial's own time
        self.observed = [Observation()] * len(task.checks)  # by each check, once it is graded
        self._fault: str | None = None  # the reason, if a fault has ended the current step
        self.blobs = blobs or services.workspaces.scratch_blobs()
        self._scratch = None if blobs else self.blobs.folder
        self._services, self._workspaces, self._permissions = services, services.workspaces, permissions
        self._timed = timed
        self._mounts: dict[str, Tree] = {}
        self._workspace: Workspace | None = None
        self._attachments = ExitStack()  # the step's timer, proxy and relay
        self._expiry = threading.Lock()
        self._begin_step()

    # The step under way

    @property
    def finished(self) -> bool:
        return self.error is not None or len(self.steps) == len(self.task.steps)

    @property
    def step(self) -> Step:
        return self.task.steps[min(len(self.steps), len(self.task.steps) - 1)]

    @property
    def workspace(self) -> Workspace:
        """The step's own sandbox and files. The first use opens them."""
        return self._workspace or self.open()

    @property
    def sandbox(self) -> Sandbox:
        return self.workspace.sandbox

    @property
    def stop_reason(self) -> str | None:
        """Why the step cannot go on, if it cannot."""
        if self.error:
            return self.error.reason
        breach = self._workspace.sandbox.breach if self._workspace else None
        return breach or self._fault or ("agent_timeout" if self.deadline.left() <= 0 else None)

    def mount(self, tree: Tree, at: str) -> None:
        """Show a tree, read-only, in each sandbox that is opened from now on."""
        self._mounts[at] = tree

    def write(self, tree: Tree) -> None:
        """Put files in the workspace. A step that does nothing else may need no sandbox at all."""
        if self._workspace:
            self._workspace.write_tree(tree)
        else:
            self._unwritten.append(tree)

    def write_prompt(self) -> bytes:
        """Put the instruction in the file that $BENCH_PROMPT_FILE names, and return it."""
        sandbox, prompt = self.sandbox, self.instruction.encode(errors="replace")
        sandbox.env["BENCH_PROMPT_FILE"] = sandbox.put("prompt.md", prompt)
        return prompt

    def run(
        self,
        argv: Sequence[str],
        stdin: bytes = b"",
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        merge: bool = False,
    ) -> Result:
        """Run a command. If the deadline ends it, or has passed, the result's `stopped` is "agent_timeout"."""
        sandbox, result = self.sandbox, Result(-signal.SIGKILL, b"", b"")
        if self.deadline.left() > 0:
            result = sandbox.run(argv, stdin, timeout, env, merge=merge, time_left=self.deadline.left)
        killed = result.returncode == -signal.SIGKILL and result.stopped in (None, "timeout")
        if killed and self.deadline.left() <= 0:
            self._expire(sandbox)
            result = replace(result, stopped="agent_timeout")
        return result

    def shell(self, command: str, timeout: float | None = None) -> Result:
        """Run a model's command in a new shell, with its errors among its output. The memory limit ends only it."""
        self.sandbox.survive_memory_limit()
        script = self.sandbox.put("command.sh", command.encode(errors="replace"))  # an argument has a size limit
        return self.run(["sh", "-c", _BASH_WITH_RC, script], timeout=timeout, merge=True)

    def submit(self, ending: Ending) -> None:
        """End the step, and capture what it changed. The last sandbox lives on if the task grades its servers."""
        if self.finished:
            return
        try:
            changes, refused = self._capture()
            if not self._workspaces.host.is_up:
                raise Fault("host_error", "the fork server has gone")
            work = Work(changes, self._complete(ending), self.trace, refused)
            if not self._is_serving:
                self._close_sandbox()
            self.steps.append(work)
        except Exception as error:
            self.error = self.error or _verdict_of(error)
        if not self.finished:
            self._begin_step()

    # The whole trial

    def produce(self, act: Callable[[Trial], Ending]) -> None:
        """Have an agent do each step."""
        while not self.finished:
            ending = Ending()
            with self.guard():
                ending = act(self)
            self.submit(ending)

    def restore(self, candidate: Candidate, blobs: Blobs) -> None:
        """Take stored work in place of doing it. `workspace` is then what its last step left."""
        self.steps, self.blobs = list(candidate.steps), blobs
        self._begin_step()

    @property
    def candidate(self) -> Candidate:
        """Empty until every step is submitted."""
        return Candidate(tuple(self.steps) if len(self.steps) == len(self.task.steps) else ())

    def grade(self) -> Verdict:
        """Needs only the task and the candidate, so it can be repeated without the agent."""
        try:
            return self.error or self._grade()
        except Exception as error:
            return _verdict_of(error)

    def complete(self, act: Callable[[Trial], Ending]) -> Verdict:
        """Produce, grade and close."""
        with self:
            self.produce(act)
            return self.grade()

    def interrupt(self) -> None:
        """Kill whatever runs in the sandbox."""
        if workspace := self._workspace:
            workspace.sandbox.stop()

    def close(self) -> None:
        self._close_sandbox()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    # Faults

    @contextmanager
    def guard(self) -> Iterator[None]:
        """No exception leaves this. What the candidate caused ends its step, whose work is still graded.

        Anything else ends the trial as an error. `REASONS` says which is which.
        """
        try:
            yield
        except Exception as error:
            verdict = _verdict_of(error)
            if verdict.outcome == "error":
                self.error = self.error or verdict
            else:
                self._fault = verdict.reason
                self.trace.error(verdict.reason, verdict.detail)

    # The sandbox, with its network

    def _begin_step(self) -> None:
        self.instruction = self.step.instruction if self.task.steps else ""
        self.trace, self.deadline = Trace(), Deadline()
        self._fault = None
        self._unwritten: list[Tree] = []
        self._relay: Relay | None = None
        self._expired, self._oom_kills = False, 0

    def open(self) -> Workspace:
        """Start the step: its sandbox, its time and its network."""
        permissions = self._permissions
        workspace = self._workspace = self._workspaces.open(self.task.brief, permissions.mounts, lanes=self._mounts)
        sandbox = workspace.sandbox
        sandbox.require_host()  # before an agent is paid for work that cannot count
        if self.steps and (self.finished or not self.step.fresh):
            workspace.apply(self.steps[-1].changes, self.blobs)
        self._oom_kills = machine.oom_kills()
        if permissions.egress and (self.task.brief.hosts or not permissions.on_request):
            self._attachments.enter_context(permissions.egress.attached(sandbox, self.trace.deny))
        if not self.finished:
            self._set_up_step(workspace)
        seconds = min(self.step.seconds or math.inf, self.task.brief.limits.agent_seconds) if self._timed else math.inf
        self.deadline = Deadline(seconds, MAX_RELAY_WAIT if permissions.relay else math.inf, sandbox.conditions.clock)
        self._attachments.enter_context(self._timer(sandbox))
        sandbox.env.update(permissions.env)
        if permissions.relay:
            self._relay = permissions.relay(self.trace, self.deadline, self.outages, self.on_usage)
            self._attachments.enter_context(self._relay.attached(sandbox))
        for tree in self._unwritten:
            workspace.write_tree(tree)
        return workspace

    def _set_up_step(self, workspace: Workspace) -> None:
        """What this writes is captured with the agent's work. In the first step, a failure is the task's."""
        if self.step.files != EMPTY:
            workspace.write_tree(self.step.files)
        for argv in self.step.setup:
            result = workspace.sandbox.run(argv, timeout=SETUP_SECONDS, merge=True)
            if result.returncode or result.stopped:
                said = clip(result.stdout.decode(errors="replace"), 4000)
                problem = f"the set-up or health check of step {len(self.steps) + 1} failed\n{said}"
                raise Fault("setup_failed" if self.steps else "task_error", problem)

    def _close_sandbox(self) -> None:
        self._attachments.close()
        workspace, self._workspace = self._workspace, None
        if workspace:
            workspace.close()

    @property
    def _is_serving(self) -> bool:
        return self.task.services is not None and len(self.steps) + 1 >= len(self.task.steps)

    # The deadline

    @contextmanager
    def _timer(self, sandbox: Sandbox) -> Iterator[None]:
        """`run` holds a command to the deadline. This does the same for what is left in the background."""
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(min(self.deadline.left(), 3600)):
                if self.deadline.left() <= 0:
                    return self._expire(sandbox)

        thread = threading.Thread(target=watch, name="deadline", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _expire(self, sandbox: Sandbox) -> None:
        with self._expiry:
            if not self._expired and not self._is_serving:  # servers are graded however their agent ended
                sandbox.signal_all(signal.SIGKILL)
            self._expired = True

    # The candidate, and its verdict

    def _capture(self) -> tuple[tuple[Change, ...], str | None]:
        """The changes, or else why they could not be captured."""
        is_plain = len(self.task.steps) == 1 and self.step.files == EMPTY and not self.step.setup
        if not self._workspace and is_plain and not self._is_serving:
            files = Stack(tuple(("", tree) for tree in self._unwritten))
            changes = self._workspaces.preview(self.task.brief, files, self.blobs)
            if changes is not None:
                return changes, None
        if self._workspace is None:
            with self.guard():  # files that cannot be written end the step, and what is there is still graded
                self.open()
        if self._workspace is None:
            raise Fault("host_error", "the sandbox could not be opened")
        sandbox = self._workspace.sandbox
        if self._is_serving:
            self._attachments.close()
            sandbox.await_ports(self.task.services or ())
        else:
            sandbox.stop()
            self._attachments.close()
        try:
            with sandbox.paused() if self._is_serving else nullcontext():
                return self._workspace.capture(self.blobs, _keeps_times(self.task)), None
        except Fault as fault:
            if REASONS[fault.reason][0] == "error":
                raise
            self.trace.error(fault.reason, fault.detail)
            return (), f"{fault.reason}: {fault.detail}"

    def _complete(self, ending: Ending) -> Ending:
        """The caller's account of how the step ended, put right by what the trial saw."""
        if self._fault:
            ending = replace(ending, reason=self._fault)
        elif self._expired and ending.reason == "finished" and ending.exit_status is None:
            ending = replace(ending, reason="agent_timeout")
        if self._relay:
            ending = self._relay.explain(ending)
        breach = self._workspace.sandbox.breach if self._workspace else None
        if breach not in ("memory_limit", "disk_limit") and (trouble := self._host_trouble(ending)):
            breach = "host_error"
            self.trace.error(breach, trouble)
        return replace(ending, reason=breach or ending.reason, waited_seconds=self.deadline.waited)

    def _host_trouble(self, ending: Ending) -> str | None:
        """An agent can kill or starve its own processes, so those count only with the host's own evidence."""
        if not self._workspace:
            return None
        conditions = self._workspace.sandbox.conditions
        if ending.reason == "agent_exit" and conditions.killed and machine.oom_kills() > self._oom_kills:
            return "the host ran out of memory, and the agent was killed; lower --jobs"
        if ending.reason == "agent_timeout" and conditions.starved > 0.5 and machine.is_busy():
            return "the agent spent most of its time waiting for a core that other programs had"
        return conditions.host_fault

    def _grade(self) -> Verdict:
        task, works, services, host = self.task, self.candidate.steps, self._services, self._workspaces.host
        live = self._workspace.sandbox if self._workspace and task.services is not None else None
        whole = Submission(task, works, (), self.blobs, self._workspaces, services.ask_judge, live)
        verdict = steps.grade(replace(whole, relay=services.judge_relay), self._check)
        self.graded = verdict.outcome != "error"
        verdict = steps.explained(verdict, works)
        if not host.is_up:
            claimed = weakest([assurance(check) for check in task.checks])
            verdict = replace(Verdict.of("host_error", claimed, "the fork server has gone"), denials=verdict.denials)
        return verdict if host.confines else replace(verdict, assurance="none")

    def _check(self, number: int, submission: Submission) -> Verdict:
        services = self._services
        checker = calibration.Checker(number, submission, services.graders, services.is_blind)
        verdict = checker.run()
        if checker.depends_on_reference(verdict):
            if services.calibrate is None:
                verdict = checker.learn(verdict)
            else:
                started = time.monotonic()
                self.calibration = services.calibrate()
                self.calibration_seconds += time.monotonic() - started
                verdict = checker.hold(verdict, self.calibration)
        self.observed[number] = verdict.observed or Observation()
        return replace(verdict, observed=None)


def _keeps_times(task: Task) -> bool:
    """A script may look at anything. Elsewhere times would only make equal work differ, and a patch has none."""
    return task.family != "repo_patch" and any(isinstance(check, Script) for check in task.checks)


def _verdict_of(error: Exception) -> Verdict:
    if isinstance(error, Fault):
        return Verdict.of(error.reason, "none", error.detail)
    if isinstance(error, BenchError):
        return Verdict.of("host_error", "none", str(error))
    import traceback

    return Verdict.of("host_error", "none", f"{error!r}\n\n{''.join(traceback.format_exception(error))}")
