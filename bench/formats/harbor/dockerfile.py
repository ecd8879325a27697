"""A Dockerfile as an image and set-up steps. FROM, RUN, COPY, WORKDIR, ENV, ARG and USER; the rest is refused."""

import glob
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.task import HOST, PATH, Copy, Environment, SetupCommand
from bench.core.text import read_text
from bench.core.tree import Folder, Inline, Stack, Tree
from bench.formats.harbor import ignore

INSTRUCTIONS = ("FROM", "RUN", "COPY", "WORKDIR", "ENV", "ARG", "USER")

_STAGING = "/.copy"
_MOVE = f'mkdir -p "${{2%/*}}/" && mv -f "{_STAGING}/$1" "$2" && rmdir {_STAGING}'
_HEREDOC = re.compile(r"""(?:^|\s)\d*<<-?(["']?)(\w+)\1""")
_VARIABLE = r"\$\w+|\$\{(?:[^{}]|\{[^{}]*\})*\}"
_PIECE = re.compile(rf"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|{_VARIABLE}|\s+|\$\{{|.""", re.DOTALL)
_IN_QUOTES = re.compile(rf"""\\["$\\]|{_VARIABLE}""")


def read(path: Path, resolve: Callable[[str], Environment]) -> Environment:
    """`resolve` says what a FROM name stands for, with that image's variables, folder and user."""
    build = _Build(path.parent.resolve(), resolve)
    for number, name, rest in _instructions(path):
        try:
            build.take(name, rest)
        except ValueError as error:
            raise InputError(f"{path}:{number}", str(error)) from None
    if not build.image:
        raise InputError(path, "has no FROM; start it with one")
    return Environment(build.image, build.cwd, user=build.user, env=tuple(build.env.items()), setup=tuple(build.steps))


def _instructions(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each instruction with the number of its first line. A here-document stays with its RUN."""
    lines = enumerate(read_text(path).split("\n"), 1)
    meaningful = ((number, line) for number, line in lines if _is_code(path, number, line))
    for number, text in meaningful:
        while text.rstrip(" \t").endswith("\\"):
            text = text.rstrip(" \t")[:-1] + next(meaningful, (0, ""))[1]
        name, *rest = text.split(maxsplit=1) or [""]
        unquoted = re.sub(r"""(?<!<<)(?<!<<-)(?<!\w)("[^"]*"|'[^']*')|\$\(\(.*?\)\)""", "", text)
        for _, end in _HEREDOC.findall(unquoted) if rest and name.upper() == "RUN" else ():
            for _, line in lines:
                rest.append(line)
                if line.lstrip("\t") == end:
                    break
            else:
                raise InputError(f"{path}:{number}", f"the here-document never ends; close it with {end}")
        yield number, name.upper(), "\n".join(rest).strip()


def _is_code(path: Path, number: int, line: str) -> bool:
    if number <= 3 and re.fullmatch(r"#\s*escape\s*=\s*`\s*", line, re.IGNORECASE):
        raise InputError(f"{path}:{number}", "the escape directive is not supported; use backslashes")
    return bool(line.strip()) and not line.lstrip().startswith("#")


