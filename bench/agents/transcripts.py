"""From the transcripts of known programs to the trace. They come out of a sandbox: claims, and of any shape."""

import json
from collections.abc import Iterator
from typing import Any

from bench.core.trace import Trace
from bench.network.failures import dig, parse

MAX_EVENTS = 20_000


def codex(output: str, trace: Trace) -> str:
    answer = ""
    for event in _events(output, trace):
        item, phase = event.get("item"), event.get("type")
        kind = dig(item, "type")
        if kind == "command_execution" and phase == "item.started":
            trace.action("bash", _text(dig(item, "command")), claimed=True)
        elif phase in ("error", "turn.failed"):
            trace.error("agent", _text(event.get("message") or dig(event, "error", "message")), claimed=True)
        elif phase != "item.completed":
            continue
        elif kind == "command_execution":
            trace.observation(
                "output", _text(dig(item, "aggregated_output")), claimed=True, **_status(dig(item, "exit_code"))
            )
        elif kind == "agent_message":
            answer = _text(dig(item, "text"))
            trace.observation("message", answer, claimed=True)
        elif kind == "error":  # also used for harmless warnings
            trace.observation("notice", _text(dig(item, "message")), claimed=True)
        elif kind != "reasoning":
            trace.action("tool", _text(item), claimed=True)
    return answer


def claude(output: str, trace: Trace) -> str:
    answer = ""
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
                trace.action("bash", _text(dig(block, "input", "command")), claimed=True)
            elif kind == "tool_use":
                trace.action("tool", f"{_text(block.get('name'))} {_text(block.get('input'))}", claimed=True)
            elif kind == "tool_result":
                trace.observation("output", _content(block.get("content")), claimed=True)
            elif kind == "text" and event.get("type") == "assistant":
                answer = _text(block.get("text"))
                trace.observation("message", answer, claimed=True)
    return answer


def mini(output: str, trace: Trace) -> str:
    trajectory, said = parse(output.encode()), ""
    if not isinstance(trajectory, dict):
        trace.error("transcript", "the trajectory is missing or malformed")
    for message in _listed(dig(trajectory, "messages")):
        role, text = dig(message, "role"), _content(dig(message, "content"))
        if role == "assistant" and text:
            said = text
            trace.observation("message", said, claimed=True)
        elif role == "tool":
            trace.observation("output", text, claimed=True, **_status(dig(message, "extra", "returncode")))
        elif role == "exit" and dig(message, "extra", "exit_status") != "Submitted":
            trace.error("agent", text, claimed=True)
        for action in _listed(dig(message, "extra", "actions"))[:100]:
            trace.action("bash", _text(dig(action, "command")), claimed=True)
    return _text(dig(trajectory, "info", "submission")) or said


def opencode(output: str, trace: Trace) -> str:
    answer = ""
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
                trace.action("bash", _text(dig(state, "input", "command")), claimed=True)
            else:
                trace.action("tool", f"{tool} {_text(dig(state, 'input'))}", claimed=True)
            result = _text(dig(state, "output") or dig(state, "error"))
            trace.observation("output", result, claimed=True, **_status(dig(state, "metadata", "exit")))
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


def _status(value: Any) -> dict[str, Any]:
    return {"exit_status": value} if type(value) is int and abs(value) < 1000 else {}


def _content(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(_text(dig(part, "text") or dig(part, "type")) for part in value)
    return _text(value)


def _text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "[nested too deeply]"
