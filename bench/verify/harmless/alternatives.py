"""What `update-alternatives` does: links in /etc/alternatives, and its notes of the choices."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial

from bench.core.candidate import Change
from bench.verify.harmless.verifier import Verifier
from bench.verify.tools import RUNNERS, is_library

LINKS, NOTES = "/etc/alternatives", "/var/lib/dpkg/alternatives"

_FOR_PEOPLE = re.compile(r"editor|pager|www-browser|x-[\w-]+|.*\.\d\w*\.gz")  # the last are manual pages
_CHOOSES = r"update-alternatives\b(?![^\n;&|]*--(query|display|list|get-selections))"


def find(changes: Sequence[Change], verifier: Verifier) -> Iterator[Change]:
    choices = cache(partial(_choices, verifier))
    for change in changes:
        folder, name = posixpath.split(change.path)
        if folder == NOTES and change.kind != "link" and not verifier.runs(_CHOOSES):
            yield change  # nothing acts on them unless a choice is made again
        elif folder == LINKS and change.kind in ("link", "delete"):
            is_offered = change.target in choices()[name] and _is_sound(verifier, name, change.target)
            if _FOR_PEOPLE.fullmatch(name) or is_offered or _is_unprotected(verifier, name):
                yield change


def _is_unprotected(verifier: Verifier, name: str) -> bool:
    """The candidate could as well have replaced the file that the link leads to."""
    end = [] if RUNNERS.fullmatch(name) else verifier.lookups(f"{LINKS}/{name}")[-1:]
    return bool(end and verifier.image.find(end[0])) and not verifier.tools.replaces(Change(end[0], "write"))


def _is_sound(verifier: Verifier, name: str, target: str) -> bool:
    """Whether the target is an unchanged file of the image. A runner must lie where its libraries are protected."""
    end = verifier.resolve(target)
    if end is None or verifier.is_changed(end) or not verifier.image.find(end):
        return False
    return not RUNNERS.fullmatch(name) or posixpath.dirname(end) in verifier.tools.path or is_library(end)


def _choices(verifier: Verifier) -> dict[str, set[str]]:
    """For each link, the targets that the image has registered.

    A note has the mode, the main link, and a name and a link for each follower. After a blank line, each choice has its
    target, its priority and its followers' targets.
    """
    found = defaultdict(set)
    for path in verifier.image.glob(f"{NOTES}/*"):
        head, _, rest = verifier.image.text(path).partition("\n\n")
        names, lines = [posixpath.basename(path), "", *head.split("\n")[2::2]], rest.split("\n")
        for place, line in enumerate(lines):
            found[names[place % len(names)]].add(line)
    return found