class _Build:
    """The state between instructions. Each raises ValueError with what is wrong."""

    def __init__(self, context: Path, resolve: Callable[[str], Environment]) -> None:
        self.image = ""
        self.cwd: str | None = None
        self.user: str | None = None
        self.env: dict[str, str] = {}
        self.steps: list[SetupCommand | Copy] = []
        self._context, self._resolve = context, resolve
        self._ignored = ignore.read(context / ".dockerignore", anchored=True)
        self._inherited: dict[str, str] = {}
        self._args: dict[str, str] = {}
        self._outer_args: dict[str, str] = {}
        self._folders = {"/", "/tmp", "/root", "/opt", "/etc", "/home", "/srv", "/usr/bin", "/usr/local/bin"}
        self._unmade: list[str] = []

    def take(self, name: str, rest: str) -> None:
        if name not in INSTRUCTIONS:
            raise ValueError(f"{name[:30]} is not supported; import the task's prebuilt image instead")
        if not rest:
            raise ValueError(f"{name} needs an argument")
        if rest.startswith("--") and name != "COPY" and not (name == "FROM" and rest.startswith("--platform=")):
            raise ValueError(f"{name} {rest.split()[0]} is not supported; import the task's prebuilt image instead")
        if not self.image and name not in ("FROM", "ARG"):
            raise ValueError(f"{name} comes before FROM; move it down")
        getattr(self, f"_{name.lower()}")(rest)

    @property
    def _variables(self) -> Mapping[str, str]:
        return {**self._args, **self._inherited, **self.env}

    def _from(self, rest: str) -> None:
        if self.image:
            raise ValueError(
                "a second FROM (a multi-stage build) is not supported; import the task's prebuilt image instead"
            )
        names = [word for word in words(rest, self._args) if not word.startswith("--platform=")]
        if not names or not names[0]:
            raise ValueError("FROM names no image")
        base = self._resolve(names[0])
        self.image, self.cwd, self.user = base.image, base.workdir, base.user
        self._inherited = {"PATH": PATH, **dict(base.env)}
        self._outer_args, self._args = self._args, {}

    def _arg(self, rest: str) -> None:
        for word in words(rest, self._variables):
            name, equals, value = word.partition("=")
            if equals or name in self._outer_args:
                self._args[name] = value if equals else self._outer_args[name]

    def _env(self, rest: str) -> None:
        name, *value = rest.split(maxsplit=1)
        old_form = "=" not in name and value
        pairs = [f"{name}={expand(value[0], self._variables)}"] if old_form else words(rest, self._variables)
        if not all("=" in pair[1:] for pair in pairs):
            raise ValueError("ENV takes NAME=VALUE pairs; quote a value that holds spaces")
        self.env |= dict(pair.split("=", 1) for pair in pairs)

    def _user(self, rest: str) -> None:
        self.user = expand(rest, self._variables)

    def _workdir(self, rest: str) -> None:
        # A RUN and the sandbox each make their own folder, so only one that is left unused needs making.
        if self._unmade and self.image != HOST:
            self.steps.append(Copy(Stack(((self._unmade.pop().lstrip("/"), Stack(())),)), "/"))
        self.cwd = self._absolute(expand(rest, self._variables))
        self._unmade = [] if self.cwd in self._folders else [self.cwd]
        self._folders.add(self.cwd)

    def _run(self, rest: str) -> None:
        if whole := re.fullmatch(r"""<<-?["']?\w+["']?\n(.*)\n.*?""", rest, re.DOTALL):
            if whole[1].startswith("#!") and not re.match(r"#!\s*/bin/sh\s*\n", whole[1]):
                raise ValueError("a here-document with a #! line is not supported; pipe it into that program")
            rest = whole[1]
        variables = {name: value for name, value in self._args.items() if name not in self._inherited} | self.env
        self.steps.append(
            SetupCommand(tuple(_array(rest) or ("/bin/sh", "-c", rest)), self.cwd, self.user, tuple(variables.items()))
        )
        self._unmade = []

    def _copy(self, rest: str) -> None:
        mode = None
        while flag := re.match(r"(--[\w-]*)=?(\S*)\s*", rest):
            if flag[1] == "--chmod" and re.fullmatch("[0-7]{3,4}", flag[2]):
                mode = flag[2]
            elif flag[1] not in ("--chown", "--link"):  # a sandbox has one user, who owns everything
                raise ValueError(f"COPY {flag[1]} is not supported; import the task's prebuilt image instead")
            rest = rest[flag.end() :]
        if rest.startswith("<<"):
            raise ValueError("COPY from a here-document is not supported; put the text in a file")
        names = [expand(word, self._variables) for word in _array(rest)] or words(rest, self._variables)
        if len(names) < 2:
            raise ValueError("COPY needs a source and a destination")
        sources = [source for pattern in names[:-1] for source in self._sources(pattern)]
        dest = self._absolute(names[-1])
        into = len(sources) > 1 or posixpath.basename(names[-1]) in ("", ".", "..") or dest in self._folders
        for source in sources:
            tree = self._tree(source)
            if into or source.is_dir():
                self._folders.add(dest)
                self.steps.append(Copy(tree, dest))
                made = (
                    [posixpath.join(dest, name) for name in sorted(os.listdir(source))]
                    if source.is_dir()
                    else [posixpath.join(dest, source.name)]
                )
            else:
                self.steps += self._file(tree, source, dest)
                made = [dest]
            if mode and made:
                self.steps.append(SetupCommand(("chmod", "-Rf", mode, *made), user="root"))

    def _file(self, tree: Tree, source: Path, dest: str) -> list[SetupCommand | Copy]:
        folder, name = posixpath.split(dest)
        if name == source.name:
            return [Copy(tree, folder)]
        if self.image == HOST:
            return [Copy(Inline(((name, boundary.admit(source).read_bytes()),)), folder)]
        # Only the image knows whether `dest` is a folder or the file's new name.
        return [Copy(tree, _STAGING), SetupCommand(("/bin/sh", "-c", _MOVE, "sh", source.name, dest), user="root")]

    def _sources(self, pattern: str) -> list[Path]:
        relative = posixpath.normpath(pattern.lstrip("/") or ".")
        exact = [relative] if os.path.exists(self._context / relative) else []
        names = exact or sorted(glob.glob(relative, root_dir=self._context, include_hidden=True))
        found = [self._context / name for name in names if not self._ignored.covers(name)]
        if not all(source.resolve().is_relative_to(self._context) for source in found):
            raise ValueError(f"COPY of {pattern} leads out of the build context; move it beside the Dockerfile")
        if not found:
            raise ValueError(f"COPY of {pattern} finds nothing; get a complete copy of the task")
        return found

    def _tree(self, source: Path) -> Tree:
        if not source.is_dir():
            return Folder(source)
        tree = Folder(source, self._ignored.below(self._context, source))
        # A Folder leaves out the .git at its top, but here a repository is part of the task.
        if (source / ".git").is_dir() and ".git" not in tree.exclude:
            return Stack((("", tree), (".git", Folder(source / ".git"))))
        return tree

    def _absolute(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.cwd or "/", path)).lstrip("/")


