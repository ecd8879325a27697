"""A script in a fresh sandbox, which gives an exit status or a reward file."""

import posixpath
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from bench.core.task import Script
from bench.core.text import clip
from bench.core.tree import Folder
from bench.core.verdict import Verdict
from bench.sandbox.plan import Volume
from bench.verify import CANNOT_RUN
from bench.verify.filtering import REWARDS, filter_changes
from bench.verify.parsers import REWARD_PARSER
from bench.verify.submission import Submission
from bench.workspace import links, nofollow
from bench.workspace.workspace import Workspace

OUTPUT_CHARACTERS = 200_000


def verify(check: Script, submission: Submission) -> Verdict:
    changes, denials = filter_changes(check, submission)
    if denials and submission.task.policy.on_protected == "fail":
        return replace(Verdict.of("protected_path", "script"), denials=denials)
    # A volume starts empty and hides what lies below it, so no reward can have been planted.
    volumes = (Volume(REWARDS),) if check.parser == "reward" else ()
    apart = check.artifacts is not None and check.environment is not None
    with submission.open(check.environment, volumes, () if apart else changes) as workspace:
        if apart:
            _copy_artifacts(check.artifacts or (), submission, workspace)
            workspace.apply(changes, submission.blobs)
            workspace.write_tree(submission.task.evaluation, submission.task.evaluation_at)
        verdict = _run(check, workspace, submission.task.brief.limits.verify_seconds)
    return replace(verdict, denials=denials)


def _run(check: Script, workspace: Workspace, seconds: float) -> Verdict:
    result = workspace.sandbox.run(check.command, timeout=seconds, env=dict(check.env), merge=True)
    workspace.sandbox.stop()  # nothing that the script left running has a later word
    output = clip(result.stdout.decode(errors="replace"), OUTPUT_CHARACTERS)
    if result.stopped:
        return Verdict.of("verify_timeout" if result.stopped == "timeout" else result.stopped, "script", output)
    if check.parser == "exit":
        verdict = Verdict.of("check_failed" if result.returncode else "passed", "script", output)
    else:
        verdict = import_module(REWARD_PARSER).read(workspace, output)
    return replace(verdict, started=result.returncode not in CANNOT_RUN)


def _copy_artifacts(artifacts: tuple[str, ...], submission: Submission, workspace: Workspace) -> None:
    """An artifact is more than its changes: it includes what the agent's image had there, and the agent left alone."""
    workspaces, brief = submission.workspaces, submission.task.brief
    if set(workspaces.root(brief.environment).layers) <= set(workspace.sandbox.plan.layers):
        return
    with workspaces.open(brief) as pristine:
        base = pristine.sandbox.view("/").base
        assert base is not None
        for artifact in artifacts:
            # Where links loop, or are too many to resolve, the kernel would follow them out of the image.
            *names, name = links.in_image(base, artifact).split("/")[1:]
            with suppress(OSError), nofollow.entered(base, names) as folder:
                source = Path(nofollow.named(folder), name)
                if source.exists() and not source.is_symlink():
                    workspace.write_tree(Folder(source), artifact if source.is_dir() else posixpath.dirname(artifact))
