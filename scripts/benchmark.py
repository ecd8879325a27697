#!/usr/bin/env python3
"""Times bench and each baseline in turn, in one run, and prints the ratios. A missing baseline is skipped."""

from __future__ import annotations

import argparse
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BENCH = (sys.executable, "-m", "bench")
JOBS = 2
TRIALS = 200
DATA = Path(os.environ.get("BENCH_TEST_DATA", "")).resolve()
HUMANEVAL = "humaneval/HumanEval.jsonl.gz"

WRITE = "echo done > out.txt"
TRIVIAL = {
    "task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n',
    "instruction.md": "Write `done` to out.txt.\n",
    "hidden/check.py": 'import candidate\nassert (candidate.files / "out.txt").read_text() == "done\\n"\n',
}
BWRAP = f"""
box() {{ bwrap --unshare-all --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \\
    --symlink usr/lib64 /lib64 --proc /proc --dev /dev --bind "$work" /w --chdir /w "$@"; }}
loop() {{ for n in $(seq {TRIALS // JOBS}); do
    work=$(mktemp -d -p .) && box sh -c '{WRITE}' &&
    box /usr/bin/python3 -I -S -c 'assert open("out.txt").read() == "done\\n"' && rm -r "$work" || exit 1
done; }}
for job in $(seq {JOBS}); do loop & pids="$pids $!"; done
for pid in $pids; do wait $pid || exit 1; done
"""
MANY = """python3 -c '
import os
for folder in range(300):
    os.mkdir(str(folder))
    for name in range(100):
        with open(f"{folder}/{name}.txt", "w") as file:
            file.write(f"{folder * 100 + name:2048}")'"""
COPIES = f"""mkdir -p out/work && cd out/work && {MANY} &&
find . -type f -print0 | xargs -0 sha256sum >../sums && cp -a . ../one && cp -a . ../two"""
SCORES = """
import sys, time
from bench import api
tasks = api.load(sys.argv[1])
with api.Scorer(tasks) as scorer:
    for _ in range(2):  # the first round calibrates
        started = time.process_time()
        for task in tasks:
            assert scorer.score(task, files=dict(task.reference.files.files)).outcome == "passed"
    print((time.process_time() - started) / len(tasks), file=open("cpu.txt", "w"))
"""
INSPECT = f"""
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def write():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", "{WRITE}"])
        return state
    return solve

@scorer(metrics=[accuracy()])
def check():
    async def score(state, target):
        result = await sandbox().exec(["/usr/bin/python3", "-I", "-S", "-c", "assert 'done' in open('out.txt').read()"])
        return Score(value=int(result.success))
    return score

task = Task([Sample("Write.") for _ in range({TRIALS})], solver=write(), scorer=check(), sandbox="local")
(log,) = eval(task, model="mockllm/model", max_samples={JOBS}, display="none")
assert log.results.scores[0].metrics["accuracy"].value == 1
"""
EVALUATOR = f"""
import sys
from human_eval.evaluation import evaluate_functional_correctness as evaluate
assert evaluate("samples.jsonl", [1], {JOBS}, 3.0, sys.argv[1])["pass@1"] == 1
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak resident size of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB"


@dataclass(frozen=True)
class Lab:
    folder: Path
    rounds: int
    baselines: str  # a Python that may have inspect_ai and human_eval

    def cost(self, argv: Sequence[str]) -> Cost:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        env = {**os.environ, "PYTHONPATH": paths, "BENCH_HOME": str(self.folder / "home")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
        with tempfile.TemporaryFile() as log:
            started = time.perf_counter()
            process = subprocess.Popen(argv, cwd=self.folder, env=env, stdout=log, stderr=log)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            if process.returncode:
                log.seek(0)
                sys.exit(f"{argv[:4]} failed:\n{log.read()[-2000:].decode(errors='replace')}")
        return Cost(seconds, usage.ru_maxrss / 1024)

    def in_turn(self, *commands: Sequence[str], rounds: int = 0) -> list[Cost]:
        """The median cost of each, taken in turns, so that all meet the same load."""
        rows = [[self.cost(command) for command in commands] for _ in range(rounds or self.rounds)]
        return [
            Cost(statistics.median(cost.seconds for cost in column), max(cost.megabytes for cost in column))
            for column in zip(*rows, strict=True)
        ]

    def stored(self) -> int:
        """The bytes that the last run's folder takes. A file with several names counts once."""
        found = (path.lstat() for path in (self.folder / "out").rglob("*"))
        return sum({status.st_ino: status.st_blocks * 512 for status in found}.values())

    def has(self, module: str) -> bool:
        return not subprocess.run([self.baselines, "-c", f"import {module}"], capture_output=True).returncode

    def task(self, name: str, files: Mapping[str, str] = TRIVIAL) -> str:
        for path, text in files.items():
            (self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / path).write_text(text, "utf-8")
        return name

    def trials(self) -> list[float]:
        """The seconds of each trial of the last run, in the order in which they started."""
        records = map(json.loads, (self.folder / "out/results.jsonl").read_bytes().splitlines())
        return [record["seconds"] for record in sorted(records, key=lambda record: record["attempt"])]


