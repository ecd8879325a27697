"""An image, as the store records it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bench.core.task import Variables

# What tells installers to make do with a warm layer
OFFLINE = (
    ("UV_OFFLINE", "1"),
    ("PIP_RETRIES", "0"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_offline", "true"),
)


class Layer(NamedTuple):
    digest: str  # the SHA-256 of its tar archive without compression, so that it is the same however it came
    size: int  # about what it takes on disk, unpacked

    @classmethod
    def of(cls, row: Any) -> Layer:
        digest, size = row
        if not re.fullmatch("[0-9a-f]{64}", digest):  # it becomes a file's name
            raise ValueError(digest)
        return cls(digest, int(size))


@dataclass(frozen=True)
class Image:
    layers: tuple[Layer, ...] = ()  # the lowest first
    env: Variables = ()
    workdir: str | None = None
    user: str | None = None
    # These count only through the set-up steps that a Harbor task makes of them, so they are no part of the digest.
    entrypoint: tuple[str, ...] = ()
    shell: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()  # its ONBUILD instructions

    @classmethod
    def of(cls, record: Any) -> Image:
        env = tuple((str(name), str(value)) for name, value in record["env"])
        lists = (tuple(map(str, record.get(name, ()))) for name in ("entrypoint", "shell", "triggers"))
        return cls(tuple(map(Layer.of, record["layers"])), env, record["workdir"], record["user"], *lists)

    @property
    def digest(self) -> str:
        return fingerprint([layer.digest for layer in self.layers], self.env, self.workdir, self.user)


def architecture() -> str:
    """This machine's, as container images name it."""
    machine = os.uname().machine
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def total(layers: Sequence[Layer]) -> int:
    return sum(layer.size for layer in set(layers))


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
