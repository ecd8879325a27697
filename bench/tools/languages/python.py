"""Python projects: pytest or unittest, and pip with the versions of the project's lock file."""

import configparser
import json
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bench.core.task import Shared
from bench.tools.bugfix import Fix
from bench.tools.languages import Dependencies

_TEST_GROUPS = ("test", "tests", "testing")
_REQUIREMENTS = r"(\w+[-_])?requirements([-_.]\w+)?\.txt|requirements/[\w-]+\.txt"
_INSTALL = "python3 -m pip install --no-cache-dir"
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")


def checks(fix: Fix) -> list[Shared]:
    files = [path for path in fix.tests if re.search(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$", path)]
    found = [Shared(("python3", "-m", runner, *files), runner) for runner in ("pytest", "unittest") if files]
    if all(b"unittest" in fix.tests[path].data and b"pytest" not in fix.tests[path].data for path in files):
        found.reverse()  # then the task needs nothing installed
    return found


def dependencies(fix: Fix) -> Dependencies | None:
    if not any(path.endswith(".py") for path in fix.paths):
        return None
    top = next((top for top in ("src", "lib") if fix.matching(rf"{top}/.*\.py")), None)
    project, files = _toml(fix, "pyproject.toml"), fix.read(fix.matching(_REQUIREMENTS))
    name = _own_name(fix, project)
    declared = [each for each in _declared(fix, project) if _name(each) != name]
    wanted = list(dict.fromkeys([*declared, "pytest"]))
    for_tests = [path for path in files if "test" in path] or [path for path in files if "dev" in path]
    listed = [word for path in files if path == "requirements.txt" or path in for_tests for word in ("-r", path)]
    # In two calls, since a file with hashes allows nothing beside it.
    commands = [f"{_INSTALL} {shlex.join(listed)}"] if listed else []
    if pins := _pins(fix, wanted, name):
        commands += [f"printf '%s\\n' {shlex.join(pins)} > /tmp/pins.txt", "export PIP_CONSTRAINT=/tmp/pins.txt"]
    commands.append(f"{_INSTALL} -- {shlex.join(wanted)}")
    if name:  # a dependency may bring a release of the project itself, with the fix in it
        commands.append(f"python3 -m pip uninstall -qy {name} || true")
    return Dependencies("; ".join(commands), files if listed else {}, env=(("PYTHONPATH", top),) if top else ())


def _declared(fix: Fix, project: dict[str, Any]) -> Iterator[str]:
    """What the project and its tests require. The `dev` group counts only where there is none for tests."""
    poetry, pipfile, settings = _table(project, "tool", "poetry"), _toml(fix, "Pipfile"), _setup_cfg(fix)
    groups = [
        _table(project, "project", "optional-dependencies"),
        _table(project, "dependency-groups"),
        {name: _table(poetry, "group", name, "dependencies") for name in _table(poetry, "group")},
        {"dev": _table(poetry, "dev-dependencies") | _table(pipfile, "dev-packages")},
        settings.get("options.extras_require", {}),
    ]
    lists = [group[name] for group in groups for name in _TEST_GROUPS if name in group]
    lists = lists or [group["dev"] for group in groups if "dev" in group]
    lists += [_table(project, "project").get("dependencies"), _table(poetry, "dependencies")]
    lists += [_table(pipfile, "packages"), settings.get("options", {}).get("install_requires")]
    for each in lists:
        items = [_requirement(*pair) for pair in each.items()] if isinstance(each, dict) else each or ()
        yield from (item for item in items if isinstance(item, str) and _name(item) not in ("", "python"))


def _requirement(name: str, wanted: Any) -> str:
    """From a table of Poetry's or Pipenv's. A constraint that pip has no way to write is left out."""
    version = str(wanted.get("version", "") if isinstance(wanted, dict) else wanted).strip()
    if near := re.fullmatch(r"([~^])(\d+(?:\.\d+)*)", version):
        parts = near[2].split(".")
        # ^ keeps the first number that is not 0, and ~ keeps two.
        kept = 2 if near[1] == "~" else next((at for at, part in enumerate(parts, 1) if int(part)), len(parts))
        return f"{name}>={near[2]},=={'.'.join(parts[:kept])}.*"
    if re.fullmatch(r"\d[\w.*]*", version):
        return f"{name}=={version}"
    return name + version if re.fullmatch(r"([<>=!~]=?\s*[\w.*]+,?\s*)+", version) else name


def _own_name(fix: Fix, project: dict[str, Any]) -> str:
    script = fix.read(["setup.py"]).get("setup.py", b"").decode(errors="replace")
    names = [_table(project, "project").get("name"), _table(project, "tool", "poetry").get("name")]
    names += [*_setup_cfg(fix).get("metadata", {}).get("name", ()), *re.findall(r"\bname ?= ?[\"']([\w.-]+)", script)]
    return _name(str(next(filter(None, names), "")))


def _pins(fix: Fix, wanted: list[str], project: str) -> list[str]:
    """The locked versions of these requirements, and of theirs. A package with several is left to pip."""
    versions: dict[str, set[str]] = {}
    needs: dict[str, list[str]] = {}
    for package in (each for lock in _LOCKS for each in _toml(fix, lock).get("package", ())):
        name = _name(package["name"])
        versions.setdefault(name, set()).add(package.get("version", ""))
        required = package.get("dependencies", ())
        needs[name] = [_name(each["name"] if isinstance(each, dict) else each) for each in required]
    names = list(map(_name, wanted))
    for name in names:
        names += [each for each in needs.get(name, ()) if each not in names]
    pipenv = json.loads(fix.read(["Pipfile.lock"]).get("Pipfile.lock", b"{}"))
    for name, package in (_table(pipenv, "develop") | _table(pipenv, "default")).items():
        versions[_name(name)] = {package.get("version", "").removeprefix("==")}
        names.append(_name(name))
    locked = {name: min(versions[name]) for name in names if name != project and len(versions.get(name, ())) == 1}
    return sorted(f"{name}=={version}" for name, version in locked.items() if version)


def _name(requirement: str) -> str:
    found = re.match(r"[A-Za-z0-9][\w.-]*", requirement, re.ASCII)
    return re.sub(r"[-_.]+", "-", found[0]).lower() if found else ""


def _toml(fix: Fix, path: str) -> dict[str, Any]:
    return tomllib.loads(fix.read([path]).get(path, b"").decode("utf-8-sig"))


def _setup_cfg(fix: Fix) -> dict[str, dict[str, list[str]]]:
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):  # other tools keep their settings there too, in other dialects
        parser.read_string(fix.read(["setup.cfg"]).get("setup.cfg", b"").decode("utf-8-sig"))
    return {name: {key: value.strip().splitlines() for key, value in parser[name].items()} for name in parser}


def _table(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}
