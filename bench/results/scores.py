"""The table of scores, as the terminal and Markdown show it."""

from collections.abc import Iterable, Sequence
from typing import Any

from bench.results.record import Key, Record


def table(summary: dict[str, Any]) -> list[list[object]]:
    """A row of headings, then one for each agent. A column appears only where it has something to say."""
    any_broken = bool(summary.get("reference_failed"))
    rows = {label: _row(agent, any_broken) for label, agent in summary["agents"].items() if agent["total"]}
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    names = [name for name in names if any(row.get(name) for row in rows.values())]
    return [["agent", *names], *([label, *(row.get(name) or "-" for name in names)] for label, row in rows.items())]


def grid(records: Iterable[Record], planned: Sequence[Key]) -> list[list[str]]:
    """A row for each task and a column for each agent, so that a baseline stands beside a treatment."""
    outcomes: dict[tuple[str, str], list[str]] = {}
    for record in records:
        outcome = "partial" if record.outcome == "failed" and record.score else record.outcome
        outcomes.setdefault((record.task, record.agent), []).append(outcome)
    tasks, agents = dict.fromkeys(key.task for key in planned), dict.fromkeys(key.agent for key in planned)
    return [["task", *agents], *([task, *(_cell(outcomes.get((task, each), [])) for each in agents)] for task in tasks)]


def _cell(outcomes: list[str]) -> str:
    return f"{outcomes.count('passed')}/{len(outcomes)}" if len(outcomes) > 1 else "".join(outcomes) or "-"


def _cost(total: float | None, known: float | None) -> str:
    if total is not None:
        return f"${total:.4f}"
    return f"over ${known:.4f}" if known else ""


def _row(agent: dict[str, Any], any_broken: bool) -> dict[str, object]:
    """An agent's cells, by their headings. A cell with nothing to say is false."""
    low, high = agent["interval"]
    usage, k = agent["usage"], max(agent["pass@k"], key=int)
    tokens = (usage["input_tokens"] or 0) + (usage["output_tokens"] or 0)
    incomplete = agent["graded_score"] is not None and (agent["errors"] or agent["ungraded"])
    sound = agent["score_without_reference_failed"] if any_broken else None
    by_tests = agent.get("score_by_tests_alone", agent["score"])
    scored = agent["ungraded"] < agent["total"]
    repeats = {}
    if scored and k != "1":
        repeats = {f"pass@{k}": f"{agent['pass@k'][k]:.1%}", f"pass^{k}": f"{agent['pass^k'][k]:.1%}"}
    return {
        "passed": f"{agent['passed']}/{agent['total']}",
        "score": scored and f"{agent['score']:.1%}",
        "95% interval": scored and f"{low:.1%} to {high:.1%}",
        "by tests alone": by_tests != agent["score"] and f"{by_tests:.1%}",
        "of graded": incomplete and f"{agent['graded_score']:.1%}",
        **repeats,
        "of sound tasks": sound is not None and f"{sound:.1%}",
        **{name: agent.get(name) for name in ("errors", "retried", "ungraded", "denials", "violations")},
        "tokens": tokens and f"{tokens:,}",
        "cost": _cost(usage["cost_usd"], agent.get("known_cost_usd")),
        "assurance": ", ".join(agent["assurance"]),
    }
