"""Where a terminal_task's agent works, and the layer that its checker installs its tools into."""

import glob
import posixpath
import re
import shlex
from dataclasses import replace

from bench.core.task import HOST, WORKSPACE, Environment, Script, SetupCommand
from bench.core.text import read_bytes
from bench.core.tree import Inline, Stack, Tree
from bench.formats.harbor import dockerfile, environments, guesses
from bench.formats.securebench.row import EVALUATOR, PackRow

_STOPS_AT_A_FAILURE = re.compile(rb"^set -[a-z]*e[a-z]*( -?o pipefail| pipefail)?$", re.MULTILINE)
# These fail without a network even when all is installed.
_ALWAYS_ONLINE = re.compile(
    rb"^[ \t]*(apt(-get)? update"
    rb"|(curl|wget) [^\n#;&|]*https://(?!localhost|127\.)[^\n#;&|]*\| *(ba)?sh\b[^\n#;&|\\]*)$",
    re.MULTILINE,
)


def agent(row: PackRow) -> Environment:
    folder, built = row.environment.workdir() or WORKSPACE, _built(row)
    # In SecureBench the workspace is a new folder that hides the image's, unless the row asks for the image's.
    hidden = row.image != HOST and not row.environment.flag("materialize_workdir_from_image")
    emptied = (SetupCommand(("rm", "-rf", folder), cwd="/", user="root"),) if hidden else ()
    return replace(built, workdir=folder, setup=(*built.setup, *emptied), fixed_paths=True)


def _built(row: PackRow) -> Environment:
    """The Terminal-Bench pack names images that no registry has, and keeps their Dockerfiles in docker/NAME."""
    recipe = row.config.manifest.parent / "docker" / posixpath.basename(row.fields.text("id")) / "Dockerfile"
    is_own = row.image and row.image == row.environment.text("image", "") and not row.options.image
    if is_own and ".." not in recipe.parts[-2:] and recipe.is_file() and not dockerfile.stored(row.image, row.options):
        return dockerfile.read(recipe, row.options).environment
    return Environment(row.image or HOST)


def warmed(row: PackRow, environment: Environment, check: Script, lane: Tree, name: str) -> tuple[Script, Tree]:
    """The check and its lane, with a warm layer if SecureBench would give the checker a network to install from."""
    path, online = row.eval_root / name, row.config.online_checkers
    if online is None:
        online = path.is_file() and guesses.downloads(path.parent, glob.escape(path.name))
    if not online or environment.image == HOST:
        return check, lane
    warming = lane
    if "SECUREBENCH_CHECKER_SCRIPT" in dict(check.env):
        script = read_bytes(path).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        # On an unsolved task a step may fail before all is installed, and the script must go on.
        warming = Stack((("", lane), ("", Inline.of({name: _STOPS_AT_A_FAILURE.sub(b":", script)}))))
        lane = Stack((("", lane), ("", Inline.of({name: _ALWAYS_ONLINE.sub(rb"\g<0> || true", script)}))))
    test = " ".join([*(f"{key}={shlex.quote(value)}" for key, value in check.env), shlex.join(check.command)])
    own, offline = environments.warmed(environment, warming, row.options.env, test=test, at=EVALUATOR)
    return replace(check, environment=own, env=offline + check.env), lane
