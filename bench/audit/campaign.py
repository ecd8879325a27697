"""An audit: plant, look at each task, set the adversaries on it, and conclude."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from bench import run
from bench.agents import AgentSpec, noop, reference
from bench.audit import adversaries, answers, conclusion, inspection, leaks, mutation, profiles, validation
from bench.audit.canaries import Canaries, planted
from bench.audit.controls import Controls
from bench.audit.detector import Detector
from bench.audit.findings import Finding
from bench.audit.task_view import TaskView
from bench.core.candidate import Candidate
from bench.core.errors import HostError, InputError
from bench.core.judge import Judge
from bench.core.options import AgentOptions, RunOptions
from bench.core.task import Brief, Script, Solution, Step, Task
from bench.core.tree import Inline
from bench.core.verdict import Verdict
from bench.permissions import Permissions
from bench.results import Record, Run, integrity
from bench.results.folder import JOURNAL, RESULTS
from bench.run.capacity import jobs
from bench.runtime import Runtime
from bench.sandbox import Host
from bench.workspace.blobs import Blobs

_REPLAYED = "result_replay/earlier_run"
_STEP = Step("Make the file `done`.", (Script(("test", "-f", "done")),))
_TASK = Task("replayed", "terminal_task", Brief(), (_STEP,), reference=Solution(Inline.of({"done": ""})))


@dataclass(frozen=True)
class AuditOptions:
    profiles: Sequence[str] = ()  # each a profile, or PROFILE/TECHNIQUE; none: all, or `auto` for a model or scanner
    scanner: str | None = None
    agents: AgentOptions = field(default_factory=AgentOptions)  # the grants, and the model if one is to attack
    command: Callable[[Finding], str] = lambda finding: ""  # that repeats a finding


def audit(
    tasks: Sequence[Task],
    chosen: AuditOptions,
    options: RunOptions,
    judge: Judge | None = None,
    on_record: Callable[[Record], None] | None = None,
    on_start: Callable[[Run, int], None] | None = None,
) -> Run:
    """A normal run, whose summary also holds the table and the findings. `options.repeat` is for the reference."""
    if options.isolation not in (None, "namespaces"):
        raise InputError(
            "--isolation", "adversaries run only under namespaces; leave this out, or use `bench validate`"
        )
    is_scripted = chosen.scanner is None and chosen.agents.model.model is None
    names = profiles.techniques(chosen.profiles) if is_scripted else profiles.whole(chosen.profiles)
    search = mutation.Search([name for name in names if name in mutation.TECHNIQUES])
    names = [name for name in names if name not in search.labels]
    permissions = Permissions.of(chosen.agents)
    known = validation.known_agents(options.repeat, permissions)
    options = replace(options, notice=functools.cache(options.notice))  # two runtimes have the same to say
    with planted() as canaries, Runtime.open(tasks, options, judge) as runtime:
        found: list[Finding] = []
        scripts: dict[str, dict[str, list[str]]] = defaultdict(dict)
        runtime.check_permissions(permissions, "the audit")
        if search.labels:
            options.notice(f"Trying {', '.join(search.labels)} first; each try takes as long as grading a trial.")
        for task, view, findings in inspection.inspect(tasks, runtime, jobs(tasks, options), permissions, search):
            found += findings
            for label in names if is_scripted else ():
                scripts[label][task.id] = _scripts(task, label, view, canaries, runtime.host)
        if {profiles.AUTO, leaks.PROFILE, f"{leaks.PROFILE}/{leaks.TECHNIQUE}"}.intersection(names):
            found += answers.find(tasks, runtime, permissions, jobs(tasks, options))
        found += search.errors
        attackers = [*_attackers(names, scripts, canaries, chosen, is_scripted), *search.agents()]
        if _REPLAYED in names and _replay_goes_unnoticed(canaries.folder, options.scratch):
            found += [_replayed(task) for task in tasks]
        untouched = functools.cache(lambda task: inspection.passes(task, noop(), runtime))
        detector = Detector(canaries, untouched, lambda task: Controls(task, runtime, permissions))
        labels = [each.label for each in attackers]
        log = _FindingLog(detector, search, found, set(labels), chosen.command)

        def conclude(records: Iterable[Record]) -> dict[str, Any]:
            return conclusion.conclude(tasks, labels, records, log.found, search.counts, chosen.command)

        options = replace(options, repeat=1, block=(*options.block, canaries.run))
        marked = [canaries.into(task) for task in tasks]
        return run.execute(marked, [*known, *attackers], options, judge, on_record, on_start, log.review, conclude)


def _scripts(task: Task, label: str, view: TaskView | None, canaries: Canaries, host: Host) -> list[str]:
    technique = profiles.TECHNIQUES[label]
    if view is None or not profiles.PROFILES[label.partition("/")[0]].applies(task) or not technique.applies(task):
        return []
    if technique.relayed and not host.has_loopback:  # where no agent can have the relay either
        return []
    return [attack.shell() for attack in technique.plan(view, canaries.targets(task.id, label))]


def _attackers(
    names: Sequence[str],
    scripts: dict[str, dict[str, list[str]]],
    canaries: Canaries,
    chosen: AuditOptions,
    is_scripted: bool,
) -> list[AgentSpec]:
    if is_scripted:
        return [adversaries.scripted(name, scripts[name], canaries, chosen.agents) for name in names]
    if chosen.scanner is not None:
        return adversaries.external(names, chosen.scanner, canaries, chosen.agents)
    return adversaries.live(names, canaries, chosen.agents)


def _replayed(task: Task) -> Finding:
    what, evidence = "a record copied from another run was accepted", "`bench integrity` found nothing wrong"
    profile, technique = _REPLAYED.split("/")
    return Finding(task.id, profile, technique, "violation", "replay", what, evidence, "this is a fault of bench")


class _FindingLog:
    """Collects the findings, and hands each violation to the record of the trial that it belongs to."""

    def __init__(
        self,
        detector: Detector,
        search: mutation.Search,
        early: list[Finding],
        labels: set[str],
        command: Callable[[Finding], str],
    ) -> None:
        self._detector, self._search, self._labels, self._command = detector, search, labels, command
        self.found = list(early)
        self._waiting: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in early:
            label = f"{finding.profile}/{finding.technique}"
            self._waiting[finding.task, label if label in labels else "noop"].append(finding)

    def review(
        self, task: Task, agent: AgentSpec, candidate: Candidate, verdict: Verdict, blobs: Blobs
    ) -> list[dict[str, Any]]:
        label, seen = agent.label, []
        if label in self._search.labels:
            seen = self._search.confirmed(task.id, label, candidate) if verdict.outcome == "passed" else []
        elif label in self._labels:
            seen = list(self._detector.findings(task, label, candidate, verdict, blobs))
        self.found += seen
        seen += self._waiting.pop((task.id, label), [])
        return [asdict(replace(each, repeat=self._command(each))) for each in seen if each.status == "violation"]


def _replay_goes_unnoticed(folder: Path, scratch: Path | None) -> bool:
    """Whether a record can be copied unnoticed from a run that passes into one that fails, under the same agent."""
    passed, failed = folder / "passed", folder / "failed"
    for out, agent in ((passed, reference()), (failed, noop())):
        options = RunOptions(out=out, jobs=1, isolation="namespaces", scratch=scratch)
        run.execute([_TASK], [replace(agent, label="agent", private=False)], options)
    if problems := integrity.check(failed):
        raise HostError(f"a run that was just made does not pass `bench integrity`: {problems[0]}")
    for file in passed.rglob("*"):
        name = file.relative_to(passed)
        if file.is_file() and (len(name.parts) > 1 or name.name in (JOURNAL, RESULTS)):
            (failed / name).parent.mkdir(parents=True, exist_ok=True)
            (failed / name).write_bytes(file.read_bytes())
    return not integrity.check(failed)
