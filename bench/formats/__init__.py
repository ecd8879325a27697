"""From a source to tasks. Nothing above this package asks where a task came from.

A format is a module here, imported when it is needed, with `matches(path) -> bool` and
`load(path, options) -> list[Task]`. The first that matches a path reads it. A suite only lists other sources.
"""

from bench.formats.options import SourceOptions
from bench.formats.sources import Selection, load, select

FORMATS = {
    "harbor": "a Harbor task's folder",
    "native": "a folder with a task.toml",
    "suite": "a suite (.toml)",
    "securebench": "a SecureBench pack (manifest.yaml)",
    "exercism": "an Exercism exercise (a folder with .meta/config.json)",
    "swebench": "SWE-bench rows (.json, .jsonl)",
    "humaneval": "HumanEval (.jsonl)",
    "markdown": "a behavioural suite (.md)",
}

__all__ = ["FORMATS", "Selection", "SourceOptions", "load", "select"]
