"""Where a Harbor task's agent works, and where its verifier runs."""

import posixpath
from dataclasses import replace
from pathlib import Path

from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import HOST, WORKSPACE, Copy, Environment, SetupCommand, Variables
from bench.core.tree import EMPTY, Stack, Tree
from bench.formats.fields import Fields
from bench.formats.harbor import dockerfile
from bench.formats.harbor.config import TaskConfig
from bench.images.image import Image
from bench.images.store import ImageStore

TESTS = "/tests"
# The #! line decides, as in Harbor. A script without one is bash's, where there is a bash.
_TEST = f'chmod +x {TESTS}/test.sh; exec "$(command -v bash || echo sh)" -c {TESTS}/test.sh'
TEST = ("sh", "-c", _TEST)

_LOGS = Copy(Stack(tuple((name, EMPTY) for name in ("agent", "artifacts", "verifier"))), "/logs")
_WARM = """# run tests/test.sh once, and keep what it installs in a layer for the verifier alone
({test})
if [ -d /etc/apt/apt.conf.d ]; then echo 'Acquire::Retries "0";' > /etc/apt/apt.conf.d/99offline; fi
exit 0"""
_SCRATCH = (TESTS, "/logs", "/tmp", "/var/tmp", "/var/log", "/run")
_OFFLINE = (
    ("UV_OFFLINE", "1"),
    ("PIP_RETRIES", "0"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_offline", "true"),
)


def agent(folder: Path, config: TaskConfig, options: SourceOptions) -> Environment:
    recipe, built = folder / "environment/Dockerfile", _built(folder / "environment", config.environment, options)
    if built is None:
        raise InputError(recipe, "is missing, and task.toml names no docker_image; add one of them")
    environment = _configured(built, config, config.environment)
    if environment.image != HOST:
        return replace(environment, user=_user(config.agent) or environment.user, setup=(*environment.setup, _LOGS))
    for step in environment.setup:
        if isinstance(step, Copy) and not Path(step.dest).is_relative_to(environment.workdir or WORKSPACE):
            raise InputError(recipe, f"a COPY to {step.dest} needs an image: `host` is writable only in WORKDIR")
    return replace(environment, user=None)


def verifier(folder: Path, config: TaskConfig, options: SourceOptions, agents: Environment) -> tuple[Environment, bool]:
    """The environment, and whether its image holds the tests itself."""
    built = _built(folder / "tests", config.verifier_environment, options) if config.separate else None
    if built and agents.image == HOST:
        raise InputError(folder / "task.toml", "the verifier has an image of its own, which `host` cannot stand in for")
    if built:
        environment = _configured(replace(built, setup=(*built.setup, _LOGS)), config, config.verifier_environment)
    else:
        environment = _configured(agents, config, config.verifier_environment)
    user = _user(config.verifier)
    if user is None and not built and _user(config.agent):
        own = _built(folder / "environment", config.environment, options)
        user = (own and own.user) or "root"
    return environment if agents.image == HOST else replace(environment, user=user or environment.user), bool(built)


def warmed(
    environment: Environment, tests: Tree, granted: Variables, *, test: str = _TEST, at: str = TESTS
) -> tuple[Environment, Variables]:
    """With one more layer: what test.sh installs when it runs once, online, on an unsolved task.

    Also the variables that tell installers to make do with that. For another format, `test` is the shell command that
    runs its tests, and `at` is their folder.
    """
    if environment.image == HOST:
        return environment, _OFFLINE
    workdir = environment.workdir or WORKSPACE
    # The tests run too, and what they do to the work must not stay. But a home folder holds the installers' caches.
    discard = _SCRATCH if workdir == "/root" else (workdir, *_SCRATCH)
    # A layer is stored and passed around, so no variable of the host goes into its making.
    env = tuple(pair for pair in environment.env if not any(value and value in pair[1] for _, value in granted))
    argv = ("sh", "-c", _WARM.format(test=test))
    warm = SetupCommand(argv, workdir, environment.user, env, discard=tuple(dict.fromkeys((*discard, at))), online=True)
    return replace(environment, setup=(*environment.setup, Copy(tests, at), warm)), _OFFLINE


def _built(context: Path, table: Fields, options: SourceOptions) -> Environment | None:
    """The prebuilt image if it is in the store, or else the Dockerfile."""
    prebuilt, recipe = table.text("docker_image", None), context / "Dockerfile"

    def stored(name: str) -> Image | None:
        return None if name == HOST else ImageStore(options.bundle).image(name)

    def base(written: str) -> Environment:
        name = options.mapped(written)
        image = stored(name) or Image()
        return Environment(name, image.workdir, user=image.user, env=image.env)

    if prebuilt and (not recipe.is_file() or (not options.image and stored(options.mapped(prebuilt)))):
        return base(prebuilt)
    if recipe.is_file():
        return dockerfile.read(recipe, base)
    return base(options.image) if options.image and context.name == "environment" else None


def _configured(environment: Environment, config: TaskConfig, table: Fields) -> Environment:
    workdir = posixpath.normpath(posixpath.join("/", table.text("workdir", "") or environment.workdir or "/"))
    env = environment.env + config.variables(table)
    return replace(environment, workdir=None if workdir == "/" else workdir, env=env, fixed_paths=True)


def _user(table: Fields) -> str | None:
    user = table.data.get("user")
    return str(user) if type(user) is int else table.text("user", None)
