"""The rows of SWE-bench and of the data sets made after it, in their own image or on a local clone."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import PATH, Brief, Environment, Limits, SetupCommand, Shared, Solution, Step, Task
from bench.core.text import MAX_STREAMED, read_pieces, read_rows
from bench.core.tree import Commit, Inline
from bench.formats.fields import Fields
from bench.formats.refused import Refused
from bench.formats.swebench import family, logs, scripts
from bench.formats.swebench.family import Tests
from bench.workspace import globs, policy

LIMITS = Limits(agent_seconds=1800, verify_seconds=1800, memory_mb=8192, disk_mb=10240, processes=1024, output_mb=64)

_OWN_KEY = re.compile(r'"(instance_id|f2p_tests)"\s*:')


def matches(path: Path) -> bool:
    if not path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl")) or not path.is_file():
        return False
    overlapping = pairwise(chain([""], read_pieces(path, MAX_STREAMED)))
    return any(_OWN_KEY.search(before[-100:] + piece) for before, piece in overlapping)


def load(path: Path, options: SourceOptions) -> Iterator[Task]:
    for place, data in read_rows(path, "instance_id", MAX_STREAMED):
        row = Fields(data, f"{path}{place}")
        try:
            yield _task(row, options)
        except Refused as refusal:
            yield _refused(row, str(refusal))


def _refused(row: Fields, why: str) -> Task:
    """Enough of a task to be listed. Multi-SWE-bench's earlier rows have no id."""
    id = row.text("instance_id", "").strip() or "{}__{}-{}".format(*map(row.data.get, ("org", "repo", "number")))
    return Task(id, "repo_patch", Brief(limits=LIMITS), (Step(row.text("problem_statement", "")),), refusal=why)


def _task(row: Fields, options: SourceOptions) -> Task:
    if "model_patch" in row.data and "problem_statement" not in row:
        raise InputError(row.where, "is a prediction; give the rows as the source, and this as --agent replay:FILE")
    kind = family.family_of(row)
    id, repo, base = row.text("instance_id").strip(), row.text("repo"), row.text("base_commit")
    for key in ("instance_id", "problem_statement"):
        if not row.text(key).strip():
            raise row.error(key, "is empty; fill it in, or remove the row")
    if not re.fullmatch(r"[0-9a-f]{7,64}", base):
        raise row.error("base_commit", f"must be a commit's hash, not {base[:40]!r}")
    gold, test_patch = row.text("patch", ""), row.text("test_patch", "")
    tests = kind.tests(row)
    check = Shared(
        (f"{scripts.EVALUATION}/eval.sh",),
        f"swebench-{tests.dialect}",
        must_pass=_names(row, "FAIL_TO_PASS"),
        must_not_break=_names(row, "PASS_TO_PASS"),
    )
    clone, image = options.clone(repo), family.image_of(row, kind)
    # For --image-map to match, a row without an image has the name that SWE-bench's own tools would build it under.
    name = image or family.derived_image(row)
    refusal = None
    if not check.must_pass:
        refusal = "FAIL_TO_PASS is empty, so doing nothing would pass"
    elif options.clones and not clone:
        refusal = f"{options.clones} has no clone of {repo}; put one there, named {family.short_name(row)}"
    elif not (clone or image or options.mapped(name) != name):
        refusal = f"it names no image, and none is published for {repo}; add `image` to it, or use --clones or --image"

    brief, lane = _on_clone(clone, base, tests) if clone else (_in_image(name, base, tests, options), tests.lane)
    default = policy.default("repo_patch", (check,))
    return Task(
        id=id,
        family="repo_patch",
        brief=brief,
        steps=(Step(_instruction(row), (check,)),),
        evaluation=Inline.of(lane),
        evaluation_at=scripts.EVALUATION,
        evaluation_copies=tuple(scripts.paths(test_patch)),
        policy=replace(
            default,
            rules=default.rules if tests.dialect in logs.DIALECTS else (*default.rules, "swebench"),
            # What the real fix had to change, the agent may too: django/test/ is product code.
            unprotect=tuple(map(globs.escape, scripts.paths(gold))),
            # A file of the agent's where the tests add one would stop the whole test patch.
            ignore=tuple(map(globs.escape, scripts.added(test_patch))),
        ),
        reference=Solution(patch=gold.encode()) if gold.strip() else None,
        origins=(options.clones.resolve(), clone) if options.clones and clone else (),
        refusal=refusal,
    )


def _instruction(row: Fields) -> str:
    """SWE-rebench's `interface` has the new names that the tests use, which no agent could guess."""
    problem, interface = row.text("problem_statement"), row.text("interface", "").strip()
    return f"{problem}\n\nThe change must provide this interface:\n\n{interface}" if interface else problem


def _in_image(image: str, base: str, tests: Tests, options: SourceOptions) -> Brief:
    is_classic = tests.conda == (scripts.CONDA,)
    script = scripts.DROP_LATER_COMMITS if is_classic else scripts.DROP_LATER_COMMITS_KEEP_SUBMODULES
    drop_later_commits = SetupCommand(("sh", "-ec", script, "sh", base), cwd=scripts.TESTBED)
    # An image with conda activates its environment in .bashrc, which an agent's `sh -c` never reads.
    folders = [f"{conda}{folder}" for folder in ("/envs/testbed/bin", "/bin") for conda in tests.conda]
    env = (("PATH", ":".join([*folders, PATH])),) if folders and not options.image else ()
    environment = Environment(image, scripts.TESTBED, env=env, setup=(drop_later_commits,), fixed_paths=True)
    return Brief(environment=environment, limits=LIMITS, git=False)  # the image's repository stays, for its past


def _on_clone(clone: Path, base: str, tests: Tests) -> tuple[Brief, dict[str, str]]:
    # Nothing was installed from this checkout, and the tests must not import some other copy of the project.
    env = (("PYTHONPATH", scripts.IMPORT_PATH),) if tests.dialect in logs.DIALECTS else ()
    environment = Environment(workdir=scripts.TESTBED, env=env, fixed_paths=True)
    lane = tests.lane | {"eval.sh": scripts.outside_its_image(tests.lane["eval.sh"])}
    return Brief(Commit(clone, base), environment, LIMITS, git=True), lane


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
