"""Image names, as Docker reads them: `ubuntu`, `ubuntu:latest` and `docker.io/library/ubuntu` are one image."""

import re
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.task import HOST

HUB = "docker.io"

_WORD = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_NAME = re.compile(
    rf"(?:(?P<registry>(?:localhost|{_WORD}\.[A-Za-z0-9]+|\[[0-9a-f:]+\])(?::[0-9]+)?|{_WORD}:[0-9]+)/)?"
    rf"(?P<repository>{_WORD}(?:/{_WORD})*)(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)


class Name(NamedTuple):
    registry: str
    repository: str
    reference: str  # a tag, or a digest

    def __str__(self) -> str:
        """The shortest spelling that keeps the tag."""
        path = f"{self.registry}/{self.repository}"
        if self.registry == HUB:
            short = self.repository.removeprefix("library/") if self.repository.count("/") == 1 else self.repository
            path = short if _parse(f"{short}:x") == (HUB, self.repository, "x") else path
        return f"{path}{'@' if ':' in self.reference else ':'}{self.reference}"


def parse(text: str) -> Name:
    if text == HOST:
        raise InputError(text, "stands for this machine's own programs; choose another name for an image")
    if name := _parse(text):
        return name
    raise InputError(repr(text[:100]), "is not an image name; write it like debian:12 or example.org/team/image:tag")


def same(one: str, other: str) -> bool:
    return _parse(one) is not None and _parse(one) == _parse(other)


def _parse(text: str) -> Name | None:
    match = _NAME.fullmatch(text) if len(text) <= 400 else None
    if not match:
        return None
    registry, repository = (match["registry"] or HUB).lower(), match["repository"]
    if registry in (HUB, "index.docker.io", "registry-1.docker.io"):
        registry, repository = HUB, repository if "/" in repository else f"library/{repository}"
    return Name(registry, repository, match["digest"] or match["tag"] or "latest")
