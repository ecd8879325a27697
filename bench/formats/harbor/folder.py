"""From the files of a Harbor task to a Task."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.options import SourceOptions, matches
from bench.core.task import ANY_HOST, Brief, Environment, Limits, Policy, Script, Solution, Step, Task
from bench.core.text import read_text
from bench.core.tree import EMPTY, Folder, Stack, Tree
from bench.formats.fields import Fields
from bench.formats.harbor import context, environments, guesses, ignore
from bench.formats.harbor.config import StepConfig, TaskConfig, user_of
from bench.formats.lanes import runnable

PROCESSES = 4096

_PRIVATE = ("tests", "solution", "steps", "steps/*", "steps/*/tests", "steps/*/solution")
_CANARY = re.compile(r"(?:[ \t]*(?:<!--[^\n]*canary[^\n]*-->|#[^\n]*canary[^\n]*)[ \t]*(?:\n|\Z)(?:[ \t]*\n)*)+", re.I)
_POLL = 'n=$1; until "$(command -v bash || echo sh)" -c "$0"; do [ $((n -= 1)) -gt 0 ] || exit 1; sleep "$2"; done'


def read(path: Path, options: SourceOptions) -> Task:
    """What cannot be honoured makes a refused task, not an error: the rest of a published set should still run."""
    folder = path.resolve()
    private = (each for pattern in _PRIVATE for each in sorted(folder.glob(pattern)))
    linked = [each.resolve() for each in private if each.is_symlink()]
    task = Task(Path(os.path.abspath(path)).name, "terminal_task", Brief(), (), origins=(folder, *linked))
    try:
        return _filled(task, folder, options)
    except InputError as error:
        return replace(task, refusal=str(error).removeprefix(f"{folder}/"))


def _filled(task: Task, folder: Path, options: SourceOptions) -> Task:
    config = TaskConfig(folder, options.env)
    image = environments.agent(folder, config, options)
    limits = Limits(
        agent_seconds=max(step.agent_seconds for step in config.steps),
        verify_seconds=max(step.verify_seconds for step in config.steps),
        memory_mb=config.megabytes("memory", 2048),
        disk_mb=config.megabytes("storage", 10240),
        processes=PROCESSES,
    )
    checks = [_check(config, step, options, image) for step in config.steps]
    instructions = [_instruction(step.folder / "instruction.md") for step in config.steps]
    solutions = [_solution(config, step) for step in config.steps]
    task = replace(
        task,
        brief=Brief(EMPTY, environments.with_user(image, user_of(config.agent)), limits, hosts=_hosts(config)),
        evaluation_at=None if all(check.files == EMPTY for check in checks) else environments.TESTS,
        policy=Policy(rules=("verifier",), ignore=tuple(glob for step in config.steps for glob in step.artifacts()[1])),
        title=config.root.table("task").text("description", ""),
        warnings=_warnings(task.id, config, instructions, options),
    )
    if not config.steps[0].is_listed:
        step = Step(instructions[0], (replace(checks[0], files=EMPTY),))
        return replace(task, steps=(step,), evaluation=checks[0].files, reference=solutions[0])
    if task.evaluation_at and any(check.files == EMPTY for check in checks):
        raise config.root.error("steps", "a tests/Dockerfile for only some of the steps is not supported")
    steps = (_listed_step(config, *each) for each in zip(config.steps, instructions, checks, strict=True))
    known = tuple(filter(None, solutions))
    return replace(task, steps=tuple(steps), reference=Solution(steps=known) if len(known) == len(checks) else None)


def _instruction(path: Path) -> str:
    text = read_text(path)
    canary = _CANARY.match(text)
    return text[canary.end() :] if canary else text


def _check(config: TaskConfig, step: StepConfig, options: SourceOptions, agent_env: Environment) -> Script:
    """Its `files` are the tests, unless its image holds those."""
    environment, in_image = environments.verifier(config, step, options, agent_env)
    folders = [] if in_image else [each for each in reversed(step.tests) if each.is_dir()]
    if not in_image and not any((each / "test.sh").is_file() for each in folders):
        raise InputError(step.tests[0] / "test.sh", "is missing; the task needs it to give a reward")
    lanes = [_lane(config.folder, each, "test.sh") for each in folders]
    tests = Stack(tuple(("", lane) for lane in lanes)) if len(lanes) > 1 else next(iter(lanes), EMPTY)
    env = tuple(pair for table in reversed(step.verifiers) for pair in config.variables(table, verifier=True))
    if guesses.downloads(in_image, "test.sh") if in_image else any(map(guesses.downloads, folders)):
        environment, offline = environments.warmed(environment, tests, options.env)
        env = offline + env
    return Script(environments.TEST, "reward", env, environment, step.artifacts()[0], tests, relay_env=step.relay_env)


def _solution(config: TaskConfig, step: StepConfig) -> Solution | None:
    folder = step.folder / "solution" if (step.folder / "solution").is_dir() else config.folder / "solution"
    if not (folder / "solve.sh").is_file():
        return None
    support = _lane(config.folder, folder, "solve.sh")
    return Solution(script="solve.sh", support=support, env=config.variables(config.solution))


def _listed_step(config: TaskConfig, step: StepConfig, instruction: str, check: Script) -> Step:
    """One of several steps. Its workdir/ is laid over the workspace, and the setup.sh in that is run."""
    workdir, files = step.folder / "workdir", EMPTY
    setup: list[tuple[str, ...]] = []
    if workdir.is_dir():
        files = runnable(context.whole(boundary.admit(workdir)), workdir, "setup.sh")
    if (workdir / "setup.sh").is_file():
        setup.append(("sh", "-c", 'exec "$(command -v bash || echo sh)" "$PWD/setup.sh"'))
    if "healthcheck" in step.table:
        setup.append(_polling(step.table.table("healthcheck")))
    counts = config.root.choice("multi_step_reward_strategy", ("mean", "final"), "mean") == "mean"
    weight = int(counts or step is config.steps[-1])
    checks = (replace(check, seconds=step.verify_seconds),)
    return Step(instruction, checks, False, step.agent_seconds, files, tuple(setup), step.min_reward, weight)


def _polling(check: Fields) -> tuple[str, ...]:
    """A command that ends well once the health check does. Failures in its start period do not count."""
    interval = check.number("interval_sec", 5) if check.data.get("interval_sec") != 0 else 0.1
    grace = check.number("start_period_sec") if check.data.get("start_period_sec") else 0
    tries = check.count("retries", 3) + round(grace / interval)
    return "sh", "-c", _POLL, check.text("command"), str(tries), f"{interval:g}"


def _lane(top: Path, folder: Path, script: str) -> Tree:
    excluded = ignore.read(top / ".harborignore", anchored=False).below(top, folder)
    return runnable(Folder(boundary.admit(folder), excluded), folder, script)


def _hosts(config: TaskConfig) -> tuple[str, ...]:
    """Nearly every task is `public`, so it is the reference that tells whether an agent needs the network."""
    mode, hosts = config.network()
    return (ANY_HOST,) if mode == "public" and any(map(guesses.downloads, _solutions(config))) else hosts


def _solutions(config: TaskConfig) -> list[Path]:
    """The folders of all that runs in the reference's sandbox."""
    own = [step.folder / name for step in config.steps if step.is_listed for name in ("solution", "workdir")]
    return [config.folder / "solution", *own]


