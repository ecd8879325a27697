"""A run as a Slurm job array of shards, with their merge as a job that waits for it."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.core import places
from bench.core.errors import HostError, InputError
from bench.core.option import SECRET_FLAGS, Invocation, split_secret
from bench.core.options import say_nothing
from bench.core.task import Task
from bench.results import files
from bench.results.folder import SLURM
from bench.results.key import RunKey

SUBMISSION = f"{SLURM}/submission.json"
TRIALS_A_SHARD = 20
HARNESS_MB = 512
MAX_SHARDS = 64  # by default; Slurm's own limit on an array is usually 1000


@dataclass(frozen=True)
class SlurmJob:
    out: Path  # absolute; the merged run goes here, and the shards and logs into its private/
    invocation: Invocation  # of `run`, without the flags that a shard gets from here
    shards: int
    sbatch: Sequence[str] = ()
    at_once: int | None = None  # the most shards that may run together
    resources: Sequence[str] = ()  # options of sbatch's for the shards alone
    notice: Callable[[str], None] = say_nothing

    @property
    def array(self) -> str:
        return f"--array=1-{self.shards}" + (f"%{self.at_once}" if self.at_once else "")

    def shard_script(self) -> str:
        values = self._values()
        words = [f'--{flag} {shlex.quote(name)}="${carrier}"' for carrier, (flag, name, _) in values.items()]
        valued, named = {each[:2] for each in values.values()}, self.invocation.redacted().flags
        others = {flag: [name for name in named.get(flag, ()) if (flag, name) not in valued] for flag in SECRET_FLAGS}
        words += map(shlex.quote, self.invocation.without(*SECRET_FLAGS).plus(others).words()[1:])
        own = f'--shard "$SLURM_ARRAY_TASK_ID/{self.shards}" --out {self._quoted(SLURM)}/"$SLURM_ARRAY_TASK_ID"'
        # Always --resume, so that a job that is preempted and requeued loses nothing.
        return _script(f"run --resume {own} --block {self._quoted()} {' '.join(words)}")

    def merge_script(self) -> str:
        folders = " ".join(self._quoted(f"{SLURM}/{number}") for number in range(1, self.shards + 1))
        return _script(f"merge --resume --out {self._quoted()} {folders}")

    def submit(self, recorded: dict[str, Any]) -> tuple[str, str]:
        """Returns the ids of the array and of the merge. `recorded` is kept for a later --resume."""
        key = RunKey.find_or_make()  # before the shards start, so that all of them find the same one
        (self.out / SLURM).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.out / SLURM).mkdir(exist_ok=True)
        try:
            array = self._sbatch("shard", self.shard_script(), "-%a", *self.resources, self.array)
        except HostError as error:
            if not self.resources:
                raise
            # A cluster that does not schedule memory refuses any request for it.
            array = self._sbatch("shard", self.shard_script(), "-%a", self.array)
            self.notice(f"Submitted without {' '.join(self.resources)}, with which {error}")
        files.replace(self.out / SUBMISSION, [key.line(SUBMISSION, {**recorded, "shards": self.shards})])
        try:
            # afterany, because a shard with an unsolved task exits 1.
            return array, self._sbatch("merge", self.merge_script(), "", f"--dependency=afterany:{array}")
        except HostError as error:
            raise HostError(f"{error}; the shards are job {array}: then run {self.out / SLURM}/merge.sh") from None

    def _sbatch(self, name: str, script: str, log: str, *own: str) -> str:
        path = self.out / SLURM / f"{name}.sh"
        files.replace(path, [os.fsencode(script)])
        path.chmod(0o755)
        logs = str(path.parent).replace("%", "%%")
        argv = ["sbatch", f"--job-name=bench-{name}", f"--output={logs}/{name}{log}.log", "--open-mode=append"]
        argv += ["--export=ALL", *self.sbatch, "--parsable", *own, str(path)]
        env = os.environ | {carrier: value for carrier, (_, _, value) in self._values().items()}
        try:
            done = subprocess.run(argv, env=env, capture_output=True, encoding="utf-8", errors="replace")
        except FileNotFoundError:
            raise HostError("--slurm needs sbatch; run this on the cluster's login node") from None
        job = done.stdout.strip().rpartition("\n")[2].partition(";")[0]
        if not job.isdecimal():  # not the exit status: with --wait, that is the job's
            raise HostError(f"sbatch refused the {name} job ({' '.join(done.stderr.split())}); see --sbatch")
        return job

    def _values(self) -> dict[str, tuple[str, str, str]]:
        """No script may hold a secret value, so each travels in a variable: its flag, its name and the value."""
        given = [(flag, *split_secret(each)) for flag in SECRET_FLAGS for each in self.invocation.flags.get(flag, ())]
        valued = [(flag, name, value) for flag, name, value in given if value is not None]
        return {f"BENCH_ENV_{number}": each for number, each in enumerate(valued, 1)}

    def _quoted(self, relative: str = "") -> str:
        return shlex.quote(str(self.out / relative))


def default_shards(trials: int) -> int:
    return min(trials, MAX_SHARDS, max(2, trials // TRIALS_A_SHARD))


def resources(tasks: Sequence[Task], jobs: int | None, sbatch: Sequence[str]) -> list[str]:
    """A core and the largest `memory_mb` for each trial that a shard runs at once, unless the operator has chosen."""
    given = " ".join(sbatch)
    cores = re.findall(r"(?:^| )(?:--cpus-per-task[= ]|-c ?)(\d+)", given)
    jobs = jobs or (int(cores[-1]) if cores else 1)
    wanted = []
    if not cores and not re.search(r"(^| )--(cpus-per-|exclusive)", given):
        wanted.append(f"--cpus-per-task={jobs}")
    in_environment = any(name.startswith("SBATCH_MEM_") for name in os.environ)
    if not in_environment and not re.search(r"(^| )--mem(-per-|[= ])", given):
        wanted.append(f"--mem={jobs * max(task.brief.limits.memory_mb for task in tasks) + HARNESS_MB}M")
    return wanted


def submitted(out: Path) -> dict[str, Any] | None:
    """What an earlier --slurm recorded in this folder."""
    path = out / SUBMISSION
    if not path.is_file():
        return None
    key, data = RunKey.find(), path.read_bytes()
    if not key or not key.made(SUBMISSION, data):
        raise InputError(path, "was edited, or made with another key; set BENCH_HOME as it was, or give another --out")
    return dict(json.loads(data))


def _script(command: str) -> str:
    return f"""\
#!/bin/sh
set -eu
cd {shlex.quote(os.getcwd())}
export BENCH_HOME={shlex.quote(str(places.home().absolute()))}
export PYTHONPATH={shlex.quote(str(places.PACKAGE.parent))}
exec {shlex.quote(sys.executable)} -m bench {command}
"""
