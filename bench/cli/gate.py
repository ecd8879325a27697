"""`--fail-under`: the exit status follows the scores, and not the single trials."""

import re
from argparse import ArgumentTypeError, _ActionsContainer
from collections.abc import Sequence
from decimal import Decimal

from bench.cli.terminal import one_line, say
from bench.core.errors import InputError, listing
from bench.core.judge import Judge
from bench.core.task import Task
from bench.results import Run

BASELINE = "baseline"


def add(group: _ActionsContainer) -> None:
    about = "exit with 1 only if an agent scores below this, such as 0.8 or 80%%; agents labelled baseline are exempt"
    group.add_argument("--fail-under", type=_score, metavar="SCORE", help=about)


def is_baseline(label: str) -> bool:
    return label.lower().rpartition("-")[2] == BASELINE


def require_judge(least: float | None, tasks: Sequence[Task], judge: Judge | None, remedy: str) -> None:
    """Ungraded trials would fail the gate, whatever the agent did."""
    judged = [task.id for task in tasks if task.uses_judge]
    if least and judged and not judge:
        raise InputError("--fail-under", f"needs scores, and nothing would grade {listing(judged)}; add {remedy}")


def status(run: Run, least: float | None, usual: int) -> int:
    """`usual` is the exit status without a gate."""
    if least is None or usual == 2:
        return usual
    agents = {label: agent for label, agent in run.summary["agents"].items() if agent["total"]}
    # A gate that exempted every agent could never fail.
    gated = [label for label in agents if not is_baseline(label)] or list(agents)
    below = [label for label in gated if agents[label]["score"] < least]
    say()
    for label, agent in agents.items():
        verdict = "is below" if label in below else "meets" if label in gated else "is exempt from"
        score = f"{100 * agent['score']:.4g}% ({agent['passed']}/{agent['total']})"
        line = f"{one_line(label)}: {score} {verdict} --fail-under {100 * least:g}%"
        say(line, "failed" if label in below else None)
    return 1 if below else 0


def _score(text: str) -> float:
    """A bare 80 is refused, since a bare 1 could then mean either."""
    if match := re.fullmatch(r"(\d*\.?\d+(?:e-\d\d)?) ?(%?)", text):
        score = Decimal(match[1]) / (100 if match[2] else 1)
        if score <= 1:
            return float(score)
    raise ArgumentTypeError(f"{text!r} is not a score; give one from 0 to 1, such as 0.8, or a percentage, such as 80%")
