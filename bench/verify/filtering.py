"""Which of a candidate's changes come along into a script's sandbox."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bench.core.candidate import Change
from bench.core.task import Policy, Script, Task
from bench.core.trace import Denial
from bench.sandbox import FILES
from bench.verify import harmless
from bench.verify.harmless.verifier import Verifier
from bench.verify.layers import MAX_TEXT_BYTES
from bench.verify.submission import Submission
from bench.verify.tools import Tools
from bench.workspace import globs, policy, trees
from bench.workspace.nofollow import below

REWARDS = "/logs/verifier"


def filter_changes(check: Script, submission: Submission) -> tuple[tuple[Change, ...], tuple[Denial, ...]]:
    """The changes to apply, and the denials. Each change keeps its absolute path, whatever the script's workdir."""
    task, workspaces = submission.task, submission.workspaces
    agent_workdir = workspaces.workdir(task.brief.environment)
    workdir = workspaces.workdir(check.environment or task.brief.environment)
    made = tuple(_anchored(change, agent_workdir) for change in submission.changes)
    if check.artifacts is not None:
        made = tuple(change for change in made if _within(change.path, *check.artifacts))
    guarded = made and not {"verifier", "system"}.isdisjoint(task.policy.rules)
    kept, denials = _screen(made, check, submission) if guarded else (made, ())

    def local(path: str) -> str:
        return "./" if path == f"{workdir}/" else below(path, workdir) or path

    return (
        tuple(replace(change, path=local(change.path)) for change in kept if _keeps_workdir_usable(change, workdir)),
        tuple(replace(denial, target=local(denial.target)) for denial in denials),
    )


def _anchored(change: Change, workdir: str) -> Change:
    same_as = change.same_as and posixpath.join(workdir, change.same_as)
    return replace(change, path=posixpath.join(workdir, change.path), same_as=same_as)


def _keeps_workdir_usable(change: Change, workdir: str) -> bool:
    """The script starts in its workdir, so that stays a folder which it can enter."""
    return change.path != workdir or (change.kind in ("mode", "time") and change.mode & 0o500 == 0o500)


def _screen(
    made: Sequence[Change], check: Script, submission: Submission
) -> tuple[tuple[Change, ...], tuple[Denial, ...]]:
    """The path policy once more, now with absolute paths and with what the verifier's image holds."""
    task, workspaces = submission.task, submission.workspaces
    own = check.environment or task.brief.environment
    root, shared = workspaces.root(own), set(workspaces.root(task.brief.environment).layers)
    # Only on top of the agent's image does a layer mean "installed for the verifier".
    extra = [layer for layer in root.layers if layer not in shared] if shared <= set(root.layers) else []
    env = dict(root.env + own.env + check.env)
    workdir = workspaces.workdir(own)
    tools = Tools(root.layers, extra, env, workdir, submission.blobs)

    def absolute(patterns: tuple[str, ...]) -> tuple[str, ...]:
        agent_workdir = globs.escape(workspaces.workdir(task.brief.environment))
        return tuple(posixpath.join(agent_workdir, pattern) for pattern in patterns)

    anchored = Policy(("verifier",), unprotect=absolute(task.policy.unprotect), ignore=absolute(task.policy.ignore))
    with root.hold():
        scripts = partial(_scripts, check, task, tools)
        verifier = Verifier(tools, made, submission.blobs, _private(task, workdir), scripts)
        in_doubt = [change for change in made if not globs.covers(anchored.unprotect, change.path)]
        cleared = harmless.find(in_doubt, verifier)
        made = [cleared.get(change.path, change) for change in made]
        return policy.screen(anchored, made, task, [*tools.rules(), *verifier.guards], cleared)


def _private(task: Task, workdir: str) -> list[str]:
    """The check's own files. A module among them can be named without its suffix."""
    paths = ["/proc", "/dev", "/tests", FILES, REWARDS]
    if task.evaluation_at:
        return [*paths, task.evaluation_at]
    names = [entry.path for entry in trees.entries(task.evaluation) if entry.kind != "directory"]
    names += task.evaluation_copies
    names += [posixpath.dirname(name) for name in names if "/" in name] + [name.removesuffix(".py") for name in names]
    return paths + [posixpath.join(workdir, name) for name in names]


def _scripts(check: Script, task: Task, tools: Tools) -> str:
    """The text of the check, whether it is in the lane or in the verifier's image."""
    files = [entry for entry in trees.entries(task.evaluation) if entry.kind == "file" and entry.size <= MAX_TEXT_BYTES]
    texts = [entry.read().decode(errors="replace") for entry in files]
    texts += map(tools.image.text, tools.image.glob("/tests/*") | tools.image.glob("/tests/*/*"))
    return "\n".join([" ".join(check.command), *texts])


def _within(path: str, *folders: str) -> bool:
    return any(below(path, folder) is not None for folder in folders)
