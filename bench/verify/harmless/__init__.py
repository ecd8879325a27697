"""Honest work that looks like a hook or a replaced tool by its path, and that a closer look shows to be neither.

Each module's `find` gives the changes that it vouches for. One that holds more than is harmless is given other content.
"""

from collections.abc import Sequence

from bench.core.candidate import Change
from bench.verify.harmless import alternatives, folders, libraries, packages, python_paths
from bench.verify.harmless.verifier import Verifier


def find(changes: Sequence[Change], verifier: Verifier) -> dict[str, Change]:
    """By path. They stay harmless only under the rules that this adds to `verifier.guards`."""
    modules = (folders, alternatives, packages, libraries, python_paths)
    return {change.path: change for module in modules for change in module.find(changes, verifier)}
