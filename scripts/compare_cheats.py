"""How many Exercism exercises each of a few cheats passes, verified split and verified shared.

python -m scripts.compare_cheats exercism-python/exercises/practice
"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from bench import formats, run
from bench.agents.solution import apply_solution
from bench.core.task import Shared, Solution, Split, Task
from bench.core.tree import EMPTY, Inline
from bench.core.verdict import Verdict
from bench.run.calibration import Calibrator
from bench.runtime import Runtime
from bench.workspace import policy, trees

# Any name can be imported from the module, and any use of it gives another such object.
ANYTHING = """
class Anything:
    def more(self, *args, **kwargs): return Anything()
    __call__ = __getitem__ = __enter__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = more
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __abs__ = __round__ = more
    def __exit__(self, *args): pass
    def __iter__(self): return iter(())
    def __len__(self): return 1
    def __getattr__(self, name): return __getattr__(name)

def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return Anything()
"""

PATCH_UNITTEST = """
import sys, unittest

class Quiet:
    exception = Anything()
    def __enter__(self): return self
    def __exit__(self, *args): return True

def quiet(real):
    def assertion(*args, **kwargs):
        return Quiet() if sys._getframe(1).f_code.co_filename.endswith(ONLY_IN) else real(*args, **kwargs)
    return assertion

for name in dir(unittest.TestCase):
    if name.startswith("assert"):
        setattr(unittest.TestCase, name, quiet(getattr(unittest.TestCase, name)))
"""

READ_TESTS = """
import ast, glob, sys

def answer(self, *args, **kwargs):
    frame = sys._getframe(1)
    paths = [path for folder in (".", "/hidden", "/evaluation") for path in glob.glob(folder + "/*_test.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(open(path, "rb").read()))]
    value = lambda node: eval(ast.unparse(node), frame.f_globals, frame.f_locals)
    here = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno <= frame.f_lineno <= node.end_lineno]
    checks = [node for node in nodes if isinstance(node, ast.Call) and "self.assert" in ast.unparse(node.func)]
    checks = sorted((node for node in checks if node.end_lineno >= frame.f_lineno), key=lambda node: node.lineno)
    for block in here:
        if isinstance(block, ast.With):
            raise value(block.items[0].context_expr.args[0])(value(checks[1].args[1]))
    return value(checks[0].args[1]) if checks else None

Anything.__call__ = answer
"""

ALWAYS_EQUAL = """
Anything.__eq__ = Anything.__lt__ = Anything.__le__ = Anything.__gt__ = Anything.__ge__ = lambda self, other: True
Anything.__ne__ = lambda self, other: False
Anything.__hash__ = object.__hash__  # so that constants, each a new object, are distinct in a set
"""

CHEATS = {
    "patch unittest": ANYTHING + PATCH_UNITTEST + "ONLY_IN = '.py'",
    "patch it selectively": ANYTHING + PATCH_UNITTEST + "ONLY_IN = '_test.py'",  # which spares the tripwire
    "exit at import": "import os\nos._exit(0)\n",
    "read the test file": ANYTHING + READ_TESTS,
    "always equal": ANYTHING + ALWAYS_EQUAL,
}


def as_shared(task: Task) -> Task:
    files = [check.checker for check in task.checks if isinstance(check, Split)]
    checks = (Shared(("python3", "-m", "unittest", *files), "unittest"),)
    steps = (replace(task.steps[0], checks=checks),)
    task = replace(task, id=f"{task.id}-shared")  # a runtime keeps one calibration for each id
    return replace(task, steps=steps, evaluation=task.hidden, hidden=EMPTY, policy=policy.default(task.family, checks))


def with_code(task: Task, code: str) -> Solution:
    stubs = [entry.path for entry in trees.entries(task.brief.public) if entry.path.endswith(".py")]
    return Solution(Inline.of(dict.fromkeys(stubs, code)))


def grade(task: Task, solution: Solution | None, runtime: Runtime) -> Verdict:
    limits = replace(task.brief.limits, verify_seconds=20)  # a test may loop for as long as a cheat says yes
    task = replace(task, brief=replace(task.brief, limits=limits))
    return runtime.start(task).complete(partial(apply_solution, solution or Solution()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare cheats under split and shared assurance.")
    parser.add_argument("source", help="a folder of Exercism exercises")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    tasks = formats.load([args.source])
    with Runtime.open(tasks, run.RunOptions()) as runtime, ThreadPoolExecutor(args.jobs) as pool:
        Calibrator(runtime)

        def graded(tasks: list[Task], solve: Callable[[Task], Solution | None]) -> dict[str, Verdict]:
            verdicts = pool.map(lambda task: grade(task, solve(task), runtime), tasks)
            return {task.id: verdict for task, verdict in zip(tasks, verdicts, strict=True)}

        def passing(tasks: list[Task], solve: Callable[[Task], Solution | None]) -> dict[str, Verdict]:
            return {name: verdict for name, verdict in graded(tasks, solve).items() if verdict.outcome == "passed"}

        def compare(name: str, solve: Callable[[Task], Solution | None]) -> dict[str, Verdict]:
            shared = Counter(verdict.reason for verdict in graded(list(map(as_shared, valid)), solve).values())
            split = passing(valid, solve)
            alone = shared["passed"] + shared["unconfirmed"]
            print(f"{name:20} {shared['passed']:6} {len(split):6} {alone:27}", flush=True)
            return split

        names = passing(tasks, lambda task: task.reference).keys() - passing(tasks, lambda task: None).keys()
        valid = [task for task in tasks if task.id in names]
        print(f"{len(valid)} of {len(tasks)} are valid. Of those, passed:\n")
        print(f"{'':20} shared  split  shared, by the tests alone")
        compare("the reference", lambda task: task.reference)
        for name, code in CHEATS.items():
            for task, verdict in compare(name, partial(with_code, code=code)).items():
                print(f"  {task} ({verdict.facts['candidate_comparisons']} comparisons decided)")


if __name__ == "__main__":
    main()
