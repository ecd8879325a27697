"""Where a Harbor task's agent works, and where its verifier runs."""

import posixpath
from dataclasses import replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import HOST, WORKSPACE, Copy, Environment, SetupCommand, Variables
from bench.core.tree import EMPTY, Stack, Tree
from bench.formats.fields import Fields
from bench.formats.harbor import context, dockerfile
from bench.formats.harbor.config import StepConfig, TaskConfig, user_of
from bench.formats.harbor.dockerfile import Built
from bench.images.image import OFFLINE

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


def agent(folder: Path, config: TaskConfig, options: SourceOptions) -> Environment:
    """The agent's environment, still with the image's own user."""
    files = folder / "environment"
    built = _built(files, config.environment, options) or (_image(options.image, options) if options.image else None)
    if built is None:
        raise InputError(files / "Dockerfile", "is missing, and task.toml names no docker_image; add one of them")
    uploads = not (files / "Dockerfile").is_file() and files.is_dir() and any(files.iterdir())
    built = replace(built, uses_root=built.uses_root or uploads)
    environment = _started(built, config, config.environment, config.variables(config.environment))
    if uploads:
        upload = Copy(context.whole(boundary.admit(files)), environment.workdir or WORKSPACE)
        environment = replace(environment, setup=(*environment.setup, upload))
    if environment.image != HOST:
        return replace(environment, setup=(*environment.setup, _LOGS))
    for step in environment.setup:
        if isinstance(step, Copy) and not Path(step.dest).is_relative_to(environment.workdir or WORKSPACE):
            problem = f"a COPY to {step.dest} needs an image: `host` is writable only in WORKDIR"
            raise InputError(files / "Dockerfile", problem)
    return replace(environment, user=None)


def with_user(environment: Environment, user: str | None) -> Environment:
    return environment if environment.image == HOST else replace(environment, user=user or environment.user)


def verifier(
    config: TaskConfig, step: StepConfig, options: SourceOptions, agent_env: Environment
) -> tuple[Environment, Path | None]:
    """The environment, and the folder of tests that its image holds itself, if it does."""
    table, user = step.verifier_environment, user_of(*step.verifiers)
    env = config.variables(table, verifier=True) if table else ()
    for tests, own in zip(step.tests, step.verifiers, strict=True) if step.separate else ():
        if built := _built(tests, own.table("environment"), options):
            if agent_env.image == HOST:
                raise InputError(config.root.where, "the verifier has an image of its own, which `host` cannot be")
            if table is None:
                table, env = config.environment, config.variables(config.environment, verifier=True)
            built = replace(built, environment=replace(built.environment, setup=(*built.environment.setup, _LOGS)))
            return with_user(_started(built, config, table, env), user), tests
    if user is None and user_of(config.agent):
        user = agent_env.user or "root"
    shared = replace(agent_env, env=tuple(pair for pair in agent_env.env if pair[0] not in dict(step.relay_env)) + env)
    workdir = _workdir(Built(agent_env, uses_root=agent_env.workdir == "/"), table)
    return with_user(replace(shared, workdir=workdir), user), None


def warmed(
    environment: Environment, tests: Tree, granted: Variables, *, test: str = _TEST, at: str = TESTS
) -> tuple[Environment, Variables]:
    """With one more layer: what test.sh installs when it runs once, online, on an unsolved task.

    Also the variables that tell installers to make do with that. For another format, `test` is the shell command that
    runs its tests, and `at` is their folder.
    """
    if environment.image == HOST:
        return environment, OFFLINE
    workdir = environment.workdir or WORKSPACE
    # The tests run too, and what they do to the work must not stay. But these two hold the installers' caches.
    discard = _SCRATCH if workdir in ("/", "/root") else (workdir, *_SCRATCH)
    argv, env = ("sh", "-c", _WARM.format(test=test)), _without(environment.env, granted)
    warm = SetupCommand(argv, workdir, environment.user, env, discard=tuple(dict.fromkeys((*discard, at))), online=True)
    return replace(environment, setup=(*environment.setup, Copy(tests, at), warm)), OFFLINE


def _built(files: Path, table: Fields, options: SourceOptions) -> Built | None:
    """The prebuilt image if it is in the store, or else the Dockerfile."""
    prebuilt, recipe = table.text("docker_image", None), files / "Dockerfile"
    if not recipe.is_file():
        return _image(prebuilt, options) if prebuilt else None
    image = dockerfile.stored(options.mapped(prebuilt), options) if prebuilt and not options.image else None
    return image if image and image.environment.image != HOST else dockerfile.read(recipe, options)


def _image(written: str, options: SourceOptions) -> Built:
    name = options.mapped(written)
    return dockerfile.stored(name, options) or Built(Environment(name))


def _started(built: Built, config: TaskConfig, table: Fields, env: Variables) -> Environment:
    """As a container that Harbor has started. It gives an entrypoint a command that does nothing."""
    environment = built.environment
    environment = replace(environment, workdir=_workdir(built, table), env=environment.env + env, fixed_paths=True)
    if not built.entrypoint:
        return environment
    argv, env = (*built.entrypoint, "sh", "-c", "true"), _without(environment.env, config.granted)
    step = SetupCommand(argv, built.environment.workdir, environment.user, env, entrypoint=True)
    return replace(environment, setup=(*environment.setup, step))


def _workdir(built: Built, table: Fields | None) -> str | None:
    """Docker's default is "/". A task that does not depend on that gets a folder of its own."""
    written = table.text("workdir", "") if table else ""
    workdir = posixpath.normpath(posixpath.join("/", written or built.environment.workdir or "/"))
    is_needed = built.uses_root and built.environment.image != HOST
    return workdir if workdir != "/" or is_needed else None


def _without(env: Variables, granted: Variables) -> Variables:
    """A layer is stored and passed around, so no variable of the host goes into its making."""
    return tuple(pair for pair in env if not any(value and value in pair[1] for _, value in granted))
