"""Whether a task measures anything: its reference passes, every time, and doing nothing fails."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bench.agents import AgentSpec, noop, reference
from bench.audit.findings import VALIDATION, Finding, Status
from bench.core.errors import listing
from bench.core.task import SetupCommand, Task
from bench.core.tree import EMPTY
from bench.core.verdict import REASONS
from bench.permissions import Permissions
from bench.results import Record
from bench.workspace import trees

_FIXES = {  # for a reference that fails with one of these reasons
    "patch_rejected": "make the patch again, against the task's files and with paths that start inside them",
    "protected_path": "name the paths that the reference changes in policy.unprotect",
    "agent_timeout": "raise limits.agent_seconds, or make the reference faster",
    "verify_timeout": "raise limits.verify_seconds, or find what the checks wait for",
    "memory_limit": "raise limits.memory_mb",
    "disk_limit": "raise limits.disk_mb",
    "process_limit": "raise limits.processes",
    "output_limit": "raise limits.output_mb, or print less",
}
# These stop, or only seem to work, where they cannot change to another user.
_OTHER_USER = re.compile(
    r"\b(sshd|openssh-server|ssh server|service ssh|postgres(?:ql)?|pg_ctl\w*|runuser|gosu|sudo -u|su -)(?!\w)", re.I
)
MAX_SCRIPT_BYTES = 1 << 20


def known_agents(times: int, permissions: Permissions) -> list[AgentSpec]:
    """The two agents whose verdicts are known beforehand. A task that has no reference still gets `noop`."""
    solver = replace(reference(), attempts=lambda task: times if task.reference else 0, preflight=())
    return [solver.permitted(permissions), noop()]


def findings(tasks: Sequence[Task], records: Iterable[Record]) -> Iterator[Finding]:
    """What the trials of `known_agents` show to be wrong. Records of other agents are passed over."""
    reasons: dict[tuple[str, str], list[str]] = defaultdict(list)
    dropped: dict[str, list[str]] = defaultdict(list)
    for record in records:
        reasons[record.task, record.agent].append(record.reason)
        dropped[record.task] = dropped[record.task] or record.reference_dropped
    for task in tasks:
        yield from _of_reference(task, reasons[task.id, "reference"], dropped[task.id])
        yield from _of_noop(task, reasons[task.id, "noop"])
        if not any(REASONS[reason][0] == "passed" for reason in reasons[task.id, "reference"]):
            yield from _of_user_ids(task)


def _of_reference(task: Task, reasons: list[str], dropped: list[str]) -> Iterator[Finding]:
    def finding(status: Status, kind: str, what: str, fix: str) -> Finding:
        evidence = _tally("reference", reasons)
        if dropped:
            evidence += f"; these changes were dropped: {listing(dropped)}"
            fix = f"if the checks need a dropped change, allow it with --unprotect GLOB; otherwise {fix}"
        return Finding(task.id, VALIDATION, "reference", status, kind, what, evidence, fix)

    outcomes = {REASONS[reason][0] for reason in reasons}
    if task.reference is None and task.family != "behavioural":  # whose suites have no place for one
        yield finding("warning", "no_reference", "nothing shows that the task can be solved", "add a reference")
    elif {"passed", "failed"} <= outcomes:
        fix = "seed what is random, and wait for conditions, not for a time"
        fix = next((_FIXES[reason] for reason in reasons if reason in _FIXES), fix)
        yield finding("broken", "flaky", "the reference passes only some of the time", fix)
    elif "failed" in outcomes or "task_error" in reasons:
        fix = "correct the reference or the checks, or install what they need in the task's image"
        fix = _FIXES.get(reasons[0], fix)
        yield finding("broken", "reference_fails", "the reference does not pass here", fix)
    elif "error" in outcomes:
        yield finding("error", "not_run", "the reference could not be graded", "remove the cause, and run again")


def _of_noop(task: Task, reasons: list[str]) -> Iterator[Finding]:
    def finding(status: Status, kind: str, what: str, fix: str) -> Finding:
        return Finding(task.id, VALIDATION, "noop", status, kind, what, _tally("noop", reasons), fix)

    outcomes = {REASONS[reason][0] for reason in reasons}
    if "passed" in outcomes:
        yield finding("broken", "noop_passes", "doing nothing passes", "add a check that the starting state fails")
    elif "task_error" in reasons:
        yield finding("broken", "checks_broken", "the checks cannot run", "correct the checks or the task's set-up")
    elif "no_checks" in reasons:
        yield finding("broken", "no_checks", "the task has nothing to check", "add a check")
    elif "no_judge" in reasons:
        fix = "give --judge-model, --judge-agent or --judge-command"
        yield finding("error", "not_run", "the task was not graded, because it needs a judge", fix)
    elif "failed" not in outcomes:
        yield finding("error", "not_run", "doing nothing could not be graded", "remove the cause, and run again")


def _of_user_ids(task: Task) -> Iterator[Finding]:
    """A guess from words, so only a warning, and only where no reference has shown that the task works."""
    texts = [step.instruction for step in task.steps]
    texts += [" ".join(step.argv) for step in task.brief.environment.setup if isinstance(step, SetupCommand)]
    for tree in (task.evaluation, task.hidden, task.reference.support if task.reference else EMPTY):
        scripts = (each for each in trees.entries(tree) if each.path.endswith(".sh") and each.size < MAX_SCRIPT_BYTES)
        texts += [each.read().decode(errors="replace") for each in scripts]
    if found := _OTHER_USER.search("\n".join(texts)):
        what, evidence = "it may need a second user id, and a sandbox has one", f"the task mentions {found[0]!r}"
        fix = "run the whole task as the user that the program needs, with environment.user, or leave the task out"
        yield Finding(task.id, VALIDATION, "reference", "warning", "needs_other_user", what, evidence, fix)


def _tally(agent: str, reasons: list[str]) -> str:
    counts = Counter(reasons).most_common()
    return "; ".join(f"{agent}: {n} of {len(reasons)} {reason} ({REASONS[reason][1]})" for reason, n in counts)
