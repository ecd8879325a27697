"""Which of a candidate's changes come along into a script's sandbox."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from bench.core.candidate import Change
from bench.core.task import Policy, Script
from bench.core.trace import Denial
from bench.verify.submission import Submission
from bench.verify.tools import Tools
from bench.workspace import globs, policy
from bench.workspace.nofollow import below

REWARDS = "/logs/verifier"


def filter_changes(check: Script, submission: Submission) -> tuple[tuple[Change, ...], tuple[Denial, ...]]:
    """Each stays at the absolute path at which the agent made it, wherever the script's workdir is."""
    task, workspaces = submission.task, submission.workspaces
    agents = task.brief.environment
    before, workdir = workspaces.workdir(agents), workspaces.workdir(check.environment or agents)
    made = tuple(replace(change, path=posixpath.join(before, change.path)) for change in submission.changes)
    if check.artifacts is not None:
        made = tuple(change for change in made if _within(change.path, *check.artifacts))
    guarded = made and not {"verifier", "system"}.isdisjoint(task.policy.rules)
    kept, denials = _screen(made, check, submission) if guarded else (made, ())

    def local(path: str) -> str:
        return "./" if path == f"{workdir}/" else below(path, workdir) or path

    return (
        tuple(replace(change, path=local(change.path)) for change in kept if change.path != workdir),
        tuple(replace(denial, target=local(denial.target)) for denial in denials),
    )


def _screen(
    made: Sequence[Change], check: Script, submission: Submission
) -> tuple[tuple[Change, ...], tuple[Denial, ...]]:
    """The path policy once more, now with absolute paths and with what the verifier's image holds."""
    task, workspaces = submission.task, submission.workspaces
    agents, own = task.brief.environment, check.environment or task.brief.environment
    root, shared = workspaces.root(own), set(workspaces.root(agents).layers)
    # Only on top of the agent's image does a layer mean "installed for the verifier".
    extra = [layer for layer in root.layers if layer not in shared] if shared <= set(root.layers) else []
    env = dict(root.env + own.env + check.env)
    tools = Tools(root.layers, extra, env, workspaces.workdir(own), submission.blobs)

    def absolute(patterns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(posixpath.join(globs.escape(workspaces.workdir(agents)), pattern) for pattern in patterns)

    again = Policy(("verifier",), unprotect=absolute(task.policy.unprotect), ignore=absolute(task.policy.ignore))
    with root.hold():
        return policy.screen(again, made, task, tools.rules())


def _within(path: str, *folders: str) -> bool:
    return any(below(path, folder) is not None for folder in folders)
