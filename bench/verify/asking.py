"""A task's own script that asks a model. It reaches the judge's through the relay, so no key is in its sandbox."""

from collections.abc import Callable
from dataclasses import replace

from bench.core.candidate import Ending
from bench.core.deadline import Deadline
from bench.core.task import Script
from bench.core.trace import Trace
from bench.core.verdict import Verdict
from bench.sandbox import Sandbox
from bench.verify.submission import Submission

MAX_WAIT = 1800  # seconds of waiting for a provider that fails, on top of the script's own


def run(
    check: Script,
    submission: Submission,
    sandbox: Sandbox,
    seconds: float,
    script: Callable[[dict[str, str], Deadline], Verdict],
) -> Verdict:
    """Calls `script` with the relay's variables. Scripts hide failed requests, so the relay can overrule them."""
    if submission.relay is None:
        return Verdict.of("no_judge", "script")
    trace, deadline = Trace(), Deadline(seconds, MAX_WAIT, sandbox.conditions.clock)
    relay, own = submission.relay(trace, deadline), dict(sandbox.env)
    with relay.attached(sandbox):
        # They go over the task's own, of which the image or task.toml may have set some.
        given = {name: value for name, value in sandbox.env.items() if own.get(name) != value}
        verdict = script(given | {name: sandbox.env[source] for name, source in check.relay_env}, deadline)
    reason = relay.explain(Ending("agent_timeout" if verdict.reason == "verify_timeout" else "finished")).reason
    if reason in ("finished", "agent_timeout"):
        return verdict
    detail = "\n".join([*(error["text"] for error in trace.errors[-1:]), verdict.detail])
    # Until one request has been answered, a refusal says more about the script than about the work that it sent.
    is_answered = any(entry["kind"] == "request" for entry in trace.observations)
    if reason in ("context_overflow", "budget_spent") or (reason == "request_refused" and is_answered):
        return replace(verdict, reason=reason, score=0, detail=detail)
    return Verdict.of("judge_error", "script", f"The verifier could not ask its model: {detail}")