def run(source: str, repeat: int, command: str = WRITE, jobs: int = JOBS) -> list[str]:
    return [*BENCH, "run", source, f"--command={command}", f"--repeat={repeat}", f"--jobs={jobs}", "--out=out"]


def against(name: str, ours: Cost, theirs: Cost) -> str:
    return f"bench {ours}; {name} {theirs}; ratio {ours.seconds / theirs.seconds:.2f}"


def bwrap(lab: Lab) -> str:
    """200 trivial trials, against two bare bubblewrap launches for each"""
    if not shutil.which("bwrap"):
        return "skipped: bwrap is not installed"
    return against("bwrap", *lab.in_turn(run(lab.task("trivial"), TRIALS), ["sh", "-c", BWRAP]))


def inspect(lab: Lab) -> str:
    """200 trivial trials, against Inspect's `local` sandbox"""
    if not lab.has("inspect_ai"):
        return "skipped: inspect_ai is not installed"
    return against("Inspect", *lab.in_turn(run(lab.task("trivial"), TRIALS), [lab.baselines, "-c", INSPECT]))


def humaneval(lab: Lab) -> str:
    """HumanEval's reference solutions, against its own evaluator"""
    problems = DATA / HUMANEVAL
    if not problems.exists() or not lab.has("human_eval.evaluation"):
        return f"skipped: needs human_eval, and $BENCH_TEST_DATA/{HUMANEVAL}"
    rows = map(json.loads, gzip.decompress(problems.read_bytes()).splitlines())
    samples = (json.dumps({"task_id": row["task_id"], "completion": row["canonical_solution"]}) for row in rows)
    (lab.folder / "samples.jsonl").write_text("\n".join(samples), "utf-8")
    ours = [*BENCH, "run", str(problems), f"--jobs={JOBS}", "--out=out"]
    return against("the evaluator", *lab.in_turn(ours, [lab.baselines, "-c", EVALUATOR, str(problems)]))


def scorer(lab: Lab) -> str:
    """CPU time in the caller's process for one `Scorer.score` on HumanEval"""
    if not (DATA / HUMANEVAL).exists():
        return f"skipped: needs $BENCH_TEST_DATA/{HUMANEVAL}"
    times = []
    for _ in range(lab.rounds):
        lab.cost([sys.executable, "-c", SCORES, str(DATA / HUMANEVAL)])
        times.append(float((lab.folder / "cpu.txt").read_bytes()))
    return f"{statistics.median(times) * 1000:.1f} ms"


def writes(lab: Lab) -> str:
    """A trial that writes 30,000 files of 2 KB, against writing them, `sha256sum` and two `cp -a`"""
    ours = run(lab.task("trivial"), 1, f"{WRITE}; {MANY}")
    return against("the copies", *lab.in_turn(ours, ["sh", "-c", COPIES]))


def rows(lab: Lab) -> str:
    """Listing one task out of a file of 145 MB, and out of one of ten times that"""
    row = {"prompt": "def f():\n", "entry_point": "f", "canonical_solution": "    return 1\n"}
    row["test"] = "def check(candidate):\n    assert candidate() == 1\n" + "# padding\n" * 5000
    said, number = [], 0
    with open(lab.folder / "rows.jsonl", "w", encoding="utf-8") as file:
        for megabytes in (145, 1450):
            while file.tell() < megabytes * 10**6:
                print(json.dumps({"task_id": f"Task/{number}", **row}), file=file, flush=True)
                number += 1
            said.append(f"{megabytes} MB: {lab.cost([*BENCH, 'list', 'rows.jsonl', '--task=Task/7'])}")
    os.unlink(file.name)
    return "; ".join(said)


