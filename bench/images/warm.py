"""Tell what a test script installed from what its tests left behind, so that a warm layer keeps only the first.

The control is to run the script again with no network, with only what it put in the installers' own folders. Whatever
else it then makes again did not come from the network, and it will make that once more when it grades.
"""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from bench.core.task import SetupCommand
from bench.images.copying import Writer
from bench.images.image import OFFLINE
from bench.sandbox import Sandbox
from bench.workspace import globs, links, nofollow

SECONDS = 1800

_INSTALLED = (
    "{,usr/}{bin,sbin,lib,lib32,lib64,libexec}",
    "usr/{share,include}",
    "usr/local/{bin,lib}",
    "etc/{alternatives,apk,apt,ld.so.cache,ld.so.conf.d,ssl}",
    "var/cache",
    "var/lib/{apk,apt,dnf,dpkg,rpm}",
    "{root,home/*}/.{bun,cache,cargo,gradle,local,m2,npm,nvm,rustup}",
)
_PACKAGES = ("site-packages", "node_modules")


class _Amount(NamedTuple):
    entries: int
    size: int
    has_packages: bool

    def covers(self, other: "_Amount") -> bool:
        """Whether this is roughly as much. A download that fails may still leave an empty file or folder."""
        return self.entries >= other.entries and 2 * self.size >= other.size


def left_by_tests(step: SetupCommand, done: Sandbox, control: Sandbox, unwanted: Collection[str]) -> set[str]:
    """The paths, relative to "/", to leave out of what the step wrote in `done`. `control` is a fresh sandbox."""
    first, second = done.view("/").upper, control.view("/").upper
    assert first is not None and second is not None
    changed = {path: _amount(first, path) for path in _changed(first, done.plan.layers, "", unwanted)}
    installed = [path for path, amount in changed.items() if amount.has_packages or globs.covers(_INSTALLED, path)]
    doubtful = changed.keys() - installed
    if not doubtful:
        return set()
    writer = Writer(control)
    for path in installed:
        *above, name = path.split("/")
        with nofollow.entered(first, above) as folder:
            writer.copy(folder, name, f"/{path}")
    control.run(step.argv, timeout=SECONDS, env=dict(OFFLINE + step.env), cwd=step.cwd, merge=True)
    control.stop()
    return {path for path in doubtful if _amount(second, path).covers(changed[path])}


def _changed(folder: int, below: Sequence[str], prefix: str, unwanted: Collection[str]) -> Iterator[str]:
    """Each file that was written or deleted, and each new folder as a whole. `below` are the image's folders here."""
    for name in os.listdir(nofollow.named(folder)):
        path, merged = prefix + name, links.descend(below, name)[1]
        if path in unwanted:
            continue
        if merged and _is_folder(folder, name) and not globs.covers(_INSTALLED, path):
            with nofollow.entered(folder, [name]) as inner:
                yield from _changed(inner, merged, f"{path}/", unwanted)
        else:
            yield path


def _amount(upper: int, path: str) -> _Amount:
    *above, name = path.split("/")
    try:
        with nofollow.entered(upper, above) as folder:
            found = list(_walk(folder, name, 0))
    except OSError:  # it is not there, or too deep for a layer
        found = []
    return _Amount(len(found), sum(size for _, size in found), any(name in _PACKAGES for name, _ in found))


def _walk(folder: int, name: str, depth: int) -> Iterator[tuple[str, int]]:
    found = os.stat(name, dir_fd=folder, follow_symlinks=False)
    yield name, found.st_size if stat.S_ISREG(found.st_mode) else 0
    if stat.S_ISDIR(found.st_mode) and depth < nofollow.MAX_DEPTH:
        with nofollow.entered(folder, [name]) as inner:
            for child in os.listdir(nofollow.named(inner)):
                yield from _walk(inner, child, depth + 1)


def _is_folder(folder: int, name: str) -> bool:
    return stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode)
