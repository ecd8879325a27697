"""A script in a fresh sandbox, which gives an exit status or a reward file."""

import hashlib
import math
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from bench.core.candidate import Change
from bench.core.deadline import Deadline
from bench.core.task import Script
from bench.core.text import clip
from bench.core.tree import EMPTY, Folder, Inline, Stack
from bench.core.verdict import Observation, Verdict
from bench.sandbox.plan import Volume
from bench.verify import CANNOT_RUN, OUTPUT_CHARACTERS, asking, runner_settings, witness
from bench.verify.filtering import REWARDS, filter_changes
from bench.verify.parsers import REWARD_PARSER
from bench.verify.runner_settings import SETTINGS
from bench.verify.submission import Submission
from bench.workspace import links, nofollow, trees
from bench.workspace.workspace import Workspace

# How pytest's summary and unittest name a test that failed. This only explains a failure, and decides nothing.
_FAILED_TEST = re.compile(r"^(?:FAILED|ERROR) (?=\S+::)(\S+)|^(?:FAIL|ERROR): (\w+ \([\w.]+\))", re.MULTILINE)


def verify(check: Script, submission: Submission) -> Verdict:
    if check.files != EMPTY:
        files = Stack((("", submission.task.evaluation), ("", check.files)))
        submission = replace(submission, task=replace(submission.task, evaluation=files))
    changes, denials = filter_changes(check, submission)
    restored = _dropped_step_files(submission, changes) if check.artifacts is None else {}
    digests = {path: hashlib.sha256(content).hexdigest() for path, content in restored.items()}
    intact = {change.path for change in submission.changes if change.digest == digests.get(change.path)}
    denials = tuple(denial for denial in denials if denial.target not in intact)
    if denials and submission.task.policy.on_protected == "fail":
        return replace(Verdict.of("protected_path", "script"), denials=denials)
    settings = runner_settings.changed(changes, submission.blobs, submission.task.policy)
    disabled = settings if SETTINGS in submission.withheld else {}
    changes = tuple(change for change in changes if change not in disabled)
    # A volume starts empty and hides what lies below it, so no reward can have been planted.
    volumes = (Volume(REWARDS),) if check.parser == "reward" else ()
    artifacts = check.artifacts if check.environment else None  # where the verifier has an image of its own

    def prepare(workspace: Workspace) -> None:
        if artifacts:
            _copy_artifacts(artifacts, submission, workspace)
        if restored:
            workspace.write_tree(Inline.of(restored))
        for change, content in disabled.items():
            if content is not None:
                folder, name = posixpath.split(change.path)
                workspace.write_tree(Inline.of({name: content}), folder)

    lane = submission.task.evaluation
    watched = witness.can_watch(check, lane, changes, submission.blobs)
    with submission.open(check.environment, volumes, changes, prepare, links_within=artifacts) as workspace:
        env = witness.install(workspace, dict(check.env)) if watched else dict(check.env)
        seconds = min(check.seconds or math.inf, submission.task.brief.limits.verify_seconds)
        run = partial(_run, check, workspace, env)
        if check.relay_env:
            verdict = asking.run(check, submission, workspace.sandbox, seconds, run)
        else:
            verdict = run({}, Deadline(seconds, clock=workspace.sandbox.conditions.clock))
        observed = witness.read(workspace, changes, lane) if watched else Observation()
    if settings and not disabled:
        observed = replace(observed, freedoms={"": frozenset([SETTINGS])})
    return replace(verdict, denials=denials, observed=observed)


def _dropped_step_files(submission: Submission, kept: Sequence[Change]) -> dict[str, bytes]:
    """What a step brings is captured with the agent's work. Where the policy drops it, the task's own is used."""
    steps = submission.task.steps[: len(submission.steps)]
    given = {entry.path: entry for step in steps for entry in trees.entries(step.files) if entry.kind == "file"}
    dropped = {change.path for change in submission.changes} - {change.path for change in kept}
    return {path: given[path].read() for path in sorted(dropped & given.keys())}


def _run(check: Script, workspace: Workspace, env: dict[str, str], more: dict[str, str], deadline: Deadline) -> Verdict:
    result = workspace.sandbox.run(check.command, env=env | more, merge=True, time_left=deadline.left)
    workspace.sandbox.stop()  # so that nothing which the script left running can change the reward
    output = clip(result.stdout.decode(errors="replace"), OUTPUT_CHARACTERS)
    if result.stopped:
        return Verdict.of("verify_timeout" if result.stopped == "timeout" else result.stopped, "script", output)
    if check.parser == "exit":
        verdict = Verdict.of("check_failed" if result.returncode else "passed", "script", output)
    else:
        verdict = import_module(REWARD_PARSER).read(workspace, output)
    failed = dict.fromkeys("".join(names) for names in _FAILED_TEST.findall(output))
    return replace(verdict, started=result.returncode not in CANNOT_RUN, failed_tests=tuple(failed))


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