def _warnings(name: str, config: TaskConfig, instructions: list[str], options: SourceOptions) -> tuple[str, ...]:
    found, tests = [], {folder for step in config.steps for folder in step.tests}
    if not all(map(str.strip, instructions)):
        found.append("its instruction.md is empty, so an agent cannot know what to do")
    if not any(matches(name, glob) for glob in options.services) and guesses.grades_a_server(_solutions(config), tests):
        found.append("the tests seem to reach a server that the agent leaves running, which needs --services")
    earlier = [step.folder / name for step in config.steps[:-1] for name in ("solution", "workdir")]
    if guesses.starts_a_server(earlier):
        found.append("an early step seems to leave a process running, and only files pass from step to step")
    for step in config.steps:
        tables = list(filter(None, [*step.verifiers, step.verifier_environment]))
        values = " ".join(value for table in tables for _, value in table.variables("env"))
        if step.relay_env:
            continue
        if any(map(guesses.asks_a_model, step.tests)) or re.search(r"\$\{\w*API_KEY", values):
            found.append("the tests seem to ask a model, which needs ${OPENAI_API_KEY} or its like in [verifier.env]")
        elif any(table.text("network_mode", "no-network") != "no-network" for table in tables):
            found.append("the verifier asks for a network, and has only what `prepare` installed for it")
    return tuple(dict.fromkeys(found))
