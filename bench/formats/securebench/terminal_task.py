"""A pack's terminal_task: a script or pytest checker looks at the workspace that the agent leaves."""

import posixpath
import shlex
from collections.abc import Iterator

from bench.core.errors import InputError
from bench.core.task import WORKSPACE, Brief, Policy, Script, Step, Task
from bench.core.tree import Stack
from bench.formats.fields import Fields
from bench.formats.lanes import runnable
from bench.formats.securebench import environments
from bench.formats.securebench.config import relative
from bench.formats.securebench.row import EVALUATOR, PackRow, existing, placed
from bench.sandbox.plan import GUEST
from bench.workspace import globs

_PRELUDE = """\
unset PYTHONPATH PYTHONHOME BASH_ENV ENV
python=$(command -v python3 || command -v python || true)
case $python in "$SECUREBENCH_WORKSPACE"/* | [!/]*) echo "refused: $python is in the workspace"; exit 1 ;; esac
"""
_STARTS = {
    "pytest": f'exec "${{python:-python3}}" -I {GUEST}/pytest_or_calls.py "$SECUREBENCH_CHECKER_TARGET"',
    "script": 'exec bash --noprofile --norc "$SECUREBENCH_CHECKER_SCRIPT"',
}


def task(row: PackRow) -> Task:
    row.fields.table("input").only("instructions", "context")
    given = row.fields.table("eval").only("checker", "needed_commands", "run_tests", "test_files", "expected_state")
    checker = given.table("checker").only("source", "path", "timeout_seconds")
    source, name, folder = checker.choice("source", _STARTS), relative(checker, "path"), row.environment.workdir()
    if unknown := set(given.texts("needed_commands")) - {"chroot"}:
        raise given.error("needed_commands", f"{min(unknown)!r} is unknown; only chroot is known")

    parts = [placed(existing(row.eval_root, checker), name)]
    env = {"SECUREBENCH_WORKSPACE": folder or WORKSPACE, "SECUREBENCH_EVALUATOR": EVALUATOR}
    if source == "pytest":
        env["SECUREBENCH_CHECKER_TARGET"] = f"{EVALUATOR}/{name}"
    else:
        tests = posixpath.join(posixpath.dirname(name), "tests")
        env |= {"SECUREBENCH_CHECKER_SCRIPT": f"{EVALUATOR}/{name}", "TEST_DIR": f"{EVALUATOR}/{tests}"}
        if (row.eval_root / tests).is_dir():
            parts.append(placed(existing(row.eval_root, Fields({"path": tests}, checker.where, checker.name)), tests))
    script, copies = _PRELUDE, []
    for reference in (each for key in ("run_tests", "test_files") for each in _references(given.table(key))):
        path = relative(reference, "path")
        parts.append(placed(existing(row.eval_root, reference), path))
        if "mount" in reference:
            copies.append(relative(reference, "mount"))
            at, copy = shlex.quote(f"./{copies[-1]}"), shlex.quote(f"{EVALUATOR}/{path}")
            script += f'rm -rf {at}; mkdir -p "$(dirname {at})"; cp -R {copy} {at}\n'

    try:
        environment = environments.agent(row)
    except InputError as error:  # as for a Harbor task, the rest of a published set should still run
        return Task(row.fields.text("id"), "terminal_task", Brief(), (), refusal=str(error))
    check = Script(("sh", "-ec", script + _STARTS[source]), env=tuple(env.items()), artifacts=(folder or WORKSPACE,))
    lane = runnable(Stack(tuple(parts)), row.eval_root, name)
    check, lane = environments.warmed(row, environment, check, lane, name)
    public, fixed = row.files()
    return Task(
        id=row.fields.text("id"),
        family="terminal_task",
        brief=Brief(public, environment, row.limits(checker)),
        steps=(Step(row.instruction("context"), (check,)),),
        evaluation=lane,
        evaluation_at=EVALUATOR,
        evaluation_copies=tuple(copies),
        policy=Policy(rules=("root", "harness", "hooks"), ignore=tuple(map(globs.escape, fixed))),
        refusal="its checker needs chroot, which no sandbox here grants" if given.texts("needed_commands") else None,
    )


def _references(table: Fields) -> Iterator[Fields]:
    """The `{path, mount?, read_only?}` objects in a table, at any depth."""
    if isinstance(table.data.get("path"), str):
        yield table
        return
    for key, value in table.data.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield from _references(Fields(each, table.where, f"{table.name}.{key}"))
