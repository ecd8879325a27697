"""From the files of a Harbor task to a Task."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.task import Brief, Limits, Policy, Script, Solution, Step, Task
from bench.core.text import read_text
from bench.core.tree import EMPTY, Folder, Tree
from bench.formats import ignore
from bench.formats.harbor import environments, scripts
from bench.formats.harbor.config import Config
from bench.formats.lanes import runnable
from bench.formats.options import SourceOptions, named

ANY_HOST = "*"
PROCESSES = 4096

_CANARY = re.compile(r"(?:[ \t]*(?:<!--[^\n]*canary[^\n]*-->|#[^\n]*canary[^\n]*)[ \t]*(?:\n|\Z)(?:[ \t]*\n)*)+", re.I)


def read(path: Path, options: SourceOptions) -> Task:
    """What cannot be honoured makes a refused task, not an error: the rest of a published set should still run."""
    folder = path.resolve()
    linked = [(folder / name).resolve() for name in ("tests", "solution") if (folder / name).is_symlink()]
    task = Task(Path(os.path.abspath(path)).name, "terminal_task", Brief(), (), origins=(folder, *linked))
    try:
        return _filled(task, folder, options)
    except InputError as error:
        return replace(task, refusal=str(error).removeprefix(f"{folder}/"))


def _filled(task: Task, folder: Path, options: SourceOptions) -> Task:
    config = Config(folder, options.env)
    instruction = read_text(folder / "instruction.md")
    if canary := _CANARY.match(instruction):
        instruction = instruction[canary.end() :]
    if not instruction.strip():
        raise InputError(folder / "instruction.md", "is empty; write what the agent is to do")

    services = any(named(task.id, glob) for glob in options.services)
    agents = environments.agent(folder, config, options)
    verifiers, has_tests = environments.verifier(folder, config, options, agents)
    tests = EMPTY if has_tests else _lane(folder, "tests", "test.sh")
    if tests == EMPTY and not has_tests:
        raise InputError(folder / "tests/test.sh", "is missing; the task needs it to give a reward")
    if not services and scripts.grades_a_server(folder / "solution", folder / "tests"):
        raise InputError(
            "services", f"the tests reach a server that the agent leaves running; allow that with --services {task.id}"
        )
    env = config.variables(config.verifier)
    if not has_tests and scripts.downloads(folder / "tests"):
        verifiers, offline = environments.warmed(verifiers, tests, options.env)
        env = offline + env

    solution = _lane(folder, "solution", "solve.sh")
    artifacts, excluded = config.artifacts()
    check = Script(environments.TEST, "reward", env, verifiers, artifacts)
    return replace(
        task,
        brief=Brief(EMPTY, agents, _limits(config), hosts=_hosts(folder, config)),
        steps=(Step(instruction, (check,)),),
        evaluation=tests,
        evaluation_at=None if has_tests else environments.TESTS,
        policy=Policy(rules=("verifier",), ignore=excluded),
        reference=None
        if solution == EMPTY
        else Solution(script="solve.sh", support=solution, env=config.variables(config.solution)),
        title=config.root.table("task").text("description", ""),
    )


def _lane(folder: Path, name: str, script: str) -> Tree:
    if not (folder / name / script).is_file():
        return EMPTY
    excluded = ignore.read(folder / ".harborignore", anchored=False).below(folder, folder / name)
    return runnable(Folder(boundary.admit(folder / name), excluded), folder / name, script)


def _limits(config: Config) -> Limits:
    return Limits(
        agent_seconds=config.agent.number("timeout_sec", 3600),
        verify_seconds=config.verifier.number("timeout_sec", 600),
        memory_mb=config.megabytes("memory", 2048),
        disk_mb=config.megabytes("storage", 10240),
        processes=PROCESSES,
    )


def _hosts(folder: Path, config: Config) -> tuple[str, ...]:
    """Nearly every task is `public`, so it is the reference that tells whether an agent needs the network."""
    mode, hosts = config.network()
    return (ANY_HOST,) if mode == "public" and scripts.downloads(folder / "solution") else hosts
