"""A pack's manifest and rows, and what both families have in common: the environment and the agent's files."""

from __future__ import annotations

import json
import os
import posixpath
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.task import HOST, Limits, Task
from bench.core.text import read_jsonl
from bench.core.tree import Folder, Inline, Stack, Tree
from bench.formats.fields import Fields
from bench.formats.options import SourceOptions
from bench.formats.securebench.config import Config, relative
from bench.formats.yaml import read_yaml

EVALUATOR = "/opt/securebench/evaluator"
OWN = "securebench"  # the folder in the workspace that is the harness's


@dataclass(frozen=True)
class Row:
    """One line of tasks.jsonl, with the manifest's defaults filled in."""

    fields: Fields
    environment: Fields
    config: Config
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
            fixed += [mount] * asset.flag("read_only", self.read_only)
        return Stack(tuple(parts)), tuple(fixed)

    def instruction(self, extra: str) -> str:
        """The instructions, and then the optional field, which SecureBench's agents read in the task file."""
        given = self.fields.table("input")
        if not given.text("instructions").strip():
            raise given.error("instructions", "is empty; write what the agent is to do")
        value = given.data.get(extra)
        more = json.dumps(value, indent=2, ensure_ascii=False) if isinstance(value, dict) else given.text(extra, "")
        return given.text("instructions") + (f"\n\n{extra.title()}:\n{more}" if more else "")


def tasks(config: Config, options: SourceOptions) -> list[Task]:
    from bench.formats.securebench import repo_patch, terminal_task

    families = {"repo_patch": repo_patch.task, "terminal_task": terminal_task.task}
    manifest = Fields(read_yaml(config.manifest), config.manifest)
    if not manifest.text("id").strip():
        raise manifest.error("id", "is empty; give the pack a name")
    if type(manifest.data.get("version")) is not int:
        raise manifest.error("version", "must be a whole number, such as 1")
    defaults, roots, folder = (
        manifest.table("defaults"),
        manifest.table("asset_roots"),
        config.manifest.parent.resolve(),
    )
    public, hidden = folder / relative(roots, "public", "assets"), folder / relative(roots, "eval", "hidden")
    if public.is_relative_to(hidden) or hidden.is_relative_to(public):
        raise roots.error("eval", "overlaps the public root, so an asset could hand over a checker; keep them apart")
    read_only = manifest.table("asset_defaults").flag("read_only", True)
    origins = (config.tasks.resolve(), config.manifest.resolve(), *filter(os.path.exists, (public, hidden)))
    found = []
    for line, value in read_jsonl(config.tasks):
        fields = Fields(value, f"{config.tasks}:{line}")
        fields.encodable(*fields.data)
        if not fields.text("id").strip():
            raise fields.error("id", "is empty; give the task a name")
        family = (defaults if "family" in defaults and "family" not in fields else fields).choice("family", families)
        merged = {**defaults.table("environment").data, **fields.table("environment").data}
        row = Row(fields, Fields(merged, fields.where, "environment"), config, options, public, hidden, read_only)
        task = families[family](row)
        no_image = None if row.image else f"it names no environment.image; add one, or give --image {HOST}"
        found.append(replace(task, origins=(*origins, *task.origins), refusal=no_image or task.refusal))
    return found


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
