"""The host image: the allowlist of what a sandbox sees of this machine, all of it read-only."""

import functools
import glob
import itertools
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from bench.sandbox.blocked import within
from bench.sandbox.plan import HOME

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store")
# Not Maven's settings.xml or Chromium's apikeys, which can hold credentials.
_SETTINGS = """alternatives ld.so.cache ssl/certs ssl/openssl.cnf pki/tls/certs pki/ca-trust crypto-policies
    os-release protocols services mime.types java-* fonts terminfo maven/m2.conf maven/logging m2.conf
    chromium.d/default-flags"""
# A prefix can be a home folder or ~/.local, so only these parts of it are taken.
_PYTHON = ("bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg")
_MAX_LINKS = 40

PROCESSORS = "/sys/devices/system/cpu"  # images get this too
PYTHONS = ("python", "python3")
ALIASES = "/.bench/bin"  # holds those names, where the folder of the harness's Python does not
HOSTS = "127.0.0.1 localhost bench\n::1 localhost\n"


@dataclass(frozen=True)
class System:
    folders: tuple[str, ...]  # and files; each is mounted at its own path
    python: tuple[str, ...]  # the same, for the parts of the harness's Python that lie elsewhere
    links: dict[str, str]
    hops: dict[str, str]  # links to that Python; one that has been moved finds its library only by following them
    env: dict[str, str]  # what that Python cannot start without
    path: tuple[str, ...]  # what goes before PATH


@functools.cache
def system() -> System:
    links = {path: os.readlink(path) for path in _PROGRAMS if os.path.islink(path)}
    folders = [path for path in _PROGRAMS if path not in links and os.path.isdir(path)]
    folders += [path for name in _SETTINGS.split() for path in glob.glob(f"/etc/{name}") if os.path.exists(path)]

    executables = link_chain(executable())
    prefixes = {*map(_without_dots, (sys.prefix, sys.base_prefix, sys.base_exec_prefix))}
    libraries = _libraries()
    python = python_parts({*prefixes, os.path.realpath(sys.base_prefix)}, executables[-1], *libraries)

    # `python3` and `python` are the harness's own, whatever the host calls by those names.
    programs = os.path.dirname(executable())
    path = [] if programs == "/usr/bin" else [programs]
    names = [os.path.join(programs, name) for name in PYTHONS]
    if not path or not all(os.path.exists(name) and os.path.samefile(name, sys.executable) for name in names):
        path.insert(0, ALIASES)
    env = {"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {}
    return System(tuple(folders), tuple(python), links, dict(itertools.pairwise(executables)), env, tuple(path))


def executable() -> str:
    """The harness's Python, by a path that also works in a sandbox."""
    return _without_dots(sys.executable)


def link_chain(path: str) -> list[str]:
    """The path, and each that it leads to. A virtual environment's Python leads to its base, maybe in hops."""
    chain = [path]
    while os.path.islink(chain[-1]) and len(chain) <= _MAX_LINKS:
        chain.append(_without_dots(os.path.join(os.path.dirname(chain[-1]), os.readlink(chain[-1]))))
    return chain


def python_parts(prefixes: Iterable[str], *more: str) -> list[str]:
    """What must be mounted of a Python, beyond the host's programs."""
    parts: list[str] = []
    for part in sorted([*(os.path.join(prefix, name) for prefix in prefixes for name in _PYTHON), *more]):
        if os.path.exists(part) and not any(within(part, seen) for seen in (*_PROGRAMS, *parts)):
            parts.append(part)
    return parts


def _without_dots(path: str) -> str:
    """A sandbox lacks the folders that `..` passes through. Links after the last of those are kept."""
    before, dots, after = f"{path}/".rpartition("/../")
    return os.path.normpath(os.path.join(os.path.realpath(before + dots), after) if dots else path)


def _libraries() -> list[str]:
    """The folders of LD_LIBRARY_PATH that this Python has loaded a library from, as a cluster's modules make it."""
    folders = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if os.path.isabs(folder)]
    with open("/proc/self/maps", "rb") as maps:
        loaded = {os.path.dirname(os.fsdecode(line.split(None, 5)[-1])) for line in maps if b".so" in line}
    return [os.path.normpath(folder) for folder in folders if os.path.realpath(folder) in loaded]


def accounts(uid: int, gid: int) -> dict[str, str]:
    """The files in /etc that are written for the sandbox, since the host's name its users and machines."""
    return {
        "/etc/passwd": f"agent:x:{uid}:{gid}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
        "/etc/group": f"agent:x:{gid}:\nnogroup:x:65534:\n",
        "/etc/hosts": HOSTS,
    }
