"""The reward file that a Harbor task's test.sh writes."""

import json
import math
from dataclasses import replace

from bench.core.verdict import Verdict
from bench.verify.filtering import REWARDS
from bench.workspace.workspace import Workspace

MAX_BYTES = 64 * 1024
DECIMALS = 4


def read(workspace: Workspace, output: str) -> Verdict:
    for name in ("reward.json", "reward.txt"):
        data = workspace.read(f"{REWARDS}/{name}", MAX_BYTES)
        if data is None:
            continue
        reward = parse_reward(name, data)
        if reward is None:
            return Verdict.of("no_reward", "script", f"{output}\n{name} holds no usable reward: {data[:200]!r}")
        score, detail = to_score(reward), output
        if b"," in data:
            detail += f"\n{name} holds {data[:2000].decode(errors='replace')}"
        elif score != reward:
            detail += f"\n{name} holds the reward {reward!r}."
        verdict = Verdict.of("passed" if reward >= 1 else "low_reward", "script", detail, reward=score)
        return replace(verdict, score=score)
    return Verdict.of("no_reward", "script", f"{output}\nThe script wrote no reward file in {REWARDS}.")


def to_score(reward: float) -> float:
    """All of a reward that is shared. Code that has read the tests may have written it, and digits can carry data."""
    if reward >= 1:
        return 1.0
    if reward <= 0:
        return 0.0
    return round(min(reward, 1 - 10**-DECIMALS), DECIMALS)


def parse_reward(name: str, data: bytes) -> float | None:
    """One finite number. Of several in reward.json, the one named `reward`, or else the lowest. `true` is 1."""
    try:
        rewards = json.loads(data, parse_int=float) if name.endswith(".json") else {"reward": float(data)}
    except (ValueError, RecursionError):
        return None
    if not isinstance(rewards, dict) or not rewards:
        return None
    if not all(isinstance(value, float | bool) and math.isfinite(value) for value in rewards.values()):
        return None
    return float(rewards.get("reward", min(rewards.values())))
