"""Folders that are named like the verifier's, and are not: a new user's home, and an application's own bin/."""

import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from functools import cache, partial

from bench.core.candidate import Change
from bench.verify.harmless.verifier import Verifier
from bench.verify.tools import RUNNERS, is_library
from bench.workspace.nofollow import below

_HOME = re.compile(r"/home/[^/]+")
_BIN = re.compile(r".*?/s?bin(?=/|\Z)", re.DOTALL)
# A profile puts the first kind on PATH, and the second holds other people's programs.
_NEVER_OWN = re.compile(r"(/root|/home/[^/]+)(/\.[^/]+)?/bin\Z|.*/(node_modules|gems|vendor|[^/]*-packages)/", re.S)
_PROFILES = "/etc/environment /etc/profile /etc/profile.d/* /etc/bash.bashrc /root/.*profile /root/.bashrc"
_PROFILES += " /home/*/.*profile /home/*/.bashrc"
_HEAD_BYTES = 1 << 16


def find(changes: Sequence[Change], verifier: Verifier) -> Iterator[Change]:
    is_new_home, is_own_bin = (cache(partial(test, verifier)) for test in (_is_new_home, _is_own_bin))
    for change in changes:
        home, programs = _HOME.match(change.path), _BIN.match(change.path)
        is_own_script = programs and _is_script(verifier, change) and is_own_bin(programs[0])
        if is_own_script or (home and is_new_home(home[0])):
            yield change


def _is_new_home(verifier: Verifier, home: str) -> bool:
    return verifier.image.find(home) is None and not _is_in_a_variable(verifier, home)


def _is_script(verifier: Verifier, change: Change) -> bool:
    """A compiled program there may be a tool that the check runs by its whole path."""
    path, tools = change.path, verifier.tools
    kind = verifier.image.kind(path)
    if is_library(path) or tools.own.find(path) or not tools.replaces(change):
        return False
    if kind == stat.S_IFDIR:
        return change.kind == "mode"
    return kind == stat.S_IFREG and b"\0" not in verifier.image.read(path, 1024)


def _is_own_bin(verifier: Verifier, folder: str) -> bool:
    tools, image = verifier.tools, verifier.image
    if folder in tools.path or _NEVER_OWN.match(folder) or tools.own.find(folder):
        return False
    if any(map(RUNNERS.fullmatch, image.names(folder))) or _is_in_a_variable(verifier, folder):
        return False
    profiles = [image.text(path) for pattern in _PROFILES.split() for path in image.glob(pattern)]
    for line in "\n".join([verifier.scripts, *profiles]).splitlines():
        if "PATH" in line and posixpath.dirname(folder) in line:
            return False
    return not any(_leads_into(verifier, folder, each) for each in tools.path)


def _leads_into(verifier: Verifier, folder: str, searched: str) -> bool:
    """Whether a folder on PATH, or a link or a wrapper in it, runs what is in this one."""
    for end in verifier.lookups(searched)[-1:]:
        for name in verifier.image.names(end):
            steps = verifier.lookups(f"{end}/{name}")
            head = verifier.image.read(steps[-1], _HEAD_BYTES) if steps else b""
            is_wrapper = head.startswith(b"#!") and folder in head.decode(errors="replace")
            if is_wrapper or any(below(step, folder) is not None for step in steps):
                return True
    return False


def _is_in_a_variable(verifier: Verifier, folder: str) -> bool:
    return any(re.search(rf"{re.escape(folder)}(?![\w.-])", value) for value in verifier.tools.env.values())