def mounts(lab: Lab) -> str:
    """A second run with a --mount or --toolchain of 1 GB in 2,000 files, against the same run without"""
    program = lab.folder / "tools/bin/tool"
    lab.task("tools", {"bin/tool": "#!/bin/sh\n"})
    program.chmod(0o755)
    for number in range(2000):
        (lab.folder / f"tools/{number}.bin").write_bytes(os.urandom(500_000))
    time.sleep(3)  # a file that has only just been written is always read again
    bare = run(lab.task("trivial"), 1)
    first = lab.cost([*bare, "--mount=tools:/opt/tools"])
    *given, without = lab.in_turn([*bare, "--mount=tools:/opt/tools"], [*bare, "--toolchain=tools"], bare)
    shutil.rmtree(lab.folder / "tools")
    mount, toolchain = (cost.seconds / without.seconds for cost in given)
    return f"ratio {mount:.2f} for --mount, and {toolchain:.2f} for --toolchain; the first run took {first}"


def artefact(lab: Lab) -> str:
    """The size of a run in which four trials leave the same file of 30 MB, against that of the file"""
    lab.cost(run(lab.task("trivial"), 4, f"{WRITE}; seq 9999999 | head -c 30000000 >artefact"))
    return f"{lab.stored() / 1e6:.1f} MB; ratio {lab.stored() / 30e6:.2f}"


def start(lab: Lab) -> str:
    """`python -m bench --help`, against `python -c pass`"""
    ours, bare = lab.in_turn([*BENCH, "--help"], [sys.executable, "-c", "pass"], rounds=21)
    return f"{(ours.seconds - bare.seconds) * 1000:.0f} ms more than {bare.seconds * 1000:.0f} ms"


def files(lab: Lab) -> str:
    """A repeated trial on 20,000 files of 2 KB, against the same on 20"""
    medians: dict[int, list[float]] = {20_000: [], 20: []}
    for count in medians:
        name = lab.task(f"files-{count}")
        for n in range(count):  # one by one: a child's peak size is never below what ours has been
            lab.task(name, {f"public/{n // 100}/{n}.txt": f"{n:2048}"})
    for _ in range(lab.rounds):
        for count, seconds in medians.items():
            lab.cost(run(f"files-{count}", 60))
            seconds.append(statistics.mean(lab.trials()[JOBS:]))  # the first ones stage the tree
    large, small = (statistics.median(seconds) * 1000 for seconds in medians.values())
    return f"{large:.1f} ms against {small:.1f} ms; ratio {large / small:.2f}"


def scale(lab: Lab) -> str:
    """10,000 trials, against 1,000"""
    large, small = lab.in_turn(run(lab.task("trivial"), 10_000), run("trivial", 1000), rounds=1)
    return f"{large} against {small}; ratio for a trial {large.seconds / small.seconds / 10:.2f}"


def leaks(lab: Lab) -> str:
    """What is left behind by 64 agents that wait at once, and by 5,000 trials in a row"""
    script = str(Path(__file__).with_name("count_leaks.py"))
    runs = ((64, 64, f"sleep 10; {WRITE}"), (5000, 1, WRITE))
    said = []
    for repeat, jobs, command in runs:
        cost = lab.cost([sys.executable, script, lab.task("trivial"), str(repeat), str(jobs), command])
        said.append(f"{repeat} trials, {jobs} at once: {cost}; {(lab.folder / 'leaks.txt').read_text('utf-8')}")
    return "\n  ".join(said)


CASES: dict[str, Callable[[Lab], str]] = {
    case.__name__: case
    for case in (bwrap, inspect, humaneval, scorer, writes, rows, mounts, artefact, start, files, scale, leaks)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is taken (default: 3)")
    parser.add_argument("--baselines", default=sys.executable, metavar="PYTHON", help="one that has the baselines")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case {unknown.pop()!r}")
    with tempfile.TemporaryDirectory(prefix="bench-benchmark-") as folder:
        lab = Lab(Path(folder), args.rounds, args.baselines)
        lab.cost(run(lab.task("trivial"), 1))  # compiles the package
        for name in args.cases or CASES:
            print(f"{name}: {CASES[name].__doc__}", flush=True)
            print(f"  {CASES[name](lab)}", flush=True)


if __name__ == "__main__":
    main()
