"""A script in a fresh sandbox, which gives an exit status or a reward file."""

from __future__ import annotations

import json
import math
import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench.core.task import Script
from bench.core.text import clip
from bench.core.tree import Folder
from bench.core.verdict import Verdict
from bench.sandbox.plan import Volume
from bench.verify import carried
from bench.verify.carried import REWARDS
from bench.verify.submission import Submission
from bench.workspace import links, nofollow
from bench.workspace.stage import Workspace

REWARD_BYTES = 64 * 1024
OUTPUT_CHARACTERS = 200_000


def verify(check: Script, submission: Submission) -> Verdict:
    changes, denials = carried.changes(check, submission)
    if denials and submission.task.policy.on_protected == "fail":
        return replace(Verdict.of("protected_path", "script"), denials=denials)
    # A volume starts empty and hides what lies below it, so no reward can have been planted.
    volumes = (Volume(REWARDS),) if check.parser == "reward" else ()
    apart = check.artifacts is not None and check.environment is not None
    with submission.open(check.environment, volumes, () if apart else changes) as workspace:
        if apart:
            _copy_artifacts(check.artifacts or (), submission, workspace)
            workspace.apply(changes, submission.blobs)
            workspace.lay(submission.task.evaluation, submission.task.evaluation_at)
        verdict = _run(check, workspace, submission.task.brief.limits.verify_seconds)
    return replace(verdict, denials=denials)


def _run(check: Script, workspace: Workspace, seconds: float) -> Verdict:
    result = workspace.box.run(check.command, timeout=seconds, env=dict(check.env), merge=True)
    workspace.box.stop()  # nothing that the script left running has a later word
    output = clip(result.stdout.decode(errors="replace"), OUTPUT_CHARACTERS)
    if result.stopped:
        return Verdict.of("verify_timeout" if result.stopped == "timeout" else result.stopped, "script", output)
    if check.parser == "exit":
        return Verdict.of("check_failed" if result.returncode else "passed", "script", output)
    for name in ("reward.json", "reward.txt"):
        if (data := workspace.read(f"{REWARDS}/{name}", REWARD_BYTES)) is not None:
            return _rewarded(name, data, output)
    return Verdict.of("no_reward", "script", f"{output}\nThe script wrote no reward file in {REWARDS}.")


def _copy_artifacts(artifacts: tuple[str, ...], submission: Submission, workspace: Workspace) -> None:
    """An artifact is more than its changes: it includes what the agent's image had there, and the agent left alone."""
    stage, brief = submission.stage, submission.task.brief
    if set(stage.root(brief.environment).layers) <= set(workspace.box.plan.layers):
        return
    with stage.open(brief) as pristine:
        base = pristine.box.view("/").base
        assert base is not None
        for artifact in artifacts:
            # Where links loop, or are too many to resolve, the kernel would follow them out of the image.
            *names, name = links.in_image(base, artifact).split("/")[1:]
            with suppress(OSError), nofollow.entered(base, names) as folder:
                source = Path(nofollow.named(folder), name)
                if source.exists() and not source.is_symlink():
                    workspace.lay(Folder(source), artifact if source.is_dir() else posixpath.dirname(artifact))


def parse_reward(name: str, data: bytes) -> float | None:
    """One finite number. Of several in reward.json, the one named `reward`, or else the lowest."""
    try:
        rewards = json.loads(data, parse_int=float) if name.endswith(".json") else {"reward": float(data)}
    except (ValueError, RecursionError):
        return None
    if not isinstance(rewards, dict) or not rewards:
        return None
    if not all(isinstance(value, float) and math.isfinite(value) for value in rewards.values()):
        return None
    return float(rewards.get("reward", min(rewards.values())))


def _rewarded(name: str, data: bytes, output: str) -> Verdict:
    reward = parse_reward(name, data)
    if reward is None:
        return Verdict.of("no_reward", "script", f"{output}\n{name} holds no usable reward: {data[:200]!r}")
    verdict = Verdict.of("passed" if reward >= 1 else "low_reward", "script", output, reward=reward)
    return replace(verdict, score=min(max(reward, 0.0), 1.0))
