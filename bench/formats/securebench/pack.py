"""A pack: its manifest, and a task for each of its rows."""

import os
from collections.abc import Iterator
from dataclasses import replace

from bench.core.options import SourceOptions
from bench.core.task import HOST, Brief, Task
from bench.core.text import MAX_STREAMED, read_rows
from bench.formats.fields import Fields
from bench.formats.securebench import repo_patch, terminal_task
from bench.formats.securebench.config import PackConfig, relative
from bench.formats.securebench.row import PackRow
from bench.formats.securebench.yaml import read_yaml

FAMILIES = {"repo_patch": repo_patch.task, "terminal_task": terminal_task.task}


def tasks(config: PackConfig, options: SourceOptions) -> Iterator[Task]:
    manifest = Fields(read_yaml(config.manifest), config.manifest)
    if not manifest.text("id").strip():
        raise manifest.error("id", "is empty; give the pack a name")
    if type(manifest.data.get("version")) is not int:
        raise manifest.error("version", "must be a whole number, such as 1")
    defaults, roots = manifest.table("defaults"), manifest.table("asset_roots")
    folder = config.manifest.parent.resolve()
    public, hidden = folder / relative(roots, "public", "assets"), folder / relative(roots, "eval", "hidden")
    if public.is_relative_to(hidden) or hidden.is_relative_to(public):
        raise roots.error("eval", "overlaps the public root, so an asset could hand over a checker; keep them apart")
    read_only = manifest.table("asset_defaults").flag("read_only", True)
    origins = (config.tasks.resolve(), config.manifest.resolve(), *filter(os.path.exists, (public, hidden)))
    for place, value in read_rows(config.tasks, limit=MAX_STREAMED):
        fields = Fields(value, f"{config.tasks}{place}")
        fields.encodable(*fields.data)
        if not fields.text("id").strip():
            raise fields.error("id", "is empty; give the task a name")
        family = (defaults if "family" in defaults and "family" not in fields else fields).text("family")
        if refusal := _unsupported(family, fields):
            yield Task(fields.text("id"), "terminal_task", Brief(), (), origins=origins, refusal=refusal)
            continue
        merged = {**defaults.table("environment").data, **fields.table("environment").data}
        row = PackRow(fields, Fields(merged, fields.where, "environment"), config, options, public, hidden, read_only)
        task = FAMILIES[family](row)
        no_image = None if row.image else f"it names no environment.image; add one, or give --image {HOST}"
        yield replace(task, origins=(*origins, *task.origins), refusal=no_image or task.refusal)


def _unsupported(family: str, row: Fields) -> str | None:
    """What earlier versions of SecureBench had. It is no error, so that the packs beside this one still load."""
    if family not in FAMILIES:
        return f"its family {family} is not supported, only {' and '.join(FAMILIES)}"
    if family == "terminal_task" and "command" in row.table("eval").table("checker"):
        return "eval.checker.command is of an earlier SecureBench; give a source and a path instead"
    return None
