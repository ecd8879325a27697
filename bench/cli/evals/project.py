"""The repository that `evals` works in: where its suites are, its plugin, and what of it no agent may read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError

MANIFEST, MARKETPLACE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"
_HISTORIES = (".git", ".hg", ".jj", ".sl", ".svn")


@dataclass(frozen=True)
class Project:
    root: Path  # relative to the current folder

    @classmethod
    def find(cls) -> "Project":
        """The nearest folder with suites, from the current one up to the top of its repository."""
        for folder in _upwards(Path.cwd()):
            if (folder / "evals/suites").is_dir():
                return cls(Path(os.path.relpath(folder)))
        raise InputError("evals/suites", "is not here or above; run this in the repository that has evals/ in it")

    @property
    def suites(self) -> Path:
        return self.root / "evals/suites"

    @property
    def fixtures(self) -> Path:
        return self.root / "evals/fixtures"

    @property
    def results(self) -> Path:
        return self.root / "evals/results"

    def plugin(self) -> Path | None:
        """The root, or a folder above it in the same repository."""
        folders = list(_upwards(self.root.resolve()))
        if not (folders[-1] / ".git").exists():
            folders = folders[:1]
        return next((folder for folder in folders if (folder / MANIFEST).is_file()), None)

    def why_no_plugin(self) -> str:
        root = self.root.resolve()
        if (root / MARKETPLACE).is_file():
            return f"{root} is a marketplace; name one of its plugins with --plugin DIR"
        return f"{root} has no {MANIFEST}; name one with --plugin DIR"

    def private(self, plugin: Path, mounted: Sequence[Path]) -> list[Path]:
        """What a plugin's folder would show besides the plugin: notes on the evals, old versions of them, and keys.

        What the operator mounts from there, such as an agent's script, stays within reach.
        """
        found = [path for top in (self.root, plugin) for path in (top / "evals").resolve().glob("*")]
        found += [*plugin.glob(".env*"), *(plugin / name for name in _HISTORIES)]
        # Blocking a link would hide what it leads to, which may be a part of the plugin or of the host.
        real = [path for path in found if path.exists() and not path.is_symlink()]
        return [path for path in real if not any(each.is_relative_to(path) for each in mounted)]


def _upwards(start: Path) -> Iterator[Path]:
    for folder in (start, *start.parents):
        yield folder
        is_fixture = any((above / "suites").is_dir() for above in folder.parents if above.name == "evals")
        if (folder / ".git").exists() and not is_fixture:
            return
