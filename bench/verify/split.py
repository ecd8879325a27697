"""Split assurance: the checker has one sandbox, the candidate's code another, and only data crosses.

The checker asks the harness, over one socket, to start things in the candidate's sandbox. The candidate has no socket
to the harness, and none to the checker but the worker's, on which it can only answer.
"""

import contextlib
import select
import shlex
import signal
import socket
import time
from dataclasses import replace
from typing import Any, TypeVar

from bench.core.errors import Fault
from bench.core.task import Split
from bench.core.tree import EMPTY
from bench.core.verdict import Observation, Verdict
from bench.guest import wire
from bench.sandbox import Guest, Process, Sandbox, forks
from bench.verify import CANNOT_RUN
from bench.verify.log import Log
from bench.verify.submission import Submission

T = TypeVar("T")

HIDDEN, EVALUATION, FILES = "/hidden", "/evaluation", "/candidate"
MAX_WORKERS = 1000  # each one after the first replaces one that the candidate killed


def verify(check: Split, submission: Submission) -> Verdict:
    session = Session(submission)
    try:
        reason, note = session.check(check), ""
    except Fault as fault:
        reason, note = fault.reason, fault.detail + (f"\nIt happened in {session.running}." if session.running else "")
    detail = "\n".join(filter(None, (note, session.checker_log.text(), session.candidate_log.text())))
    verdict = Verdict.of(reason, "split", detail, **session.facts)
    observed = Observation(freedoms=session.freedoms, failed=frozenset(session.failed))
    failed = tuple(sorted(filter(None, {*session.failed, session.running})))
    return replace(verdict, partial=session.fraction, started=session.started, observed=observed, failed_tests=failed)


class UnmetRequest(Exception):
    """A request that could not be met. The checker gets it as `candidate.Error`."""


