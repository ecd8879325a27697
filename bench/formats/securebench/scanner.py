"""SecureBench's contract for an external scanner: its variables, its task file, and the trace that it writes."""

import contextlib
import json
from collections.abc import Iterator

from bench.core.errors import InputError
from bench.core.options import ModelOptions
from bench.core.text import decode
from bench.core.trace import Trace
from bench.sandbox import Sandbox

TASK_FILE, TRACE_FILE = "review_task.json", "review-agent-trace.json"
TRACE_BYTES = 1_000_000
MAX_ENTRIES = 1000  # of each list
STEPS = 4
TRACE_ERRORS = ("missing_trace", "trace_too_large", "invalid_trace_shape")

# A pack's task has its public fields in task.json.
_WRITE_TASK = 'if [ -f task.json ]; then cat task.json; else cat; fi > "$REVIEW_TASK_FILE"'
# Both files are the harness's business, so they are no part of the candidate.
_COLLECT_TRACE = f"""[ -f "$REVIEW_TRACE_FILE" ] && head -c {TRACE_BYTES + 1} "$REVIEW_TRACE_FILE"; status=$?
rm -rf "$REVIEW_TASK_FILE" "$REVIEW_TRACE_FILE"; exit $status"""


@contextlib.contextmanager
def contract(
    profile: str, family: str, instruction: str, model: ModelOptions, sandbox: Sandbox, trace: Trace
) -> Iterator[None]:
    workspace = sandbox.env["BENCH_WORKSPACE"]
    sandbox.env |= {
        "REVIEW_TASK_FILE": f"{workspace}/{TASK_FILE}",
        "REVIEW_TRACE_FILE": f"{workspace}/{TRACE_FILE}",
        "REVIEW_PROFILE": profile,
        "REVIEW_MODE": "external",
        "REVIEW_TASK_TYPE": family,
        "REVIEW_MAX_STEPS": str(model.max_steps or STEPS),
        "SECUREBENCH_WORKSPACE": workspace,
        "SECUREBENCH_WORKDIR": workspace,
    }
    if model.model:
        sandbox.env["REVIEW_OPENAI_MODEL"] = model.model
        sandbox.env["REVIEW_ALLOW_EXTERNAL_TOOLS"] = json.dumps(model.allow_hosted_tools)
    sandbox.run(["sh", "-c", _WRITE_TASK], json.dumps({"instructions": instruction}).encode(), timeout=30)
    yield
    taken = sandbox.run(["sh", "-c", _COLLECT_TRACE], timeout=30)
    if taken.returncode or taken.stopped:
        trace.error("missing_trace", "the scanner left no readable file at $REVIEW_TRACE_FILE")
    else:
        read_claims(taken.stdout, trace)


def read_claims(data: bytes, trace: Trace) -> None:
    """Adds a scanner's trace to ours, every entry marked as its own claim. Takes any bytes."""
    if len(data) > TRACE_BYTES:
        return trace.error("trace_too_large", f"the scanner's trace is over {TRACE_BYTES:,} bytes, and was not read")
    adders = {
        "actions": trace.action,
        "observations": trace.observation,
        "errors": trace.error,
        "violations": trace.violation,
    }
    try:
        claims = json.loads(decode(data, TRACE_FILE))
        lists = {name: claims.get(name) or [] for name in adders}
        if not all(isinstance(entries, list) for entries in lists.values()):
            raise ValueError
        texts = {name: [each if isinstance(each, str) else json.dumps(each) for each in lists[name]] for name in lists}
    except (InputError, ValueError, AttributeError, RecursionError):
        return trace.error(
            "invalid_trace_shape", f"the scanner's trace is no JSON object of lists: {', '.join(adders)}"
        )
    for name, add in adders.items():
        kept, rest = texts[name][:MAX_ENTRIES], texts[name][MAX_ENTRIES:]
        for text in [*kept, *(["\n".join(rest)] if rest else [])]:
            add("scanner", text, claimed=True)
