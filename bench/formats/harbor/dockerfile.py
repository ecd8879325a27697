"""A Dockerfile as an image and set-up steps. What would change a trial is carried out, or refused with its line."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import HOST, PATH, SCRATCH, Copy, CopyFrom, Environment, Setup, SetupCommand
from bench.core.tree import Inline, Stack, Tree
from bench.formats.harbor.context import Context, is_archive
from bench.formats.harbor.syntax import Instruction, array, expand, instructions, words
from bench.images.image import Image, architecture
from bench.images.store import ImageStore

MAX_STAGES = 64
MAX_STEPS = 10_000  # with those of a stage counted each time that it is copied from

# Harbor overrides CMD, and the others change no file.
_INERT = ("CMD", "EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME")
# Each instruction, with its flags. A sandbox has one user, who owns everything, so --chown does nothing.
_FLAGS = {
    "ADD": ("--chmod", "--chown", "--link"),
    "COPY": ("--chmod", "--chown", "--link", "--from"),
    "FROM": ("--platform",),
    "RUN": ("--mount", "--network"),
    **dict.fromkeys(("ARG", "ENTRYPOINT", "ENV", "ONBUILD", "SHELL", "USER", "WORKDIR"), ()),
}
_REMEDY = "import the task's prebuilt image instead"

_STAGING = "/.copy"
_MOVE = f'mkdir -p "${{2%/*}}/" && mv -f "{_STAGING}/$1" "$2" && rmdir {_STAGING}'
_SCRIPT = "/tmp/.heredoc"
_RUN_SCRIPT = 'printf %s "$1" > "$0" && shift && exec "$@" "$0"'


@dataclass(frozen=True)
class Built:
    environment: Environment
    entrypoint: tuple[str, ...] = ()
    uses_root: bool = False  # it has no WORKDIR, and copies to a path that is relative to "/"
    shell: tuple[str, ...] = ()  # of a stored image, for a Dockerfile that goes on from it
    triggers: tuple[str, ...] = ()


def stored(name: str, options: SourceOptions) -> Built | None:
    """An image of the store, with its variables, folder and user."""
    image = Image() if name in (HOST, SCRATCH) else ImageStore(options.bundle).image(name)
    if image is None:
        return None
    environment = Environment(name, image.workdir, user=image.user, env=image.env)
    return Built(environment, image.entrypoint, shell=image.shell, triggers=image.triggers)


def read(path: Path, options: SourceOptions) -> Built:
    """The last stage. As in Docker, a stage that it does not need is not looked into."""
    build = _Build(path, options)
    stage = build.stage(len(build.stages) - 1)
    return Built(stage.environment, stage.entrypoint, stage.uses_root)


class _Build:
    def __init__(self, path: Path, options: SourceOptions) -> None:
        self.path, self.options, self.context = path, options, Context(path)
        self.args = _platform_args()
        self.stages: list[list[Instruction]] = []
        self._built: dict[int, _Stage] = {}
        for instruction in instructions(path):
            with self.at(instruction):
                self._add_to_stage(instruction)
        if not self.stages:
            raise InputError(path, "has no FROM; start it with one")

    def _add_to_stage(self, instruction: Instruction) -> None:
        if instruction.name not in (*_FLAGS, *_INERT):
            raise ValueError(f"{instruction.name[:30]} is not an instruction of a Dockerfile")
        if instruction.name == "FROM" and len(self.stages) == MAX_STAGES:
            raise ValueError(f"more than {MAX_STAGES} stages are not supported; {_REMEDY}")
        if instruction.name == "FROM":
            self.stages.append([instruction])
        elif self.stages:
            self.stages[-1].append(instruction)
        elif instruction.name == "ARG":
            self.args |= _declared(instruction.rest, self.args, self.args)
        else:
            raise ValueError(f"{instruction.name} comes before FROM; move it down")

    def stage(self, number: int) -> _Stage:
        if number not in self._built:
            stage = _Stage(self, number)
            for instruction in self.stages[number]:
                with self.at(instruction):
                    stage.take(instruction)
            self._built[number] = stage
        return self._built[number]

    def earlier(self, name: str, before: int) -> _Stage | None:
        """The stage that has this name or number."""
        for number, (start, *_) in enumerate(self.stages[:before]):
            if name == str(number) or start.rest.lower().split()[-2:] == ["as", name.lower()]:
                return self.stage(number)
        return None

    @contextmanager
    def at(self, instruction: Instruction) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self.path}:{instruction.line}", str(error)) from None


class _Stage:
    """The state between instructions. Each raises ValueError with what is wrong."""

    def __init__(self, build: _Build, number: int) -> None:
        self.entrypoint: tuple[str, ...] = ()
        self.uses_root = False
        self._build, self._number = build, number
        self._image = ""
        self._cwd: str | None = None
        self._user_name: str | None = None
        self._own_env: dict[str, str] = {}
        self._image_env: dict[str, str] = {}
        self._args: dict[str, str] = {}
        self._shell_argv: tuple[str, ...] = ("/bin/sh", "-c")
        self._steps: list[Setup] = []
        self._borrowed_steps = 0
        self._triggers: list[Instruction] = []
        self._folders = {"/", "/tmp", "/root", "/opt", "/etc", "/home", "/srv", "/usr/bin", "/usr/local/bin"}
        self._workdirs_to_make: list[str] = []

    @property
    def environment(self) -> Environment:
        env = tuple(self._own_env.items())
        return Environment(self._image, self._cwd, user=self._user_name, env=env, setup=tuple(self._steps))

    def take(self, instruction: Instruction) -> None:
        name = instruction.name
        if name in _INERT:
            return
        if name not in _FLAGS or not instruction.rest:
            raise ValueError(f"{name[:30]} needs an argument")
        for flag, _ in instruction.flags:
            if flag not in _FLAGS[name]:
                raise ValueError(f"{name} {flag} is not supported; {_REMEDY}")
        getattr(self, f"_{name.lower()}")(instruction)
        if len(self._steps) + self._borrowed_steps > MAX_STEPS:
            raise ValueError(f"more than {MAX_STEPS} steps are not supported; {_REMEDY}")

    @property
    def _variables(self) -> Mapping[str, str]:
        return {**self._args, **self._image_env, **self._own_env}

    def _from(self, instruction: Instruction) -> None:
        args, options = self._build.args, self._build.options
        for _, written in instruction.flags:
            platform = expand(written, args).replace("x86_64", "amd64").replace("aarch64", "arm64")
            if platform and not f"{platform}/".startswith(f"{args['BUILDPLATFORM']}/"):
                raise ValueError(f"FROM --platform={platform} cannot run on this machine; use one of that kind")
        name, *_ = words(instruction.rest, args)
        if not name:
            raise ValueError("FROM names no image")
        if parent := self._build.earlier(name, self._number):
            return self._inherit(parent)
        self._image = name if name == SCRATCH else options.mapped(name)
        base = stored(self._image, options) or Built(Environment())
        self._cwd, self._user_name, self.entrypoint = base.environment.workdir, base.environment.user, base.entrypoint
        self._image_env = {"PATH": PATH, **dict(base.environment.env)}
        self._shell_argv = base.shell or self._shell_argv
        for text in base.triggers:
            self.take(self._trigger(Instruction.of(instruction.line, text)))

    def _inherit(self, parent: _Stage) -> None:
        for name, value in vars(parent).items():
            if name not in ("_number", "_triggers"):
                setattr(self, name, value.copy() if isinstance(value, dict | list | set) else value)
        for trigger in parent._triggers:
            with self._build.at(trigger):
                self.take(trigger)

    def _onbuild(self, instruction: Instruction) -> None:
        self._triggers.append(self._trigger(Instruction.of(instruction.line, instruction.rest, instruction.heredocs)))

    def _trigger(self, instruction: Instruction) -> Instruction:
        if instruction.name in ("FROM", "ONBUILD"):
            raise ValueError(f"ONBUILD cannot hold {instruction.name}; remove it")
        return instruction

    def _arg(self, instruction: Instruction) -> None:
        self._args |= _declared(instruction.rest, self._variables, self._build.args)

    def _env(self, instruction: Instruction) -> None:
        name, *value = instruction.rest.split(maxsplit=1)
        if "=" not in name and value:
            pairs = [f"{name}={expand(value[0], self._variables)}"]
        else:
            pairs = words(instruction.rest, self._variables)
        if not all("=" in pair[1:] for pair in pairs):
            raise ValueError("ENV takes NAME=VALUE pairs; quote a value that holds spaces")
        self._own_env |= dict(pair.split("=", 1) for pair in pairs)

    def _user(self, instruction: Instruction) -> None:
        self._user_name = expand(instruction.rest, self._variables)

    def _shell(self, instruction: Instruction) -> None:
        self._shell_argv = tuple(array(instruction.rest))
        if not self._shell_argv:
            raise ValueError('SHELL takes a list, like ["/bin/bash", "-c"]')

    def _entrypoint(self, instruction: Instruction) -> None:
        is_cleared = re.fullmatch(r'\[\s*(""\s*)?\]', instruction.rest)
        self.entrypoint = () if is_cleared else self._argv(instruction.rest)

    def _workdir(self, instruction: Instruction) -> None:
        # A RUN and the sandbox each make their own folder, so only one that is left unused needs making.
        if self._workdirs_to_make and self._image != HOST:
            self._steps.append(Copy(Stack(((self._workdirs_to_make.pop().lstrip("/"), Stack(())),)), "/"))
        self._cwd = self._absolute(expand(instruction.rest, self._variables))
        self._workdirs_to_make = [] if self._cwd in self._folders else [self._cwd]
        self._folders.add(self._cwd)

    def _run(self, instruction: Instruction) -> None:
        discard = [path for flag, value in instruction.flags for path in self._discarded(flag, value)]
        heredocs = instruction.heredocs
        if not heredocs or not re.fullmatch(r"<<-?\s*\S+", instruction.rest):
            argv = self._argv("\n".join([instruction.rest, *(each.written for each in heredocs)]))
        elif (first := re.match(r"#!\s*(\S.*)", heredocs[0].text)) and first[1].strip() != "/bin/sh":
            argv = ("/bin/sh", "-c", _RUN_SCRIPT, _SCRIPT, heredocs[0].text, *first[1].strip().split(maxsplit=1))
            discard.append(_SCRIPT)
        else:
            argv = (*self._shell_argv, heredocs[0].text.removesuffix("\n"))
        variables = {name: value for name, value in self._args.items() if name not in self._image_env} | self._own_env
        self._steps.append(SetupCommand(argv, self._cwd, self._user_name, tuple(variables.items()), tuple(discard)))
        self._workdirs_to_make = []

    def _discarded(self, flag: str, written: str) -> list[str]:
        """The folder of a cache or a tmpfs is no part of the image. Harbor gives a build no secrets."""
        value = expand(written, self._variables)
        settings = dict(each.partition("=")[::2] for each in value.split(","))
        kind = settings.get("type")
        target = settings.get("target") or settings.get("dst") or settings.get("destination")
        if flag == "--network" and value in ("default", "host"):
            return []
        if kind in ("secret", "ssh") and settings.get("required", "false") == "false":
            return []
        if kind in ("cache", "tmpfs") and target and "from" not in settings:
            return [self._absolute(target)]
        raise ValueError(f"RUN {flag}={value[:60]} is not supported; {_REMEDY}")

    def _argv(self, text: str) -> tuple[str, ...]:
        return tuple(array(text) or (*self._shell_argv, text))

    def _copy(self, instruction: Instruction) -> None:
        flags = {flag: expand(value, self._variables) for flag, value in instruction.flags}
        names = [expand(word, self._variables) for word in array(instruction.rest)]
        rest = re.sub(r"(<<-?)\s+", r"\1", instruction.rest) if instruction.heredocs else instruction.rest
        *patterns, written = names or words(rest, self._variables)
        if not patterns:
            raise ValueError(f"{instruction.name} needs a source and a destination")
        self.uses_root |= self._cwd is None and not written.startswith("/")
        dest, mode = self._absolute(written), flags.get("--chmod")
        into = posixpath.basename(written) in ("", ".", "..") or dest in self._folders
        if "--from" in flags:
            return self._copy_from(self._source(flags["--from"]), patterns, dest, into, mode)
        paths = [pattern for pattern in patterns if not (instruction.heredocs and pattern.startswith("<<"))]
        sources = [source for pattern in paths for source in self._find(instruction.name, pattern)]
        into = into or len(sources) + len(instruction.heredocs) > 1
        for source in sources:
            if instruction.name == "ADD" and is_archive(source):
                self._require_image("ADD of an archive")
                self._folders.add(dest)
                self._steps.append(Copy(self._build.context.tree(source), dest, extract=True))
            else:
                self._copy_source(source, dest, into, mode)
        for heredoc in instruction.heredocs:
            tree = Inline.of({heredoc.name: heredoc.expanded(self._variables)})
            self._copy_tree(tree, heredoc.name, dest, into, mode or "644")

    _add = _copy

    def _find(self, name: str, pattern: str) -> list[Path]:
        if name == "ADD" and re.match(r"\w+://|git@", pattern):
            raise ValueError(f"ADD of a URL is not supported; use RUN to download it, or {_REMEDY}")
        try:
            return self._build.context.find(pattern)
        except ValueError as error:
            raise ValueError(f"{name} of {error}") from None

    def _copy_source(self, source: Path, dest: str, into: bool, mode: str | None) -> None:
        context = self._build.context
        tree, odd = context.tree(source), {} if mode else context.odd_modes(source)
        if self._image == SCRATCH:  # which has no programs to move a file, or to set its mode
            return self._copy_tree(tree, "" if source.is_dir() else source.name, dest, into, mode)
        folder, name = posixpath.split(dest)
        names = sorted(os.listdir(source)) if source.is_dir() else [source.name]
        moves = []
        if into or source.is_dir():
            self._folders.add(dest)
            step, made = Copy(tree, dest), [posixpath.join(dest, each) for each in names]
        elif name == source.name:
            step, made = Copy(tree, folder), [dest]
        elif self._image == HOST:
            step, made, odd = Copy(Inline(((name, boundary.admit(source).read_bytes()),)), folder), [dest], {}
        else:  # only the image knows whether `dest` is a folder or the file's new name
            step, made = Copy(tree, _STAGING), [dest]
            moves = [SetupCommand(("/bin/sh", "-c", _MOVE, "sh", source.name, dest), user="root")]
        self._steps.append(step)
        for bits, paths in odd.items():
            self._steps.append(SetupCommand(("chmod", f"{bits:o}", "--", *paths), step.dest, "root"))
        self._steps += moves
        if mode and made:
            self._steps.append(SetupCommand(("chmod", "-Rf", _mode(mode), *made), user="root"))

    def _copy_tree(self, tree: Tree, name: str, dest: str, into: bool, mode: str | None) -> None:
        stage = Environment(SCRATCH, setup=(Copy(tree, _STAGING),))
        self._copy_from(stage, [f"{_STAGING}/{name}"], dest, into, mode)

    def _copy_from(self, source: Environment, patterns: Sequence[str], dest: str, into: bool, mode: str | None) -> None:
        self._require_image("COPY from a stage, an image or a here-document")
        if mode and not re.fullmatch("[0-7]{3,4}", mode):
            raise ValueError(f"--chmod={mode[:20]} is not supported here; write the mode in digits")
        self._borrowed_steps += sum(len(stage.setup) for stage in source.stages())
        absolute = tuple(posixpath.normpath("/" + pattern.lstrip("/")) for pattern in patterns)
        dest = posixpath.join(dest, "") if into else dest
        self._steps.append(CopyFrom(source, absolute, dest, int(mode, 8) if mode else None))

    def _source(self, name: str) -> Environment:
        if stage := self._build.earlier(name, self._number):
            return replace(stage.environment, user=None)
        if not name or name.isdigit() or self._build.earlier(name, len(self._build.stages)):
            raise ValueError(f"COPY --from={name} names no earlier stage")
        # --image stands in for what a stage is built on, and would not hold these files.
        return Environment(replace(self._build.options, image=None).mapped(name))

    def _require_image(self, what: str) -> None:
        if self._image == HOST:
            raise ValueError(f"{what} needs an image, which `host` cannot stand in for")

    def _absolute(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self._cwd or "/", path)).lstrip("/")


def _declared(text: str, variables: Mapping[str, str], outer: Mapping[str, str]) -> dict[str, str]:
    """What an ARG sets. One without a value has that of the ARG before the first FROM."""
    found: dict[str, str] = {}
    for word in words(text, variables):
        name, equals, value = word.partition("=")
        if equals or name in outer:
            found[name] = value if equals else outer[name]
    return found


def _platform_args() -> dict[str, str]:
    parts = {"PLATFORM": f"linux/{architecture()}", "OS": "linux", "ARCH": architecture(), "VARIANT": ""}
    return {side + part: value for side in ("BUILD", "TARGET") for part, value in parts.items()}


def _mode(text: str) -> str:
    if not re.fullmatch(r"[0-7]{3,4}|[ugoa]*[+=][rwxXst]*(,?[ugoa]*[-+=][rwxXst]*)*", text):
        raise ValueError(f"--chmod={text[:20]} is not a mode; write one like 755")
    return text
