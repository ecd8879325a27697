"""HumanEval and its kin, verified split: MBPP, and each of the two with EvalPlus's further inputs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Brief, Task
from bench.core.text import MAX_STREAMED, read_rows
from bench.formats.fields import Fields
from bench.formats.humaneval import evalplus, mbpp, original
from bench.formats.humaneval.problem import is_mbpp, refuse_unsupported, task_id
from bench.formats.refused import Refused

_OWN_FIELDS = ("entry_point", "canonical_solution", "prompt", "test_list")


def matches(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    if not name.endswith((".jsonl", ".json")) or not path.is_file():
        return False
    _, first = next(read_rows(path, "task_id"), ("", None))
    if not isinstance(first, dict):
        return False
    if first.keys() >= {"name", "language", "prompt", "tests"}:  # MultiPL-E's, which get a reason
        return True
    own = (*_OWN_FIELDS, "completion") if name.endswith(".jsonl") else ("test", "test_list", "base_input")
    return "task_id" in first and not first.keys().isdisjoint(own)


def load(path: Path, options: SourceOptions) -> Iterator[Task]:
    for place, row in read_rows(path, "task_id", MAX_STREAMED):
        yield replace(_task(Fields(row, f"{path}{place}"), path), origins=(path,))


def _task(row: Fields, path: Path) -> Task:
    if "completion" in row and not any(key in row for key in ("test", "test_list", "base_input")):
        raise InputError(
            path, f"holds samples, not problems; give the problems as the source, with --agent replay:{path}"
        )
    reader = evalplus if "base_input" in row or "plus_input" in row else mbpp if is_mbpp(row) else original
    try:
        refuse_unsupported(row, reader.FIELDS)
        task: Task = reader.task(row)
    except Refused as refused:
        return Task(task_id(row), "terminal_task", Brief(), (), refusal=str(refused))
    return task
