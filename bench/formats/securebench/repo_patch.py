"""A pack's repo_patch: a test command runs on the changed checkout, and a protected path fails the trial."""

import re

from bench.core.task import (
    HOST,
    WORKSPACE,
    Brief,
    Copy,
    Environment,
    Policy,
    Script,
    SetupCommand,
    Solution,
    Step,
    Task,
)
from bench.core.tree import Commit, Inline, Stack
from bench.formats.fields import Fields
from bench.formats.securebench.row import EVALUATOR, OWN, PackRow
from bench.formats.swebench.scripts import DROP_LATER_COMMITS, paths
from bench.workspace import globs

PATCHES = ("setup_patch", "test_patch")

_TEST = f"""\
if changed=$(git status --porcelain -- . ":!$0" ':!{OWN}') && [ -z "$changed" ]; then
    echo "The candidate changed nothing."; exit 1
fi
for name in {" ".join(PATCHES)}; do
    [ ! -s {EVALUATOR}/$name ] || git apply --whitespace=nowarn {EVALUATOR}/$name
done
exec "$@"
"""


def task(row: PackRow) -> Task:
    given = row.fields.table("input").only("repo", "base_commit", "instructions", "hints")
    graded = row.fields.table("eval").only("tests", "candidate_policy", "gold_patch")
    tests = graded.table("tests").only("source", "command", "workdir", "timeout_seconds", *PATCHES)
    tests.choice("source", ("command",))
    if not (command := tests.texts("command")):
        raise tests.error("command", 'is missing or empty; give one like ["python", "-m", "pytest"]')
    if not (folder := tests.workdir() or row.environment.workdir()):
        raise row.environment.error("workdir", "is missing; give the checkout's folder here, or in eval.tests")
    repo, base = given.text("repo"), given.text("base_commit")
    if not re.fullmatch(r"\w[^\s:\0]*", base):
        raise given.error("base_commit", f"{base!r} cannot name a commit; give its hash")

    files, fixed = row.files()
    clone, refusal = row.options.clone(repo), None
    setup: tuple[SetupCommand | Copy, ...] = ()
    if clone:
        files = Stack((("", Commit(clone, base)), ("", files)))
    elif row.image != HOST:
        setup = (SetupCommand(("sh", "-ec", DROP_LATER_COMMITS, "sh", base), cwd=folder), Copy(files, WORKSPACE))
        files, fixed = Inline(), fixed if folder == WORKSPACE else ()
    elif not row.fields.tables("assets"):
        refusal = f"its checkout is in its image; with --image {HOST}, give --clones with a folder that holds {repo}"
    environment = Environment(row.image or HOST, folder, setup=setup, fixed_paths=True)
    gold = graded.text("gold_patch", "")
    patches = {name: _patch(tests, name) for name in PATCHES}
    return Task(
        id=row.fields.text("id"),
        family="repo_patch",
        brief=Brief(files, environment, row.limits(tests), git=not setup),
        steps=(Step(row.instruction("hints"), (Script(("sh", "-ec", _TEST, row.config.task_file, *command)),)),),
        evaluation=Inline.of(patches),
        evaluation_at=EVALUATOR,
        evaluation_copies=_written_by("".join(patches.values())),
        # On the host the assets may be the checkout itself, which is there to be changed.
        policy=_policy(graded.table("candidate_policy"), fixed if clone else fixed[:1]),
        reference=Solution(patch=_ended(gold).encode()) if gold.strip() else None,
        origins=(clone,) if clone else (),
        refusal=refusal,
    )


def _policy(table: Fields, fixed: tuple[str, ...]) -> Policy:
    table.only("allow_paths", "allow_sensitive_paths", "patch_preserved_paths")

    def patterns(key: str) -> tuple[str, ...]:
        """Theirs are fnmatch's, where * crosses folders and braces are plain."""
        return tuple(re.sub(r"\*+", "**", each).replace("{", "\\{").replace("**/", "***/") for each in table.texts(key))

    return Policy(
        rules=("git", "root", "harness", "securebench", "hooks"),
        allow=patterns("allow_paths"),
        unprotect=patterns("allow_sensitive_paths"),
        ignore=(*patterns("patch_preserved_paths"), *map(globs.escape, fixed)),
        on_protected="fail",
    )


def _patch(tests: Fields, key: str) -> str:
    if not isinstance(tests.data.get(key), dict):
        return _ended(tests.text(key, ""))
    inline = tests.table(key).only("source", "patch")
    inline.choice("source", ("inline",))
    return _ended(inline.text("patch"))


def _written_by(patch: str) -> tuple[str, ...]:
    """A plain unified diff has none of git's headers."""
    plain = re.findall(r"^\+\+\+ [^/\n\"]+/([^\t\r\n]+)", patch, re.MULTILINE)
    return tuple(dict.fromkeys([*paths(patch), *plain]))


def _ended(patch: str) -> str:
    return patch.removesuffix("\n") + "\n" if patch.strip() else ""
