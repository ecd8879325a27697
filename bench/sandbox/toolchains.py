"""Toolchains: folders of the host whose programs every sandbox gets, read-only and first on PATH."""

import glob
import itertools
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.errors import InputError
from bench.sandbox.blocked import within
from bench.sandbox.system import link_chain, python_parts

# What `module load` sets. Of each, a sandbox gets only the entries that lie in a toolchain.
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH")


@dataclass(frozen=True)
class Toolchains:
    named: tuple[str, ...] = ()  # the folders that the operator gave, as absolute paths
    folders: tuple[str, ...] = ()  # and files; each is mounted at its own path
    links: Mapping[str, str] = field(default_factory=dict)  # from a virtual environment's Python to its base
    paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # what goes first in PATH and its like

    @property
    def programs(self) -> tuple[str, ...]:
        return self.paths.get("PATH", ())

    @property
    def libraries(self) -> list[str]:
        """The site-packages of each Python among them, first the one that `python3` starts."""
        prefixes = [os.path.dirname(folder) for folder in self.programs if os.path.exists(f"{folder}/python3")]
        found = [glob.glob(f"{glob.escape(prefix)}/lib/python3.*/site-packages") for prefix in prefixes]
        return [path for paths in found for path in sorted(set(map(os.path.realpath, paths)))]


def find(given: Iterable[Path]) -> Toolchains:
    """Raises InputError for a folder that is no toolchain."""
    named = tuple(dict.fromkeys(map(os.path.abspath, given)))
    folders: list[str] = []
    programs: list[str] = []
    links: dict[str, str] = {}
    for folder in named:
        for prefix in _prefixes(folder):
            folders += [prefix, os.path.realpath(prefix)]
            programs.append(_programs(prefix, folder))
            if os.path.isfile(f"{prefix}/pyvenv.cfg"):
                chain = link_chain(f"{prefix}/bin/python")
                if not os.path.exists(chain[-1]):
                    raise InputError(f"--toolchain {folder}", f"its Python is {chain[-1]}, which is gone")
                bases = _base_prefixes(prefix, chain[-1])
                folders += python_parts(bases, chain[-1])
                links |= dict(itertools.pairwise(chain))
    paths = {}
    for name in _SEARCH_PATHS:
        entries = [os.path.normpath(entry) for entry in os.environ.get(name, "").split(":") if os.path.isabs(entry)]
        inside = [entry for entry in entries if any(within(entry, folder) for folder in named)]
        if first := [*programs, *inside] if name == "PATH" else inside:
            paths[name] = tuple(dict.fromkeys(first))
    outermost = [path for path in folders if not any(within(path, other) for other in {*folders} - {path})]
    return Toolchains(named, tuple(dict.fromkeys(outermost)), links, paths)


def _prefixes(folder: str) -> list[str]:
    """What to mount for a folder. Rustup's own programs only start a toolchain, and its tokens lie beside them."""
    where = f"--toolchain {folder}"
    if not os.path.isdir(folder):
        raise InputError(where, "no such folder")
    if within(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder)):
        raise InputError(where, "holds your whole home folder; name the folder of one installation")
    if os.path.isdir(f"{folder}/toolchains") and os.path.isfile(f"{folder}/settings.toml"):
        return [_default_rust(folder, where)]
    for programs in (f"{folder}/bin", folder):
        if os.path.isfile(f"{programs}/rustup") and not os.path.isdir(f"{programs}/../lib"):
            beside = os.path.normpath(f"{programs}/../../.rustup")
            return [_default_rust(os.environ.get("RUSTUP_HOME") or beside, where), programs]
    if os.path.basename(folder) == "bin" and os.path.isdir(f"{folder}/../lib"):
        raise InputError(where, f"its programs need the folders beside it; give {os.path.dirname(folder)}")
    return [folder]


def _default_rust(rustup_home: str, where: str) -> str:
    try:
        name = tomllib.loads(Path(rustup_home, "settings.toml").read_text("utf-8"))["default_toolchain"]
    except (OSError, ValueError, KeyError):
        raise InputError(where, f"{rustup_home} has no default toolchain; name one in rustup's toolchains/") from None
    exact = os.path.abspath(f"{rustup_home}/toolchains/{name}")
    return exact if os.path.isdir(exact) else min(glob.glob(f"{glob.escape(exact)}-*"), default=exact)


def _programs(prefix: str, named: str) -> str:
    for folder in (f"{prefix}/bin", prefix):
        if any(os.path.isfile(path) and os.access(path, os.X_OK) for path in glob.iglob(f"{glob.escape(folder)}/*")):
            if ":" in folder:
                raise InputError(f"--toolchain {named}", "has a colon in its path, which PATH cannot hold")
            return folder
    raise InputError(f"--toolchain {named}", f"there is no program in {prefix}/bin, or in {prefix} itself")


def _base_prefixes(environment: str, executable: str) -> set[str]:
    """Where the Python of a virtual environment keeps its library. `home` says so if the executable is a copy."""
    lines = Path(environment, "pyvenv.cfg").read_text("utf-8", "surrogateescape").splitlines()
    homes = [value.strip() for key, _, value in (line.partition("=") for line in lines) if key.strip() == "home"]
    prefixes = {os.path.dirname(folder) for folder in (*homes, os.path.dirname(executable))}
    prefixes |= {*map(os.path.realpath, prefixes)}
    return {prefix for prefix in prefixes if glob.glob(f"{glob.escape(prefix)}/lib*/python3*/os.py")}
