"""From the command line in `--agent`, and from `--agents`, to the agents, and to a judge that is the same program."""

import os
import shlex
import shutil
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from bench.agents import AgentSpec, load_agents
from bench.agents.file import read_agents
from bench.agents.judges import ProgramJudge
from bench.agents.roster import PROGRAMS, make_agent
from bench.cli import flags
from bench.core.errors import InputError
from bench.core.options import AgentOptions, ModelOptions
from bench.permissions import Permissions
from bench.sandbox.plan import Mount

DEFAULT = "claude -p"
# With the word that makes each run without a terminal
PRESETS = {"claude": ("-p", "--print"), "codex": ("exec",), "opencode": ("run",)}
ARGUMENT_BYTES = 128 * 1024 - 1  # the most that Linux allows in one argument
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

# The dot keeps the shell from dropping the prompt's last line ends, and -- keeps a prompt from reading as a flag.
_PROMPT_LAST = """prompt=$(cat "$BENCH_PROMPT_FILE"; echo .); case $prompt in -*) set -- --;; esac
exec {command} "$@" "${{prompt%.}}" </dev/null"""


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the agent")
    group.add_argument(
        "--agent",
        metavar="CMD",
        help="`claude -p` (the default), `codex exec`, `opencode run`, or any command that takes the prompt last",
    )
    flags.add(group, AgentOptions, "files")
    flags.add(group, ModelOptions, "model base_url")
    flags.add_permissions(parser)


def lines(args: Namespace) -> list[str]:
    """The command in `--agent`, unless `--agents` takes its place."""
    if args.agent is not None:
        return [args.agent]
    return [] if args.agents else [DEFAULT]


def tested(args: Namespace) -> list[AgentSpec]:
    agents = [_agent(line, args, bare=False) for line in lines(args)]
    return agents + load_agents(_options(args)) if args.agents else agents


def judge(args: Namespace) -> ProgramJudge:
    """One judge grades every agent, or their scores could not be compared. It is the first of them."""
    if lines(args):
        agent = _agent(lines(args)[0], args, bare=True)
        return ProgramJudge(agent, args.timeout, ARGUMENT_BYTES if agent.config["agent"] == "command" else None)
    options = _options(args)
    first = read_agents(options.files[0], options.model)[0]
    if first["command"]:
        return ProgramJudge(load_agents(options)[0], args.timeout)
    if first["preset"] not in PROGRAMS:
        raise InputError("--grade", f"{first['label']} is not a program that can judge; use --judge-model instead")
    kept = {name: first[name] for name in ("preset", "model", "program", "where")}
    return ProgramJudge(make_agent(**kept, bare=True, ca_file=options.ca_file), args.timeout)


def _options(args: Namespace) -> AgentOptions:
    return AgentOptions.of(args.flags | {"agent": None})


def _agent(line: str, args: Namespace, bare: bool) -> AgentSpec:
    try:
        program, *words = shlex.split(line)
    except ValueError:
        raise InputError("--agent", "is empty, or has a quote that is not closed; give a command") from None
    options, name = _options(args), os.path.basename(program)
    permissions = Permissions.of(options)
    if not set(PRESETS.get(name, ())) & set(words):
        script, mounts = _command(program, words, bool(args.mount))
        agent = make_agent(command=script, label=name, model=options.model, ca_file=options.ca_file)
        return agent.permitted(replace(permissions, mounts=(*mounts, *permissions.mounts)))
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--model", "-m", nargs="?")
    own, rest = parser.parse_known_args([word for word in words if word not in PRESETS[name]])
    model, path = replace(options.model, model=args.model or own.model), program if "/" in program else None
    # A preset judges without the agent's arguments, which may load the very plugin that is being tested.
    agent = make_agent(name, model=model, args=() if bare else rest, program=path, bare=bare, ca_file=options.ca_file)
    return agent.permitted(permissions)


def _command(program: str, words: list[str], mounted: bool) -> tuple[str, list[Mount]]:
    """The program comes into the sandbox by itself, and so does a script that it is given to run."""
    name, mounts = os.path.basename(program), []

    def mounted_path(path: str) -> str:
        path = os.path.abspath(path)
        if not os.path.realpath(path).startswith(("/usr/", "/bin/")):
            mounts.append(Mount(os.path.realpath(path), path))
        return path

    if program not in ("python", "python3") and (program != name or not shutil.which(name, path=SYSTEM_PATH)):
        if found := shutil.which(program):
            program = mounted_path(found)
        elif not mounted:  # a mount may put it at a path that the host does not have
            raise InputError("--agent", f"{program} is not a program here; install it, or give its path")
    if words and os.path.isfile(words[0]) and name.rstrip("0123456789.") in ("python", "sh", "bash", "node"):
        words = [mounted_path(words[0]), *words[1:]]
    return _PROMPT_LAST.format(command=shlex.join([program, *words])), mounts