def _array(text: str) -> list[str]:
    """The words of the JSON form. Empty for the shell form, which may also start with a bracket."""
    try:
        value = json.loads(text) if text.startswith("[") else []
    except (ValueError, RecursionError):
        return []
    return value if all(isinstance(word, str) for word in value) else []


def words(text: str, variables: Mapping[str, str]) -> list[str]:
    """Split at spaces outside quotes. A variable's value is never split."""
    found = [[]] if text.strip() else list[list[str]]()
    for piece in _PIECE.findall(text.strip()):
        if piece.isspace():
            found.append([])
        else:
            found[-1].append(_substitute(piece, variables))
    return ["".join(pieces) for pieces in found]


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As one word."""
    return "".join(_substitute(piece, variables) for piece in _PIECE.findall(text))


def _substitute(piece: str, variables: Mapping[str, str]) -> str:
    if piece in ("'", '"', "${"):
        raise ValueError(f"a {piece} is never closed; close it")
    if len(piece) == 1 or piece.isspace():
        return piece
    if piece[0] == "\\":
        return piece[1]
    if piece[0] == "'":
        return piece[1:-1]
    if piece[0] == '"':
        return _IN_QUOTES.sub(lambda match: _substitute(match[0], variables), piece[1:-1])
    parts = re.fullmatch(r"\$\{(\w+)(?:(:?)([-+])(.*))?\}|\$(\w+)", piece, re.DOTALL)
    if parts is None:
        raise ValueError(f"{piece[:40]} is not supported; use $NAME, ${{NAME:-default}} or ${{NAME:+other}}")
    name = parts[1] or parts[5]
    value = variables.get(name, "")
    given = bool(value) if parts[2] else name in variables
    if parts[3] == "+":
        return expand(parts[4], variables) if given else ""
    return expand(parts[4], variables) if parts[3] and not given else value
