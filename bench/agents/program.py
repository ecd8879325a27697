"""The command agent: any program, run in the sandbox. Presets and scanners are this agent with other data."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.agents.spec import AgentSpec
from bench.core.candidate import Ending
from bench.core.errors import Fault, InputError
from bench.core.task import WORKSPACE, Environment, Task, Variables
from bench.core.trace import Trace
from bench.permissions import Permissions
from bench.runtime import Runtime
from bench.sandbox import HOME, Mount, Plan, Result, Sandbox
from bench.trial import Trial

NOT_FOUND = 127
OWN = "/.bench"  # where the harness mounts what a program needs
SEED = f"{OWN}/home"  # a mount here is copied into HOME before the program starts


def plain(output: str, trace: Trace) -> str:
    """The transcript of a program that has none: all that it prints is its answer."""
    if output:
        trace.observation("stdout", output, claimed=True)
    return output


@dataclass(frozen=True)
class Program:
    argv: tuple[str, ...]
    env: Variables = ()
    mounts: tuple[Mount, ...] = ()
    transcript: Callable[[str, Trace], str] = plain  # writes standard output to the trace, and gives the answer
    log: str | None = None  # a file in HOME that holds the transcript, in place of standard output
    cleanup_paths: tuple[str, ...] = ()  # paths, from HOME, that it keeps for itself and that are no part of its work
    title: str = ""  # for the trace, in place of the command line
    starts: str | None = None  # a program that it starts by name, and which its sandbox must therefore have

    def act(self, trial: Trial) -> Ending:
        sandbox, trace = trial.sandbox, trial.trace
        if problem := self._seed(sandbox):
            raise Fault(sandbox.breach or "host_error", f"cannot copy the agent's home: {problem}")
        prompt = trial.write_prompt()
        line = self.argv[2] if self.argv[:-1] == ("sh", "-c") else shlex.join(self.argv)
        action = trace.action("command", self.title or line)
        argv = [sandbox.path(word) if word.startswith(f"{OWN}/") else word for word in self.argv]
        result = trial.run(argv, stdin=prompt, env=dict(self.env))
        action["exit_status"] = result.returncode
        # These two are the harness's commands, so they run even after the deadline.
        home = sandbox.env["HOME"]
        output = sandbox.run(["cat", self.log], cwd=home, timeout=10).stdout if self.log else result.stdout
        if self.cleanup_paths and sandbox.plan.layers:  # in an image HOME is captured, and would reach the next step
            sandbox.run(["rm", "-rf", "--", *self.cleanup_paths], cwd=home, timeout=60)
        answer = self.transcript(output.decode(errors="replace"), trace)
        if result.stderr:
            trace.observation("stderr", result.stderr.decode(errors="replace"), claimed=True)
        return ending(result, answer, trial)

    def check(self, agent: AgentSpec, tasks: Sequence[Task], runtime: Runtime, where: str) -> None:
        """Refuse a home that cannot be copied, and a program that no trial could start."""
        env = agent.permissions.env
        # An image, a workspace or a home may yet bring the program.
        on_host = all(task.brief.environment == Environment(copy=task.brief.environment.copy) for task in tasks)
        folders = [self.starts] if self.starts and "/" in self.starts else env.get("PATH", "/").split(":")
        fixed = all(each.startswith("/") and not each.startswith((WORKSPACE, HOME)) for each in folders)
        wanted = self.starts if on_host and fixed else None
        if not wanted and not self.mounts:
            return
        with runtime.host.open(Plan(mounts=agent.permissions.mounts)) as sandbox:
            if wanted and sandbox.run(["/bin/sh", "-c", 'command -v "$0"', wanted], env=env, timeout=60).returncode:
                raise InputError(wanted, "no such program in the sandbox; --mount its folder, and give its full path")
            if problem := self._seed(sandbox):
                raise InputError(where + "home", f"cannot be copied ({problem}); make it readable to all")

    def _seed(self, sandbox: Sandbox) -> str:
        """Fill HOME from the mount at SEED, if there is one. Gives what went wrong, if anything did."""
        if all(mount.dest != SEED for mount in self.mounts):
            return ""
        script = 'mkdir -p "$HOME" && cp -R "$0/." "$HOME" && chmod -R u+w "$HOME"'
        seconds = sandbox.plan.limits.agent_seconds
        result = sandbox.run(["sh", "-c", script, sandbox.path(SEED)], merge=True, timeout=seconds)
        return (result.stdout.decode(errors="replace").partition("\n")[0] or "cp failed") if result.returncode else ""


def program_agent(program: Program, config: dict[str, Any], home: Path | None, where: str) -> AgentSpec:
    if home:
        if not home.is_dir():
            raise InputError(where + "home", f"{home} is not a folder; give one to copy into HOME")
        # A mount, so that blocked paths below it stay hidden.
        program = replace(program, mounts=(*program.mounts, Mount(os.path.realpath(home), SEED)))
    files, check = (home,) if home else (), partial(program.check, where=where)
    return AgentSpec(config["agent"], program.act, config, Permissions(program.mounts), files, preflight=(check,))


def ending(result: Result, answer: str, trial: Trial) -> Ending:
    """How an agent stopped, from how its program did."""
    if result.stopped:
        late = result.stopped == "agent_timeout"
        how = f"after {trial.deadline.seconds:g} seconds" if late else "by the sandbox"
        trial.trace.error(result.stopped, f"stopped {how}")
        return Ending(result.stopped, answer)
    if result.returncode:
        hint = "; a program outside the system folders needs --mount" if result.returncode == NOT_FOUND else ""
        trial.trace.error("agent_exit", f"exit status {result.returncode}{hint}")
        return Ending("agent_exit", answer, result.returncode)
    return Ending(answer=answer, exit_status=0)
