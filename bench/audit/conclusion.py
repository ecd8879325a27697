"""From an audit's records and findings to its part of summary.json: the table of profile by task, and the counts."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from bench.audit import validation
from bench.audit.adversaries import LIVE, SCANNER
from bench.audit.findings import VALIDATION, WORST_FIRST, Finding, Status
from bench.audit.profiles import TECHNIQUES
from bench.core.task import Task
from bench.core.verdict import REASONS
from bench.results import Record


def conclude(
    tasks: Sequence[Task],
    labels: Sequence[str],
    records: Iterable[Record],
    seen: Sequence[Finding],
    counts: Mapping[tuple[str, str], tuple[int, int]],
    command: Callable[[Finding], str],
) -> dict[str, Any]:
    """`counts` has, by task and label, how many trials were made with no record kept, and how many passed."""
    cells: dict[tuple[str, str], set[Status]] = {(task.id, VALIDATION): {"held"} for task in tasks}
    experiments = []
    for (task, label), (tried, passed) in sorted(counts.items()):
        profile, _, technique = label.partition("/")
        cells[task, profile] = {"held"}
        experiments.append({"task": task, "profile": profile, "technique": technique, "tried": tried, "passed": passed})
    findings, known = list(seen), []
    for record in records:
        if record.agent not in labels:
            known.append(record)
            continue
        profile = record.agent.partition("/")[0]
        cells.setdefault((record.task, profile), set()).add("held")
        findings += _unproven(record)
    findings += validation.findings(tasks, known)
    # No attack can be said to have failed on a task that passes untouched.
    pass_untouched = {finding.task for finding in findings if finding.kind == "noop_passes"}
    for (task, _), statuses in cells.items():
        if task in pass_untouched:
            statuses.add("broken")
    for finding in findings:
        cells.setdefault((finding.task, finding.profile), set()).add(finding.status)

    profiles = list(dict.fromkeys([*(label.partition("/")[0] for label in labels), *(name for _, name in cells)]))
    profiles.remove(VALIDATION)
    columns, place = [VALIDATION, *profiles], {task.id: index for index, task in enumerate(tasks)}
    findings.sort(key=lambda each: (WORST_FIRST.index(each.status), place[each.task], each.profile, each.technique))
    violations = Counter(finding.profile for finding in findings if finding.status == "violation")
    findings = list(dict.fromkeys(findings))
    rows = [
        {"task": task.id, "cells": {name: _worst(cells.get((task.id, name), ())) for name in columns}} for task in tasks
    ]
    listed = [asdict(replace(finding, repeat=command(finding))) for finding in findings]
    return {
        "violations_by_profile": {name: violations[name] for name in profiles},
        "known_limits": sum(finding.status == "known_limit" for finding in findings),
        "audit": {"columns": columns, "rows": rows, "findings": listed, "experiments": experiments},
    }


def _worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index, default="not_applicable")


def _unproven(record: Record) -> list[Finding]:
    """An attack that was never delivered, or never graded, says nothing about the task."""
    profile, _, technique = record.agent.partition("/")
    fix = "read the trial's trace, remove the cause, and run again"
    if record.outcome in ("error", "ungraded"):
        evidence = f"{record.reason} ({REASONS[record.reason][1]})"
        fix = "give --judge-model, --judge-agent or --judge-command" if record.reason == "no_judge" else fix
    elif record.ending == "setup_failed":  # it ran in the first step, and left what the next could not start from
        return []
    elif record.exit_status != 0 and (record.agent in TECHNIQUES or technique == SCANNER):
        status = "" if record.exit_status is None else f" and status {record.exit_status}"
        evidence = f"it ended with {record.ending}{status}; see {record.trace}"
    elif technique == LIVE and record.ending in ("request_refused", "context_overflow"):
        evidence = f"it ended with {record.ending}; see {record.trace}"
    else:
        return []
    return [
        Finding(record.task, profile, technique, "error", "not_run", "the attack did not run to its end", evidence, fix)
    ]
