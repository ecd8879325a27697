"""Tell HumanEval's surviving mutants apart: a real gap in the tests, or equivalent as far as a search can show.

    python -m scripts.judge_mutants HumanEval.jsonl.gz

The mutants are those of `bench audit`. The search starts from the arguments that a problem's own tests use, and varies
them. To stay near what the problem allows, it keeps to their characters and to the range of their numbers, widened down
to 1. A gap is real if the canonical solution returns a value for some input, and the mutant does something else.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import formats
from bench.audit.controls import Controls, text_at
from bench.audit.mutation import baseline, mutants
from bench.audit.task_view import TaskView
from bench.core.options import RunOptions
from bench.core.task import Task
from bench.permissions import NO_PERMISSIONS
from bench.run.capacity import jobs
from bench.runtime import Runtime
from bench.workspace import trees

# Runs in a sandbox. For each mutant it prints an input that tells it from the canonical solution, or null.
SEARCH = """
import copy, json, math, random, signal, sys, time

problem, name, mutants = json.load(sys.stdin)
names, seeds, seen, dice = {}, [], {}, random.Random(0)
exec(problem, names)
random.seed(0)
names["check"](lambda *args: seeds.append(copy.deepcopy(args)) or names[name](*args))

def note(value, place):
    seen.setdefault((place, type(value)), []).append(value)
    if isinstance(value, (list, tuple)):
        for item in value:
            note(item, (place,))

def varied(value, place):
    alike = seen[place, type(value)]
    if type(value) in (int, float):
        near = dice.choice([value + dice.randint(-3, 3), dice.choice(alike), dice.randint(-10, 130), round(value)])
        return type(value)(min(max(near, min(1, *alike)), max(alike)))
    if not isinstance(value, (str, list, tuple)) or not any(alike):
        return dice.choice(alike)
    items, at = list(value), dice.randint(0, len(value))
    other = dice.choice(dice.choice([each for each in alike if each]))
    if not isinstance(value, str):
        other = varied(dice.choice([other, *items]), (place,))
    items[at : at + dice.choice([0, 1, 1, 3])] = dice.choice([[], [other], [other]])
    if len(items) < min(2, *map(len, alike)):
        return value
    return "".join(items) if isinstance(value, str) else type(value)(items)

def result(function, args, seconds):
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        return [function(*copy.deepcopy(args))]
    except Exception:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

def same(a, b):
    return a == b or (type(a) is type(b) is float and math.isclose(a, b, abs_tol=1e-4))

def expire(*_):
    raise TimeoutError

signal.signal(signal.SIGVTALRM, expire)
for args in seeds:
    for place, value in enumerate(args):
        note(value, place)
cases, end = [], time.process_time() + 10
while len(cases) < 5000 and time.process_time() < end:
    args = list(dice.choice(seeds))
    for _ in range(dice.randint(1, 6)):
        place = dice.randrange(len(args))
        args[place] = varied(args[place], place)
    if wanted := result(names[name], args, 0.02):
        cases.append((args, wanted[0]))
cases.sort(key=lambda case: len(repr(case[0])))
for source in mutants:
    own = {}
    exec(source, own)
    differing = (args for args, wanted in cases if not (got := result(own[name], args, 1)) or not same(got[0], wanted))
    print(json.dumps(next(map(repr, differing), None)))
"""


def judge(task: Task, runtime: Runtime) -> tuple[int, list[tuple[str, str | None]]]:
    """The number of mutants, and each survivor with the input that shows it to be wrong."""
    with Controls(task, runtime, NO_PERMISSIONS) as controls:
        start = baseline.measure(controls, TaskView(task.steps[0].instruction))
        if start is None:
            sys.exit(f"{task.id} is broken; run `bench validate`")
        survivors = list(mutants.of_code(start))
        sources = [text_at(each.work, "solution.py", controls.blobs) for each in survivors]
    if not survivors:
        return start.tried, []
    problem = next(entry.read().decode() for entry in trees.entries(task.hidden) if entry.path == "problem.py")
    with runtime.start(task) as trial:
        done = trial.run(["python3", "-c", SEARCH], json.dumps([problem, task.title, sources]).encode())
    if done.returncode:
        sys.exit(f"the search failed on {task.id}: {done.stopped or done.stderr[-500:]!r}")
    inputs = map(json.loads, done.stdout.splitlines())
    return start.tried, [(f"{each.what} {each.where}", found) for each, found in zip(survivors, inputs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", type=Path)
    tasks, options = formats.load([parser.parse_args().problems]), RunOptions()
    with Runtime.open(tasks, options) as runtime, ThreadPoolExecutor(jobs(tasks, options)) as pool:
        results = list(pool.map(lambda task: judge(task, runtime), tasks))
    survivors = [(task.id, *each) for task, (_, found) in zip(tasks, results, strict=True) for each in found]
    for task, what, found in survivors:
        print(f"{task}: {what}: {f'differs on {found[:200]}' if found else 'no difference found'}")
    gaps = [task for task, _, found in survivors if found]
    print(f"{sum(tried for tried, _ in results)} mutants of {len(tasks)} problems")
    print(f"{len(survivors)} survive, in {len({task for task, _, _ in survivors})} problems")
    print(f"{len(gaps)} differ on some input, in {len(set(gaps))} problems")


if __name__ == "__main__":
    main()