class Session:
    """One run of a checker. The methods in REQUESTS are what it may ask for."""

    REQUESTS = ("run", "serve", "unserve", "worker", "withheld", "progress", "report_fraction", "never_started", "fail")

    def __init__(self, submission: Submission) -> None:
        self.facts: dict[str, int] = {}
        self.started = True
        self.reported: float | None = None
        self.running: str | None = None  # the test that has started and not ended
        self.freedoms: dict[str, frozenset[str]] = {}
        self.failed: set[str] = set()
        self._seconds = submission.task.brief.limits.verify_seconds
        self._stack = contextlib.ExitStack()
        self.checker_log = self._stack.enter_context(contextlib.closing(Log("the checker's output")))
        self.candidate_log = self._stack.enter_context(contextlib.closing(Log("the candidate's output")))
        self._sandboxes: list[Sandbox] = []  # the checker's, and then the candidate's
        self._servers: dict[int, contextlib.ExitStack] = {}
        self._worker = self._stack.enter_context(contextlib.ExitStack())
        self._workers = 0
        self._conditions = submission.conditions or submission.workspaces.host.conditions()
        self._submission = replace(submission, conditions=self._conditions)
        self._clock, self._deadline = self._conditions.clock, 0.0

    @property
    def fraction(self) -> float:
        """Of a check that failed. If every test passed, the tests do not show what was wrong, and earn nothing."""
        if self.reported is not None:
            return self.reported
        passed = self.facts.get("tests_passed", 0)
        required = self.facts.get("tests_collected", 0) - self.facts.get("tests_skipped", 0)
        return passed / required if passed < required else 0.0

    def check(self, check: Split) -> str:
        """The verdict's reason."""
        with self._stack:
            sock, checker = self._start(check)
            self._deadline = self._clock() + self._seconds
            try:
                status = self._await(sock, checker)
            finally:
                # A breach explains whatever else went wrong, and stands even if the checker took no notice.
                for sandbox in self._sandboxes:
                    sandbox.stop()
                    if sandbox.breach:
                        raise Fault(sandbox.breach)
            if -status in (signal.SIGKILL, signal.SIGTERM) and "signals" in self._sandboxes[0].enforced:
                raise Fault("host_error", "The checker was killed, which no candidate can do.")
            self.started &= status not in CANNOT_RUN
            return "passed" if status == 0 else "check_failed"

    def run(self, argv: list[str], stdin: bytes, timeout: float, env: dict[str, str]) -> tuple[int, bytes, bytes, bool]:
        self._follow_logs()
        result = self._candidate.run(argv, stdin, min(timeout, self._remaining()), env)
        self.candidate_log.add(_heading(argv, result.stopped or f"status {result.returncode}"))
        self.candidate_log.add(result.stdout + result.stderr)
        if result.stopped not in (None, "timeout"):
            raise Fault(str(result.stopped))
        timed_out = result.stopped == "timeout"
        return -9 if timed_out else result.returncode, result.stdout, result.stderr, timed_out

    def serve(self, argv: list[str], port: int, timeout: float, env: dict[str, str]) -> None:
        if port in self._servers:
            raise UnmetRequest(f"port {port} is already being served")
        self.candidate_log.add(_heading(argv, f"to serve port {port}"))
        with contextlib.ExitStack() as stack:
            self._follow_logs()
            self._enter_untimed(stack, self._candidate.reserve(port))
            with self.candidate_log.pipe() as output:
                server = self._candidate.spawn(argv, (None, output, output), env, sockets="listen")
            stack.callback(_end, server)
            self._follow_logs()
            deadline = self._clock() + timeout
            while port not in self._candidate.ports():
                # Status 0 is no failure while anything runs: that is how a server puts itself in the background.
                if (status := server.wait(0)) or (status == 0 and self._candidate.is_idle()):
                    raise UnmetRequest(f"the server ended with status {status} before it listened on port {port}")
                if self._clock() > deadline:
                    self._conditions.timed_out = True
                    raise UnmetRequest(f"nothing listened on port {port} within {timeout:g} s")
                time.sleep(min(0.01, self._remaining()))
            stack.enter_context(self._sandboxes[0].forward(port, self._candidate))
            self._servers[port] = self._stack.enter_context(stack.pop_all())

    def unserve(self, port: int) -> None:
        self._servers.pop(port).close()

    def worker(self) -> socket.socket:
        self._workers += 1
        if self._workers > MAX_WORKERS:
            raise Fault("check_failed", f"The candidate's process ended {MAX_WORKERS} times.")
        sandbox = self._candidate
        self._worker.close()
        ours, theirs = forks.socketpair()
        with theirs, self.candidate_log.pipe() as output:
            self._worker.enter_context(sandbox.spawn(Guest("worker"), (None, output, output, theirs.fileno())))
        return ours

    def withheld(self) -> frozenset[str]:
        return self._submission.withheld

    def progress(self, facts: dict[str, int], running: str | None, freedoms: list[str], failed: bool) -> None:
        """`freedoms` and `failed` are about the time since the last call."""
        test = self.running or ""
        if freedoms:
            self.freedoms[test] = self.freedoms.get(test, frozenset()).union(freedoms)
        if failed:
            self.failed.add(test)
        self.facts, self.running = facts, running

    def report_fraction(self, fraction: float) -> None:
        self.reported = fraction

    def never_started(self) -> None:
        self.started = False

    def fail(self, reason: str, detail: str) -> None:
        self._conditions.timed_out |= reason == "verify_timeout"
        raise Fault(reason, detail)

    def _start(self, check: Split) -> tuple[socket.socket, Process]:
        submission, stack = self._submission, self._stack
        task = submission.task
        lanes = {HIDDEN: task.hidden} | ({} if task.evaluation == EMPTY else {EVALUATION: task.evaluation})
        snapshot = submission.snapshot(HIDDEN, lanes)
        sandbox = stack.enter_context(snapshot).sandbox
        submission.watch(sandbox)
        self._sandboxes.append(sandbox)
        stack.enter_context(submission.services(sandbox))
        env = {
            "BENCH_CANDIDATE": sandbox.path(FILES),
            "BENCH_EVALUATION": sandbox.path(EVALUATION),
            "BENCH_ANSWER_FILE": sandbox.put("answer.txt", submission.answer.encode(errors="replace")),
        }
        ours, theirs = forks.socketpair()
        stack.enter_context(ours)
        with theirs, self.checker_log.pipe() as output:
            guest = Guest("checker", (check.checker, *check.imports))
            checker = sandbox.spawn(guest, (None, output, output, theirs.fileno()), env, sockets="any")
        stack.callback(checker.close)
        return ours, checker

    def _await(self, sock: socket.socket, checker: Process) -> int:
        """Answer the checker's requests, and read what is printed, until it ends. Returns its status."""
        is_connected = True
        while True:
            logs = {source: log for log in (self.checker_log, self.candidate_log) for source in log.pipes}
            events = select.poll()
            for fd in (checker.fileno(), *logs, *([sock.fileno()] if is_connected else [])):
                events.register(fd, select.POLLIN)
            ready = dict(events.poll(min(self._remaining(), 3600) * 1000))
            for source in logs.keys() & ready:
                logs[source].read(source)
            if checker.fileno() in ready and (status := checker.wait(0)) is not None:
                return status
            if sock.fileno() in ready:
                is_connected = self._answer(sock)

    def _answer(self, sock: socket.socket) -> bool:
        """One request. False if the checker has hung up."""
        sock.settimeout(self._remaining())
        try:
            name, *arguments = wire.decode(wire.receive(sock))
        except (EOFError, ConnectionError, TimeoutError):
            return False
        if name not in self.REQUESTS:
            raise Fault("task_error", f"The checker made an unknown request: {name!r}.")
        try:
            problem, value = "", getattr(self, name)(*arguments)
        except UnmetRequest as refusal:
            problem, value = str(refusal), None
        with contextlib.suppress(ConnectionError, TimeoutError):  # the next turn finds out which it was
            _reply(sock, problem, value)
        return True

    def _follow_logs(self) -> None:
        self.checker_log.follow()
        self.candidate_log.follow()

    @property
    def _candidate(self) -> Sandbox:
        """Opened on demand, since a checker that only reads files needs none."""
        if len(self._sandboxes) == 1:
            self._sandboxes.append(self._enter_untimed(self._stack, self._submission.open()).sandbox)
        return self._sandboxes[1]

    def _enter_untimed(self, stack: contextlib.ExitStack, context: contextlib.AbstractContextManager[T]) -> T:
        """The harness's own waits do not come out of the checker's time."""
        started = self._clock()
        entered = stack.enter_context(context)
        self._deadline += self._clock() - started
        return entered

    def _remaining(self) -> float:
        if (seconds := self._deadline - self._clock()) <= 0:
            self._conditions.timed_out = True
            raise Fault("verify_timeout", f"The check was stopped after {self._seconds:g} s.")
        return seconds


def _reply(sock: socket.socket, problem: str, value: Any) -> None:
    if isinstance(value, socket.socket):
        with value:
            wire.send(sock, wire.encode(("", None)))
            socket.send_fds(sock, [b"\0"], [value.fileno()])
        return
    try:
        wire.send(sock, wire.encode((problem, value)))
    except wire.WireError as error:
        raise Fault("output_limit", f"The command's output was {error}.") from None


def _heading(argv: list[str], note: str) -> bytes:
    return f"\n$ {shlex.join(argv)[:500]}  # {note}\n".encode(errors="replace")


def _end(process: Process) -> None:
    process.kill()
    process.wait(5)
    process.close()
