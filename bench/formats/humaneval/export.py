"""EvalPlus's export, as on Hugging Face: rows in the original shapes, whose `test` has every input written into it."""

import re
from importlib.util import find_spec

from bench.core.task import Limits
from bench.formats.humaneval.problem import EVALPLUS, parsed
from bench.formats.refused import Refused

LIMITS = Limits(verify_seconds=900, memory_mb=4096)

_CHECKER = EVALPLUS + "evalplus.run_tests({function!r}, mbpp={mbpp})\n"
_DATA = re.compile(r"^( *(?:inputs|results) = )\[.*\]$", re.MULTILINE)
_LOOP = re.compile(r"^ *for i, .* in enumerate\((zip\()?inputs\b", re.MULTILINE)
# Two mistakes in the published tests, each with what EvalPlus itself does. The first fails every answer, and the
# second passes every answer.
_CORRECTIONS = (
    (r"assert _poly\(\*candidate\(\*inp\), inp\) <=", "assert abs(_poly(*inp, candidate(*inp))) <="),
    (r"(?m)^        exact_match = exp == \(out is not None\)\n(?!\s*assert\b)", r"\g<0>    assert exact_match\n"),
)


def is_export(test: str) -> bool:
    return bool(_DATA.search(test) and _LOOP.search(test) and re.search(r"\bdef (assertion|_poly)\(", test))


def hidden(function: str, solved: str, test: str, mbpp: bool) -> dict[str, str]:
    code = _DATA.sub(r"\1[]", test)  # the data can run to megabytes
    parsed(code, "test")
    if "numpy" in code and not find_spec("numpy"):
        raise Refused("its test needs numpy; install it for the Python that runs bench, or use the release file")
    for mistake, corrected in _CORRECTIONS:
        test = re.sub(mistake, corrected, test)
    return {"check.py": _CHECKER.format(function=function, mbpp=mbpp), "problem.py": solved, "tests.py": test}
