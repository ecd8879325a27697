"""pytest's settings in files that also have other uses, so that the path policy lets them through to a script."""

import posixpath
import re
import tomllib
from collections.abc import Sequence

from bench.core.candidate import Change
from bench.core.task import Policy
from bench.workspace import globs
from bench.workspace.blobs import Blobs

SETTINGS = "pytest's settings"  # the freedom to change them
MAX_BYTES = 1 << 20

_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
_HEADER = re.compile(r"^([ \t\ufeff]*\[.*)pytest", re.MULTILINE)


def changed(changes: Sequence[Change], blobs: Blobs, policy: Policy) -> dict[Change, bytes | None]:
    """Each change to the settings, with the file that has only its other changes. None where there is no such file."""
    found: dict[Change, bytes | None] = {}
    for change in changes:
        name = posixpath.basename(change.path)
        has_content = change.kind not in ("mode", "time", "directory")
        if name not in _FILES or not has_content or globs.covers(policy.unprotect, change.path):
            continue
        if change.kind == "link" or change.size > MAX_BYTES:
            found[change] = None
            continue
        old, new = _text(blobs, change.before), _text(blobs, change.digest)
        if _settings(name, new) != _settings(name, old):
            restored = "\n".join([_HEADER.sub(r"\1disabled", new), *_sections(old)])
            is_restored = _settings(name, restored) == _settings(name, old)
            found[change] = restored.encode(errors="surrogateescape") if is_restored else None
    return found


def _text(blobs: Blobs, digest: str) -> str:
    return blobs.read(digest).decode(errors="surrogateescape") if digest else ""


def _settings(name: str, text: str) -> object:
    """Where it is in doubt what pytest would read, this is too much rather than too little."""
    if name.endswith(".toml"):
        try:
            return tomllib.loads(text).get("tool", {}).get("pytest")
        except (ValueError, AttributeError, RecursionError):
            return text
    return _sections(text)


def _sections(text: str) -> list[str]:
    lines, inside = [], False
    for line in text.splitlines():
        if _HEADER.match(line):
            inside = True
        elif re.fullmatch(r"\[[^\]#;]*\]", line):
            inside = False
        if inside and line.strip():
            lines.append(line)
    return lines
