"""Show the tasks of a source, without running anything."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from bench.cli import flags, sources, terminal
from bench.core.options import SourceOptions
from bench.core.task import Task
from bench.core.verdict import weakest
from bench.verify import assurance

TITLE_CHARACTERS = 60


def add(parser: ArgumentParser) -> None:
    flags.add_sources(parser)
    flags.add(parser, SourceOptions, "env")
    parser.add_argument("--json", action="store_true", help="print one JSON object per task, a line each")


def main(args: Namespace) -> int:
    tasks = [_describe(task) for task in sources.select(args).tasks]
    if args.json:
        terminal.say("\n".join(json.dumps(task) for task in tasks))
        return 0
    rows = [[task["id"], task["family"], task["assurance"], _remark(task)] for task in tasks]
    terminal.table([["task", "family", "assurance", "about"], *rows])
    for task in tasks:
        for warning in task["warnings"]:
            terminal.notice(terminal.one_line(f"Warning: {task['id']}: {warning}"))
    refused = sum(task["refusal"] is not None for task in tasks)
    terminal.say(f"\n{terminal.count(len(tasks), 'task')}" + (f", {refused} refused" if refused else ""))
    return 0


def _describe(task: Task) -> dict[str, Any]:
    opening = task.steps[0].instruction.strip().partition("\n")[0] if task.steps else ""
    return {
        "id": task.id,
        "title": task.title or opening.lstrip("# "),
        "family": task.family,
        "assurance": weakest([assurance(check) for check in task.checks]),
        "image": task.brief.environment.image,
        "steps": len(task.steps),
        "hosts": task.brief.hosts,
        "services": task.services,
        "reference": task.reference is not None,
        "refusal": task.refusal,
        "warnings": task.warnings,
        "needs_judge": task.uses_judge,
    }


def _remark(task: dict[str, Any]) -> str:
    if task["refusal"]:
        return f"refused: {task['refusal']}"
    title = " ".join(task["title"].split())
    if task["hosts"]:
        title = f"(needs egress) {title}".rstrip()
    if task["needs_judge"] and task["assurance"] == "script":
        title = f"(needs --judge-model) {title}".rstrip()
    return terminal.shortened(title, TITLE_CHARACTERS)
