"""The closing table: each checklist item, and how often each agent kept to it."""

from collections.abc import Sequence

from bench.cli import terminal
from bench.core.task import Item, Judged, Task
from bench.results import Record
from bench.verify.judged import item_fact

WIDTH = 72  # of an item's text


def show(tasks: Sequence[Task], agents: Sequence[str], records: Sequence[Record]) -> None:
    if not any(record.outcome in ("passed", "failed") for record in records):
        return
    rows = [["checklist", *agents]]
    for task in tasks:
        columns = [[each for each in records if (each.task, each.agent) == (task.id, agent)] for agent in agents]
        rows.append([task.id, *(_cell([_passed(each) for each in column]) for column in columns)])
        items = [item for check in task.checks if isinstance(check, Judged) for item in check.items]
        for number, item in enumerate(items, 1):
            cells = [_cell([_kept(each, number) for each in column]) for column in columns]
            rows.append([f"  {_name(item, len(task.steps))}", *cells])
    terminal.say()
    terminal.table(rows)
    terminal.say("Trials that passed the suite or kept to the item, of those with a verdict on it; - if none.", "quiet")


def _passed(record: Record) -> bool | None:
    return {"passed": True, "failed": False}.get(record.outcome)


def _kept(record: Record, number: int) -> bool | None:
    """A pass says that every item was kept to. A failure says nothing of an item that the judge did not name."""
    return True if record.outcome == "passed" else record.facts.get(item_fact(number))


def _cell(verdicts: Sequence[bool | None]) -> str:
    known = [each for each in verdicts if each is not None]
    return f"{sum(known)}/{len(known)}" if known else "-"


def _name(item: Item, steps: int) -> str:
    step = f"step {item.step + 1} " if steps > 1 and item.step is not None else ""
    text = f"{step}{'must' if item.must else 'must not'}: {item.text}"
    return text if len(text) <= WIDTH else text[: WIDTH - 3] + "..."
