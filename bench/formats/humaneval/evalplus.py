"""EvalPlus's release files, HumanEval+ and MBPP+: a solution must agree with the canonical one on every input."""

import json
import math
import re
from typing import Any

from bench.core.task import Limits, Split, Task
from bench.formats.fields import Fields
from bench.formats.humaneval import mbpp, original
from bench.formats.humaneval.problem import EVALPLUS, entry_point, make_task, parsed, task_id
from bench.formats.refused import Refused

GROUPS = ("base_input", "plus_input")
# `test` and `assertion` are the original tests, whose inputs are base_input. EvalPlus runs neither, nor `contract`.
FIELDS = (*GROUPS, "atol", "test", "assertion")
# The time is for the reference and the solution together, and each call has a limit of its own.
LIMITS = Limits(verify_seconds=900, memory_mb=4096)

_CHECKER = EVALPLUS + "evalplus.check_inputs({function!r}, mbpp={mbpp}, atol={atol!r})\n"
_UNCHECKED = {"are_equivalent": "any answer", "sum_div": "0 for every input"}  # in the first release of MBPP+


def task(row: Fields) -> Task:
    prompt, function = row.text("prompt"), entry_point(row)
    solved = prompt + row.text("canonical_solution")
    parsed(solved, "prompt with canonical_solution")
    inputs = {group: _inputs(row, group) for group in GROUPS}
    if not any(inputs.values()):
        raise row.error("base_input", "is empty, and so is plus_input; give the arguments to try")
    atol = row.data.get("atol") or 0
    if type(atol) not in (int, float) or not 0 <= atol < math.inf:
        raise row.error("atol", "must be a number, 0 or more")
    numbered = re.fullmatch(r"mbpp/([0-9]{1,9})", task_id(row), re.IGNORECASE)
    if numbered and function in _UNCHECKED:
        raise Refused(f"EvalPlus's oracle for {function} accepts {_UNCHECKED[function]}")
    checker = _CHECKER.format(function=function, mbpp=numbered and int(numbered[1]), atol=atol)
    hidden = {"check.py": checker, "problem.py": solved, "inputs.json": json.dumps(inputs)}
    instruction = mbpp.instruction(function, prompt) if numbered else original.instruction(function, prompt)
    return make_task(row, function, instruction, prompt, solved, Split("check.py"), hidden, LIMITS)


def _inputs(row: Fields, group: str) -> list[Any]:
    inputs = row.data.get(group)
    if inputs in (None, {}):  # one published row has {}
        return []
    if not isinstance(inputs, list) or not all(isinstance(args, list) for args in inputs):
        raise row.error(group, "must be a list with a list of arguments for each call, like [[1, 2], [3, 4]]")
    return inputs
