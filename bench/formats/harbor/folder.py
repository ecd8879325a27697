"""From the files of a Harbor task to a Task."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.options import SourceOptions, matches
from bench.core.task import Brief, Limits, Policy, Script, Solution, Step, Task
from bench.core.text import read_bytes, read_text
from bench.core.tree import EMPTY, Folder, Tree
from bench.formats.harbor import environments, ignore
from bench.formats.harbor.config import TaskConfig
from bench.formats.lanes import runnable

ANY_HOST = "*"
PROCESSES = 4096

_CANARY = re.compile(r"(?:[ \t]*(?:<!--[^\n]*canary[^\n]*-->|#[^\n]*canary[^\n]*)[ \t]*(?:\n|\Z)(?:[ \t]*\n)*)+", re.I)

# Harbor's format cannot declare that a task downloads or serves something, so its scripts are searched for that.
MAX_SCRIPT_BYTES = 4 << 20  # a larger file is data

_OPTIONS = r"(?:\s+-\S+)*\s+"
_DOWNLOAD = re.compile(
    rf"""
      \b(apt|apt-get|apk|dnf|yum) {_OPTIONS} (install|add|source|update)\b
    | \b(pip[\d.]*|pipx|poetry|conda|mamba|micromamba|npm|pnpm|yarn|cargo|gem|bundle|go|opam)
        {_OPTIONS} (install|add|ci|get|create)\b
    | \buv {_OPTIONS} (run|sync|add|tool|python)\b | \b(uvx|npx)\s | \binstall\.packages\(
    | \b(curl|wget|git\s+clone|urlopen|urlretrieve|requests\.get)\b .* https?://(?!localhost|127\.|0\.0\.0\.0)\w
    | \b(from_pretrained|load_dataset)\(\s*(["']\w|\w*name)
    """,
    re.VERBOSE,
)
_BACKGROUND = re.compile(
    r"""
      (?<![&>|])&[ \t]*$ | \b(nohup|setsid|daemonize)\b
    | \b(service|systemctl|postfix|mailman)\b .* \b(re)?start\b | ^[ \t]*(/usr/sbin/)?(nginx|sshd)[ \t]*$
    """,
    re.VERBOSE | re.MULTILINE,
)
_LOOPBACK = re.compile(r"\blocalhost\b|\b127\.0\.0\.1\b|\b0\.0\.0\.0\b")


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
    config = TaskConfig(folder, options.env)
    instruction = read_text(folder / "instruction.md")
    if canary := _CANARY.match(instruction):
        instruction = instruction[canary.end() :]
    if not instruction.strip():
        raise InputError(folder / "instruction.md", "is empty; write what the agent is to do")

    services = any(matches(task.id, glob) for glob in options.services)
    agents = environments.agent(folder, config, options)
    verifiers, has_tests = environments.verifier(folder, config, options, agents)
    tests = EMPTY if has_tests else _lane(folder, "tests", "test.sh")
    if tests == EMPTY and not has_tests:
        raise InputError(folder / "tests/test.sh", "is missing; the task needs it to give a reward")
    if not services and _grades_a_server(folder / "solution", folder / "tests"):
        raise InputError(
            "services", f"the tests reach a server that the agent leaves running; allow that with --services {task.id}"
        )
    env = config.variables(config.verifier)
    if not has_tests and _downloads(folder / "tests"):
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


def _limits(config: TaskConfig) -> Limits:
    return Limits(
        agent_seconds=config.agent.number("timeout_sec", 3600),
        verify_seconds=config.verifier.number("timeout_sec", 600),
        memory_mb=config.megabytes("memory", 2048),
        disk_mb=config.megabytes("storage", 10240),
        processes=PROCESSES,
    )


def _hosts(folder: Path, config: TaskConfig) -> tuple[str, ...]:
    """Nearly every task is `public`, so it is the reference that tells whether an agent needs the network."""
    mode, hosts = config.network()
    return (ANY_HOST,) if mode == "public" and _downloads(folder / "solution") else hosts


def _downloads(folder: Path) -> bool:
    """Whether a shell script in the folder installs or fetches something."""
    return bool(_DOWNLOAD.search(_code(folder, "*.sh")))


def _grades_a_server(solution: Path, tests: Path) -> bool:
    """Whether the reference leaves something running, and the tests connect to this machine."""
    return bool(_BACKGROUND.search(_code(solution, "*.sh")) and _LOOPBACK.search(_code(tests, "*.sh", "*.py")))


def _code(folder: Path, *patterns: str) -> str:
    files = [file for pattern in patterns for file in sorted(folder.rglob(pattern)) if file.is_file()]
    files = [file for file in files if file.resolve().is_relative_to(folder.resolve())]  # a link stays a link
    text = "\n".join(
        read_bytes(file).decode(errors="replace") for file in files if file.stat().st_size <= MAX_SCRIPT_BYTES
    )
    lines = text.replace("\r\n", "\n").replace("\\\n", " ").split("\n")
    return "\n".join(line[:2000] for line in lines if not re.match(r"\s*(#|echo\b[^|;&]*$)", line))
