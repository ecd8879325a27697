"""What a call from a split test to the candidate costs. Run as `python -m scripts.call_cost`."""

from __future__ import annotations

import re

from bench import agents
from bench.core.task import Brief, Split, Step, Task
from bench.core.tree import Inline
from bench.runtime import Runtime
from bench.sandbox import Host

SOLUTION = """
def add(a, b):
    return a + b

class Counter:
    def add(self, a, b):
        return a + b
"""

# The test fails on purpose: a verdict's detail is the one way out of the checker's sandbox.
TEST = """
import statistics, time, unittest
import candidate
from solution import Counter, add

class Cost(unittest.TestCase):
    def test_cost(self):
        counter = Counter()
        calls = {
            "candidate.call": lambda: candidate.call("solution:add", 1, 2),
            "function": lambda: add(1, 2),
            "function, with lists": lambda: add([1, 2, 3], [4, 5, 6]),
            "method": lambda: counter.add(1, 2),
        }
        for name, call in calls.items():
            batches = []
            for _ in range(25):
                started = time.perf_counter()
                for _ in range(200):
                    call()
                batches.append((time.perf_counter() - started) * 1000 / 200)
            print(f"cost of {name}: {statistics.median(batches)}")
        self.fail()
"""


def call_cost(runtime: Runtime) -> dict[str, float]:
    """Milliseconds for each kind of call, as the median of 25 batches of 200."""
    step = Step("", (Split("cost_test.py", ("solution",)),))
    brief, hidden = Brief(Inline.of({"solution.py": SOLUTION})), Inline.of({"cost_test.py": TEST})
    task = Task("call-cost", "terminal_task", brief, (step,), hidden=hidden)
    detail = runtime.start(task).complete(agents.noop().act).detail
    costs = {name: float(cost) for name, cost in re.findall(r"^cost of (.*): (.*)$", detail, re.M)}
    if len(costs) != 4:
        raise RuntimeError(f"the calls were not measured:\n{detail}")
    return costs


if __name__ == "__main__":
    with Host() as host:
        for kind, milliseconds in call_cost(Runtime(host)).items():
            print(f"{kind:24}{milliseconds:.3f} ms")
