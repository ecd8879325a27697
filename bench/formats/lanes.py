"""A lane's folder as a tree whose scripts run, however they were saved."""

from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import decode, read_bytes
from bench.core.tree import Inline, Stack, Tree


def runnable(tree: Tree, folder: Path, *names: str) -> Tree:
    """The tree with these scripts as a shell needs them: it trips over a BOM, and over CRLF."""
    fixed = {}
    for name in names:
        if name.endswith(".py") or not (folder / name).is_file():
            continue
        data = read_bytes(folder / name)
        if name.endswith(".sh") or data.removeprefix(b"\xef\xbb\xbf").startswith(b"#!"):
            try:
                text = decode(data, name).encode()
            except InputError:
                continue  # a shell takes bytes in any other encoding as they are
            if text != data:
                fixed[name] = text
    return Stack((("", tree), ("", Inline.of(fixed)))) if fixed else tree
