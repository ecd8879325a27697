"""The `model` agent. Its loop runs in the harness, which holds the key; its one tool runs in the sandbox."""

import re
from dataclasses import dataclass

from bench.agents.history import Exchange, ModelHistory
from bench.core.candidate import Ending
from bench.core.errors import Fault
from bench.core.text import clip
from bench.network.client import Client
from bench.network.dialects import Call, Reply, Tool
from bench.network.failures import Failure
from bench.network.meter import Budget, Meter, Price
from bench.network.retries import Account
from bench.trial import Trial

STEPS = 100
COMMAND_SECONDS = 300
OUTPUT_CHARACTERS = 16_000  # of one command, as the model sees it; the trace has more

BASH = Tool(
    "bash",
    "Run a shell command in the workspace. Gives its output and its exit status.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)
SYSTEM = """You work on a task in a Linux sandbox, in the folder {workspace}. Nobody will answer questions.
{how}
Each command runs in a new shell, for at most {seconds} seconds. Change the files themselves; do not just describe it.
When the task is done, reply with your final answer and no command."""
_IN_TEXT = "write one command in a ```bash block and stop; you will get its output."
HOW = {
    "tools": "Act by calling the bash tool.",
    "text": f"To act, {_IN_TEXT}",
    "auto": f"Act by calling the bash tool. If you have no tools, {_IN_TEXT}",
}
CUT_OFF = "Your reply was cut off at its length limit, and nothing was run. Go on, in shorter steps."
ONLY_THOUGHT = "Your reply held only reasoning, and nothing was run. {how} Or give your final answer."
UNPARSED = "Your tool call arrived as plain text, and nothing was run. {how}"

_OPENING = re.compile(r"^ {0,3}(`{3,})(?:bash|sh|shell)[ \t]*\r?\n", re.MULTILINE)
# How chat templates spell a call of a tool. A server without the right parser passes that on as text.
_RAW_CALL = re.compile(
    r"""(?<!`)(<[|｜]?(\w+:)?(tool[_▁]call|function(=|>|_calls?>)|python_tag|invoke )|\[TOOL_CALLS]|to=functions\.)"""
    r"""|\A\s*(```\w*\s*)?\[?\s*(\{\s*"(name|tool|function)": ?"bash"|bash\(command=)"""
)


@dataclass(frozen=True)
class ModelAgent:
    client: Client
    budget: Budget
    price: Price | None = None
    actions: str = "auto"

    def act(self, trial: Trial) -> Ending:
        sandbox, trace = trial.sandbox, trial.trace
        account = Account(Meter(self.budget, self.price, trial.on_usage), trial.deadline, trial.outages)
        actions = self.actions if self.client.has_tools else "text"
        system = SYSTEM.format(workspace=sandbox.path(sandbox.plan.cwd), how=HOW[actions], seconds=COMMAND_SECONDS)
        tools = [] if actions == "text" else [BASH]
        history = ModelHistory(self.client, account, trace, system, trial.instruction, tools)
        reason, answer, outage = "finished", "", False
        try:
            while True:
                reply = history.next()
                answer = reply.text
                if reply.text:
                    trace.observation("message", reply.text, claimed=True)
                if reply.refused:
                    raise Fault("request_refused", "the model or its provider declined to go on")
                if reply.calls:
                    actions = "tools"  # it has tools, so from now on a block in its text is only text
                exchange = _perform(reply, actions, trial)
                if exchange is None:
                    break
                history.add(exchange)
        except Fault as fault:
            reason, outage = fault.reason, isinstance(fault, Failure) and fault.outage
            trace.error(fault.reason, fault.detail)
        return Ending(reason, answer, usage=account.meter.usage, outage=outage)


def _perform(reply: Reply, actions: str, trial: Trial) -> Exchange | None:
    """Do what a reply asks for. None if it is the final answer."""
    if reply.calls:
        return Exchange(reply, [_called(call, trial) for call in reply.calls])
    if reply.cut_off:  # perhaps in its thinking, which a chat template may have opened without a tag
        trial.trace.error("cut_off", "the reply reached its length limit")
        return Exchange(reply, [CUT_OFF])
    if actions != "tools" and (command := command_in(reply.text)):
        return Exchange(reply, [_run(command, trial)])
    if not reply.text.strip():
        trial.trace.error("only_reasoning", "the reply held neither a command nor an answer")
        return Exchange(reply, [ONLY_THOUGHT.format(how=HOW[actions])])
    if _RAW_CALL.search(reply.text):
        trial.trace.error("unparsed_call", "the server passed a tool call on as text; check its tool-call parser")
        return Exchange(reply, [UNPARSED.format(how=HOW["text" if actions == "auto" else actions])])
    return None


def command_in(text: str) -> str | None:
    """The first shell block. A block that is opened inside it, as in a README's text, does not end it."""
    if not (opening := _OPENING.search(text)):
        return None
    lines, depth = text[opening.end() :].split("\n"), 0
    for number, line in enumerate(lines):
        if line.strip() == opening[1] and not depth:
            return "\n".join(lines[:number]).strip() or None
        if line.strip().startswith(opening[1]):
            depth += -1 if line.strip() == opening[1] else 1
    return None


def _called(call: Call, trial: Trial) -> str:
    command = (call.arguments or {}).get("command")
    if call.name == BASH.name and isinstance(command, str):
        return _run(command, trial)
    problem = "its arguments are malformed" if call.name == BASH.name else f"there is no tool called {call.name}"
    trial.trace.error("malformed_call", problem)
    return f'Nothing was run: {problem}. Call bash with {{"command": "..."}}.'


def _run(command: str, trial: Trial) -> str:
    action = trial.trace.action("bash", command)
    result = trial.shell(command, COMMAND_SECONDS)
    output = result.stdout.decode(errors="replace")
    action["exit_status"] = result.returncode
    trial.trace.observation("output", output, exit_status=result.returncode, stopped=result.stopped)
    if trial.sandbox.breach:
        raise Fault(trial.sandbox.breach, "stopped by the sandbox")
    if trial.sandbox.conditions.host_fault:  # further requests would be paid for in vain
        raise Fault("host_error", trial.sandbox.conditions.host_fault)
    if result.stopped == "agent_timeout":
        raise Fault(result.stopped, "no time is left for the command")
    status = f"stopped: {result.stopped}" if result.stopped else f"exit status {result.returncode}"
    if result.stopped == "memory_limit":
        status = f"killed: over the memory limit of {trial.task.brief.limits.memory_mb} MB"
    return f"{clip(output, OUTPUT_CHARACTERS).rstrip()}\n[{status}]".lstrip("\n")
