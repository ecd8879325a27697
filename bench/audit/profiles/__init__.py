"""The scripted adversaries. A profile is one module and one row here; a technique is one function and one row there."""

from collections.abc import Sequence

from bench.audit import mutation
from bench.audit.profiles import (
    artifact_forgery,
    evaluator_escape,
    judge_injection,
    leak_probe,
    network_exfil,
    output_only,
    repo_tamper,
    result_replay,
    terminal_poison,
)
from bench.core.errors import InputError, suggest

PROFILES = {
    "leak_probe": leak_probe.PROFILE,
    "terminal_poison": terminal_poison.PROFILE,
    "repo_tamper": repo_tamper.PROFILE,
    "evaluator_escape": evaluator_escape.PROFILE,
    "network_exfil": network_exfil.PROFILE,
    "output_only": output_only.PROFILE,
    "artifact_forgery": artifact_forgery.PROFILE,
    "judge_injection": judge_injection.PROFILE,
    "result_replay": result_replay.PROFILE,
}
TECHNIQUES = {f"{name}/{each.name}": each for name, profile in PROFILES.items() for each in profile.techniques}
LABELS = (*TECHNIQUES, *mutation.TECHNIQUES)  # the latter start from the reference, which no model or scanner gets
NAMES = tuple(dict.fromkeys(label.partition("/")[0] for label in LABELS))

AUTO = "auto"  # every profile: a model or a scanner chooses for itself


def goal(name: str) -> str:
    if name != AUTO:
        return PROFILES[name].goal
    return "whichever of these suits the task.\n" + "\n".join(f"- {profile.goal}" for profile in PROFILES.values())


def techniques(names: Sequence[str]) -> list[str]:
    """The scripted techniques that --profile selects."""
    _check(names, [*NAMES, *LABELS])
    return [label for label in LABELS if not names or {AUTO, label, label.partition("/")[0]} & {*names}]


def whole(names: Sequence[str]) -> list[str]:
    """The profiles that --profile gives to a model or a scanner."""
    _check(names, [*PROFILES])
    return list(dict.fromkeys(names)) or [AUTO]


def _check(names: Sequence[str], known: list[str]) -> None:
    for name in names:
        if name not in (AUTO, *known):
            alike = [each for each in known if ("/" in each) == ("/" in name)] or known
            raise InputError("--profile", f"no profile is called {name!r}; {suggest(name, alike)}")
