"""Our own task folder: task.toml, instruction.md and the three lanes."""

import os
import posixpath
import re
from dataclasses import fields, replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError, suggest
from bench.core.options import SourceOptions
from bench.core.task import (
    HOST,
    WORKSPACE,
    Brief,
    Check,
    Copy,
    Environment,
    Family,
    Limits,
    Policy,
    Script,
    SetupCommand,
    Shared,
    Solution,
    Split,
    Step,
    Task,
)
from bench.core.text import read_bytes, read_text, read_toml
from bench.core.tree import EMPTY, Commit, Folder, Tree
from bench.formats.fields import Fields
from bench.formats.lanes import runnable
from bench.verify import parsers
from bench.workspace import commits, policy

FAMILIES: tuple[Family, ...] = ("repo_patch", "terminal_task")
LANES = ("public", "evaluation", "hidden")

_HOST_NAME = re.compile(r"(\*\.)?[\w.-]+(:\d+)?")


def matches(path: Path) -> bool:
    return (path / "task.toml").is_file()


def load(path: Path, options: SourceOptions) -> list[Task]:
    config = Fields(read_toml(path / "task.toml"), path / "task.toml")
    config.only("family", "title", "source", "environment", "limits", "network", "policy", "verify")
    family = config.choice("family", FAMILIES)
    instruction = read_text(path / "instruction.md")
    if not instruction.strip():
        raise InputError(path / "instruction.md", "is empty; write what the agent is to do")

    folder = path.resolve()
    public, evaluation, hidden = (_lane(folder / name) for name in LANES)
    origins = [folder, *((folder / name).resolve() for name in LANES if (folder / name).is_symlink())]
    if "source" in config:
        if public != EMPTY:
            raise config.error("source", "stands in for public/; remove one of them")
        public = _commit(config.table("source"), folder, options)
        origins.append(public.repo)

    verify = config.table("verify")
    check = _check(verify, folder / "hidden")
    hidden = runnable(hidden, folder / "hidden", "solve.sh", *([check.checker] if isinstance(check, Split) else []))
    environment = _environment(config.table("environment"), public, folder)
    limits = _limits(config.table("limits"))
    task = Task(
        id=Path(os.path.abspath(path)).name,
        family=family,
        brief=Brief(public, environment, limits, family == "repo_patch", _hosts(config.table("network"))),
        steps=(Step(instruction, (check,)),),
        evaluation=evaluation,
        hidden=hidden,
        policy=_policy(config.table("policy"), policy.default(family, (check,))),
        reference=_reference(folder / "hidden", hidden),
        services=_services(verify),
        origins=tuple(origins),
        title=config.text("title", ""),
    )
    return [task]


def _lane(path: Path) -> Tree:
    if not os.path.lexists(path):
        return EMPTY
    if not path.is_dir():
        raise InputError(path, "must be a folder; move the file into one of that name")
    return Folder(boundary.admit(path))


def _commit(source: Fields, folder: Path, options: SourceOptions) -> Commit:
    source.only("repo", "commit")
    name, commit = source.text("repo"), source.text("commit")
    if not re.fullmatch(r"\w[^\s:\0]*", commit):
        raise source.error("commit", f"{commit!r} cannot name a commit; give its hash")
    own = folder / os.path.expanduser(name)
    if Path(os.path.normpath(own)).is_relative_to(folder):  # it came with the task, and must not point elsewhere
        for git_folder in commits.locate(own.resolve()):
            boundary.admit(git_folder)
    if clone := own.resolve() if os.path.isdir(own) else options.clone(name):
        return Commit(clone, commit)
    raise source.error("repo", f"{name} is not a folder here; give a local clone's path, or --clones with its parent")


def _environment(table: Fields, public: Tree, folder: Path) -> Environment:
    table.only("image", "workdir", "copy", "user", "env", "setup", "setup_from")
    workdir = table.workdir()
    setup = (table.text("setup"),) if isinstance(table.data.get("setup"), str) else table.texts("setup")
    given = _setup_files(table, folder) if "setup_from" in table else public
    files = (Copy(given, "."),) if setup and given != EMPTY else ()
    return Environment(
        image=table.text("image", "") or HOST,
        workdir=workdir,
        copy=table.choice("copy", ("auto", "full", "on-write"), "auto"),
        user=table.text("user", None),
        env=table.variables("env"),
        setup=(*files, *(SetupCommand(("sh", "-ec", command), cwd=".") for command in setup)),
        fixed_paths=workdir not in (None, WORKSPACE),
    )


def _setup_files(table: Fields, folder: Path) -> Tree:
    """What set-up gets in place of the workspace. It stays in the agent's sandbox, so it cannot be a private lane."""
    if table.data["setup_from"] is False:
        return EMPTY
    name = table.text("setup_from")
    path = boundary.admit(folder / name)
    private = [(folder / lane).resolve() for lane in ("evaluation", "hidden")]
    if not path.is_dir() or any(path.is_relative_to(lane) or lane.is_relative_to(path) for lane in private):
        raise table.error("setup_from", f"{name!r} must be a folder apart from evaluation/ and hidden/, or false")
    return Folder(path)


