"""The shell scripts that a SWE-bench task needs and its row does not bring."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence

TESTBED = "/testbed"
CONDA = "/opt/miniconda3"
EVALUATION = "/evaluation"
REPLACEMENTS = "replacements"  # a folder in that, of blinded tests
IMPORT_PATH = f"{TESTBED}/src:{TESTBED}/lib:{TESTBED}"

# Some official images hold the whole upstream history, with the fix in it. The repository is written anew from what
# HEAD reaches, so that no branch, later tag, reflog or loose object comes along. Earlier tags stay, because projects
# work out their version from them. HEAD may be one commit past the base: the image's own set-up.
DROP_LATER_COMMITS = """\
# Remove every commit that came after this checkout from the repository.
if ! git merge-base --is-ancestor "$1" HEAD || [ "$(git rev-list --count "$1..HEAD")" -gt 1 ]; then
    echo "$PWD in this image is not a git checkout of $1; use this instance's image, or --clones" >&2
    exit 1
fi
git init -q --template= .bench-past
past=.bench-past/.git
echo HEAD | git pack-objects -q --revs --include-tag --delta-base-offset --window=0 $past/objects/pack/pack >/dev/null
git for-each-ref --merged HEAD --format='%(objectname) %(refname)' refs/tags >$past/packed-refs
git rev-parse HEAD >$past/refs/heads/main
echo 'ref: refs/heads/main' >$past/HEAD
[ ! -f .git/shallow ] || cp .git/shallow $past/
rm -rf .git
mv $past .git
rmdir .bench-past
git config user.name Developer
git config user.email developer@example.com
git config gc.auto 0
git reset -q
"""
# A script that builds the project may update its submodules, and git keeps those in the repository's own folder.
DROP_LATER_COMMITS_KEEP_SUBMODULES = DROP_LATER_COMMITS.replace(
    "rm -rf .git\n", "[ ! -d .git/modules ] || mv .git/modules $past/\nrm -rf .git\n"
)

_CLASSIC = """\
#!/bin/bash
set -uxo pipefail
source /opt/miniconda3/bin/activate && conda activate testbed
cd {testbed}
export LANG=C.UTF-8 LC_ALL=C.UTF-8 PYTHONIOENCODING=utf8 PYTHONPATH={imports}
for file in {files}; do git checkout {base} -- "$file" || rm -rf -- "$file"; done
git apply -v {evaluation}/test.patch || exit
: '>>>>> Start Test Output'
{command}
: '>>>>> End Test Output'
"""

_COMPOSED = """\
#!/bin/bash
set -xo pipefail
export LANG=C.UTF-8 LC_ALL=C.UTF-8
cd {testbed}
{before}
cd {testbed}
for file in {files}; do git checkout {base} -- "$file" || rm -rf -- "$file"; done
git apply -v {evaluation}/test.patch || exit
{build}
: '>>>>> Start Test Output'
{commands}
: '>>>>> End Test Output'
"""

_COMMANDS = {
    "django": "./tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1",
    "sympy": "PYTHONWARNINGS='ignore::UserWarning,ignore::SyntaxWarning' bin/test -C --verbose",
    "sphinx": "tox --current-env -epy39 -v --",
    "seaborn": "pytest --no-header -rA",
}
_INLINE = re.compile(r"(?ms)^git apply [^\n]*<< ?'(\w+)'\n(.*?\n)\1$")
_DATA = (".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml")


def classic(name: str, base: str, patch: str, command: str | None) -> dict[str, str]:
    """The evaluation lane for a row with no `eval_script`: the repository's runner, on the test patch's files."""
    files = [new for _, new in _headers(patch) if not new.endswith(_DATA)]
    if name == "django":
        files = [path.removesuffix(".py").removeprefix("tests/").replace("/", ".") for path in files]
    script = _CLASSIC.format(
        testbed=TESTBED,
        imports=IMPORT_PATH,
        evaluation=EVALUATION,
        files=shlex.join(paths(patch)),
        base=base,
        command=f"{command or _COMMANDS.get(name, 'pytest -rA')} {shlex.join(files)}".strip(),
    )
    return _lane(script, patch)


def composed(
    base: str, patch: str, before: Sequence[str], commands: Sequence[str], build: Sequence[str] = ()
) -> dict[str, str]:
    """The lane for a row that brings commands. The test patch is applied after `before`, and before `build`."""
    script = _COMPOSED.format(
        testbed=TESTBED,
        evaluation=EVALUATION,
        files=shlex.join(paths(patch)),
        base=base,
        before="\n".join(before),
        build="\n".join(build),
        commands="\n".join(commands),
    )
    return _lane(script, patch)


def outside_its_image(script: str) -> str:
    """The script as it must be to run on a clone. For Sphinx that takes Python 3.9, tox and tox-current-env.

    Sphinx's images have -rA written into their tox.ini, and some versions of that file replace PYTEST_ADDOPTS.
    tox also runs Python through a link of its own, which loses a virtual environment's packages.
    """
    packages = "$(python3 -c 'import site; print(site.getsitepackages()[0])')"
    return re.sub(r"(?m)^(tox (?!.*-rA).* --)(?= |$)", rf'PYTHONPATH="$PYTHONPATH:{packages}" \1 -rA', script)


def activation(installations: Sequence[str]) -> str:
    return " || ".join(f"source {folder}/bin/activate" for folder in installations) + " && conda activate testbed"


def targets(patch: str) -> list[str]:
    """The files that a test patch leaves for a runner to run."""
    deleted = {new for _, new in _headers(patch, r"\ndeleted file")}
    return [new for _, new in _headers(patch) if new not in deleted and not new.endswith(_DATA)]


def _lane(script: str, patch: str) -> dict[str, str]:
    return {"eval.sh": script, "test.patch": patch if patch.endswith("\n") else patch + "\n"}


def test_patches(lane: Mapping[str, str]) -> list[str]:
    """A classic row has its patch in a file, and a version 5 row in the script."""
    return [lane["test.patch"]] if "test.patch" in lane else [each[1] for each in _INLINE.findall(lane["eval.sh"])]


def with_tests(lane: Mapping[str, str], replaced: Collection[str], marker: str) -> dict[str, str]:
    """The lane with a patch that leaves these paths out. They are copied just before the tests start."""
    changed = dict(lane)
    for patch in test_patches(lane):
        parts = re.split(r"(?m)^(?=diff --git )", patch)
        rest = "".join(part for part in parts if not any(new in replaced for _, new in _headers(part)))
        changed = {name: text.replace(patch, rest) for name, text in changed.items()}
    copy = f"cp -R {EVALUATION}/{REPLACEMENTS}/. {TESTBED}/\n"
    script = changed["eval.sh"].replace("/test.patch || exit\n", "/test.patch\n")  # which may now be empty
    return changed | {"eval.sh": re.sub(rf"(?m)^(?=(:|echo) ['\"]{marker})", copy, script, count=1)}


def paths(patch: str) -> list[str]:
    return list(dict.fromkeys(path for pair in _headers(patch) for path in pair))


def added(patch: str) -> list[str]:
    return [new for _, new in _headers(patch, r"\n(?:new file|similarity index)")]


def _headers(patch: str, then: str = "$") -> list[tuple[str, str]]:
    """Each file's old and new path. git quotes a path that is not ASCII, and spells its bytes in octal."""
    pairs = re.findall(rf'^diff --git "?a/(.{{1,4096}}?)"? "?b/(.{{1,4096}}?)"?\r?{then}', patch, re.MULTILINE)
    return [(_unquoted(old), _unquoted(new)) for old, new in pairs]


def _unquoted(path: str) -> str:
    octets = re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), path.encode())
    return octets.decode(errors="replace")
