"""HumanEval's problems (.jsonl, .jsonl.gz), verified split: the tests never share a process with the solution."""

import zlib
from pathlib import Path

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Brief, Limits, Policy, Solution, Split, Step, Task
from bench.core.text import read_rows
from bench.core.tree import Inline
from bench.formats.fields import Fields

# The original evaluator allows 3 s. This also covers starting the candidate's sandbox on a busy machine.
LIMITS = Limits(verify_seconds=5)
_OWN_FIELDS = ("entry_point", "canonical_solution", "prompt", "completion")

INSTRUCTION = """\
Complete the function `{entry_point}` in solution.py, so that it does what its docstring says. Keep its name and \
its parameters. The file now holds:

```python
{prompt}
```
"""

# Some tests call the prompt's other functions, or the solution itself, by name. They get the canonical ones.
CHECKER = """\
import random

import candidate

names = {{"__name__": "problem"}}
with open("problem.py", "rb") as file:
    exec(compile(file.read(), "problem.py", "exec"), names)
candidate.call("random:seed", 0)
random.seed({seed})
names["check"](lambda *args, **kwargs: candidate.call({target!r}, *args, **kwargs))
"""


def matches(path: Path) -> bool:
    if not path.name.lower().endswith((".jsonl", ".jsonl.gz")) or not path.is_file():
        return False
    _, first = next(read_rows(path, "task_id"), ("", None))
    return isinstance(first, dict) and "task_id" in first and not first.keys().isdisjoint(_OWN_FIELDS)


def load(path: Path, options: SourceOptions) -> list[Task]:
    return [_task(Fields(row, f"{path}{place}"), path) for place, row in read_rows(path, "task_id")]


def _task(row: Fields, path: Path) -> Task:
    if "completion" in row and "test" not in row:
        raise InputError(
            path, f"holds samples, not problems; give the problems as the source, with --agent replay:{path}"
        )
    prompt, test, entry_point = row.text("prompt"), row.text("test"), row.text("entry_point")
    if not entry_point.isidentifier():
        raise row.error("entry_point", f"must be the name of a function, not {entry_point!r}")
    solved = prompt + row.text("canonical_solution")
    problem = f"{solved}\n{test}\n"
    # A seed drawn from hidden text repeats, and still cannot be replayed to predict the tests.
    checker = CHECKER.format(seed=zlib.crc32(problem.encode()), target=f"solution:{entry_point}")
    return Task(
        id=row.text("task_id"),
        family="terminal_task",
        brief=Brief(Inline.of({"solution.py": prompt}), limits=LIMITS),
        steps=(Step(INSTRUCTION.format(entry_point=entry_point, prompt=prompt.strip("\n")), (Split("check.py"),)),),
        hidden=Inline.of({"check.py": checker, "problem.py": problem}),
        policy=Policy(),
        reference=Solution(files=Inline.of({"solution.py": solved})),
        origins=(path,),
        title=entry_point,
    )
