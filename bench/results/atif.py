"""A trial as a trajectory in Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.core.conversation import Message, Turn
from bench.results import files, steps
from bench.results.chat import Json, arguments, encode, reporting_damage, tools, verdict
from bench.results.folder import Run
from bench.results.record import Record
from bench.results.steps import StoredStep
from bench.results.trial_files import WITHHELD, trial_name

VERSION = "ATIF-v1.7"  # the first with subagents inside the file
_METRICS = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "cached_tokens": "cached_tokens",
    "cost_usd": "cost_usd",
}


def write(run: Run, folder: Path, private: bool = False) -> int:
    """A file for each trial, named as its trace is. Gives their number."""
    folder.mkdir(parents=True, exist_ok=True)
    written = 0
    for record in run.records():
        with reporting_damage(run, record):
            data = encode(trajectory(run, record, steps.read(run, record, private)), indent=1)
        files.replace(folder / f"{trial_name(record.key)}.json", [data])
        written += 1
    return written


def trajectory(run: Run, record: Record, stored: Sequence[StoredStep]) -> Json:
    """The task's steps follow one another. Any other conversation of the program is a subagent's trajectory."""
    name = trial_name(record.key)
    main, main_turns, others = [], [], []
    for number, step in enumerate(stored, 1):
        threads = step.conversation.threads(step.about.get("instruction", ""))
        own = _of_thread(threads[0]) if threads else _of_trace(step)
        main += [each | {"extra": each.get("extra", {}) | {"task_step": number}} for each in own]
        main_turns += threads[0] if threads else []
        others += threads[1:]
    about = run.manifest["agents"][record.agent]
    agent = {"name": record.agent, "version": about["digest"][:12], "model_name": about["config"].get("model")}
    subagents = [
        _document(f"{name}.{number}", agent, thread, _of_thread(thread)) for number, thread in enumerate(others, 1)
    ]
    totals = {f"total_{theirs}": record.usage.get(ours) for ours, theirs in _METRICS.items()}
    has_conversations = all(step.conversation.requests for step in stored)
    return _without_nulls(
        _document(name, agent, main_turns, main)
        | {
            "session_id": run.id,
            "notes": None if has_conversations else "The harness saw no conversation, so this is made from the trace.",
            "final_metrics": _without_nulls(totals | {"total_steps": len(main)}),
            "subagent_trajectories": subagents or None,
            "extra": verdict(record),
        }
    )


def _document(id: str, agent: Json, turns: Sequence[Turn], own: Iterable[Json]) -> Json:
    return {
        "schema_version": VERSION,
        "trajectory_id": id,
        "agent": _without_nulls(agent | {"tool_definitions": tools(turns) or None}),
        "steps": [{"step_id": number, **step} for number, step in enumerate(own, 1)],
    }


def _of_thread(thread: Sequence[Turn]) -> list[Json]:
    found: list[Json] = []
    callers: dict[str, Json] = {}  # the step that made each call
    for turn in thread:
        request = turn.request
        said = [(message, _sent_step(message, request["time"])) for message in turn.sent if message["role"] != "tools"]
        if turn.reply:
            said.append((turn.reply, _reply_step(turn.reply, request)))
        for message, step in said:
            if message["role"] == "tool" and message["call_id"] in callers:
                result = {"source_call_id": message["call_id"], "content": message["text"]}
                callers[message["call_id"]].setdefault("observation", {"results": []})["results"].append(result)
            else:
                found.append(step)
                callers |= dict.fromkeys((call["id"] for call in message.get("calls", ())), step)
    return found or [{"source": "system", "message": ""}]


def _sent_step(message: Message, time: float) -> Json:
    if message["role"] == "assistant":  # the program says that the model said so
        return _assistant_step(message, time) | {"is_copied_context": True}
    step: Json = {"timestamp": _timestamp(time), "source": "user" if message["role"] == "user" else "system"}
    if message["role"] == "tool":  # of a call that is not here
        return step | {"message": "", "observation": {"results": [{"content": message["text"]}]}}
    return step | {"message": message["text"]}


def _reply_step(message: Message, request: Json) -> Json:
    usage = request["usage"] or {}
    extra = {"seconds": request["seconds"], "failure": request.get("failure"), "left_out": request.get("left_out")}
    return _assistant_step(message, request["time"] + request["seconds"]) | {
        "llm_call_count": 1,
        "metrics": _without_nulls({theirs: usage.get(ours) for ours, theirs in _METRICS.items()}),
        "extra": _without_nulls(extra | {"earlier_messages_changed": "earlier" in request or None}),
    }


def _assistant_step(message: Message, time: float) -> Json:
    calls = [
        {"tool_call_id": call["id"], "function_name": call["name"], "arguments": arguments(call)}
        for call in message.get("calls", ())
    ]
    step = {"timestamp": _timestamp(time), "source": "agent", "message": message["text"]}
    return _without_nulls(step | {"reasoning_content": message.get("reasoning"), "tool_calls": calls or None})


def _of_trace(step: StoredStep) -> Iterator[Json]:
    yield {"source": "user", "message": step.about.get("instruction", "")}
    if step.withheld:
        yield {"source": "system", "message": WITHHELD}
        return
    found: list[Json] = []
    for entry in step.entries:
        kind, text = entry["kind"], entry["text"]
        extra = _without_nulls({"kind": kind, "seen_by": entry["source"], "exit_status": entry.get("exit_status")})
        if entry["list"] == "actions":
            field = "command" if kind in ("bash", "command") else "input"
            call = {"tool_call_id": f"entry_{entry['order']}", "function_name": kind, "arguments": {field: text}}
            found.append({"source": "agent", "message": "", "tool_calls": [call], "extra": extra})
        elif kind == "message":
            found.append({"source": "agent", "message": text, "extra": extra})
        elif entry["list"] == "observations" and found and "tool_calls" in found[-1]:
            found[-1].setdefault("observation", {"results": []})["results"].append({"content": text, "extra": extra})
        else:
            found.append({"source": "system", "message": text, "extra": extra})
    yield from found
    if step.answer and (not found or found[-1]["message"] != step.answer):
        yield {"source": "agent", "message": step.answer, "extra": {"kind": "answer"}}


def _timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")


def _without_nulls(fields: dict[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
