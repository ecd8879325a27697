"""Harbor's task folder, in which Terminal-Bench is published."""

from pathlib import Path

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import Task
from bench.core.text import read_toml


def matches(path: Path) -> bool:
    if not (path / "task.toml").is_file() or (path / "hidden").exists():
        return False
    if not any((path / name).is_dir() for name in ("environment", "tests", "solution", "steps")):
        return False
    try:
        return not {"family", "verify"} & read_toml(path / "task.toml").keys()
    except InputError:
        return True


def load(path: Path, options: SourceOptions) -> list[Task]:
    from bench.formats.harbor import folder  # every source is shown to `matches`, and few need all this

    return [folder.read(path, options)]
