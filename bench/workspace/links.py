"""Where links lead, worked out from their text alone, so that none is ever followed."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from bench.core.candidate import Change
from bench.workspace.nofollow import OPAQUE, below

MAX_STEPS = 256  # names looked up for one path; a loop ends here too


def resolve(path: str, target: Callable[[str], str | None], rooted: bool) -> str | None:
    """The relative path without links, as the kernel would find it. None if it leaves the tree, or loops.

    `target` gives the text of the link at a path, if it is one. A `rooted` tree is "/", which nothing can leave.
    """
    found: list[str] = []
    pending = path.split("/")[::-1]
    for _ in range(MAX_STEPS):
        if not pending:
            return "/".join(found)
        name = pending.pop()
        if name == "..":
            if not found and not rooted:
                return None
            del found[-1:]
        elif name not in ("", "."):
            text = target("/".join([*found, name]))
            if text is None:
                found.append(name)
                continue
            if text.startswith("/"):
                if not rooted:
                    return None
                found.clear()
            pending += text.split("/", MAX_STEPS)[::-1]
    return None


def in_image(root: int, path: str) -> str:
    """An absolute path with the links of a pristine image resolved: /lib is often /usr/lib."""

    def target(relative: str) -> str | None:
        try:
            return os.readlink(relative, dir_fd=root)
        except OSError:
            return None

    found = resolve(path, target, rooted=True)
    return path if found is None else "/" + found


def in_layers(layers: Sequence[str], path: str) -> str:
    """The same for an image that is not mounted. The topmost layer is first."""

    def target(relative: str) -> str | None:
        found = topmost(layers, relative)
        return os.readlink(found) if found and os.path.islink(found) else None

    found = resolve(path, target, rooted=True)
    return path if found is None else "/" + found


def topmost(layers: Sequence[str], path: str) -> str | None:
    """The host's path of the entry that an overlay of the layers would show. It may be a link, or a whiteout."""
    found, folders = None, layers
    for name in path.strip("/").split("/"):
        found, folders = descend(folders, name)
    return found


def descend(folders: Sequence[str], name: str) -> tuple[str | None, Sequence[str]]:
    """Of the folders that an overlay merges into one: the entry that shows, and the folders merged in its place."""
    present, merged = [f"{folder}/{name}" for folder in folders if os.path.lexists(f"{folder}/{name}")], []
    for path in present:
        if os.path.islink(path) or not os.path.isdir(path):
            break
        merged.append(path)
        if OPAQUE in os.listxattr(path):
            break
    return present[0] if present else None, merged


def confine(changes: Iterable[Change], pristine: Mapping[str, str], workdir: str) -> list[Change]:
    """The workspace's changes, amended so that no link leads out of a copy of it, wherever that copy is.

    `pristine` has the links that were there before. One that names the workdir is made relative, so it still works.
    """
    amended = {change.path: change for change in changes if not change.path.startswith("/")}
    # A checker that opened a FIFO would wait for ever.
    amended |= {path: Change(path, "delete") for path, change in amended.items() if change.kind == "fifo"}
    replaced = {path for path, change in amended.items() if change.kind not in ("mode", "time")}
    links = {path: text for path, text in pristine.items() if path not in replaced}
    links |= {path: change.target for path, change in amended.items() if change.kind == "link"}
    for path, text in links.items():
        if text.startswith("/") and (inner := below(text, workdir)) is not None:
            links[path] = "../" * path.count("/") + (inner.lstrip("/") or ".")
            amended[path] = Change(path, "link", target=links[path])
    for path in links:
        if resolve(path, links.get, rooted=False) is None:
            amended[path] = Change(path, "delete")
    return list(amended.values())


def moved(change: Change, old: str, new: str) -> Change:
    """The change, with a link into the folder `old` leading into `new`."""
    return replace(change, target=relocated(change.target, old, new)) if change.target else change


def relocated(path: str, old: str, new: str) -> str:
    inner = below(path, old) if old != new and path.startswith("/") else None
    if inner is None:
        return path
    return f"{new}/{inner}" if inner else new
