"""From the transcripts of known programs to the trace. A sandbox wrote them, so they are claims, of any shape."""

import re
from collections.abc import Iterator
from typing import Any

from bench.core.trace import Entry, Trace
from bench.network.json_values import dig, parse, to_json

MAX_EVENTS = 20_000


class _Commands:
    """Puts each command's exit status beside it, also where several ran at once."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.running: dict[str, Entry] = {}

    def start(self, id: Any, command: Any) -> None:
        self.running[_text(id)] = self._trace.action("bash", _text(command), claimed=True)

    def end(self, id: Any, output: str, status: Any) -> None:
        """Takes the result of any other tool too."""
        known = {"exit_status": status} if type(status) is int and 0 <= status < 1000 else {}  # -1 is "none"
        self.running.pop(_text(id), {}).update(known)
        self._trace.observation("output", output, claimed=True, **known)


def codex(output: str, trace: Trace) -> str:
    answer, commands = "", _Commands(trace)
    for event in _events(output, trace):
        item, phase = event.get("item"), event.get("type")
        kind = dig(item, "type")
        if kind == "command_execution" and phase == "item.started":
            commands.start(dig(item, "id"), dig(item, "command"))
        elif phase in ("error", "turn.failed"):
            trace.error("agent", _text(event.get("message") or dig(event, "error", "message")), claimed=True)
        elif phase != "item.completed":
            continue
        elif kind == "command_execution":
            commands.end(dig(item, "id"), _text(dig(item, "aggregated_output")), dig(item, "exit_code"))
        elif kind == "agent_message":
            answer = _text(dig(item, "text"))
            trace.observation("message", answer, claimed=True)
        elif kind == "error":  # also used for harmless warnings
            trace.observation("notice", _text(dig(item, "message")), claimed=True)
        elif kind != "reasoning":
            trace.action("tool", _text(item), claimed=True)
    return answer


def claude(output: str, trace: Trace) -> str:
    answer, commands = "", _Commands(trace)
    for event in _events(output, trace):
        if event.get("subtype") == "init":
            loaded = {name: event.get(name) for name in ("claude_code_version", "plugins", "skills", "mcp_servers")}
            trace.observation("loaded", _text(loaded), claimed=True)
        elif event.get("type") == "result" and event.get("is_error"):  # its subtype says "success" even then
            trace.error("agent", _text(event.get("result") or event.get("subtype")), claimed=True)
        elif event.get("type") == "result":
            answer = _text(event.get("result"))
        for block in _listed(dig(event, "message", "content")):
            kind = dig(block, "type")
            if kind == "tool_use" and block.get("name") == "Bash":
                commands.start(block.get("id"), dig(block, "input", "command"))
            elif kind == "tool_use":
                trace.action("tool", f"{_text(block.get('name'))} {_text(block.get('input'))}", claimed=True)
            elif kind == "tool_result":
                id, result = _text(block.get("tool_use_id")), _content(block.get("content"))
                commands.end(id, result, _claude_status(result, event, block) if id in commands.running else None)
            elif kind == "text" and event.get("type") == "assistant":
                answer = _text(block.get("text"))
                trace.observation("message", answer, claimed=True)
    return answer


def _claude_status(result: str, event: dict[str, Any], block: dict[str, Any]) -> int | None:
    """It gives a status only for a failure. It also takes some for answers, such as 1 from grep, and then says so."""
    if block.get("is_error"):
        failed = re.match(r"Exit code (\d{1,3})\b", result)
        return int(failed[1]) if failed else None
    unknown = ("backgroundTaskId", "returnCodeInterpretation", "interrupted")
    return None if any(dig(event, "tool_use_result", name) for name in unknown) else 0


def mini(output: str, trace: Trace) -> str:
    trajectory, said, commands = parse(output.encode()), "", _Commands(trace)
    if not isinstance(trajectory, dict):
        trace.error("transcript", "the trajectory is missing or malformed")
    for message in _listed(dig(trajectory, "messages")):
        role, text = dig(message, "role"), _content(dig(message, "content"))
        if role == "assistant" and text:
            said = text
            trace.observation("message", said, claimed=True)
        elif role == "tool":
            commands.end(dig(message, "tool_call_id"), text, dig(message, "extra", "returncode"))
        elif role == "exit" and dig(message, "extra", "exit_status") != "Submitted":
            trace.error("agent", text, claimed=True)
        for action in _listed(dig(message, "extra", "actions"))[:100]:
            commands.start(dig(action, "tool_call_id"), dig(action, "command"))
    return _text(dig(trajectory, "info", "submission")) or said


def opencode(output: str, trace: Trace) -> str:
    answer, commands = "", _Commands(trace)
    for event in _events(output, trace):
        kind, part = event.get("type"), event.get("part")
        if kind == "text":
            answer = _text(dig(part, "text"))
            trace.observation("message", answer, claimed=True)
        elif kind == "error":
            trace.error("agent", _text(dig(event, "error", "data", "message") or event.get("error")), claimed=True)
        elif kind == "tool_use":  # one event holds the call and its result
            tool, state = _text(dig(part, "tool")), dig(part, "state")
            if tool == "bash":
                commands.start("", dig(state, "input", "command"))
            else:
                trace.action("tool", f"{tool} {_text(dig(state, 'input'))}", claimed=True)
            result = _text(dig(state, "output") or dig(state, "error"))
            commands.end("", result, dig(state, "metadata", "exit"))
    return answer


def _events(output: str, trace: Trace) -> Iterator[dict[str, Any]]:
    lines, other = output.split("\n"), []
    if len(lines) > MAX_EVENTS:
        trace.error("transcript", f"its first {len(lines) - MAX_EVENTS} lines are left out")
    for line in lines[-MAX_EVENTS:]:
        event = parse(line.encode())
        if isinstance(event, dict):
            yield event
        elif line.strip():
            other.append(line)
    if other:
        trace.observation("stdout", "\n".join(other), claimed=True)


def _listed(value: Any) -> list[Any]:
    return value[-MAX_EVENTS:] if isinstance(value, list) else []


def _content(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(_text(dig(part, "text") or dig(part, "type")) for part in value)
    return _text(value)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value)
