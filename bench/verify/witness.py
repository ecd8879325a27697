"""Which tests a script ran. `guest.witness` notes them from inside each Python."""

import posixpath
import re
from collections.abc import Sequence

from bench.core.candidate import Change
from bench.core.task import Script
from bench.core.tree import Tree
from bench.core.verdict import Observation
from bench.sandbox import FILES
from bench.verify import guest_source
from bench.verify.parsers import MAX_BYTES
from bench.workspace import trees
from bench.workspace.blobs import Blobs
from bench.workspace.workspace import Workspace

LOG = "tests-run"


def can_watch(check: Script, lane: Tree, changes: Sequence[Change], blobs: Blobs) -> bool:
    """The witness comes in through PYTHONPATH. A shell script that reads that variable might then act differently.

    That goes for the candidate's too, if the task's own scripts run it.
    """
    scripts = [entry.read() for entry in trees.entries(lane) if entry.path.endswith(".sh") and entry.size <= MAX_BYTES]
    text = b"\n".join([*scripts, " ".join(check.command).encode(errors="replace")])
    named = set(re.findall(r"[\w.-]+\.sh\b", text.decode(errors="replace"))) - _names(lane)
    called = [each for each in changes if posixpath.basename(each.path) in named and 0 < each.size <= MAX_BYTES]
    return b"PYTHONPATH" not in text and not any(b"PYTHONPATH" in blobs.read(each.digest) for each in called)


def install(workspace: Workspace, env: dict[str, str]) -> dict[str, str]:
    """Returns the script's variables."""
    sandbox = workspace.sandbox
    sandbox.put(LOG, b"", 0o666)
    module = sandbox.put("sitecustomize.py", guest_source("witness"))
    before = (sandbox.env | env).get("PYTHONPATH")
    return env | {"PYTHONPATH": ":".join(filter(None, (posixpath.dirname(module), before)))}


def read(workspace: Workspace, changes: Sequence[Change], lane: Tree) -> Observation:
    log = workspace.read(f"{FILES}/{LOG}", MAX_BYTES) or b""
    ran = frozenset(filter(None, log.decode(errors="replace").split("\n")))
    given = _names(lane)

    def names(new: bool) -> frozenset[str]:
        paths = (change.path for change in changes if change.new == new and change.kind != "time")
        return frozenset(map(posixpath.basename, paths)) - given

    return Observation(ran=ran, created=names(new=True), edited=names(new=False))


def _names(lane: Tree) -> set[str]:
    return {posixpath.basename(entry.path) for entry in trees.entries(lane)}
