"""A pack's row, and what both families have in common: the environment and the agent's files."""

import json
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Limits
from bench.core.tree import Folder, Inline, Stack, Tree
from bench.formats.fields import Fields
from bench.formats.securebench.config import PackConfig, relative

EVALUATOR = "/opt/securebench/evaluator"
OWN = "securebench"  # the folder in the workspace that is the harness's


@dataclass(frozen=True)
class PackRow:
    """One line of tasks.jsonl, with the manifest's defaults filled in."""

    fields: Fields
    environment: Fields
    config: PackConfig
    options: SourceOptions
    public_root: Path
    eval_root: Path
    read_only: bool

    @property
    def image(self) -> str:
        return self.options.mapped(self.environment.text("image", ""))

    def limits(self, checker: Fields) -> Limits:
        own = self.environment.number("timeout_seconds") if "timeout_seconds" in self.environment else None
        agent = own or self.config.seconds or Limits().agent_seconds
        return Limits(agent, checker.number("timeout_seconds", own or Limits().verify_seconds))

    def files(self) -> tuple[Tree, tuple[str, ...]]:
        """All that the agent is handed, and the paths among it that it may not change."""
        public = {key: value for key, value in self.fields.table("input").data.items() if value is not None}
        values = {self.config.task_file: public} | {f"{OWN}/public/{key}.json": each for key, each in public.items()}
        texts = {name: json.dumps(value, indent=2, ensure_ascii=False) + "\n" for name, value in values.items()}
        parts: list[tuple[str, Tree]] = [("", Inline.of(texts))]
        taken, fixed = [self.config.task_file, OWN], [self.config.task_file]
        for asset in self.fields.tables("assets"):
            mount = relative(asset.only("path", "mount", "read_only"), "mount", relative(asset, "path"))
            for other in taken:
                if f"{mount}/".startswith(f"{other}/") or other.startswith(f"{mount}/"):
                    raise asset.error("mount", f"{mount} overlaps {other}; mount it somewhere else")
            parts.append(placed(existing(self.public_root, asset), mount))
            taken.append(mount)
            if asset.flag("read_only", self.read_only):
                fixed.append(mount)
        return Stack(tuple(parts)), tuple(fixed)

    def instruction(self, extra: str) -> str:
        """The instructions, and then the optional field, which SecureBench's agents read in the task file."""
        given = self.fields.table("input")
        if not given.text("instructions").strip():
            raise given.error("instructions", "is empty; write what the agent is to do")
        value = given.data.get(extra)
        more = json.dumps(value, indent=2, ensure_ascii=False) if isinstance(value, dict) else given.text(extra, "")
        return given.text("instructions") + (f"\n\n{extra.title()}:\n{more}" if more else "")


def existing(root: Path, table: Fields) -> Path:
    """The file or folder that the table's `path` names. A link could lead into another lane, or out of the pack."""
    path = root / relative(table, "path")
    if not os.path.lexists(path):
        raise table.error("path", f"{path} does not exist; give a path relative to {root.name}/")
    if os.path.realpath(path) != str(path) or any(each.is_symlink() for each in path.rglob("*")):
        raise table.error("path", f"{path} is, or holds, a symbolic link; put the file itself there")
    return path


def placed(path: Path, at: str) -> tuple[str, Tree]:
    """A part of a Stack, with the file or folder at that relative path."""
    if path.is_dir():
        return at, Folder(path)
    parent, name = posixpath.split(at)
    try:
        return parent, Folder(path) if name == path.name else Inline.of({name: boundary.admit(path).read_bytes()})
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from None
