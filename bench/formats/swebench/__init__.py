"""SWE-bench's rows, classic and version 5, in the official image or on a local clone."""

import json
import re
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import PATH, Brief, Environment, Limits, SetupCommand, Shared, Solution, Step, Task
from bench.core.text import read_rows, read_text
from bench.core.tree import Commit, Inline
from bench.formats.fields import Fields
from bench.formats.swebench import scripts
from bench.workspace import globs, policy

LIMITS = Limits(agent_seconds=1800, verify_seconds=1800, memory_mb=8192, disk_mb=10240, processes=1024, output_mb=64)

# The official images activate their environment in .bashrc, which an agent's `sh -c` never reads.
_PATH = f"/opt/miniconda3/envs/testbed/bin:/opt/miniconda3/bin:{PATH}"

# Upstream names a parser after each repository. These are the ones that differ, with all the names of each.
_DIALECTS = {
    "pytest": "pytest astroid flask marshmallow pvlib pvlib-python pyvista sqlfluff xarray",
    "options": "pytest_options pydicom requests pylint",
    "v2": "pytest_v2 astropy scikit scikit-learn sphinx",
    **{name: name for name in ("django", "matplotlib", "seaborn", "sympy")},
}
_DIALECT = {name: dialect for dialect, names in _DIALECTS.items() for name in names.split()}


def matches(path: Path) -> bool:
    named = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl"))
    return named and path.is_file() and bool(re.search(r'"instance_id"\s*:', read_text(path)))


def load(path: Path, options: SourceOptions) -> list[Task]:
    return [_task(Fields(row, f"{path}{place}"), options) for place, row in read_rows(path, "instance_id")]


def _task(row: Fields, options: SourceOptions) -> Task:
    if "model_patch" in row.data and "problem_statement" not in row:
        raise InputError(row.where, "is a prediction; give the rows as the source, and this as --agent replay:FILE")
    id, repo, base = row.text("instance_id").strip(), row.text("repo"), row.text("base_commit")
    for key in ("instance_id", "problem_statement"):
        if not row.text(key).strip():
            raise row.error(key, "is empty; fill it in, or remove the row")
    if not re.fullmatch(r"[0-9a-f]{7,64}", base):
        raise row.error("base_commit", f"must be a commit's hash, not {base[:40]!r}")
    gold = row.text("patch", "")
    tests = row.text("test_patch", "") if "eval_script" in row else row.text("test_patch")
    parser = row.text("log_parser", None)
    dialect = _DIALECT.get(parser.removeprefix("parse_log_")) if parser else _DIALECT.get(_name(repo), "pytest")

    evaluation = {"eval.sh": row.text("eval_script", "")}
    if not evaluation["eval.sh"]:
        evaluation = scripts.classic(_name(repo), base, tests, row.text("test_cmd", None))
    check = Shared(
        (f"{scripts.EVALUATION}/eval.sh",),
        f"swebench-{dialect}",
        must_pass=_names(row, "FAIL_TO_PASS"),
        must_not_break=_names(row, "PASS_TO_PASS"),
    )
    clone = options.clone(repo)
    refusal = None
    if dialect is None or row.text("eval_type", "pass_and_fail") != "pass_and_fail":
        refusal = f"its logs need {parser}, and only those of the Python repositories can be read"
    elif not check.must_pass:
        refusal = "FAIL_TO_PASS is empty, so doing nothing would pass"
    elif options.clones and not clone:
        refusal = f"{options.clones} has no clone of {repo}; put one there, named {_name(repo)}"

    return Task(
        id=id,
        family="repo_patch",
        brief=_on_clone(clone, base) if clone else _in_image(row.text("image", "") or _image(id), base, options),
        steps=(Step(row.text("problem_statement"), (check,)),),
        evaluation=Inline.of(evaluation),
        evaluation_at=scripts.EVALUATION,
        evaluation_copies=tuple(scripts.paths(tests)),
        policy=replace(
            policy.default("repo_patch", (check,)),
            # What the real fix had to change, the agent may too: django/test/ is product code.
            unprotect=tuple(map(globs.escape, scripts.paths(gold))),
            # A file of the agent's where the tests add one would stop the whole test patch.
            ignore=tuple(map(globs.escape, scripts.added(tests))),
        ),
        reference=Solution(patch=gold.encode()) if gold.strip() else None,
        origins=(options.clones.resolve(), clone) if options.clones and clone else (),
        refusal=refusal,
    )


def _in_image(image: str, base: str, options: SourceOptions) -> Brief:
    forget = SetupCommand(("sh", "-ec", scripts.FORGET_THE_FUTURE, "sh", base), cwd=scripts.TESTBED)
    env = () if options.image else (("PATH", _PATH),)
    environment = Environment(image, scripts.TESTBED, env=env, setup=(forget,), fixed_paths=True)
    return Brief(environment=environment, limits=LIMITS, git=False)  # the image's repository stays, for its past


def _on_clone(clone: Path, base: str) -> Brief:
    # Nothing was installed from this checkout, and the tests must not import some other copy of the project.
    env = (("PYTHONPATH", scripts.IMPORT_PATH),)
    return Brief(Commit(clone, base), Environment(workdir=scripts.TESTBED, env=env, fixed_paths=True), LIMITS, git=True)


def _image(id: str) -> str:
    return f"swebench/sweb.eval.x86_64.{id.lower().replace('__', '_1776_')}:latest"


def _name(repo: str) -> str:
    return repo.rpartition("/")[2]


def _names(row: Fields, key: str) -> tuple[str, ...]:
    """A list of tests, or that list encoded once more as JSON."""
    if key not in row:
        raise row.error(key, "is missing; add it, as a list of tests")
    if isinstance(row.data[key], str):
        try:
            row = Fields({key: json.loads(row.data[key])}, row.where)
        except (ValueError, RecursionError):
            raise row.error(key, "must be a list of tests, or a string that holds one as JSON") from None
    return row.texts(key)