def _limits(table: Fields) -> Limits:
    table.only(*(field.name for field in fields(Limits)))
    default = Limits()
    return Limits(
        agent_seconds=table.number("agent_seconds", default.agent_seconds),
        verify_seconds=table.number("verify_seconds", default.verify_seconds),
        memory_mb=table.count("memory_mb", default.memory_mb),
        disk_mb=table.count("disk_mb", default.disk_mb),
        processes=table.count("processes") if "processes" in table else default.processes,
        output_mb=table.count("output_mb", default.output_mb),
    )


def _hosts(table: Fields) -> tuple[str, ...]:
    hosts = table.only("allow").texts("allow")
    for host in hosts:
        if not _HOST_NAME.fullmatch(host):
            raise table.error("allow", f'{host!r} is not a host; write it like "example.org" or "*.example.org"')
    return tuple(host.lower() for host in hosts)


def _policy(table: Fields, default: Policy) -> Policy:
    table.only("allow", "unprotect", "ignore", "on_protected")
    return replace(
        default,
        allow=table.texts("allow"),
        unprotect=default.unprotect + table.texts("unprotect"),
        ignore=default.ignore + table.texts("ignore"),
        on_protected=table.choice("on_protected", ("drop", "fail"), default.on_protected),
    )


def _check(verify: Fields, hidden: Path) -> Check:
    split, shared = ("checker", "imports"), ("command", "parser", "must_pass", "must_not_break", "report")
    verify.only(*split, *shared, "services")
    if "checker" not in verify and "command" not in verify:
        raise verify.error("checker", "is missing; under [verify], give a `checker` in hidden/ or a test `command`")
    chosen, foreign = ("checker", shared) if "checker" in verify else ("command", split)
    for key in foreign:
        if key in verify:
            raise verify.error(key, f"does not go with `{chosen}`; remove one of them")
    return _split(verify, hidden) if chosen == "checker" else _command(verify)


def _split(verify: Fields, hidden: Path) -> Split:
    checker = posixpath.normpath(verify.text("checker"))
    if checker.split("/")[0] in ("", "..") or not os.path.exists(hidden / checker):
        present = [str(file.relative_to(hidden)) for file in hidden.rglob("*")]
        advice = suggest(checker, present) if present else "put it there"
        raise verify.error("checker", f"{checker!r} is not in hidden/; {advice}")
    imports = verify.texts("imports")
    for module in imports:
        if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
            raise verify.error("imports", f"{module!r} is not a module's name; write it as `import` takes it")
    return Split(checker, imports)


def _command(verify: Fields) -> Shared | Script:
    command, report = verify.texts("command"), verify.text("report", None)
    if not command:
        raise verify.error("command", 'is empty; give one like ["python3", "-m", "unittest", "-v"]')
    evident = ["junit"] if report else [name for name in ("pytest", "unittest") if name in command]
    parser = verify.choice("parser", (*parsers.GENERAL, "exit"), *evident[:1])
    if parser == "exit":
        for key in ("must_pass", "must_not_break", "report"):
            if key in verify:
                raise verify.error(key, 'does not go with parser = "exit", which sees no tests; remove one of them')
        return Script(command)
    if report and posixpath.normpath(report).split("/")[0] in ("", ".."):
        raise verify.error("report", "must be a path inside the workspace, and relative to it")
    return Shared(command, parser, verify.texts("must_pass"), verify.texts("must_not_break"), report)


def _services(verify: Fields) -> tuple[int, ...] | None:
    ports = verify.data.get("services", False)
    if isinstance(ports, bool):
        return () if ports else None
    if not isinstance(ports, list) or not all(type(port) is int and 0 < port < 65536 for port in ports):
        raise verify.error("services", "must be a list of ports, like [8000]; or true, for all that the agent serves")
    return tuple(dict.fromkeys(ports)) or None


def _reference(folder: Path, hidden: Tree) -> Solution | None:
    script, patch = folder / "solve.sh", folder / "solution.patch"
    if script.is_file() and patch.is_file():
        raise InputError(folder, "holds both solve.sh and solution.patch; keep one as the reference")
    if script.is_file():
        return Solution(script=script.name, support=hidden)
    if not patch.is_file():
        return None
    data = read_bytes(patch).removeprefix(b"\xef\xbb\xbf")
    # A CR in a hunk may be the file's own. One on every line was put there by an editor or a checkout.
    if data.count(b"\r\n") == data.count(b"\n"):
        return Solution(patch=data.replace(b"\r\n", b"\n"), lenient=True)
    return Solution(patch=data)
