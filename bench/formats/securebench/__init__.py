"""SecureBench v1: a pack (manifest.yaml and tasks.jsonl), or a tester or review file that names one."""

import re
from collections.abc import Iterator
from pathlib import Path

from bench.core import boundary
from bench.core.options import SourceOptions
from bench.core.task import Task
from bench.core.text import read_text

MANIFEST, TASKS = "manifest.yaml", "tasks.jsonl"


def matches(path: Path) -> bool:
    if path.is_dir():
        return (path / MANIFEST).is_file() and (path / TASKS).exists()
    if path.name in (MANIFEST, TASKS):
        return (path.parent / MANIFEST).is_file()
    yaml = path.suffix.lower() in (".yaml", ".yml") and path.is_file()
    return yaml and bool(re.search(r"^ *[\"']?benchmark[\"']? *:", read_text(path), re.MULTILINE))


def load(path: Path, options: SourceOptions) -> Iterator[Task]:
    from bench.formats.securebench.config import PackConfig, read_config
    from bench.formats.securebench.pack import tasks

    folder = path if path.is_dir() else path.parent
    is_pack = path.is_dir() or path.name in (MANIFEST, TASKS)
    config = PackConfig(folder / MANIFEST, folder / TASKS) if is_pack else read_config(path)
    # As a suite may list tasks in the folder above its own, so a tester file may name a pack there.
    limits, above = boundary.current(), [] if is_pack else [folder.resolve().parent]
    limits.own += [limits.admit(each, *above) for each in (config.manifest, config.tasks)]
    pack = limits.admit(config.manifest.parent, *above)
    if pack in folder.resolve().parents:
        limits.project.append(pack)
    else:
        limits.own.append(pack)
    return tasks(config, options)
